import type { StoredLogin } from "../../state/logins.js";
import { Mask } from "../../config/secrets/mask.js";
import { Json } from "../../protocol/json/json.js";

/** Keeps a login's tokens out of what its server says. */
export class Secrets {
  mask = new Mask([]);
  /** The newest access token and the one before, with which a running call may have been sent. */
  private tokens: string[] = [];
  /** Of each token, the longest part that JSON has no reason to escape. */
  private signs: Buffer[] = [];

  note(stored: StoredLogin | undefined): void {
    const { access, refresh = "" } = stored?.tokens ?? {};
    if (!access) return;
    this.tokens = [...new Set([access, ...this.tokens])].slice(0, 2);
    this.signs = this.tokens.map((token) =>
      Buffer.from(token.split(/[^\w.-]/).reduce((longest, part) => (part.length > longest.length ? part : longest))),
    );
    this.mask = new Mask([...this.tokens, refresh, stored?.client?.client_secret ?? ""]);
  }

  /** A body with its tokens masked everywhere but in a result. */
  hide(body: Buffer, maxDepth: number): Buffer {
    if (!this.signs.some((sign) => body.includes(sign))) return body;
    try {
      const json = Json.parse(body, maxDepth, false);
      const hidden = json.isArray ? json.map((item) => this.hideIn(item)) : this.hideIn(json);
      return Buffer.from(hidden.text, "latin1");
    } catch {
      return Buffer.from(this.mask.text(body.toString("latin1")), "latin1");
    }
  }

  private hideIn(message: Json): Json {
    // As text too, for the names of members.
    const hide = (value: Json) => new Json(this.mask.text(this.mask.json(value).text));
    if (!message.get("id") || !message.get("result")) return hide(message);
    return message.map((member, key) => (key === "result" ? member : hide(member)));
  }
}
