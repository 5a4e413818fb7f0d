import type { FastifyRequest } from "fastify";
import type { Entry } from "../config/entry.js";
import type { Mounts } from "../mounts/mounts.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import { showOutcome } from "../transports/oauth/callback.js";
import type { LoginFlow } from "../transports/oauth/flow.js";
import { loginKey } from "../transports/oauth/logins.js";
import { withTimeout } from "../util/async.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { isLoopback } from "../util/hosts.js";
import { workspaceOf } from "../util/paths.js";
import { about, closed, flag, name, oneOf, open, text, type Valid } from "../util/schema.js";
import { type Routes, server, sessionId, textResponse } from "./schema.js";

const CALLBACK = "/oauth/callback";
const POLL_MS = 20_000;

const TARGET = {
  server,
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

/** A server that is not in the session or workspace named may be any session's, as long as its name means one login. */
async function findEntry(
  mounts: Mounts,
  { server, sessionId, workspace }: { server: string; sessionId?: string; workspace?: string },
): Promise<Entry> {
  const find = (set: MountSet) => {
    const [own] = set.entriesNamed(server);
    if (set.mountNamed(server)) return set.requireMount(server).entry;
    if (own && "skip" in own)
      throw new Fault("unknown_server", `${server} is skipped: ${own.skip.reason}`, { fix: own.skip.details.fix });
    const sets = sessionId === undefined ? mounts.active : [];
    for (const each of sets) each.catchUp();
    const others = sets.flatMap((each) => each.mountNamed(server) ?? []);
    if (new Set(others.map(({ entry }) => loginKey(entry))).size > 1)
      throw new Fault("unknown_server", `sessions have different servers named ${JSON.stringify(server)}; name one`);
    return (others[0] ?? set.requireMount(server)).entry;
  };
  return sessionId === undefined && workspace !== undefined
    ? mounts.visit(workspaceOf(workspace), find)
    : find(mounts.use(sessionId));
}

export const loginRoutes: Routes<{ mounts: Mounts; logins: LoginFlow }> = (app, { mounts, logins }, done) => {
  const response = { 200: PROGRESS };
  const findErrors: FaultCode[] = ["unknown_session", "unknown_server", "workspace_not_found", "storage_failed"];
  const errors: FaultCode[] = [...findErrors, "upstream_failed", "cancelled"];

  const begin = {
    summary: "Begin a login to a remote server, or finish it with the redirect",
    body: closed({ ...TARGET, redirect: about(name, "The address at which the browser ended up") }, "server"),
  };
  app.post("/api/login", { schema: { ...begin, response, errors } }, async (request): Promise<Progress> => {
    const { redirect } = request.body;
    if (redirect !== undefined) return { server: await logins.finish(redirect), status: "done" };
    const entry = await findEntry(mounts, request.body);
    const attempt = await logins.begin(entry, callbackOf(request));
    return { server: entry.name, status: attempt ? "pending" : "done", ...attempt };
  });

  const wait = { summary: "Wait up to 20 seconds for a login to end", querystring: closed({ state: name }, "state") };
  app.get("/api/login", { schema: { ...wait, response, errors } }, async ({ query }): Promise<Progress> => {
    const { server, ended } = logins.progress(query.state);
    const succeeded = ended.then((fault) => (fault ? Promise.reject(fault) : true));
    return { server, status: (await withTimeout(succeeded, POLL_MS)) ? "done" : "pending" };
  });

  const callback = {
    summary: "Where the browser returns from a login; checked by its state",
    querystring: open({ state: text, code: text, iss: text, error: text, error_description: text }),
    response: textResponse("text/plain"),
  };
  app.get(CALLBACK, { schema: callback, config: { public: true } }, ({ url }, reply) =>
    showOutcome(reply.hijack().raw, logins.finish(url)),
  );

  const logout = {
    summary: "Forget a login, and ask its issuer to revoke it",
    body: closed(TARGET, "server"),
    response: { 200: LOGGED_OUT },
  };
  app.post("/api/logout", { schema: { ...logout, errors: findErrors } }, async ({ body }): Promise<LoggedOut> => {
    const entry = await findEntry(mounts, body);
    return { server: entry.name, revoked: await logins.logOut(entry) };
  });
  done();
};
