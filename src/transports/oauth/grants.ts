import {
  ClientCredentialsProvider,
  exchangeAuthorization,
  type FetchLike,
  fetchToken,
  type OAuthTokens,
  PrivateKeyJwtProvider,
  refreshAuthorization,
  selectClientAuthMethod,
} from "@modelcontextprotocol/client";
import type { StoredLogin } from "../../state/logins.js";
import type { RemoteEntry } from "../http/remote.js";
import type { Services } from "../services.js";
import { isMachine, joinScopes } from "./challenge.js";
import { discover } from "./discovery.js";
import type { Login } from "./login.js";
import { OAuthHttp } from "./oauth-http.js";

/** A token is renewed when a tenth of its life is left, or this much if that is less. */
const EARLY_MS = 30_000;
/** The answer to a refresh may hold the only valid refresh token, so it is awaited long after the calls gave up. */
const REFRESH_MS = 300_000;

/** The client that was registered for a login, or else the entry's. */
export function clientOf(
  { launch: { oauth } }: RemoteEntry,
  { client }: StoredLogin,
): NonNullable<StoredLogin["client"]> {
  const { clientId = "", clientSecret } = oauth || {};
  return client ?? { client_id: clientId, client_secret: clientSecret };
}

/** The SDK sends `href`, which gives a bare origin a slash; issuers compare the resource letter by letter. */
export const asWritten = (resource: string): URL =>
  Object.defineProperty(new URL(resource), "href", { value: resource });

function errandFor(entry: RemoteEntry, services: Services, stored: StoredLogin): OAuthHttp {
  const errand = new OAuthHttp(entry, services, stored.exposed);
  errand.secrets.push(stored.tokens?.access, stored.tokens?.refresh, stored.client?.client_secret);
  return errand;
}

const termsOf = (entry: RemoteEntry, stored: StoredLogin, fetchFn: FetchLike) => ({
  metadata: stored.metadata,
  clientInformation: clientOf(entry, stored),
  resource: asWritten(stored.resource),
  fetchFn,
});

function withTokens(entry: RemoteEntry, stored: StoredLogin, tokens: OAuthTokens): StoredLogin {
  const { access_token: access, refresh_token: refresh, expires_in: seconds = 0, token_type: type } = tokens;
  if (/^dpop$/i.test(type) || !/^[!-~]+$/.test(access)) throw new Error("what was issued is no bearer token");
  const life = refresh || isMachine(entry.launch) ? seconds * 1000 : 0;
  const renewAt = life > 0 ? Date.now() + life - Math.min(life / 10, EARLY_MS) : undefined;
  return { ...stored, tokens: { access, refresh, renewAt } };
}

export function redeem(
  entry: RemoteEntry,
  services: Services,
  draft: StoredLogin,
  answer: { authorizationCode: string; codeVerifier: string; redirectUri: string; iss: string | undefined },
): Promise<StoredLogin> {
  const errand = errandFor(entry, services, draft);
  errand.secrets.push(answer.authorizationCode, answer.codeVerifier);
  return errand.run("the login", async (fetchFn) => {
    const terms = { ...termsOf(entry, draft, fetchFn), ...answer };
    return withTokens(entry, draft, await exchangeAuthorization(draft.metadata.issuer, terms));
  });
}

export function refresh(entry: RemoteEntry, services: Services, stored: StoredLogin): Promise<StoredLogin> {
  const errand = errandFor(entry, services, stored);
  errand.timeout = REFRESH_MS;
  return errand.run("renewing its login", async (fetchFn) => {
    const terms = { ...termsOf(entry, stored, fetchFn), refreshToken: stored.tokens?.refresh ?? "" };
    return withTokens(entry, stored, await refreshAuthorization(stored.metadata.issuer, terms));
  });
}

/** Without `before`, the issuer is discovered. */
export async function clientCredentials(
  entry: RemoteEntry,
  services: Services,
  login: Login,
  before?: StoredLogin,
): Promise<StoredLogin> {
  const { clientId = "", clientSecret = "", privateKey, algorithm = "ES256", scopes } = entry.launch.oauth || {};
  const known: StoredLogin = before ?? (await discover(entry, services, login));
  const stored = { ...known, scope: joinScopes(scopes ?? known.scope, login.demanded) };
  const { issuer } = stored.metadata;
  return errandFor(entry, services, stored).run("the client's request for a token", async (fetchFn) => {
    const provider = privateKey
      ? new PrivateKeyJwtProvider({ clientId, privateKey, algorithm, expectedIssuer: issuer })
      : new ClientCredentialsProvider({ clientId, clientSecret, expectedIssuer: issuer });
    const terms = { ...termsOf(entry, stored, fetchFn), scope: stored.scope };
    return withTokens(entry, stored, await fetchToken(provider, issuer, terms));
  });
}

/** Asks the issuer to end a login (RFC 7009). False if it did not. */
export async function revoke(entry: RemoteEntry, services: Services, stored: StoredLogin): Promise<boolean> {
  const { metadata, tokens } = stored;
  const endpoint = metadata.revocation_endpoint;
  if (!endpoint || !tokens) return false;
  const client = clientOf(entry, stored);
  const { client_id, client_secret = "" } = client;
  const method = selectClientAuthMethod(client, metadata.token_endpoint_auth_methods_supported ?? []);
  const body = new URLSearchParams({ token: tokens.refresh ?? tokens.access, client_id });
  const headers = new Headers();
  if (method === "client_secret_post") body.set("client_secret", client_secret);
  if (method === "client_secret_basic")
    headers.set("authorization", `Basic ${Buffer.from(`${client_id}:${client_secret}`).toString("base64")}`);
  return errandFor(entry, services, stored)
    .run("revoking", async (fetchFn) => (await fetchFn(endpoint, { method: "POST", headers, body })).ok)
    .catch(() => false);
}
