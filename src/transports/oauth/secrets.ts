import { Mask } from "../../config/secrets/mask.js";
import { asBytes, bytesOf, toBuffer } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { bufferOf, type Rope } from "../../protocol/json/rope.js";
import type { StoredLogin } from "../../state/logins.js";

/** Keeps a login's tokens out of what its server says. */
export class TokenMask {
  #mask = new Mask([]);
  /** The newest access token and the one before, with which a running call may have been sent. */
  #tokens: string[] = [];
  /** Of each token, the longest part that JSON has no reason to escape. */
  #markers: Buffer[] = [];

  constructor(private readonly maxDepth: number) {}

  add(stored: StoredLogin | undefined): void {
    const { access, refresh = "" } = stored?.tokens ?? {};
    if (!access) return;
    this.#tokens = [...new Set([access, ...this.#tokens])].slice(0, 2);
    this.#markers = this.#tokens.map((token) =>
      Buffer.from(token.split(/[^\w.-]/).reduce((longest, part) => (part.length > longest.length ? part : longest))),
    );
    this.#mask = new Mask([...this.#tokens, refresh, stored?.client?.client_secret ?? ""]);
  }

  /** A body with its tokens masked everywhere but in a result. */
  hide(message: Buffer | Rope): Buffer | Rope {
    if (!this.#markers.some((marker) => message.includes(marker))) return message;
    const body = bufferOf(message);
    try {
      const json = Json.parse(body, this.maxDepth, false);
      const hidden = json.isArray ? json.map((item) => this.#hideIn(item)) : this.#hideIn(json);
      return toBuffer(hidden.text);
    } catch {
      // A body that is not JSON has no result to spare.
      return Buffer.from(this.#mask.text(bytesOf(body)), "latin1");
    }
  }

  hideInText(text: string): string {
    return this.#mask.text(text);
  }

  #hideIn(message: Json): Json {
    // Masking the text as well covers the names of members.
    const hide = (value: Json) => new Json(asBytes(this.#mask.text(this.#mask.json(value).text)));
    if (!message.get("id") || !message.get("result")) return hide(message);
    return message.map((member, key) => (key === "result" ? member : hide(member)));
  }
}
