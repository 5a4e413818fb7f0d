import { type FetchLike, OAuthError, RegistrationRejectedError } from "@modelcontextprotocol/client";
import { Mask } from "../../config/secrets/mask.js";
import { Fault, messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import type { RemoteEntry } from "../http/remote.js";
import { readBody } from "../network/body.js";
import { Network, retryAfter, USER_AGENT } from "../network/network.js";
import type { Services } from "../services.js";

const TIMEOUT_MS = 30_000;
const MAX_REDIRECTS = 5;
const PASSING_ERRORS = ["server_error", "temporarily_unavailable", "too_many_requests", "slow_down", "rate_limited"];

export function checkSecure(url: URL): void {
  if (url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url.hostname))) return;
  const shown = url.protocol === "http:" ? url.origin : `a ${url.protocol} URL`;
  throw new Fault("upstream_failed", `it leads to ${shown}, and a login needs https, or http on loopback`);
}

/** The SDK makes up an OAuth error for a body that holds none, and quotes the body in it. */
const isMadeUp = ({ message }: OAuthError) => message.includes("Raw body:");

/** Some issuers write `null` for a member that they leave out, and the SDK would refuse the whole answer. */
function withoutNulls(body: string): string {
  try {
    return JSON.stringify(JSON.parse(body, (_, value: unknown) => value ?? undefined));
  } catch {
    return body;
  }
}

/** One piece of business with an authorization server, at URLs that the MCP server chose. */
export class OAuthHttp {
  readonly network: Network;
  /** Kept out of error text. */
  readonly secrets: (string | undefined)[] = [];
  /** For each request. */
  timeout = TIMEOUT_MS;
  private status = 0;
  private pause: number | undefined;

  /** `exposed`: the MCP server has a public address. */
  constructor(
    private readonly entry: RemoteEntry,
    private readonly services: Services,
    exposed: boolean,
  ) {
    this.network = new Network(services, entry.launch.network === "public", exposed);
  }

  /**
   * Runs `work`, and closes. A fault's `data.refused` is the OAuth error, where trying again would not help, and its
   * `data.pause` the milliseconds that the issuer asked for.
   */
  async run<T>(what: string, work: (fetchFn: FetchLike) => Promise<T>): Promise<T> {
    try {
      return await work((url, init) => this.fetch(new URL(url), init));
    } catch (error) {
      const mask = new Mask(this.secrets.map((secret) => secret ?? ""));
      const reason = this.entry.mask.text(mask.text(this.describe(error))).slice(0, 1000);
      const final =
        error instanceof OAuthError &&
        !isMadeUp(error) &&
        !PASSING_ERRORS.includes(error.code) &&
        [200, 400, 401, 403].includes(this.status);
      const data = final ? { refused: mask.text(error.code) } : { pause: this.pause };
      throw new Fault("upstream_failed", `${what} ${final ? "was refused" : "failed"}: ${reason}`, { data });
    } finally {
      await this.network.close();
    }
  }

  private async fetch(url: URL, init: RequestInit = {}, redirects = 0): Promise<Response> {
    const { launch } = this.entry;
    const request = new Request("http://localhost", init);
    const signal = AbortSignal.timeout(this.timeout);
    try {
      const own = url.origin === new URL(launch.url).origin;
      if (!own || request.body) checkSecure(url);
      const headers = { ...USER_AGENT, ...(own && launch.headers), ...Object.fromEntries(request.headers) };
      this.secrets.push(request.headers.get("authorization")?.split(" ")[1]);
      const sent = request.body ? Buffer.from(await request.arrayBuffer()) : undefined;
      const response = await this.network.request(url, request.method, headers, sent, signal);
      const target = this.network.redirect(response, url);
      if (target) {
        // A body holds credentials, which stay with their origin.
        if (redirects === MAX_REDIRECTS || (sent && target.origin !== url.origin))
          throw new Fault("upstream_failed", `${url.origin} redirects to ${target.origin}, which is not followed`);
        return await this.fetch(target, init, redirects + 1);
      }
      const body = await readBody(response, this.services);
      this.status = response.statusCode;
      this.pause = retryAfter(response);
      return new Response(body.length ? withoutNulls(body.toString()) : null, { status: this.status });
    } catch (error) {
      if (redirects) throw error;
      // The SDK takes any other kind of error for a missing document, and goes on guessing.
      throw new TypeError(
        signal.aborted ? `${url.origin} did not answer in time` : this.network.explain(error, url).message,
      );
    }
  }

  /** The SDK's own messages quote bodies that it could not read, and those may hold tokens. */
  private describe(error: unknown): string {
    const unreadable = `the answer (HTTP ${this.status}) is not what OAuth prescribes`;
    if (error instanceof OAuthError)
      return isMadeUp(error) ? unreadable : [...new Set([error.code, error.message])].join(": ");
    if (error instanceof RegistrationRejectedError) {
      const detail = error.body.startsWith("{") ? ` ${error.body}` : "";
      return `no client could be registered (HTTP ${error.status}${detail}); give the entry "oauth.clientId" or "headers"`;
    }
    return error instanceof SyntaxError || (error instanceof Error && "issues" in error)
      ? unreadable
      : messageOf(error);
  }
}
