import type { FastifyReply } from "fastify";
import type { Runtime } from "../config/runtime.js";
import type { Mounts } from "../mounts/mounts.js";
import { ToolFilter } from "../mounts/policy/tool-filter.js";
import type { History } from "../telemetry/history/history.js";
import { idText, numberOfId } from "../telemetry/history/ids.js";
import { RECORD } from "../telemetry/record.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { about, closed, flag, listOf, name, text, type Valid } from "../util/schema.js";
import { readAmount } from "../util/units.js";
import { type Routes, sessionId } from "./schema.js";

const DEFAULT_LIMIT = 100;
const MAX_LIMIT = 1000;
const DATE = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?$/;

const PAGE = closed(
  {
    calls: about(listOf(RECORD), "Oldest first"),
    more: about(flag, "The limit has left some out"),
    cursor: about(text, "Give it as `after` for the calls that follow"),
    warnings: about(listOf(text), "Why records may be missing"),
  },
  "calls",
  "more",
  "cursor",
);
const USAGE = closed(
  {
    since: about(text, "Every call since this date is known; absent while the history is off"),
    tools: listOf(closed({ name: about(text, "The exposed name"), server: text, lastCalled: text }, "name", "server")),
  },
  "tools",
);

export type CallPage = Valid<typeof PAGE>;
export type ToolUsage = Valid<typeof USAGE>;

const invalid = (field: string, expected: string, given: string) =>
  new Fault("invalid_request", `"${field}" must be ${expected}, not ${JSON.stringify(given.slice(0, 100))}`);

function readSince(since: string | undefined): number | undefined {
  if (since === undefined) return undefined;
  const date = DATE.test(since) ? Date.parse(since) : Date.now() - (readAmount(since, "duration") ?? Number.NaN);
  if (Number.isNaN(date))
    throw invalid("since", 'a duration such as "1h", or a date such as "2026-08-01T09:00Z"', since);
  return date;
}

function readId(field: string, id: string | undefined): number | undefined {
  const number = numberOfId(id);
  if (id !== undefined && number === undefined) throw invalid(field, "a call's id or a cursor", id);
  return number;
}

/** Records are sent as they are stored, so that the numbers in their arguments keep their digits. */
const send = (reply: FastifyReply, json: string) => reply.type("application/json").send(json);

const showDate = (epoch: number | undefined) => (epoch === undefined ? undefined : new Date(epoch).toISOString());

export const historyRoutes: Routes<{ mounts: Mounts; history: History; runtime: Runtime }> = (app, parts, done) => {
  const { mounts, history, runtime } = parts;
  const errors: FaultCode[] = ["storage_failed"];
  const list = {
    summary: "The latest calls",
    querystring: closed({
      since: about(name, "A duration such as 1h, or an ISO 8601 date"),
      failed: about(flag, "Only those that failed or were refused; with false, only the others"),
      server: about(name, "The entry's name"),
      sessionId: about(name, "Only this session's; it may have ended"),
      token: about(name, "Only those made with the token of this name; it may have ended"),
      limit: about({ type: "integer", minimum: 1, maximum: MAX_LIMIT } as const, `${DEFAULT_LIMIT} by default`),
      after: about(name, "A cursor or an id: the first calls that follow it, instead of the latest"),
      before: about(name, "An id: only earlier calls"),
    }),
    response: { 200: PAGE },
  };
  app.get("/api/calls", { schema: { ...list, errors } }, async ({ query }, reply) => {
    const { lines, more, cursor, warnings } = await history.find({
      ...query,
      limit: query.limit ?? DEFAULT_LIMIT,
      since: readSince(query.since),
      after: readId("after", query.after),
      before: readId("before", query.before),
    });
    const rest = JSON.stringify({ more, cursor: idText(cursor), warnings: warnings.length ? warnings : undefined });
    return send(reply, `{"calls":[${lines.join(",")}],${rest.slice(1)}`);
  });

  const one = { summary: "One call's record", params: closed({ id: name }, "id"), response: { 200: RECORD } };
  app.get("/api/calls/:id", { schema: { ...one, errors: ["not_found", ...errors] } }, async ({ params }, reply) => {
    const number = numberOfId(params.id);
    const line = number === undefined ? undefined : await history.get(number);
    if (line !== undefined) return send(reply, line);
    const reason = `the history has no call ${JSON.stringify(params.id.slice(0, 100))}; old records are removed`;
    throw new Fault("not_found", reason, { fix: { args: ["calls"] } });
  });

  const usage = {
    summary: "When each of a session's tools was last called, by anyone",
    querystring: closed({ sessionId }),
    response: { 200: USAGE },
  };
  app.get("/api/usage", { schema: { ...usage, errors: ["unknown_session"] } }, ({ query }): ToolUsage => {
    const set = mounts.use(query.sessionId);
    const tools = set.view.visible("tools", ToolFilter.NONE).map(({ exposed, item, mountId }) => {
      const server = set.mounts.get(mountId)!.entry.name;
      return { name: exposed, server, lastCalled: showDate(history.usage.lastCalled(server, item.name)) };
    });
    return { since: runtime.settings.history ? showDate(history.usage.since) : undefined, tools };
  });
  done();
};
