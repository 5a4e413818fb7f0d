import type { Rope, Text } from "../../protocol/json/rope.js";
import { Backoff } from "../../util/backoff.js";
import type { Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { lazy } from "../../util/lazy.js";
import { logFailure } from "../../util/log.js";
import type { Cookies } from "./cookies.js";
import type { Network } from "./network.js";
import type { RequestSignal } from "./request-signal.js";
import { headerOf, type Response, retryAfter, UNATTENDED_MS } from "./response.js";

const loadCookies = lazy(() => import("./cookies.js"));

/** What requests need of a login. */
export interface Credentials {
  /** The value of the Authorization header. */
  readonly bearer: string | undefined;
  /** The token is about to expire, and another can be had. */
  readonly due: boolean;
  readonly secrets: { hide(message: Buffer | Rope): Buffer | Rope; hideInText(text: string): string };
  renew(entry: Network["entry"]): Promise<void>;
  /** Resolves to true if a request that was refused with the token `used` is worth sending again. */
  recover(network: Network, response: Response, used: string | undefined, tries: number): Promise<boolean>;
}

/** One call lacks a scope. The rest of the server still works, so its connection stays. */
export class MissingScope extends Fault {}

interface Request {
  method: "GET" | "POST" | "DELETE";
  url?: URL;
  headers: Record<string, string>;
  body?: Text;
  /** The JSON-RPC method of the body. */
  rpcMethod?: string | undefined;
  signal: RequestSignal;
  /** No call's time-out ends this request, so each attempt at it is aborted after `UNATTENDED_MS`. */
  unattended?: boolean;
  /** Asked after a 401 that no token caused. If it resolves to true, the response is marked and no login is asked for. */
  refusesSession?: (() => Promise<boolean>) | undefined;
}

export const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const MAX_THROTTLES = 3;
/** A request waits out a `Retry-After` up to this long, and is refused during a longer one. */
const LONGEST_WAIT_MS = 30_000;
const LONGEST_ERROR = 65_536;

/** HTTP to one remote server, with its login and cookies. Nothing is sent to any other origin. */
export class Remote {
  /** Where the last handshake was redirected to. */
  #moved: URL | undefined;
  #cookies: Cookies | undefined;

  constructor(
    readonly network: Network,
    private readonly pauses: Map<string, number>,
    readonly clock: Clock,
    readonly credentials?: Credentials,
  ) {}

  /** What is left of the pause that the server has asked for. */
  get pauseMs(): number {
    return (this.pauses.get(this.network.entry.key) ?? -Infinity) - this.clock.now();
  }

  /** Sends a request again only after an answer which says that it did not run: 307, 308, 401, 403 or 429. */
  request(request: Request): Promise<Response> {
    const { method, headers, body, rpcMethod, signal, unattended, refusesSession } = request;
    const { network, credentials } = this;
    const { origin } = network.url;
    const opening = rpcMethod === "initialize" || rpcMethod === "server/discover";
    const url = request.url ?? (opening ? undefined : this.#moved) ?? network.url;
    const sent = { method, signal, body };
    const sendWith = (target: URL, authorization: string | undefined): Promise<Response> => {
      const cookie = this.#cookies?.headerFor(target);
      const withToken = authorization ? { ...headers, authorization } : headers;
      const sending = network.request(target, sent, cookie ? { ...withToken, cookie } : withToken);
      return unattended ? this.#limit(sending, signal) : sending;
    };
    // Ending a session is worth neither a wait nor a new token.
    if (method === "DELETE") return sendWith(url, credentials?.bearer);
    const throttles = new Backoff(this.clock);
    let refusals = 0;
    // A tool call can follow a 307 each time, so a move that is only temporary need not be kept.
    let moved: URL | undefined;

    const send = async (target: URL): Promise<Response> => {
      if (target.origin !== origin) {
        const advice = "if you trust it, put its URL in the entry";
        throw new Fault("upstream_failed", `the server points to ${target.origin}, another origin; ${advice}`);
      }
      for (;;) {
        if (this.pauses.size) await this.#waitOutPause(signal);
        if (credentials?.due && !refusals)
          await credentials.renew(network.entry).catch(logFailure(network.log, "using the old token"));
        if (!signal.active) throw new Fault("cancelled", "the request was cancelled");
        const bearer = credentials?.bearer;
        const response = await sendWith(target, bearer);
        const status = response.statusCode;
        if (response.headers["set-cookie"]) await this.#keepCookies(response, target);
        if (opening && status < 300) this.#moved = moved;
        if (status < 400) return response;
        if (status === 401 && !bearer && (await refusesSession?.())) return { ...response, sessionRefused: true };
        if (status === 429 || status === 503) this.#notePause(response, throttles);
        if (status === 429 && throttles.failures <= MAX_THROTTLES) network.reader.discard(response);
        else if (await credentials?.recover(network, response, bearer, refusals)) refusals++;
        else return response;
        network.log.debug({ status, method: rpcMethod ?? method }, "retrying a request");
      }
    };

    return network.follow(url, send, (status, target) => {
      if (status !== 307) moved = target;
      if (status >= 307 || rpcMethod !== "tools/call") return;
      const advice = "the call may have run; if the server has moved, put its new URL in the entry";
      throw new Fault("upstream_failed", `${origin} redirects with HTTP ${status}, and ${advice}`);
    });
  }

  /** Masks the login's tokens in a message, except in its result. */
  hideTokens(message: Buffer | Rope): Buffer | Rope {
    return this.credentials?.secrets.hide(message) ?? message;
  }

  /** The fault for a response that holds no reply. */
  refusal(response: Response, body: Buffer): Fault {
    const { url, entry } = this.network;
    const { statusCode: httpStatus, statusText } = response;
    const status = `${url.origin} answered HTTP ${httpStatus} ${statusText}`.trim();
    const advice = httpStatus === 401 ? `; check the entry's "headers"` : "";
    if (/html/i.test(headerOf(response, "content-type"))) {
      const hint = httpStatus < 500 ? "; check that the URL is its MCP endpoint" : "";
      return new Fault("upstream_failed", `${status} with a web page${advice || hint}`, { httpStatus });
    }
    // The text is masked before it is cut, since half a secret would not be found.
    const text = entry.mask.text(body.toString("utf8", 0, LONGEST_ERROR));
    const quote = (this.credentials?.secrets.hideInText(text) ?? text).slice(0, 2000);
    return new Fault("upstream_failed", `${status}${quote && `: ${quote}`}${advice}`, { httpStatus });
  }

  /** Aborts an exchange that has not ended in time, its body included. */
  async #limit(sending: Promise<Response>, signal: RequestSignal): Promise<Response> {
    const cancelTimer = this.clock.after(UNATTENDED_MS, () => signal.abort());
    try {
      const response = await sending;
      if (response.body.isOpen) response.body.once("close", cancelTimer);
      else cancelTimer();
      return response;
    } catch (error) {
      cancelTimer();
      throw error;
    }
  }

  /** Never rejects: a cookie that cannot be kept must not cost a call its reply. */
  async #keepCookies({ headers }: Response, url: URL): Promise<void> {
    const { entry, log } = this.network;
    try {
      if (!this.#cookies) {
        const { Cookies } = await loadCookies();
        this.#cookies ??= new Cookies(entry.launch.headers.cookie);
      }
      await this.#cookies.keep([headers["set-cookie"] ?? []].flat(), url);
    } catch (error) {
      logFailure(log, "a cookie was not kept")(error);
    }
  }

  #notePause(response: Response, throttles: Backoff): void {
    const { key } = this.network.entry;
    const asked = retryAfter(response);
    if (asked === undefined && response.statusCode !== 429) return;
    throttles.failed();
    const until = this.clock.now() + (asked || throttles.delay(1));
    this.pauses.set(key, Math.max(until, this.pauses.get(key) ?? until));
  }

  async #waitOutPause(signal: RequestSignal): Promise<void> {
    const { pauses, clock } = this;
    const { url } = this.network;
    for (let left; signal.active && (left = this.pauseMs) > 0;) {
      if (left > LONGEST_WAIT_MS) {
        const wait = `asked for a pause (Retry-After); try again in ${Math.ceil(left / 1000)} s`;
        throw new Fault("upstream_failed", `${url.origin} ${wait}`);
      }
      await signal.sleep(left, clock);
    }
    for (const [key, until] of pauses) if (until <= clock.now()) pauses.delete(key);
  }
}
