import { join } from "node:path";
import type { Logger } from "pino";
import { digest } from "../../util/hash.js";
import type { Entry } from "../../config/entry.js";
import { withTimeout } from "../../util/async.js";
import type { Attempt } from "./attempt.js";
import { isMachine } from "./challenge.js";
import { Login } from "./login.js";

/** How long a shutdown waits for a refresh, whose answer holds the only valid refresh token. */
const CLOSE_MS = 10_000;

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

/** Every login, a file each, read when it is first needed. */
export class Logins {
  /** By their `state`: the logins that users have begun. */
  readonly attempts = new Map<string, Attempt>();
  private readonly known = new Map<string, Login>();

  constructor(
    private readonly state: string,
    private readonly log: Logger,
  ) {}

  /** Throws if its file is damaged. */
  of(launch: Entry["launch"]): Login | undefined {
    const key = loginKey(launch);
    if (key === undefined) return undefined;
    const login = this.known.get(key) ?? new Login(join(this.state, "logins", `${key}.json`), this.log);
    this.known.set(key, login);
    return login;
  }

  async close(): Promise<void> {
    for (const attempt of this.attempts.values()) attempt.abandon("the daemon is shutting down");
    const logins = [...this.known.values()];
    await withTimeout(Promise.allSettled(logins.flatMap(({ renewing }) => renewing?.request ?? [])), CLOSE_MS);
    for (const login of logins) login.flush();
  }
}
