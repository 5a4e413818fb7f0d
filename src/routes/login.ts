import type { FastifyRequest } from "fastify";
import { type Entry, GROUPS } from "../config/entry.js";
import type { Hub } from "../mounts/hub.js";
import type { Session } from "../mounts/session.js";
import { workspaceOf } from "../mounts/sessions.js";
import { findMount } from "../mounts/writes.js";
import { showOutcome } from "../transports/oauth/callback.js";
import { LoginFlow } from "../transports/oauth/flow.js";
import { loginKey } from "../transports/oauth/logins.js";
import { withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { isLoopback } from "../util/hosts.js";
import { about, closed, flag, name, oneOf, open, text, type Valid } from "../util/schema.js";
import { route, sessionId } from "./route.js";

const CALLBACK = "/oauth/callback";
const POLL_MS = 20_000;

const TARGET = {
  server: about(name, "Its name or mount name"),
  sessionId,
  workspace: about(name, "Instead of a session: the folder whose server is meant"),
};

const PROGRESS = closed(
  {
    server: text,
    status: oneOf("pending", "done"),
    url: about(text, "The page at which the user logs in"),
    state: about(text, "Names this attempt"),
  },
  "server",
  "status",
);
const LOGGED_OUT = closed(
  { server: text, revoked: about(flag, "The issuer ended the login too") },
  "server",
  "revoked",
);

export type Progress = Valid<typeof PROGRESS>;
export type LoggedOut = Valid<typeof LOGGED_OUT>;

/** A redirect must go to loopback. The caller's name for the daemon is kept if it is one, as a port may be forwarded. */
function callbackOf({ host, socket }: FastifyRequest): string {
  const named = new URL(CALLBACK, `http://${host}`);
  return isLoopback(named.hostname) ? named.href : `http://127.0.0.1:${socket.localPort}${CALLBACK}`;
}

export const LOGIN_ROUTES = [
  route(
    {
      method: "POST",
      url: "/api/login",
      summary: "Begin a login to a remote server, or finish it with the redirect",
      input: closed({ ...TARGET, redirect: about(name, "The address at which the browser ended up") }, "server"),
      output: PROGRESS,
      errors: ["unknown_session", "unknown_server", "upstream_failed", "cancelled", "unavailable", "storage_failed"],
    },
    async (input, { hub, request }): Promise<Progress> => {
      if (input.redirect !== undefined) return { server: await flowOf(hub).finish(input.redirect), status: "done" };
      const entry = await findEntry(hub, input.server, input.sessionId, input.workspace);
      const begun = await flowOf(hub).begin(entry, callbackOf(request));
      return { server: entry.name, status: begun ? "pending" : "done", ...begun };
    },
  ),

  route(
    {
      method: "GET",
      url: "/api/login",
      summary: "Wait up to 20 seconds for a login to end",
      input: closed({ state: name }, "state"),
      output: PROGRESS,
      errors: ["upstream_failed", "cancelled", "storage_failed"],
    },
    async ({ state }, { hub }): Promise<Progress> => {
      const { server, ended } = flowOf(hub).progress(state);
      const done = await withTimeout(
        ended.then((fault) => (fault ? Promise.reject(fault) : true)),
        POLL_MS,
      );
      return { server, status: done ? "done" : "pending" };
    },
  ),

  route(
    {
      method: "GET",
      url: CALLBACK,
      summary: "Where the browser returns from a login; checked by its state",
      input: open({ state: text, code: text, iss: text, error: text, error_description: text }),
      output: "text/plain",
      open: true,
    },
    (_, { hub, request, reply }) => showOutcome(reply.hijack().raw, flowOf(hub).finish(request.url)),
  ),

  route(
    {
      method: "POST",
      url: "/api/logout",
      summary: "Forget a login, and ask its issuer to revoke it",
      input: closed(TARGET, "server"),
      output: LOGGED_OUT,
      errors: ["unknown_session", "unknown_server", "storage_failed"],
    },
    async (input, { hub }): Promise<LoggedOut> => {
      const target = await findEntry(hub, input.server, input.sessionId, input.workspace);
      return { server: target.name, revoked: await flowOf(hub).logOut(target) };
    },
  ),
];
/** A server that is not found where it is sought may be any session's, as long as its name means one login. */
async function findEntry(hub: Hub, server: string, sessionId?: string, workspace?: string): Promise<Entry> {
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
  return entry;
}

function flowOf(hub: Hub): LoginFlow {
  const usersOf = (key?: string) =>
    [...new Set(hub.awake().flatMap(({ mounts }) => [...mounts.values()].map(({ upstream }) => upstream)))].filter(
      (upstream) => loginKey(upstream.entry.launch) === key,
    );
  return new LoginFlow(hub.pool.services.logins, {
    stop: (key, fault) => Promise.all(usersOf(key).map((upstream) => upstream.stop(fault))),
    refresh: (key) => Promise.all(usersOf(key).flatMap((upstream) => (upstream.refresh(), upstream.awaited() ?? []))),
  });
}
