import type { FastifyRequest } from "fastify";
import { about, closed, flag, name, oneOf, open, text, type Valid } from "../config/schema.js";
import { isLoopback } from "../transports/addresses.js";
import { isMachine } from "../transports/oauth/challenge.js";
import { within } from "../transports/within.js";
import { showOutcome } from "./callback.js";
import { route, sessionId } from "./route.js";
import { attemptOf, beginLogin, findTarget, finishLogin, logInMachine, logOut } from "./signin.js";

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
  return isLoopback(named) ? named.href : `http://127.0.0.1:${socket.localPort}${CALLBACK}`;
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
      if (input.redirect !== undefined) return { server: await finishLogin(hub, input.redirect), status: "done" };
      const target = await findTarget(hub, input.server, input.sessionId, input.workspace);
      const server = target.entry.name;
      if (isMachine(target.entry.launch)) return logInMachine(hub, target).then(() => ({ server, status: "done" }));
      const { url, state } = await beginLogin(hub, target, callbackOf(request));
      return { server, status: "pending", url, state };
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
      const { entry, ended } = attemptOf(hub, state);
      const done = await within(
        ended.then((fault) => (fault ? Promise.reject(fault) : true)),
        POLL_MS,
      );
      return { server: entry.name, status: done ? "done" : "pending" };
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
    (_, { hub, request, reply }) => showOutcome(reply.hijack().raw, finishLogin(hub, request.url)),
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
      const target = await findTarget(hub, input.server, input.sessionId, input.workspace);
      return { server: target.entry.name, revoked: await logOut(hub, target) };
    },
  ),
];
