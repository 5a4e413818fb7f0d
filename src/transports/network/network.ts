import type { LookupFunction } from "node:net";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Logger } from "pino";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import type { Entry, RemoteLaunch } from "../../config/entry.js";
import type { Settings } from "../../config/settings.js";
import { bytesOf } from "../../protocol/json/bytes.js";
import { errnoOf, Fault, messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import { gather } from "../../util/streams.js";
import { VERSION } from "../../util/version.js";
import { entryLog } from "../server-log.js";
import { tooLarge } from "../transport.js";
import { AddressRule } from "./addresses.js";
import { headerOf, type Response } from "./response.js";

export type RemoteEntry = Entry & { launch: RemoteLaunch };

const MAX_REDIRECTS = 5;
const STRICT = 'the entry says "network": "public"';

/** Keep-alive connections to the addresses that an entry may reach, direct or through the proxy. */
export class Network {
  readonly url: URL;
  readonly rule: AddressRule;
  readonly log: Logger;
  readonly #strict: boolean;
  readonly #direct: Agent;
  #proxy?: Dispatcher;
  /** How each checked origin is reached. The check for a proxy is a DNS query, which no later call should wait for. */
  readonly #routes = new Map<string, Dispatcher>();

  constructor(
    readonly entry: RemoteEntry,
    exposed: boolean,
    private readonly settings: Settings,
    log: Logger,
    lookup: LookupFunction,
  ) {
    this.url = new URL(entry.launch.url);
    this.log = entryLog(log, entry);
    this.#strict = entry.launch.network === "public";
    const publicOnly = this.#strict ? STRICT : exposed ? "a public server may not point to a private one" : undefined;
    this.rule = new AddressRule(lookup, publicOnly);
    this.#direct = new Agent({ connect: { lookup: this.rule.lookup } });
  }

  /** Sends one request, which only its signal times out. The entry's headers go to the entry's origin alone. */
  request(
    url: URL,
    sent: Pick<Dispatcher.RequestOptions, "method" | "body" | "signal">,
    extra: Record<string, string>,
  ) {
    const { origin } = url;
    const { method, body, signal } = sent;
    const path = url.pathname + url.search;
    const own = origin === this.url.origin && this.entry.launch.headers;
    const headers = { "user-agent": `patchbay/${VERSION}`, ...own, ...extra };
    const options = { origin, path, method, headers, body, signal, headersTimeout: 0, bodyTimeout: 0 };
    return this.#routes.get(origin)?.request(options) ?? this.#route(url).then((route) => route.request(options));
  }

  /** Calls `send` for a URL and for each redirect. `check` throws for a redirect that must not be followed. */
  async follow(url: URL, send: (url: URL) => Promise<Response>, check: (status: number, target: URL) => void) {
    for (let redirects = 0; ; redirects++) {
      const response = await send(url);
      const status = response.statusCode;
      const location = [301, 302, 307, 308].includes(status) && headerOf(response, "location");
      if (!location || !URL.canParse(location, url.href)) return response;
      void response.body.dump();
      if (this.#strict) throw new Fault("upstream_failed", `${url.origin} answered with a redirect, and ${STRICT}`);
      if (redirects === MAX_REDIRECTS) throw new Fault("upstream_failed", `${url.origin} redirects in a loop`);
      url = new URL(location, url);
      check(status, url);
      this.log.debug({ status, url: url.origin + url.pathname }, "following a redirect");
    }
  }

  read({ body }: Response): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const done = (bytes?: Buffer) => (bytes ? resolve(bytes) : body.destroy(tooLarge(this.settings)));
      gather(body.on("error", reject), this.settings.maxMessage, done);
    });
  }

  /** Resolves when the event stream ends. */
  async readEvents({ body }: Response, onEvent: (event: EventSourceMessage) => void, onRetry?: (ms: number) => void) {
    const { settings } = this;
    let unfinished = 0;
    const parser = createParser({
      onRetry,
      onComment: () => (unfinished = 0),
      onEvent: (event) => {
        unfinished = 0;
        if (event.data.length > settings.maxMessage) throw tooLarge(settings);
        onEvent(event);
      },
    });
    for await (const chunk of body as AsyncIterable<Buffer>) {
      if (unfinished > settings.maxMessage) throw tooLarge(settings);
      unfinished += chunk.length;
      parser.feed(bytesOf(chunk));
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
    return new EnvHttpProxyAgent({ ...options, connect: { lookup: this.rule.lookup } });
  }
}

function causeOf(error: unknown): string {
  const code = String(errnoOf(error));
  const is = (...codes: string[]) => codes.includes(code);
  if (is("ENOTFOUND", "EAI_AGAIN")) return "its name was not found";
  if (is("ECONNREFUSED")) return "the connection was refused";
  if (is("UND_ERR_CONNECT_TIMEOUT", "ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH")) return "it cannot be reached";
  if (is("ERR_SSL_WRONG_VERSION_NUMBER", "ERR_SSL_PACKET_LENGTH_TOO_LONG"))
    return "it does not speak TLS; check the URL's scheme and port";
  if (is("ECONNRESET", "EPIPE", "UND_ERR_SOCKET"))
    return "the connection was closed before the reply; the request may have run";
  // OpenSSL has dozens of codes for a bad certificate, and Node gives them no common class.
  if (/CERT|^UNABLE_TO_/.test(code))
    return `its certificate was not accepted (${messageOf(error)}); NODE_EXTRA_CA_CERTS adds an authority`;
  return messageOf(error);
}
