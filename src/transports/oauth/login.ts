import type { Logger } from "pino";
import type { Settings } from "../../config/settings.js";
import { loadLogin, removeLogin, type StoredLogin } from "../../state/logins.js";
import { store } from "../../state/store.js";
import { orTimeout } from "../../util/async.js";
import { Backoff } from "../../util/backoff.js";
import type { Clock } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { lazy, SDK_FILES } from "../../util/lazy.js";
import type { Dialer } from "../network/dialer.js";
import type { Network, RemoteEntry } from "../network/network.js";
import { type Credentials, MissingScope } from "../network/remote.js";
import { headerOf, type Response } from "../network/response.js";
import { startTimeout } from "../transport.js";
import { usesClientCredentials, IssuerFault, joinScopes, readChallenge } from "./challenge.js";
import type { OAuthClient } from "./client.js";
import type { LoginHistory } from "./discovery.js";
import { TokenMask } from "./secrets.js";

const loadClient = lazy(() => import("./client.js"), SDK_FILES);

/** After a refusal that a new token did not fix, no other token is fetched for this long. */
const HOLD_MS = 30_000;
/** How long calls wait for a new token at most. */
const WAIT_MS = 30_000;
const NO_REFRESH_TOKEN =
  ', and the issuer gave no refresh token (some, such as Google, need "oauth.authorizationParams": {"access_type": "offline", "prompt": "consent"})';

const needsLogin = ({ name }: RemoteEntry, why: string, Kind = Fault) =>
  new Kind("needs_login", why, { fix: { args: ["login", name] } });

/** The tokens for one URL and client, shared by all connections to it. */
export class Login implements Credentials {
  readonly secrets: TokenMask;
  readonly #history: LoginHistory = {};
  /** Counts the issuer's failures other than refusals. */
  readonly #backoff: Backoff;
  /** The request for a token that is under way, and the shorter wait of the calls that need it. */
  #renewing?: { request: Promise<void>; wait: Promise<void> };
  /** Keeps the entry with this `key` from fetching a token; without a key, all entries. */
  #hold?: { key?: string; until: number; fault: Fault };
  #unsaved?: StoredLogin;

  constructor(
    private readonly file: string,
    private readonly dialer: Dialer,
    private readonly settings: Settings,
    private readonly log: Logger,
    private readonly clock: Clock,
  ) {
    this.secrets = new TokenMask(settings.maxDepth);
    this.#backoff = new Backoff(clock);
    this.#use(loadLogin(file));
  }

  get bearer(): string | undefined {
    const tokens = this.#history.stored?.tokens;
    return tokens && `Bearer ${tokens.access}`;
  }

  get due(): boolean {
    return Date.now() >= (this.#history.stored?.tokens?.renewAt ?? Infinity);
  }

  async recover(network: Network, response: Response, used: string | undefined, tries: number) {
    const { entry, rule } = network;
    const history = this.#history;
    const { launch } = entry;
    const challenge = readChallenge(response, rule.exposed);
    // With no sign of OAuth on either side, it is the entry's own headers that were refused.
    const oauth = headerOf(response, "www-authenticate") || launch.oauth || history.stored;
    if (!challenge || (!oauth && Object.keys(launch.headers).length)) return false;
    network.reader.discard(response);
    const { wantsScope, scope, metadataUrl } = challenge;
    if (wantsScope) {
      history.missingScopes = joinScopes(history.missingScopes, scope);
      if (metadataUrl) history.challenge ??= { ...challenge, scope: undefined };
    } else history.challenge = challenge;

    if (used !== this.bearer && this.bearer && tries < 3) return true;
    if (wantsScope) {
      const lack = `the server wants more scope for this${scope ? ` (${scope})` : ""}`;
      if (!usesClientCredentials(launch)) throw needsLogin(entry, lack, MissingScope);
      if (tries || joinScopes(history.stored?.scope, scope) === history.stored?.scope)
        throw new Fault("upstream_failed", `${lack}, which the client was not granted`, { httpStatus: 403 });
    } else if (tries && used) throw this.#holdBack(entry, "the server refused a new token");
    await this.renew(entry);
    return true;
  }

  /** Gets a new token without the user. However many calls ask, one request is made, and nothing cancels it. */
  renew(entry: RemoteEntry): Promise<void> {
    if (this.#renewing) return this.#renewing.wait;
    const request: Promise<void> = this.#fetchToken(entry).finally(() => {
      if (this.#renewing?.request === request) this.#renewing = undefined;
    });
    const limit = Math.min(WAIT_MS, startTimeout(entry, this.settings));
    const wait = orTimeout(request, limit, "renewing its login failed: the issuer did not answer in time", this.clock);
    this.#renewing = { request, wait };
    return wait;
  }

  /** Resolves when the current renewal's `request` or `wait` has ended. A failure is the calls' to report. */
  async settled(part: "request" | "wait"): Promise<void> {
    await Promise.allSettled([this.#renewing?.[part]]);
  }

  async clientFor(entry: RemoteEntry): Promise<OAuthClient> {
    const { OAuthClient } = await loadClient();
    return new OAuthClient(entry, this.dialer, this.#history);
  }

  /** Stores a new login, or removes the login, and returns the old one. If the disk refuses, nothing changes. */
  replace(next: StoredLogin | undefined): StoredLogin | undefined {
    const { stored } = this.#history;
    if (next) store(this.file, next);
    else removeLogin(this.file);
    this.#use(next);
    this.#hold = this.#history.missingScopes = this.#renewing = this.#unsaved = undefined;
    return stored;
  }

  /** Stores a renewed login that is only in memory so far. Logs a write error instead of throwing. */
  flush(): void {
    try {
      if (this.#unsaved) store(this.file, this.#unsaved);
      this.#unsaved = undefined;
    } catch (error) {
      this.log.error(`a renewed login is kept in memory until it can be stored: ${messageOf(error)}`);
    }
  }

  async #fetchToken(entry: RemoteEntry): Promise<void> {
    const { stored } = this.#history;
    const hold = this.#hold;
    const machine = usesClientCredentials(entry.launch);
    if (hold && (hold.key ?? entry.key) === entry.key && this.clock.now() < hold.until) throw hold.fault;
    if (!machine && !stored?.tokens?.refresh)
      throw needsLogin(
        entry,
        stored ? `its login has ended${stored.tokens ? NO_REFRESH_TOKEN : ""}` : "it needs a login",
      );
    const client = await this.clientFor(entry);
    try {
      const next = await (stored && !machine ? client.refresh(stored) : client.clientCredentials(stored));
      // The user may have logged in or out meanwhile.
      if (this.#history.stored === stored) this.#keep(next);
    } catch (error) {
      if (this.#history.stored === stored) throw this.#onFailure(entry, Fault.from(error));
    }
  }

  /** Records a failed request for a token, and returns the fault for the calls. */
  #onFailure(entry: RemoteEntry, fault: Fault): Fault {
    const { stored, missingScopes } = this.#history;
    const { refused, pause = 0 } = fault instanceof IssuerFault ? fault.answer : {};
    const machine = usesClientCredentials(entry.launch);
    if (!refused) {
      this.#backoff.failed();
      this.#hold = { until: this.clock.now() + Math.max(pause, this.#backoff.delay()), fault };
      return fault;
    }
    // A scope that one call wanted must not cost the others their token.
    if (refused === "invalid_scope" && machine && missingScopes) {
      this.#history.missingScopes = undefined;
      return fault;
    }
    // The entry's client may be corrected, and the tokens then work again.
    if (machine || (refused === "invalid_client" && !stored?.client))
      return this.#holdBack(entry, `${fault.reason}; check the entry's "oauth"`);
    if (stored && (refused === "invalid_grant" || refused === "invalid_client"))
      this.#keep({ ...stored, tokens: undefined, client: undefined });
    return this.#holdBack(entry, fault.reason);
  }

  #holdBack(entry: RemoteEntry, why: string): Fault {
    const fault = needsLogin(entry, why);
    this.#hold = { key: entry.key, until: this.clock.now() + HOLD_MS, fault };
    return fault;
  }

  /** The old refresh token is spent, so the new one is used even if the disk refuses it. */
  #keep(stored: StoredLogin): void {
    this.#use(stored);
    this.#unsaved = stored;
    this.flush();
  }

  #use(stored: StoredLogin | undefined): void {
    this.#history.stored = stored;
    this.#backoff.reset();
    this.secrets.add(stored);
  }
}
