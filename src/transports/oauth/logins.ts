import { join } from "node:path";
import type { Logger } from "pino";
import type { Entry } from "../../config/entry.js";
import type { Settings } from "../../config/settings.js";
import { adoptLogin } from "../../state/logins.js";
import { withTimeout } from "../../util/async.js";
import type { Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import type { Dialer } from "../network/dialer.js";
import type { Attempt } from "./attempt.js";
import { usesClientCredentials } from "./challenge.js";
import { Login } from "./login.js";

/** How long a shutdown waits for a refresh, whose answer holds the only valid refresh token. */
const CLOSE_MS = 10_000;
const ATTEMPT_MS = 600_000;

/**
 * What a login is for: a URL and a client. An Authorization header rules one out. With client credentials, the
 * secret and the scopes decide which token is issued, so those count too. Release 0.1.0 named its files by this alone.
 */
function audienceOf(launch: Entry["launch"]): string | undefined {
  if (!("url" in launch) || launch.oauth === false || launch.headers.authorization) return undefined;
  const { clientId, clientMetadataUrl, clientSecret, privateKey, scopes } = launch.oauth ?? {};
  const machine = usesClientCredentials(launch) && [
    scopes?.match(/\S+/g)?.toSorted(),
    digest([clientSecret, privateKey]),
  ];
  return digest([launch.url, clientId ?? clientMetadataUrl, machine]);
}

/** Names the login of an entry that can have one. Two entries with one URL are two accounts, so the name counts. */
export function loginKey({ name, launch }: Pick<Entry, "name" | "launch">): string | undefined {
  const audience = audienceOf(launch);
  return audience && digest([audience, name]);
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
  of(entry: Pick<Entry, "name" | "launch">): Login | undefined {
    const key = loginKey(entry);
    if (key === undefined) return undefined;
    let login = this.#logins.get(key);
    if (login) return login;
    const fileOf = (name: string | undefined) => join(this.settings.folders.state, "logins", `${name}.json`);
    adoptLogin(fileOf(audienceOf(entry.launch)), fileOf(key));
    this.#logins.set(key, (login = new Login(fileOf(key), this.dialer, this.settings, this.log, this.clock)));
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
