import { EventStream } from "../http/event-stream.js";
import type { ResponseWriter } from "../http/response-writer.js";
import { LISTING, listingState } from "../mounts/listing.js";
import type { Mounts } from "../mounts/mounts.js";
import { ToolGlobs } from "../mounts/policy/tool-filter.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import type { Session } from "../mounts/sessions/session.js";
import type { Mount } from "../mounts/upstreams/mount.js";
import { problemsOf, showProblem } from "../mounts/view/problems.js";
import { Fault, type FaultCode, messageOf, withStderr } from "../util/fault.js";
import { randomId } from "../util/hash.js";
import { about, closed, flag, listOf, mapOf, name, number, oneOf, text, type Valid } from "../util/schema.js";
import { CUT_CALLS, GUARD_FIELDS, guardOptions, type Routes, textResponse } from "./schema.js";

const SESSION = closed(
  {
    sessionId: text,
    kind: oneOf("named", "private", "shared"),
    programs: about(listOf(text), "The names that its clients give in `clientInfo`"),
    workspace: text,
    servers: about(listOf(text), "It mounts only these, which its clients have asked for with `?server=`"),
    tokenName: about(text, "The restricted token that opened it"),
    state: oneOf("loaded", "mounting", "inactive"),
    running: flag,
    clients: about(number, "Its legacy clients"),
    calls: about(number, "Its calls in flight"),
    tasks: about(number, "Those of its calls in flight that clients hold as tasks, if any"),
    lastSeen: text,
  },
  "sessionId",
  "kind",
  "state",
  "running",
  "clients",
  "calls",
  "lastSeen",
);

export type SessionSummary = Valid<typeof SESSION>;

const summaryOf = ({ id, kind, token, config, mountSet, clients, wanted, lastSeen }: Session): SessionSummary => ({
  sessionId: id,
  kind,
  programs: clients.programs.length ? clients.programs : undefined,
  workspace: config.workspace,
  servers: wanted.only,
  tokenName: token?.name,
  state: listingState(mountSet),
  running: mountSet.blockers().length > 0,
  clients: clients.records.size,
  calls: mountSet.callCount,
  tasks: mountSet.tasks().length || undefined,
  lastSeen: new Date(lastSeen).toISOString(),
});

const OPEN_FIELDS = {
  workspace: about(name, "An absolute path"),
  env: about(mapOf(text), "Takes the place of the daemon's environment for this session; never stored"),
};
const OPEN_ERRORS: FaultCode[] = ["workspace_not_found", "workspace_mismatch", "limit_reached", "storage_failed"];
const params = closed({ id: name }, "id");

/** Starts every server of a session, and throws unless all run. */
async function startAll({ mounts, view, sessionId }: MountSet): Promise<void> {
  const cancelled: string[] = [];
  const start = ({ entry, upstream }: Mount) =>
    // Any other failure of a start is among the problems.
    upstream
      .connect()
      .catch((error: unknown) => upstream.fault ?? cancelled.push(`${entry.name}: ${messageOf(error)}`));
  await Promise.all([...mounts.values()].map(start));
  const problems = [...problemsOf(view)].filter(({ code }) => code !== "no_workspace" && code !== "unapproved");
  const reasons = [...problems.map((problem) => withStderr(showProblem(problem), problem.stderr)), ...cancelled];
  if (reasons.length)
    throw new Fault("mount_failed", `not every server runs:\n${reasons.join("\n")}`, { data: { sessionId } });
}

export const sessionRoutes: Routes<{ mounts: Mounts; writer: ResponseWriter }> = (app, { mounts, writer }, done) => {
  const { sessions } = mounts;

  const mount = {
    summary: "Open a named session",
    body: closed({
      ...OPEN_FIELDS,
      sessionId: about(name, "Its name; a new one by default"),
      start: about(flag, "Start every server, and fail unless all run"),
    }),
    response: { 200: LISTING },
  };
  app.post("/api/mount", { schema: { ...mount, errors: [...OPEN_ERRORS, "mount_failed"] } }, async ({ body, host }) => {
    if (body.sessionId !== undefined) sessions.forgetEnded(body.sessionId);
    const { id, config } = mounts.open(
      body.sessionId ?? randomId(8),
      body.workspace,
      body.env ? { env: body.env, envIsLent: undefined } : {},
    );
    sessions.get(id).want();
    const set = mounts.use(id);
    if (body.start) await startAll(set);
    const query = new URLSearchParams({ ...(config.workspace && { workspace: config.workspace }), session: id });
    return { ...(await mounts.loadedListing(set)), url: `http://${host}/mcp?${query.toString()}` };
  });

  const attach = {
    summary: "Open a named session that lasts as long as this request; the stream ends with the session or the daemon",
    body: closed(
      {
        sessionId: name,
        ...OPEN_FIELDS,
        keep: about(flag, "Leave the session when the request is hung up"),
        awaitsRoot: about(flag, "Without a workspace, take it from the first root of its client"),
        server: about({ ...name, maxLength: 256 }, "The one server that its client will ask for with `?server=`"),
      },
      "sessionId",
    ),
    response: textResponse("text/event-stream"),
    errors: OPEN_ERRORS,
  };
  app.post("/api/attach", { schema: attach }, ({ body }, reply) => {
    if (reply.raw.destroyed) throw new Fault("cancelled", "the request was given up");
    // The session becomes active at its client's first request, which has the capabilities to declare to its servers.
    const lent = body.env && { env: body.env, envIsLent: true };
    const session = mounts.open(body.sessionId, body.workspace, lent, body.awaitsRoot);
    if (body.server !== undefined) session.want(body.server);
    const stream = new EventStream(reply.hijack().raw, writer);
    const release = mounts.hold(session, body.keep ?? false, () => stream.end());
    reply.raw.once("close", release);
  });

  const list = { summary: "Every session", response: { 200: closed({ sessions: listOf(SESSION) }, "sessions") } };
  app.get("/api/sessions", { schema: list }, () => ({ sessions: sessions.all().map(summaryOf) }));

  const end = {
    summary: "End a session, its clients and its processes",
    params,
    querystring: closed(GUARD_FIELDS),
    response: { 200: closed({ sessionId: text, ended: flag, cut: CUT_CALLS }, "sessionId", "ended") },
  };
  app.delete(
    "/api/sessions/:id",
    { schema: { ...end, errors: ["unknown_session", "agent_running", "storage_failed"] } },
    async (request, reply) => {
      const cut = await mounts.writes.endSession(request.params.id, guardOptions(request.query, reply));
      return { sessionId: request.params.id, ended: true, cut: cut.length ? cut : undefined };
    },
  );

  const mark = {
    summary: "Mark the start or the end of an agent's turn",
    params,
    body: closed(
      {
        running: flag,
        allowTools: about(listOf(text), "Globs over exposed names: only these tools during the turn"),
        ttlSeconds: about({ type: "number", exclusiveMinimum: 0 } as const, "When the mark lapses; 300 by default"),
      },
      "running",
    ),
    response: { 200: SESSION },
  };
  app.put(
    "/api/sessions/:id/running",
    { schema: { ...mark, errors: ["unknown_session", "storage_failed"] } },
    (request) => {
      const { running, allowTools, ttlSeconds = 300 } = request.body;
      const session = sessions.get(request.params.id);
      if (running) session.setMark(ttlSeconds * 1000, allowTools && new ToolGlobs(allowTools));
      else session.clearMark();
      return summaryOf(session);
    },
  );
  done();
};
