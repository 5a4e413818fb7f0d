import {
  type AuthorizationServerMetadata,
  checkResourceAllowed,
  discoverOAuthServerInfo,
} from "@modelcontextprotocol/client";
import { Fault } from "../../util/fault.js";
import { shellWord } from "../../util/fix.js";
import { Remote, type RemoteEntry } from "../http/remote.js";
import { Stop } from "../http/stop.js";
import { headerOf } from "../network/network.js";
import type { Services } from "../services.js";
import { type Challenge, joinScopes, readChallenge } from "./challenge.js";
import type { Login } from "./login.js";
import { OAuthHttp } from "./oauth-http.js";

const PROBE_MS = 30_000;

export interface Discovered {
  metadata: AuthorizationServerMetadata;
  resource: string;
  exposed: boolean;
  scope: string | undefined;
}

/** Finds who issues a server's tokens, and what to ask for. */
export async function discover(entry: RemoteEntry, services: Services, login: Login): Promise<Discovered> {
  const { url, oauth } = entry.launch;
  const { metadataUrl, scope, exposed } = login.challenge ?? (await provoke(entry, services));
  return new OAuthHttp(entry, services, exposed).run("finding its authorization server", async (fetchFn) => {
    const resourceMetadataUrl = metadataUrl && URL.canParse(metadataUrl, url) ? new URL(metadataUrl, url) : undefined;
    const found = await discoverOAuthServerInfo(url, { resourceMetadataUrl, fetchFn });
    const { resourceMetadata, authorizationServerUrl } = found;
    // Without the query, which may hold a key.
    const own = url.replace(/[?#].*/, "").replace(/(?<=\/\/[^/]+)\/$/, "");
    const resource = resourceMetadata?.resource ?? own;
    if (!checkResourceAllowed({ requestedResource: own, configuredResource: resource }))
      throw new Error(`its metadata describes ${resource}, another resource`);
    const metadata = found.authorizationServerMetadata ?? (resourceMetadata ? undefined : defaultsAt(url));
    if (!metadata) throw new Error(`${authorizationServerUrl} publishes no metadata`);
    const before = login.stored?.metadata.issuer;
    const moved = before !== undefined && before !== metadata.issuer;
    if (moved && oauth && oauth.clientId) {
      const advice = `if the entry's client is meant for it, run: patchbay logout ${shellWord(entry.name)}`;
      throw new Error(`the issuer was ${before} and is now ${metadata.issuer}; ${advice}`);
    }
    const wanted = (oauth && oauth.scopes) || scope || resourceMetadata?.scopes_supported?.join(" ");
    const kept = moved ? undefined : login.stored?.scope;
    return { metadata, resource, exposed, scope: joinScopes(kept, wanted, login.demanded) };
  });
}

/** A server of 2025-03-26 may publish nothing, and then has these endpoints. */
function defaultsAt(url: string): AuthorizationServerMetadata {
  const { origin } = new URL(url);
  return {
    issuer: origin,
    authorization_endpoint: `${origin}/authorize`,
    token_endpoint: `${origin}/token`,
    registration_endpoint: `${origin}/register`,
    response_types_supported: ["code"],
    code_challenge_methods_supported: ["S256"],
  };
}

/** Has a server that has refused nothing so far say how to log in, by a ping without a token. */
async function provoke(entry: RemoteEntry, services: Services): Promise<Challenge> {
  const remote = new Remote({ ...entry, launch: { ...entry.launch, oauth: false } }, services);
  const signal = new Stop();
  const timer = setTimeout(() => signal.abort(), PROBE_MS);
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  const ping = { method: "POST", body: '{"jsonrpc":"2.0","id":0,"method":"ping"}' } as const;
  try {
    const response = await remote.request({
      method: "GET",
      headers,
      signal,
      ...(entry.launch.transport !== "sse" && ping),
    });
    void response.body.dump();
    const { exposed } = remote.network.rule;
    return readChallenge(response.statusCode, headerOf(response, "www-authenticate"), exposed) ?? { exposed };
  } catch (error) {
    throw signal.aborted ? new Fault("timeout", `${remote.url.origin} did not answer in time`) : remote.explain(error);
  } finally {
    clearTimeout(timer);
    await remote.close();
  }
}
