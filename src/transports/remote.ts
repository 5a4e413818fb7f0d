import type { Entry, Remote as Launch } from "../config/entry.js";
import { Mask, MASK } from "../config/mask.js";
import type { Bytes } from "../protocol/bytes.js";
import { Fault } from "../protocol/fault.js";
import { Json } from "../protocol/json.js";
import { readBody } from "./body.js";
import { headerOf, Network, type Response, USER_AGENT } from "./network.js";
import type { Login } from "./oauth/login.js";
import type { Stop } from "./stop.js";
import type { Services } from "./transport.js";
import { backoff } from "./within.js";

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
const LONGEST_PAUSE_MS = 300_000;
const LONGEST_ERROR = 65_536;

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

  /** Sends a request again only after an answer which says that it did not run: a redirect, 401, 403 or 429. */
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
      if (login?.due && !once && !renewals) await login.renew(entry, services);
      if (signal.withdrawn) throw new Fault("cancelled", "the request was cancelled");
      const bearer = login?.bearer;
      const all = { ...this.headers, ...headers };
      if (bearer) all.authorization = bearer;
      const response = await network.request(url, method, all, bytes, signal);
      const status = response.statusCode;
      if (status < 300 || once) return response;
      const target = network.redirect(response, url);
      if (target) {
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

  /** A message as it came, unless it is an error that quotes the token. */
  discreet(message: Buffer): Buffer {
    const token = this.login?.stored?.tokens?.access;
    if (!token || message.length > LONGEST_ERROR || !message.includes(token)) return message;
    try {
      const json = Json.parse(message, this.services.settings.maxDepth, false);
      return Buffer.from(json.edit("error", (error) => new Mask([token]).json(error)).text, "latin1");
    } catch {
      return Buffer.from(message.toString("latin1").replaceAll(token, MASK), "latin1");
    }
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
    const quote = (this.login?.mask.text(text) ?? text).slice(0, 2000);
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
    const value = headerOf(response, "retry-after");
    const asked = /^\d+(?:\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
    if (Number.isNaN(asked) && response.statusCode !== 429) return;
    const until = Date.now() + Math.min(asked > 0 ? asked : backoff(throttles + 2), LONGEST_PAUSE_MS);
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
