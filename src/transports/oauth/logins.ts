import { join } from "node:path";
import type { Logger } from "pino";
import type { Entry } from "../../config/entry.js";
import type { Settings } from "../../config/settings.js";
import { withTimeout } from "../../util/async.js";
import type { Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import type { Dialer } from "../network/dialer.js";
import type { Attempt } from "./attempt.js";
import { isMachine } from "./challenge.js";
import { Login } from "./login.js";

/** How long a shutdown waits for a refresh, whose answer holds the only valid refresh token. */
const CLOSE_MS = 10_000;
const ATTEMPT_MS = 600_000;

/**
 * Names the login of an entry that can have one: its URL and its client. An Authorization header rules one out. A
 * machine gets a token for its credentials and scopes alone, so those count too.
 */
export function loginKey(launch: Entry["launch"]): string | undefined {
  if (!("url" in launch) || launch.oauth === false || launch.headers.authorization) return undefined;
  const { clientId, clientMetadataUrl, clientSecret, privateKey, scopes } = launch.oauth ?? {};
  const machine = isMachine(launch) && [scopes?.match(/\S+/g)?.toSorted(), digest([clientSecret, privateKey])];
  return digest([launch.url, clientId ?? clientMetadataUrl, machine]);
}

/** Every login, each read from its file when it is first needed, and the attempts that users have begun. */
export class Logins {
  readonly #logins = new Map<string, Login>();
  /** The key is OAuth's `state`. */
  readonly #attempts = new Map<string, Attempt>();

  constructor(
    private readonly dialer: Dialer,
    private readonly settings: Settings,
    private readonly log: Logger,
    private readonly clock: Clock,
  ) {}

  /** Throws if the login's file is damaged. */
  of(launch: Entry["launch"]): Login | undefined {
    const key = loginKey(launch);
    if (key === undefined) return undefined;
    const file = join(this.settings.folders.state, "logins", `${key}.json`);
    const login = this.#logins.get(key) ?? new Login(file, this.dialer, this.settings, this.log, this.clock);
    this.#logins.set(key, login);
    return login;
  }

  addAttempt(state: string, attempt: Attempt): void {
    this.#attempts.set(state, attempt);
    this.clock.after(ATTEMPT_MS, () => {
      attempt.abandon("nobody logged in within 10 minutes");
      this.#attempts.delete(state);
    });
  }

  attempt(state: string): Attempt {
    const attempt = this.#attempts.get(state);
    if (attempt) return attempt;
    const advice = "use the whole address, or begin again";
    throw new Fault("invalid_request", `no login with this "state" is under way; ${advice}`);
  }

  /** Abandons the attempts at one login, or else all attempts. */
  async abandon(why: string, login?: Login): Promise<void> {
    const attempts = [...this.#attempts.values()].filter((each) => !login || each.login === login);
    for (const attempt of attempts) attempt.abandon(why);
    await Promise.all(attempts.map(({ ended }) => ended));
  }

  async close(): Promise<void> {
    await this.abandon("the daemon is shutting down");
    const logins = [...this.#logins.values()];
    await withTimeout(Promise.all(logins.map((login) => login.settled("request"))), CLOSE_MS, this.clock);
    for (const login of logins) login.flush();
  }
}
