import { type FetchLike, OAuthError, RegistrationRejectedError } from "@modelcontextprotocol/client";
import { Mask } from "../../config/secrets/mask.js";
import { systemClock } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { isLoopback } from "../../util/hosts.js";
import type { Network } from "../network/network.js";
import { RequestSignal } from "../network/request-signal.js";
import { retryAfter } from "../network/response.js";
import { IssuerFault } from "./challenge.js";

const TEMPORARY = ["server_error", "temporarily_unavailable", "too_many_requests", "slow_down", "rate_limited"];

export function checkSecure(url: URL): void {
  if (url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url.hostname))) return;
  const shown = url.protocol === "http:" ? url.origin : `a ${url.protocol} URL`;
  throw new Fault("upstream_failed", `it leads to ${shown}, and a login needs https, or http on loopback`);
}

/** Some issuers write `null` for a member that they leave out, and the SDK would refuse the whole answer. */
function parseWithoutNulls(body: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(body, (_, value: unknown) => value ?? undefined);
  } catch {
    // The SDK is given the body as it came, and reports it.
    return undefined;
  }
}

/** The HTTP requests of one OAuth operation, to URLs that the MCP server chose. */
export class OAuthHttp {
  #last: { status: number; pause?: number; json?: Record<string, unknown> } = { status: 0 };

  /** `secrets` are kept out of error text. `timeout` is for each request. */
  constructor(
    private readonly network: Network,
    private readonly secrets: (string | undefined)[] = [],
    private readonly timeout = 30_000,
  ) {}

  /** Runs `work`, and closes the network. Rejects with an IssuerFault. */
  async run<T>(what: string, work: (fetchFn: FetchLike) => Promise<T>): Promise<T> {
    const { log, entry } = this.network;
    log.debug(`OAuth: ${what}`);
    try {
      return await work((url, init) => this.#fetch(new URL(url), new Request("http://localhost", init)));
    } catch (error) {
      const { status, pause } = this.#last;
      const mask = new Mask(this.secrets.map((secret) => secret ?? ""));
      const reason = entry.mask.text(mask.text(this.#describe(error))).slice(0, 1000);
      log.debug({ error: reason }, `OAuth: ${what} failed`);
      if (this.#isFromIssuer(error) && !TEMPORARY.includes(error.code) && [200, 400, 401, 403].includes(status))
        throw new IssuerFault(`${what} was refused: ${reason}`, { refused: error.code });
      throw new IssuerFault(`${what} failed: ${reason}`, { pause }, Fault.from(error).details.fix);
    } finally {
      await this.network.close();
    }
  }

  async #fetch(url: URL, request: Request): Promise<Response> {
    const { network } = this;
    const { method, headers } = request;
    const body = request.body ? Buffer.from(await request.arrayBuffer()) : undefined;
    let signal: RequestSignal | undefined;
    this.secrets.push(headers.get("authorization")?.split(" ")[1]);
    const send = (target: URL) => {
      if (body || target.origin !== network.url.origin) checkSecure(target);
      const attempt = (signal = new RequestSignal());
      systemClock.after(this.timeout, () => attempt.abort());
      return network.request(target, { method, body, signal }, Object.fromEntries(headers));
    };
    try {
      const response = await network.follow(url, send, (_, { origin }) => {
        // A body holds credentials, which stay with their origin.
        if (body && origin !== url.origin)
          throw new Fault("upstream_failed", `${url.origin} redirects to ${origin}, which is not followed`);
      });
      const text = (await network.reader.whole(response)).toString();
      const json = parseWithoutNulls(text);
      this.#last = { status: response.statusCode, pause: retryAfter(response), json };
      return new Response(json ? JSON.stringify(json) : text || null, { status: response.statusCode });
    } catch (error) {
      const late = `${url.origin} did not answer in time`;
      // The SDK takes any other kind of error for a missing document, and goes on guessing.
      throw new TypeError(signal?.aborted ? late : network.explain(error, url).message);
    }
  }

  /** Whether the issuer sent this error. The SDK also makes one up for a body that holds none. */
  #isFromIssuer(error: unknown): error is OAuthError {
    return error instanceof OAuthError && error.code === this.#last.json?.error;
  }

  /** The SDK's messages quote bodies that it could not read, and those may hold tokens. */
  #describe(error: unknown): string {
    const { status, json } = this.#last;
    if (this.#isFromIssuer(error))
      return [...new Set([error.code, json?.error_description])].filter((part) => typeof part === "string").join(": ");
    if (error instanceof RegistrationRejectedError) {
      const detail = json ? ` ${error.body}` : "";
      return `no client could be registered (HTTP ${status}${detail}); give the entry "oauth.clientId" or "headers"`;
    }
    // An error with `issues` comes from the SDK's validator, whose class the SDK does not export.
    if (error instanceof OAuthError || error instanceof SyntaxError || (error instanceof Error && "issues" in error))
      return `the answer (HTTP ${status}) is not what OAuth prescribes`;
    return error instanceof Fault ? error.reason : messageOf(error);
  }
}
