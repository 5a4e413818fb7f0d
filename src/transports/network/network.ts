import { Readable } from "node:stream";
import type { LookupFunction } from "node:net";
import type { Logger } from "pino";
import { Agent, type Dispatcher, EnvHttpProxyAgent, Pool } from "undici";
import type { Entry, RemoteLaunch } from "../../config/entry.js";
import type { Settings } from "../../config/settings.js";
import { bufferOf, Rope, type Text } from "../../protocol/json/rope.js";
import type { Clock } from "../../util/clock.js";
import { errnoOf, Fault, messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import type { MemoryBudget } from "../../util/memory-budget.js";
import { VERSION } from "../../util/version.js";
import { entryLog } from "../server-log.js";
import { AddressRule } from "./addresses.js";
import { dispatch } from "./dispatch.js";
import { ReplyReader } from "./reply-reader.js";
import type { RequestSignal } from "./request-signal.js";
import { headerOf, type Response } from "./response.js";

export type RemoteEntry = Entry & { launch: RemoteLaunch };

const MAX_REDIRECTS = 5;
/** A proxy has as long to open a tunnel as undici gives a direct connection. */
const TUNNEL_MS = 10_000;
/**
 * A body up to this size is copied to leave in one write. If a server refuses it unread and hangs up, a second write
 * would fail before the refusal has been read.
 */
const LONGEST_JOINED = 4 * 2 ** 20;
const USER_AGENT = `patchbay/${VERSION}`;
const STRICT = 'the entry says "network": "public"';

/** Keep-alive connections to the addresses that an entry may reach, direct or through the proxy. */
export class Network {
  readonly url: URL;
  readonly rule: AddressRule;
  readonly log: Logger;
  readonly reader: ReplyReader;
  readonly #strict: boolean;
  readonly #direct: Dispatcher;
  #proxy?: Dispatcher;
  /** How each checked origin is reached. The check for a proxy is a DNS query, which no later call should wait for. */
  readonly #routes = new Map<string, Dispatcher>();

  constructor(
    readonly entry: RemoteEntry,
    exposed: boolean,
    private readonly settings: Settings,
    log: Logger,
    lookup: LookupFunction,
    budget: MemoryBudget,
    clock: Clock,
  ) {
    this.url = new URL(entry.launch.url);
    this.log = entryLog(log, entry);
    this.reader = new ReplyReader(settings, budget, clock);
    this.#strict = entry.launch.network === "public";
    const publicOnly = this.#strict ? STRICT : exposed ? "a public server may not point to a private one" : undefined;
    this.rule = new AddressRule(lookup, publicOnly);
    this.#direct = new Agent({ connect: { lookup: this.rule.lookup } });
  }

  /** Sends one request, which only its signal times out. The entry's headers go to the entry's origin alone. */
  request(
    url: URL,
    sent: { method: string; body: Text | Buffer | undefined; signal: RequestSignal },
    extra: Record<string, string>,
  ): Promise<Response> {
    const { origin } = url;
    const { method, signal } = sent;
    const path = url.pathname + url.search;
    const own = origin === this.url.origin ? this.entry.launch.headers : undefined;
    const headers = Object.assign({ "user-agent": USER_AGENT }, own, extra);
    // undici cannot know the length of a body that it is given as a stream.
    if (sent.body instanceof Rope) headers["content-length"] = String(sent.body.length);
    const body = bodyOf(sent.body);
    const options = { origin, path, method, headers, body, headersTimeout: 0, bodyTimeout: 0 };
    const route = this.#routes.get(origin);
    return route
      ? dispatch(route, options, signal)
      : this.#route(url).then((found) => dispatch(found, options, signal));
  }

  /** Calls `send` for a URL and for each redirect. `check` throws for a redirect that must not be followed. */
  async follow(url: URL, send: (url: URL) => Promise<Response>, check: (status: number, target: URL) => void) {
    for (let redirects = 0; ; redirects++) {
      const response = await send(url);
      const status = response.statusCode;
      const location = [301, 302, 307, 308].includes(status) && headerOf(response, "location");
      if (!location || !URL.canParse(location, url.href)) return response;
      this.reader.discard(response);
      if (this.#strict) throw new Fault("upstream_failed", `${url.origin} answered with a redirect, and ${STRICT}`);
      if (redirects === MAX_REDIRECTS) throw new Fault("upstream_failed", `${url.origin} redirects in a loop`);
      url = new URL(location, url);
      check(status, url);
      this.log.debug({ status, url: url.origin + url.pathname }, "following a redirect");
    }
  }

  /** Names the cause of a failed request. */
  explain(error: unknown, { origin } = this.url): Fault {
    if (error instanceof Fault) return error;
    const via = this.#proxy && this.#routes.get(origin) === this.#proxy ? " (with a proxy set)" : "";
    return new Fault("upstream_failed", `${origin}${via}: ${causeOf(error)}`);
  }

  async close(): Promise<void> {
    await Promise.all([this.#direct.destroy(), this.#proxy?.destroy()]);
  }

  async #route(url: URL): Promise<Dispatcher> {
    if (this.#strict && url.protocol !== "https:")
      throw new Fault("upstream_failed", `${url.origin} is not https, and ${STRICT}`);
    this.rule.checkLiteral(url);
    const proxy = this.#strict || isLoopback(url.hostname) ? undefined : (this.#proxy ??= this.#openProxy());
    if (proxy) await this.rule.check(url);
    this.#routes.set(url.origin, proxy ?? this.#direct);
    return proxy ?? this.#direct;
  }

  #openProxy(): Dispatcher | undefined {
    const { env } = this.settings;
    const read = (name: string) => env[name] || env[name.toUpperCase()] || "";
    const address = (name: string) => {
      const value = read(name).replace(/^(?!$|\w+:\/\/)/, "http://");
      if (!value || URL.canParse(value)) return value;
      throw new Fault("upstream_failed", `the daemon's ${name.toUpperCase()} is no URL`);
    };
    const [httpProxy, httpsProxy] = [address("http_proxy"), address("https_proxy")];
    if (!httpProxy && !httpsProxy) return undefined;
    // Many proxies open tunnels to port 443 alone, so plain http is handed over as it is.
    const options = { httpProxy, httpsProxy, noProxy: read("no_proxy"), proxyTunnel: false };
    // Aborting a request does not end the wait for its tunnel.
    const clientFactory = (proxy: URL, given: object) => new Pool(proxy, { ...given, headersTimeout: TUNNEL_MS });
    return new EnvHttpProxyAgent({ ...options, clientFactory, connect: { lookup: this.rule.lookup } });
  }
}

function causeOf(error: unknown): string {
  const code = String(errnoOf(error));
  const is = (...codes: string[]) => codes.includes(code);
  if (is("ENOTFOUND", "EAI_AGAIN")) return "its name was not found";
  if (is("ECONNREFUSED")) return "the connection was refused";
  if (is("UND_ERR_CONNECT_TIMEOUT", "UND_ERR_HEADERS_TIMEOUT", "ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH"))
    return "it cannot be reached";
  if (is("ERR_SSL_WRONG_VERSION_NUMBER", "ERR_SSL_PACKET_LENGTH_TOO_LONG"))
    return "it does not speak TLS; check the URL's scheme and port";
  if (is("ECONNRESET", "EPIPE", "UND_ERR_SOCKET"))
    return "the connection was closed before the reply; the request may have run";
  if (/^(?:Z_|ERR__ERROR_|ZSTD_)/.test(code)) return `its compressed reply is damaged (${messageOf(error)})`;
  // OpenSSL has dozens of codes for a bad certificate, and Node gives them no common class.
  if (/CERT|^UNABLE_TO_/.test(code))
    return `its certificate was not accepted (${messageOf(error)}); NODE_EXTRA_CA_CERTS adds an authority`;
  return messageOf(error);
}

function bodyOf(body: Text | Buffer | undefined): Buffer | Readable | undefined {
  if (body === undefined) return body;
  return body instanceof Rope && body.length > LONGEST_JOINED ? Readable.from(body.buffers) : bufferOf(body);
}
