import { registerClient, startAuthorization, validateAuthorizationResponseIssuer } from "@modelcontextprotocol/client";
import type { StoredLogin } from "../../state/logins.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import type { RemoteEntry } from "../http/remote.js";
import type { Services } from "../services.js";
import { joinScopes } from "./challenge.js";
import { discover, type Discovered } from "./discovery.js";
import { asWritten, clientOf, redeem, revoke } from "./grants.js";
import type { Login } from "./login.js";
import { checkSecure, OAuthHttp } from "./oauth-http.js";

const LIFE_MS = 600_000;
const REVOKE_MS = 2000;

type Draft = Discovered & Pick<StoredLogin, "client"> & { redirectUri: string };

/** A login that waits for the user. It takes one answer, and whatever login there was stays until it succeeds. */
export class Attempt {
  /** Resolves at its end: to the fault, if it failed. */
  readonly ended: Promise<Fault | undefined>;
  private end: (fault?: Fault) => void = () => {};
  private answered = false;
  private abandoned: Fault | undefined;

  private constructor(
    readonly entry: RemoteEntry,
    readonly login: Login,
    private readonly services: Services,
    private readonly draft: Draft,
    readonly state: string,
    /** For the user's browser. */
    readonly url: string,
    private readonly codeVerifier: string,
  ) {
    const { attempts } = services.logins;
    this.ended = new Promise((resolve) => (this.end = resolve));
    attempts.set(state, this);
    setTimeout(() => {
      this.abandon("nobody logged in within 10 minutes");
      attempts.delete(state);
    }, LIFE_MS).unref();
  }

  static async begin(entry: RemoteEntry, services: Services, login: Login, redirectUri: string): Promise<Attempt> {
    const found = await discover(entry, services, login);
    const { metadata } = found;
    const errand = new OAuthHttp(entry, services, found.exposed);
    return errand.run("beginning a login", async (fetchFn) => {
      if (!metadata.code_challenge_methods_supported?.includes("S256"))
        throw new Error(`${metadata.issuer} does not declare PKCE with S256`);
      const page = new URL(metadata.authorization_endpoint);
      checkSecure(page);
      await errand.network.rule.check(page);
      const lasting = found.scope && metadata.scopes_supported?.includes("offline_access");
      const scope = joinScopes(found.scope, lasting ? "offline_access" : undefined);
      const draft: Draft = { ...found, scope, redirectUri };
      const { clientId, clientMetadataUrl } = entry.launch.oauth || {};
      if (!clientId) {
        const byDocument = metadata.client_id_metadata_document_supported && clientMetadataUrl;
        if (!byDocument && !metadata.registration_endpoint)
          throw new Error(`${metadata.issuer} registers no clients; give the entry "oauth.clientId"`);
        // Each login registers anew: an issuer may have dropped the last client, or have bound it to fewer scopes.
        draft.client = byDocument
          ? { client_id: byDocument }
          : await registerClient(metadata.issuer, { metadata, clientMetadata: describeClient(draft), scope, fetchFn });
      }
      const state = randomId();
      const { authorizationUrl, codeVerifier } = await startAuthorization(metadata.issuer, {
        metadata,
        clientInformation: clientOf(entry, draft),
        redirectUrl: redirectUri,
        resource: asWritten(draft.resource),
        scope,
        state,
      });
      return new Attempt(entry, login, services, draft, state, authorizationUrl.href, codeVerifier);
    });
  }

  /** Takes the query of the redirect. `loggedIn` runs before the attempt counts as ended. */
  async answer(query: URLSearchParams, loggedIn: () => Promise<unknown>): Promise<void> {
    if (this.abandoned) throw this.abandoned;
    if (this.answered) throw new Fault("invalid_request", "this login has had its answer already");
    this.answered = true;
    try {
      const stored = await redeem(this.entry, this.services, this.draft, this.read(query));
      if (this.abandoned) throw this.abandoned;
      const replaced = this.login.stored;
      this.login.replace(stored);
      await Promise.all([loggedIn(), replaced && this.retire(replaced, stored)]);
      this.end();
    } catch (error) {
      this.end(Fault.from(error));
      throw error;
    }
  }

  abandon(why: string): void {
    this.end((this.abandoned ??= new Fault("cancelled", why)));
  }

  /** Under the same client, an issuer may keep both logins in one grant, and revoking the old would end the new. */
  private async retire(old: StoredLogin, next: StoredLogin): Promise<void> {
    const { entry, services } = this;
    if (clientOf(entry, old).client_id !== clientOf(entry, next).client_id)
      await withTimeout(revoke(entry, services, old), REVOKE_MS);
  }

  private read(query: URLSearchParams) {
    const { metadata, redirectUri } = this.draft;
    const iss = query.get("iss") ?? undefined;
    const issParameterSupported = metadata.authorization_response_iss_parameter_supported === true;
    try {
      validateAuthorizationResponseIssuer({ iss, expectedIssuer: metadata.issuer, issParameterSupported });
    } catch {
      // Nothing of such an answer is shown, not even its error.
      throw new Fault("invalid_request", `the answer does not name ${metadata.issuer} as its issuer ("iss")`);
    }
    const authorizationCode = query.get("code");
    if (authorizationCode) return { authorizationCode, iss, redirectUri, codeVerifier: this.codeVerifier };
    if (query.get("error") === "invalid_scope") this.login.demanded = undefined;
    const reason = [query.get("error") ?? "the answer has no code", query.get("error_description")].filter(Boolean);
    throw new Fault("invalid_request", `the login was refused: ${reason.join(": ").slice(0, 500)}`);
  }
}

function describeClient({ metadata, redirectUri }: Draft) {
  const { token_endpoint_auth_methods_supported: methods, grant_types_supported: grants } = metadata;
  return {
    client_name: "Patchbay",
    application_type: "native",
    redirect_uris: [redirectUri],
    response_types: ["code"],
    grant_types: ["authorization_code", ...(grants?.includes("refresh_token") === false ? [] : ["refresh_token"])],
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find(
      (method) => methods?.includes(method) ?? true,
    ),
  };
}
