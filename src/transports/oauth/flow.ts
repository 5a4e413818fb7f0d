import type { Entry } from "../../config/entry.js";
import { Fault } from "../../util/fault.js";
import type { RemoteEntry } from "../network/network.js";
import { Attempt } from "./attempt.js";
import { listenForRedirect } from "./callback.js";
import { usesClientCredentials } from "./challenge.js";
import type { Login } from "./login.js";
import { loginKey, type Logins } from "./logins.js";

/** The upstreams that use a login, which is named by its `loginKey`. */
export interface LoginUsers {
  stop(key: string | undefined, fault: Fault): Promise<unknown>;
  /** Drops their catalogs, which predate the login or logout, and fetches them anew. That also tests the login. */
  refresh(key: string | undefined): Promise<unknown>;
}

/** Logging in and out at a user's request. */
export class LoginFlow {
  constructor(
    private readonly logins: Logins,
    private readonly users: LoginUsers,
  ) {}

  /** Begins a login in place of any earlier attempt. Resolves to `undefined` if client credentials have completed it. */
  async begin(given: Entry, ownCallback: string): Promise<{ url: string; state: string } | undefined> {
    const { entry, login } = await this.#targetOf(given);
    const client = await login.clientFor(entry);
    if (usesClientCredentials(entry.launch)) {
      login.replace(await client.clientCredentials());
      await this.users.refresh(loginKey(given));
      return undefined;
    }
    await this.logins.abandon("another login was begun", login);
    const port = entry.launch.oauth ? entry.launch.oauth.callbackPort : undefined;
    const freePort = port ? await listenForRedirect(port, (url) => this.finish(url)) : undefined;
    try {
      const { url, state, redeem } = await client.authorize(port ? `http://localhost:${port}/callback` : ownCallback);
      const attempt = new Attempt(given, login, client, redeem);
      this.logins.addAttempt(state, attempt);
      void attempt.ended.then(freePort);
      return { url, state };
    } catch (error) {
      freePort?.();
      throw error;
    }
  }

  /** The login that is under way with this `state`. `ended` resolves to the fault, if it fails. */
  progress(state: string): { server: string; ended: Promise<Fault | undefined> } {
    const { entry, ended } = this.logins.attempt(state);
    return { server: entry.name, ended };
  }

  /** Takes the URL that the browser was sent to. Resolves to the server's name. */
  async finish(redirect: string): Promise<string> {
    const query = new URLSearchParams(/\?([^#\s]*)/.exec(redirect)?.[1]);
    const attempt = this.logins.attempt(query.get("state") ?? "");
    await attempt.answer(query, () => this.users.refresh(loginKey(attempt.entry)));
    return attempt.entry.name;
  }

  /** Resolves to whether the issuer revoked the login too. */
  async logOut(given: Entry): Promise<boolean> {
    const { entry, login } = await this.#targetOf(given);
    const key = loginKey(given);
    const client = await login.clientFor(entry);
    await this.logins.abandon("the login was ended by a logout", login);
    // The upstreams stop first, so that their sessions are ended while there is a token to do it with.
    await this.users.stop(key, new Fault("cancelled", "the server was stopped by a logout"));
    await login.settled("wait");
    const stored = login.replace(undefined);
    const [revoked] = await Promise.all([stored && client.revoke(stored), this.users.refresh(key)]);
    return revoked ?? false;
  }

  /** The entry with the values of its secrets. A login belongs to those, while its users go by the entry as mounted. */
  async #targetOf(given: Entry): Promise<{ entry: RemoteEntry; login: Login }> {
    const entry = ("url" in given.launch && (await given.secrets?.fill(given))) || given;
    const { launch } = entry;
    if (!("url" in launch)) throw new Fault("invalid_request", `${entry.name} is no remote server, so it has no login`);
    const login = this.logins.of(entry);
    if (login) return { entry: { ...entry, launch }, login };
    const why = launch.oauth === false ? '"oauth": false' : "an Authorization header";
    throw new Fault("invalid_request", `${entry.name} has no login, since its entry has ${why}`);
  }
}
