import {
  type AuthorizationServerMetadata,
  ClientCredentialsProvider,
  exchangeAuthorization,
  type FetchLike,
  fetchToken,
  type OAuthTokens,
  PrivateKeyJwtProvider,
  refreshAuthorization,
  registerClient,
  selectClientAuthMethod,
  startAuthorization,
  validateAuthorizationResponseIssuer,
} from "@modelcontextprotocol/client";
import type { StoredLogin } from "../../state/logins.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import type { Dialer } from "../network/dialer.js";
import type { RemoteEntry } from "../network/network.js";
import { usesClientCredentials, joinScopes } from "./challenge.js";
import { discover, type LoginHistory } from "./discovery.js";
import { checkSecure, OAuthHttp } from "./oauth-http.js";

/** A token is renewed when a tenth of its life is left, or this much if that is less. */
const EARLY_MS = 30_000;
/** The answer to a refresh may hold the only valid refresh token, so it is awaited long after the calls gave up. */
const REFRESH_MS = 300_000;

type Draft = StoredLogin & { metadata: AuthorizationServerMetadata; redirectUri: string };

/** One entry's requests to its issuer. This module loads the SDK, so it is imported at first use. */
export class OAuthClient {
  constructor(
    private readonly entry: RemoteEntry,
    private readonly dialer: Dialer,
    private readonly history: LoginHistory,
  ) {}

  /** Resolves to the page for the user's browser, and to `redeem`, which takes the query of the redirect. */
  async authorize(redirectUri: string) {
    const found = await discover(this.entry, this.dialer, this.history);
    const { metadata } = found;
    const network = await this.dialer.network(this.entry, found.exposed);
    return new OAuthHttp(network).run("beginning a login", async (fetchFn) => {
      const { clientId, clientMetadataUrl, assumePkce, authorizationParams = {} } = this.entry.launch.oauth || {};
      checkPkce(metadata, assumePkce);
      const page = new URL(metadata.authorization_endpoint);
      checkSecure(page);
      await network.rule.check(page);
      const lasting = found.scope && metadata.scopes_supported?.includes("offline_access");
      const scope = joinScopes(found.scope, lasting ? "offline_access" : undefined);
      const draft: Draft = { ...found, scope, redirectUri };
      if (!clientId) draft.client = await register(draft, clientMetadataUrl, fetchFn);
      const state = randomId();
      const options = { ...this.#optionsFor(draft), redirectUrl: redirectUri, scope, state };
      const { authorizationUrl, codeVerifier } = await startAuthorization(metadata.issuer, options);
      for (const [name, value] of Object.entries(authorizationParams))
        authorizationUrl.searchParams.set(name, String(value));
      return {
        url: authorizationUrl.href,
        state,
        redeem: (query: URLSearchParams) => this.#redeem(draft, codeVerifier, query),
      };
    });
  }

  async refresh(stored: StoredLogin): Promise<StoredLogin> {
    const options = { ...this.#optionsFor(stored), refreshToken: stored.tokens?.refresh ?? "" };
    const http = await this.#httpFor(stored, [], REFRESH_MS);
    return http.run("renewing its login", async (fetchFn) =>
      this.#withTokens(stored, await refreshAuthorization(stored.metadata.issuer, { ...options, fetchFn })),
    );
  }

  /** Without the login `before`, the issuer is discovered. */
  async clientCredentials(before?: StoredLogin): Promise<StoredLogin> {
    const { clientId = "", clientSecret = "", privateKey, algorithm = "ES256", scopes } = this.entry.launch.oauth || {};
    const known: StoredLogin = before ?? (await discover(this.entry, this.dialer, this.history));
    const stored = { ...known, scope: joinScopes(scopes ?? known.scope, this.history.missingScopes) };
    const { issuer } = stored.metadata;
    const http = await this.#httpFor(stored);
    return http.run("the client's request for a token", async (fetchFn) => {
      const provider = privateKey
        ? new PrivateKeyJwtProvider({ clientId, privateKey, algorithm, expectedIssuer: issuer })
        : new ClientCredentialsProvider({ clientId, clientSecret, expectedIssuer: issuer });
      const options = { ...this.#optionsFor(stored), scope: stored.scope, fetchFn };
      return this.#withTokens(stored, await fetchToken(provider, issuer, options));
    });
  }

  /** Asks the issuer to end a login (RFC 7009). Resolves to whether the issuer did. */
  async revoke(stored: StoredLogin, successor?: StoredLogin): Promise<boolean> {
    const { metadata, tokens } = stored;
    const endpoint = metadata.revocation_endpoint;
    if (!endpoint || !tokens) return false;
    const client = this.#clientOf(stored);
    const { client_id, client_secret = "" } = client;
    // Under one client, an issuer may keep both logins in one grant, and revoking the old would end the new.
    if (successor && this.#clientOf(successor).client_id === client_id) return false;
    const method = selectClientAuthMethod(client, metadata.token_endpoint_auth_methods_supported ?? []);
    const body = new URLSearchParams({ token: tokens.refresh ?? tokens.access, client_id });
    const headers = new Headers();
    if (method === "client_secret_post") body.set("client_secret", client_secret);
    if (method === "client_secret_basic")
      headers.set("authorization", `Basic ${Buffer.from(`${client_id}:${client_secret}`).toString("base64")}`);
    const http = await this.#httpFor(stored);
    // `run` has logged the cause of a failure.
    return http
      .run("revoking", async (fetchFn) => (await fetchFn(endpoint, { method: "POST", headers, body })).ok)
      .catch(() => false);
  }

  async #redeem(draft: Draft, codeVerifier: string, query: URLSearchParams): Promise<StoredLogin> {
    const { metadata, redirectUri } = draft;
    const iss = query.get("iss") ?? undefined;
    const issParameterSupported = metadata.authorization_response_iss_parameter_supported === true;
    try {
      validateAuthorizationResponseIssuer({ iss, expectedIssuer: metadata.issuer, issParameterSupported });
    } catch {
      // Nothing of such an answer is shown, not even its error.
      throw new Fault("invalid_request", `the answer does not name ${metadata.issuer} as its issuer ("iss")`);
    }
    const authorizationCode = query.get("code");
    if (!authorizationCode) {
      const refused = query.get("error") ?? "the answer has no code";
      if (refused === "invalid_scope") this.history.missingScopes = undefined;
      const reason = [refused, query.get("error_description")].filter(Boolean).join(": ").slice(0, 500);
      throw new Fault("invalid_request", `the login was refused: ${reason}`);
    }
    const options = { ...this.#optionsFor(draft), authorizationCode, codeVerifier, redirectUri, iss };
    const http = await this.#httpFor(draft, [authorizationCode, codeVerifier]);
    return http.run("the login", async (fetchFn) =>
      this.#withTokens(draft, await exchangeAuthorization(metadata.issuer, { ...options, fetchFn })),
    );
  }

  async #httpFor({ exposed, tokens, client }: StoredLogin, more: string[] = [], timeout?: number): Promise<OAuthHttp> {
    const secrets = [tokens?.access, tokens?.refresh, client?.client_secret, ...more];
    return new OAuthHttp(await this.dialer.network(this.entry, exposed), secrets, timeout);
  }

  /** The client that was registered for a login, or else the entry's. */
  #clientOf({ client }: StoredLogin): NonNullable<StoredLogin["client"]> {
    const { clientId = "", clientSecret } = this.entry.launch.oauth || {};
    return client ?? { client_id: clientId, client_secret: clientSecret };
  }

  #optionsFor(stored: StoredLogin) {
    // The SDK sends `href`, which gives a bare origin a slash; issuers compare the resource letter by letter.
    const resource = Object.defineProperty(new URL(stored.resource), "href", { value: stored.resource });
    return { metadata: stored.metadata, clientInformation: this.#clientOf(stored), resource };
  }

  #withTokens(stored: StoredLogin, tokens: OAuthTokens): StoredLogin {
    const { access_token: access, refresh_token: refresh, expires_in: seconds = 0, token_type: type } = tokens;
    if (/^dpop$/i.test(type) || !/^[!-~]+$/.test(access)) throw new Error("what was issued is no bearer token");
    const life = refresh || usesClientCredentials(this.entry.launch) ? seconds * 1000 : 0;
    const renewAt = life > 0 ? Date.now() + life - Math.min(life / 10, EARLY_MS) : undefined;
    return { ...stored, tokens: { access, refresh, renewAt } };
  }
}

/** An issuer that does not know PKCE ignores it silently, so it must declare it, or the entry must vouch for it. */
function checkPkce(
  { issuer, code_challenge_methods_supported: methods }: AuthorizationServerMetadata,
  assumed = false,
) {
  if (methods?.includes("S256") ?? assumed) return;
  const advice = methods ? "" : '; if it supports that, as Entra ID and Cognito do, set "oauth.assumePkce" to true';
  throw new Error(`${issuer} does not declare PKCE with S256${advice}`);
}

/** Each login registers anew: an issuer may have dropped the last client, or have bound it to fewer scopes. */
async function register({ metadata, redirectUri, scope }: Draft, document: string | undefined, fetchFn: FetchLike) {
  const { issuer, token_endpoint_auth_methods_supported: methods, grant_types_supported: grants } = metadata;
  if (document && metadata.client_id_metadata_document_supported) return { client_id: document };
  if (!metadata.registration_endpoint)
    throw new Error(`${issuer} registers no clients; give the entry "oauth.clientId"`);
  const clientMetadata = {
    client_name: "Patchbay",
    application_type: "native",
    redirect_uris: [redirectUri],
    response_types: ["code"],
    grant_types: ["authorization_code", ...(grants?.includes("refresh_token") === false ? [] : ["refresh_token"])],
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find(
      (method) => methods?.includes(method) ?? true,
    ),
  };
  return registerClient(issuer, { metadata, clientMetadata, scope, fetchFn });
}
