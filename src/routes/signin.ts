import { type Entry, GROUPS } from "../config/entry.js";
import type { Hub } from "../mounts/hub.js";
import type { Session } from "../mounts/session.js";
import { workspaceOf } from "../mounts/sessions.js";
import { findMount } from "../mounts/writes.js";
import { Fault } from "../protocol/fault.js";
import type { Attempt } from "../transports/oauth/attempt.js";
import type { Login } from "../transports/oauth/login.js";
import { loginKey } from "../transports/oauth/logins.js";
import type { RemoteEntry } from "../transports/remote.js";
import { listenForRedirect } from "./callback.js";

export interface Target {
  entry: RemoteEntry;
  login: Login;
}

/** A server that is not found where it is sought may be any session's, as long as its name means one login. */
export async function findTarget(hub: Hub, server: string, sessionId?: string, workspace?: string): Promise<Target> {
  const find = async (session: Session): Promise<Entry> => {
    session.touch();
    const mountsOf = (each: Session) => [...each.mounts.values()].filter(({ entry }) => entry.name === server);
    const own = GROUPS.flatMap((group) => session.groups?.[group].entries ?? []).find((each) => each.name === server);
    if (own && "skip" in own && !mountsOf(session).length)
      throw new Fault("unknown_server", `${server} is skipped: ${own.skip.message}`);
    const others = sessionId !== undefined || mountsOf(session).length ? [] : hub.awake().flatMap(mountsOf);
    if (new Set(others.map(({ entry }) => loginKey(entry.launch))).size > 1)
      throw new Fault("unknown_server", `sessions have different servers named ${JSON.stringify(server)}; name one`);
    return (others[0] ?? findMount(session, server)).entry;
  };
  const visiting = sessionId === undefined && workspace !== undefined;
  const entry = await (visiting ? hub.visit(workspaceOf(workspace), find) : find(hub.session(sessionId)));
  const { launch } = entry;
  if (!("url" in launch)) throw new Fault("invalid_request", `${entry.name} is no remote server, so it has no login`);
  const login = hub.pool.services.logins.of(launch);
  if (login) return { entry: { ...entry, launch }, login };
  const why = launch.oauth === false ? '"oauth": false' : "an Authorization header";
  throw new Fault("invalid_request", `${entry.name} has no login, since its entry has ${why}`);
}

/** Begins a login in the browser, in the place of any earlier attempt at it. */
export async function beginLogin(hub: Hub, target: Target, ownCallback: string): Promise<Attempt> {
  const { entry, login } = target;
  const { Attempt } = await import("../transports/oauth/attempt.js");
  await abandon(hub, target, "another login was begun");
  const port = entry.launch.oauth ? entry.launch.oauth.callbackPort : undefined;
  const free = port ? await listenForRedirect(port, (url) => finishLogin(hub, url)) : undefined;
  const redirectUri = port ? `http://localhost:${port}/callback` : ownCallback;
  const attempt = Attempt.begin(entry, hub.pool.services, login, redirectUri);
  if (free) void attempt.then(({ ended }) => ended).then(free, free);
  return attempt;
}

export function attemptOf(hub: Hub, state: string | null): Attempt {
  const attempt = hub.pool.services.logins.attempts.get(state ?? "");
  if (attempt) return attempt;
  throw new Fault("invalid_request", 'no login with this "state" is under way; use the whole address, or begin again');
}

/** Takes the URL that the browser was sent to. Resolves to the server's name. */
export async function finishLogin(hub: Hub, redirect: string): Promise<string> {
  const query = new URLSearchParams(/\?([^#\s]*)/.exec(redirect)?.[1]);
  const attempt = attemptOf(hub, query.get("state"));
  await attempt.answer(query, () => reconnect(hub, attempt));
  return attempt.entry.name;
}

/** A login by client credentials, which needs no user. The issuer is discovered anew. */
export async function logInMachine(hub: Hub, target: Target): Promise<void> {
  const { clientCredentials } = await import("../transports/oauth/grants.js");
  target.login.replace(await clientCredentials(target.entry, hub.pool.services, target.login));
  await reconnect(hub, target);
}

/** Resolves to whether the issuer revoked the login too. */
export async function logOut(hub: Hub, target: Target): Promise<boolean> {
  const { entry, login } = target;
  const { revoke } = await import("../transports/oauth/grants.js");
  await abandon(hub, target, "the login was ended by a logout");
  // First, so that their sessions are ended while there is a token to do it with.
  const fault = new Fault("cancelled", "the server was stopped by a logout");
  await Promise.all(usersOf(hub, target).map((upstream) => upstream.stop(fault)));
  await login.renewing?.wait.catch(() => {});
  const { stored } = login;
  login.forget();
  const [revoked] = await Promise.all([stored && revoke(entry, hub.pool.services, stored), reconnect(hub, target)]);
  return revoked ?? false;
}

async function abandon(hub: Hub, { login }: Target, why: string): Promise<void> {
  const attempts = [...hub.pool.services.logins.attempts.values()].filter((each) => each.login === login);
  for (const attempt of attempts) attempt.abandon(why);
  await Promise.all(attempts.map(({ ended }) => ended));
}

function usersOf(hub: Hub, { entry }: Target) {
  const key = loginKey(entry.launch);
  const all = new Set(hub.awake().flatMap(({ mounts }) => [...mounts.values()].map(({ upstream }) => upstream)));
  return [...all].filter((upstream) => loginKey(upstream.entry.launch) === key);
}

/** Has every upstream of a login fetch its catalog anew, which also finds out how it now stands. */
async function reconnect(hub: Hub, target: Target): Promise<void> {
  const upstreams = usersOf(hub, target);
  for (const upstream of upstreams) upstream.refresh();
  await Promise.all(upstreams.flatMap((upstream) => upstream.awaited() ?? []));
}
