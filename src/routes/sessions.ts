import { about, closed, flag, listOf, name, number, oneOf, text, type Valid } from "../util/schema.js";
import { stateOf } from "../mounts/listing.js";
import { Allowance } from "../mounts/policy/tool-filter.js";
import type { Session } from "../mounts/session.js";
import { endSession } from "../mounts/writes.js";
import { LEAVE, route } from "./route.js";

const SESSION = closed(
  {
    sessionId: text,
    kind: oneOf("named", "private", "shared", "daemon"),
    workspace: text,
    state: oneOf("loaded", "mounting", "inactive"),
    running: flag,
    clients: about(number, "Its legacy clients"),
    calls: about(number, "Its calls in flight"),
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

const summaryOf = (session: Session): SessionSummary => ({
  sessionId: session.id,
  kind: session.kind,
  workspace: session.workspace,
  state: stateOf(session),
  running: session.blockers().length > 0,
  clients: session.clients.size,
  calls: session.calls.size,
  lastSeen: new Date(session.lastSeen).toISOString(),
});

export const SESSION_ROUTES = [
  route(
    {
      method: "GET",
      url: "/api/sessions",
      summary: "Every session",
      input: closed({}),
      output: closed({ sessions: listOf(SESSION) }, "sessions"),
    },
    (_, { hub }) => ({ sessions: hub.sessions.all().map(summaryOf) }),
  ),

  route(
    {
      method: "DELETE",
      url: "/api/sessions/:id",
      summary: "End a session, its clients and its processes",
      input: closed({ id: name, ...LEAVE }, "id"),
      output: closed({ sessionId: text, ended: flag }, "sessionId", "ended"),
      errors: ["unknown_session", "agent_running"],
    },
    async (input, { hub, gone }) => {
      await endSession(hub, input.id, { ...input, gone });
      return { sessionId: input.id, ended: true };
    },
  ),

  route(
    {
      method: "PUT",
      url: "/api/sessions/:id/running",
      summary: "Mark the start or the end of an agent's turn",
      input: closed(
        {
          id: name,
          running: flag,
          allowTools: about(listOf(text), "Globs over exposed names: only these tools during the turn"),
          ttlSeconds: about({ type: "number", exclusiveMinimum: 0 } as const, "When the mark lapses; 300 by default"),
        },
        "id",
        "running",
      ),
      output: SESSION,
      errors: ["unknown_session"],
    },
    (input, { hub }) => {
      const session = hub.sessions.get(input.id);
      hub.guard.mark(session, input.running, input.ttlSeconds, input.allowTools && new Allowance(input.allowTools));
      return summaryOf(session);
    },
  ),
];
