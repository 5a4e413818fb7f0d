import type { Entry, Remote as Launch } from "../../config/entry.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { backoff } from "../../util/backoff.js";
import { Fault } from "../../util/fault.js";
import { readBody } from "../network/body.js";
import { headerOf, Network, type Response, retryAfter, USER_AGENT } from "../network/network.js";
import type { Login } from "../oauth/login.js";
import type { Services } from "../services.js";
import type { Receiver } from "../transport.js";
import type { Stop } from "./stop.js";

export type RemoteEntry = Entry & { launch: Launch };

export interface Request {
  method: "GET" | "POST" | "DELETE";
  url?: URL;
  headers: Record<string, string>;
  body?: Bytes;
  signal: Stop;
}

const MAX_REDIRECTS = 5;
const MAX_THROTTLES = 3;
/** A request waits out a `Retry-After` up to this long, and is refused during a longer one. */
const PATIENCE_MS = 30_000;
const LONGEST_ERROR = 65_536;
const TOOL_CALL = /^\{"jsonrpc":"2\.0","id":\d+,"method":"tools\/call"/;

/** HTTP to one remote server, with its entry's headers and its login. Nothing is sent to any other origin. */
export class Remote {
  readonly url: URL;
  readonly network: Network;
  private readonly headers: Record<string, string>;
  private readonly login: Login | undefined;

  constructor(
    private readonly entry: RemoteEntry,
    readonly services: Services,
  ) {
    const { launch } = entry;
    this.url = new URL(launch.url);
    this.headers = { ...USER_AGENT, ...launch.headers };
    this.login = services.logins.of(launch);
    this.network = new Network(services, launch.network === "public");
  }

  /** Sends a request again only after an answer which says that it did not run: 307, 308, 401, 403 or 429. */
  async request({ method, url = this.url, headers, body, signal }: Request): Promise<Response> {
    const { entry, services, login, network } = this;
    const bytes = body === undefined ? undefined : Buffer.from(body, "latin1");
    // Ending a session is worth neither a wait nor a new token.
    const once = method === "DELETE";
    for (let redirects = 0, throttles = 0, renewals = 0; ;) {
      if (url !== this.url && url.origin !== this.url.origin) {
        const advice = "if you trust it, put its URL in the entry";
        throw new Fault("upstream_failed", `the server points to ${url.origin}, another origin; ${advice}`);
      }
      if (services.pauses.size && !once) await this.sitOut(signal);
      // Should this fail, the token in hand may still be good.
      if (login?.due && !once && !renewals) await login.renew(entry, services).catch(() => {});
      if (signal.withdrawn) throw new Fault("cancelled", "the request was cancelled");
      const bearer = login?.bearer;
      const all = { ...this.headers, ...headers };
      if (bearer) all.authorization = bearer;
      const response = await network.request(url, method, all, bytes, signal);
      const status = response.statusCode;
      if (status < 300 || once) return response;
      const target = network.redirect(response, url);
      if (target) {
        if (status < 307 && TOOL_CALL.test(body ?? "")) {
          const advice = "if the server has moved, put its new URL in the entry";
          throw new Fault(
            "upstream_failed",
            `${url.origin} redirects with HTTP ${status}, and the call may have run; ${advice}`,
          );
        }
        if (++redirects > MAX_REDIRECTS) throw new Fault("upstream_failed", `${url.origin} redirects in a loop`);
        url = target;
        continue;
      }
      if (status === 429 || status === 503) this.notePause(response, throttles);
      const refusal = login?.hear(entry, status, headerOf(response, "www-authenticate"), network.rule.exposed);
      if (!refusal && (status !== 429 || ++throttles > MAX_THROTTLES)) return response;
      void response.body.dump();
      if (refusal) await login?.overcome(refusal, bearer, renewals++, entry, services);
    }
  }

  read(response: Response): Promise<Buffer> {
    return readBody(response, this.services);
  }

  /** A message as it came, unless it quotes the token outside a result. */
  discreet(message: Buffer): Buffer {
    return this.login?.secrets.hide(message, this.services.settings.maxDepth) ?? message;
  }

  /** Reports a message that could not be sent. */
  report(receiver: Receiver, id: number | undefined, error: unknown): void {
    const fault = this.explain(error);
    const bearer = this.login?.bearer;
    if (fault.code === "needs_login" && !fault.details.data?.partial)
      receiver.needsLogin(id, fault, () => this.login?.bearer !== bearer);
    else if (id !== undefined) receiver.undelivered(id, fault);
  }

  /** Says why a reply is of no use. */
  refusal(response: Response, body: Buffer): Fault {
    const { statusCode, statusText } = response;
    const status = `${this.url.origin} answered HTTP ${`${statusCode} ${statusText}`.trim()}`;
    const advice = statusCode === 401 ? `; check the entry's "headers"` : "";
    if (/html/i.test(headerOf(response, "content-type"))) {
      const hint = statusCode < 500 ? "; check that the URL is its MCP endpoint" : "";
      return new Fault("upstream_failed", `${status} with a web page${advice || hint}`);
    }
    // Masked before it is cut, since half a secret would not be found.
    const text = this.entry.mask.text(body.toString("utf8", 0, LONGEST_ERROR));
    const quote = (this.login?.secrets.mask.text(text) ?? text).slice(0, 2000);
    return new Fault("upstream_failed", `${status}${quote && `: ${quote}`}${advice}`);
  }

  explain(error: unknown): Fault {
    return this.network.explain(error, this.url);
  }

  close(): Promise<void> {
    return this.network.close();
  }

  private notePause(response: Response, throttles: number): void {
    const { pauses } = this.services;
    const asked = retryAfter(response);
    if (asked === undefined && response.statusCode !== 429) return;
    const until = Date.now() + (asked || backoff(throttles + 2));
    pauses.set(this.entry.key, Math.max(until, pauses.get(this.entry.key) ?? 0));
  }

  private async sitOut(signal: Stop): Promise<void> {
    const { pauses } = this.services;
    for (let left; !signal.withdrawn && (left = (pauses.get(this.entry.key) ?? 0) - Date.now()) > 0;) {
      if (left > PATIENCE_MS) {
        const wait = `asked for a pause (Retry-After); try again in ${Math.ceil(left / 1000)} s`;
        throw new Fault("upstream_failed", `${this.url.origin} ${wait}`);
      }
      await signal.pause(left);
    }
    for (const [key, until] of pauses) if (until <= Date.now()) pauses.delete(key);
  }
}
