import type { Entry } from "../../config/entry.js";
import { Fault } from "../../util/fault.js";
import type { RemoteEntry } from "../http/remote.js";
import type { Services } from "../services.js";
import type { Attempt } from "./attempt.js";
import { listenForRedirect } from "./callback.js";
import { isMachine } from "./challenge.js";
import type { Login } from "./login.js";
import { loginKey } from "./logins.js";

/** The upstreams that use a login, which is named by its `loginKey`. */
export interface LoginUsers {
  stop(key: string | undefined, fault: Fault): Promise<unknown>;
  /** Fetches their catalogs anew, which also finds out whether the login works. */
  refresh(key: string | undefined): Promise<unknown>;
}

interface Target {
  entry: RemoteEntry;
  login: Login;
}

/** Logging in and out at a user's request. */
export class LoginFlow {
  constructor(
    private readonly services: Services,
    private readonly users: LoginUsers,
  ) {}

  /** Begins a login in place of any earlier attempt. Resolves to `undefined` if client credentials have completed it. */
  async begin(given: Entry, ownCallback: string): Promise<{ url: string; state: string } | undefined> {
    const { entry, login } = this.targetOf(given);
    if (isMachine(entry.launch)) {
      const { clientCredentials } = await import("./grants.js");
      login.replace(await clientCredentials(entry, this.services, login));
      await this.users.refresh(loginKey(entry.launch));
      return undefined;
    }
    const { Attempt } = await import("./attempt.js");
    await this.abandon(login, "another login was begun");
    const port = entry.launch.oauth ? entry.launch.oauth.callbackPort : undefined;
    const free = port ? await listenForRedirect(port, (url) => this.finish(url)) : undefined;
    const redirectUri = port ? `http://localhost:${port}/callback` : ownCallback;
    const attempt = Attempt.begin(entry, this.services, login, redirectUri);
    if (free) void attempt.then(({ ended }) => ended).then(free, free);
    const { url, state } = await attempt;
    return { url, state };
  }

  /** The login that is under way with this `state`. `ended` resolves to the fault, if it fails. */
  progress(state: string): { server: string; ended: Promise<Fault | undefined> } {
    const { entry, ended } = this.attemptOf(state);
    return { server: entry.name, ended };
  }

  /** Takes the URL that the browser was sent to. Resolves to the server's name. */
  async finish(redirect: string): Promise<string> {
    const query = new URLSearchParams(/\?([^#\s]*)/.exec(redirect)?.[1]);
    const attempt = this.attemptOf(query.get("state") ?? "");
    await attempt.answer(query, () => this.users.refresh(loginKey(attempt.entry.launch)));
    return attempt.entry.name;
  }

  /** Resolves to whether the issuer revoked the login too. */
  async logOut(given: Entry): Promise<boolean> {
    const { entry, login } = this.targetOf(given);
    const key = loginKey(entry.launch);
    const { revoke } = await import("./grants.js");
    await this.abandon(login, "the login was ended by a logout");
    // First, so that their sessions are ended while there is a token to do it with.
    await this.users.stop(key, new Fault("cancelled", "the server was stopped by a logout"));
    await login.renewing?.wait.catch(() => {});
    const { stored } = login;
    login.forget();
    const [revoked] = await Promise.all([stored && revoke(entry, this.services, stored), this.users.refresh(key)]);
    return revoked ?? false;
  }

  private targetOf(entry: Entry): Target {
    const { launch } = entry;
    if (!("url" in launch)) throw new Fault("invalid_request", `${entry.name} is no remote server, so it has no login`);
    const login = this.services.logins.of(launch);
    if (login) return { entry: { ...entry, launch }, login };
    const why = launch.oauth === false ? '"oauth": false' : "an Authorization header";
    throw new Fault("invalid_request", `${entry.name} has no login, since its entry has ${why}`);
  }

  private attemptOf(state: string): Attempt {
    const attempt = this.services.logins.attempts.get(state);
    if (attempt) return attempt;
    throw new Fault(
      "invalid_request",
      'no login with this "state" is under way; use the whole address, or begin again',
    );
  }

  private async abandon(login: Login, why: string): Promise<void> {
    const attempts = [...this.services.logins.attempts.values()].filter((each) => each.login === login);
    for (const attempt of attempts) attempt.abandon(why);
    await Promise.all(attempts.map(({ ended }) => ended));
  }
}
