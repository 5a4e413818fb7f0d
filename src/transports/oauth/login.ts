import type { Logger } from "pino";
import { loadLogin, removeLogin, type StoredLogin } from "../../state/logins.js";
import { store } from "../../state/store.js";
import { orTimeout } from "../../util/async.js";
import { backoff } from "../../util/backoff.js";
import { Fault, messageOf } from "../../util/fault.js";
import type { RemoteEntry } from "../http/remote.js";
import type { Services } from "../services.js";
import { startTimeout } from "../transport.js";
import { type Challenge, isMachine, joinScopes, readChallenge } from "./challenge.js";
import { Secrets } from "./secrets.js";

/** After a refusal that a new token did not mend, no other is fetched for this long. */
const HOLD_MS = 30_000;
/** How long calls wait for a new token at most. */
const WAIT_MS = 30_000;

const needsLogin = ({ name }: RemoteEntry, why: string, data?: Record<string, unknown>) =>
  new Fault("needs_login", why, { data, fix: { args: ["login", name] } });

/** The tokens for one URL and client, shared by all connections to it. */
export class Login {
  stored: StoredLogin | undefined;
  /** The value of the Authorization header. */
  bearer: string | undefined;
  /** What the server last said about logging in. */
  challenge: Challenge | undefined;
  /** The scopes that calls have lacked, which the next login asks for as well. */
  demanded: string | undefined;
  /** The request for a token that is under way, and the shorter wait of those who need it. */
  renewing: { request: Promise<void>; wait: Promise<void> } | undefined;
  readonly secrets = new Secrets();
  /** `key`: the entry that is held back; without it, all are. */
  private hold: { key?: string; until: number; fault: Fault } | undefined;
  /** How often in a row the issuer has failed without refusing. */
  private failures = 0;
  private unsaved = false;

  constructor(
    private readonly file: string,
    private readonly log: Logger,
  ) {
    this.adopt(loadLogin(file));
  }

  /** The token is about to expire, and another can be had. */
  get due(): boolean {
    const renewAt = this.stored?.tokens?.renewAt;
    return renewAt !== undefined && Date.now() >= renewAt;
  }

  /** Takes note of a refused request. Returns the challenge if it is one that a token may meet. */
  hear({ launch }: RemoteEntry, status: number, header: string, exposed: boolean): Challenge | undefined {
    const challenge = readChallenge(status, header, exposed);
    // Without a word of bearer tokens, it is rather the entry's own headers that were refused.
    const ownHeaders = !header && !launch.oauth && !this.stored && Object.keys(launch.headers).length > 0;
    if (!challenge || ownHeaders) return undefined;
    if (challenge.wantsScope) {
      this.demanded = joinScopes(this.demanded, challenge.scope);
      if (challenge.metadataUrl) this.challenge ??= { ...challenge, scope: undefined };
    } else this.challenge = challenge;
    return challenge;
  }

  /** Resolves if the request that was refused with `used` is worth sending again. `tries`: how often it has been. */
  async overcome(
    { wantsScope, scope }: Challenge,
    used: string | undefined,
    tries: number,
    entry: RemoteEntry,
    services: Services,
  ): Promise<void> {
    if (used !== this.bearer && this.bearer && tries < 3) return;
    if (wantsScope) {
      const lack = `the server wants more scope for this${scope ? ` (${scope})` : ""}`;
      // The rest of the server still works, so its connection stays.
      if (!isMachine(entry.launch)) throw needsLogin(entry, lack, { partial: true });
      if (tries || joinScopes(this.stored?.scope, scope) === this.stored?.scope)
        throw new Fault("upstream_failed", `${lack}, which the client was not granted`);
    } else if (tries && used) throw this.holdBack(entry, "the server refused a new token");
    await this.renew(entry, services);
  }

  /** Gets a new token without the user. However many ask, one request is made, and nothing cancels it. */
  renew(entry: RemoteEntry, services: Services): Promise<void> {
    if (this.renewing) return this.renewing.wait;
    const request: Promise<void> = this.fetchToken(entry, services).finally(() => {
      if (this.renewing?.request === request) this.renewing = undefined;
    });
    const limit = Math.min(WAIT_MS, startTimeout(entry, services.settings));
    const wait = orTimeout(request, limit, "renewing its login failed: the issuer did not answer in time");
    this.renewing = { request, wait };
    return wait;
  }

  /** A new login, which counts only once it is on disk. */
  replace(stored: StoredLogin): void {
    store(this.file, stored);
    this.reset(stored);
  }

  forget(): void {
    removeLogin(this.file);
    this.reset(undefined);
  }

  /** Writes what a failed write has left in memory alone. */
  flush(): void {
    try {
      if (this.unsaved && this.stored) store(this.file, this.stored);
      this.unsaved = false;
    } catch (error) {
      this.log.error(`a renewed login is kept in memory until it can be stored: ${messageOf(error)}`);
    }
  }

  private async fetchToken(entry: RemoteEntry, services: Services): Promise<void> {
    const { stored, hold } = this;
    const machine = isMachine(entry.launch);
    if (hold && (hold.key ?? entry.key) === entry.key && Date.now() < hold.until) throw hold.fault;
    if (!machine && !stored?.tokens?.refresh)
      throw needsLogin(entry, stored ? "its login has ended" : "it needs a login");
    const { clientCredentials, refresh } = await import("./grants.js");
    try {
      const next = await (stored && !machine
        ? refresh(entry, services, stored)
        : clientCredentials(entry, services, this, stored));
      // Unless the user has logged in or out meanwhile.
      if (this.stored === stored) this.keep(next);
    } catch (error) {
      if (this.stored === stored) throw this.setback(entry, Fault.from(error));
    }
  }

  /** Takes note of a failed request for a token. Returns what to tell the calls. */
  private setback(entry: RemoteEntry, fault: Fault): Fault {
    const { stored } = this;
    const { refused, pause = 0 } = fault.details.data ?? {};
    const machine = isMachine(entry.launch);
    if (!refused) {
      this.hold = { until: Date.now() + Math.max(Number(pause), backoff(++this.failures)), fault };
      return fault;
    }
    // A scope that one call wanted must not cost the others their token.
    if (refused === "invalid_scope" && machine && this.demanded) {
      this.demanded = undefined;
      return fault;
    }
    // The entry's client may be mended, and the tokens then serve again.
    if (machine || (refused === "invalid_client" && !stored?.client))
      return this.holdBack(entry, `${fault.message}; check the entry's "oauth"`);
    if (stored && (refused === "invalid_grant" || refused === "invalid_client"))
      this.keep({ ...stored, tokens: undefined, client: undefined });
    return this.holdBack(entry, fault.message);
  }

  private holdBack(entry: RemoteEntry, why: string): Fault {
    const fault = needsLogin(entry, why);
    this.hold = { key: entry.key, until: Date.now() + HOLD_MS, fault };
    return fault;
  }

  /** The old refresh token is spent, so the new one is used even if the disk refuses it. */
  private keep(stored: StoredLogin): void {
    this.adopt(stored);
    this.unsaved = true;
    this.flush();
  }

  private reset(stored: StoredLogin | undefined): void {
    this.adopt(stored);
    this.hold = this.demanded = this.renewing = undefined;
    this.unsaved = false;
  }

  private adopt(stored: StoredLogin | undefined): void {
    this.stored = stored;
    this.failures = 0;
    this.secrets.note(stored);
    this.bearer = stored?.tokens && `Bearer ${stored.tokens.access}`;
  }
}
