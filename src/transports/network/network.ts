import { lookup } from "node:dns";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { errnoOf, Fault, messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import { VERSION } from "../../util/version.js";
import type { Services } from "../services.js";
import { AddressRule } from "./addresses.js";

export type Response = Dispatcher.ResponseData;

export const USER_AGENT = { "user-agent": `patchbay/${VERSION}` };
const LONGEST_PAUSE_MS = 300_000;
const STRICT = 'the entry says "network": "public"';

export const headerOf = ({ headers }: Response, name: string): string => String(headers[name] ?? "");

/** The pause that a response asks for in milliseconds, up to five minutes. */
export function retryAfter(response: Response): number | undefined {
  const value = headerOf(response, "retry-after");
  const asked = /^\d+(?:\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(asked) ? undefined : Math.min(Math.max(asked, 0), LONGEST_PAUSE_MS);
}

/** Keep-alive connections to the addresses that an entry may reach, direct or through the proxy. */
export class Network {
  readonly rule: AddressRule;
  private readonly direct: Agent;
  private proxy?: Dispatcher;
  /** By origin: how it is reached, once it has been checked. */
  private readonly routes = new Map<string, Dispatcher>();

  /** `strict`: for `"network": "public"`. `steered`: the URLs come from a server at a public address. */
  constructor(
    private readonly services: Services,
    private readonly strict: boolean,
    steered = false,
  ) {
    const publicOnly = strict ? STRICT : steered ? "a public server may not point to a private one" : undefined;
    this.rule = new AddressRule(services.lookup ?? lookup, publicOnly);
    this.direct = new Agent({ connect: { lookup: this.rule.lookup } });
  }

  /** One request, which may be silent for as long as its signal allows. */
  request(
    url: URL,
    method: string,
    headers: Record<string, string>,
    body: Buffer | undefined,
    signal: Dispatcher.RequestOptions["signal"],
  ): Promise<Response> {
    const { origin } = url;
    const path = url.pathname + url.search;
    const options = { origin, path, method, headers, body, signal, headersTimeout: 0, bodyTimeout: 0 };
    return this.routes.get(origin)?.request(options) ?? this.route(url).then((route) => route.request(options));
  }

  /** Where a response redirects to, if it does. Its body is dropped then. */
  redirect(response: Response, from: URL): URL | undefined {
    const location = [301, 302, 307, 308].includes(response.statusCode) && headerOf(response, "location");
    if (!location || !URL.canParse(location, from.href)) return undefined;
    void response.body.dump();
    if (this.strict) throw new Fault("upstream_failed", `${from.origin} answered with a redirect, and ${STRICT}`);
    return new URL(location, from);
  }

  /** Names the cause of a failed request. */
  explain(error: unknown, { origin }: URL): Fault {
    if (error instanceof Fault) return error;
    const code = String(errnoOf(error));
    const causes: [RegExp, string][] = [
      [/ENOTFOUND|EAI_AGAIN/, "its name was not found"],
      [/ECONNREFUSED/, "the connection was refused"],
      [/CONNECT_TIMEOUT|ETIMEDOUT|E(?:HOST|NET)UNREACH/, "it cannot be reached"],
      [
        /CERT|SELF_SIGNED|UNABLE_TO_/,
        `its certificate was not accepted (${messageOf(error)}); NODE_EXTRA_CA_CERTS adds an authority`,
      ],
      [/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/, "it does not speak TLS; check the URL's scheme and port"],
      [/ECONNRESET|EPIPE|UND_ERR_SOCKET/, "the connection was closed before the reply; the request may have run"],
    ];
    const via = this.proxy && this.routes.get(origin) === this.proxy ? " (with a proxy set)" : "";
    const cause = causes.find(([codes]) => codes.test(code))?.[1] ?? messageOf(error);
    return new Fault("upstream_failed", `${origin}${via}: ${cause}`);
  }

  async close(): Promise<void> {
    await Promise.all([this.direct.destroy(), this.proxy?.destroy()]);
  }

  private async route(url: URL): Promise<Dispatcher> {
    if (this.strict && url.protocol !== "https:")
      throw new Fault("upstream_failed", `${url.origin} is not https, and ${STRICT}`);
    this.rule.checkLiteral(url);
    const proxy = this.strict || isLoopback(url.hostname) ? undefined : (this.proxy ??= this.openProxy());
    if (proxy) await this.rule.check(url);
    this.routes.set(url.origin, proxy ?? this.direct);
    return proxy ?? this.direct;
  }

  private openProxy(): Dispatcher | undefined {
    const { env } = this.services.settings;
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
