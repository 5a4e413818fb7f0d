import type { Entry } from "../../config/entry.js";
import type { StoredLogin } from "../../state/logins.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import type { OAuthClient } from "./client.js";
import type { Login } from "./login.js";

const REVOKE_MS = 2000;

/** A login that waits for the user. It takes one answer, and any earlier login stays until it succeeds. */
export class Attempt {
  #end!: (fault?: Fault) => void;
  /** Resolves when the attempt ends: to the fault, if it failed. */
  readonly ended = new Promise<Fault | undefined>((resolve) => (this.#end = resolve));
  /** A fault means that the attempt was abandoned. */
  #state: "waiting" | "answered" | Fault = "waiting";

  constructor(
    readonly entry: Entry,
    readonly login: Login,
    private readonly client: OAuthClient,
    private readonly redeem: (query: URLSearchParams) => Promise<StoredLogin>,
  ) {}

  /** Takes the query of the redirect. `loggedIn` runs before the attempt counts as ended. */
  async answer(query: URLSearchParams, loggedIn: () => Promise<unknown>): Promise<void> {
    this.#throwIfAbandoned();
    if (this.#state === "answered") throw new Fault("invalid_request", "this login has had its answer already");
    this.#state = "answered";
    try {
      const stored = await this.redeem(query);
      this.#throwIfAbandoned();
      const replaced = this.login.replace(stored);
      await Promise.all([loggedIn(), replaced && withTimeout(this.client.revoke(replaced, stored), REVOKE_MS)]);
      this.#end();
    } catch (error) {
      this.#end(Fault.from(error));
      throw error;
    }
  }

  abandon(why: string): void {
    if (!(this.#state instanceof Fault)) this.#end((this.#state = new Fault("cancelled", why)));
  }

  #throwIfAbandoned(): void {
    if (this.#state instanceof Fault) throw this.#state;
  }
}
