import { setTimeout as sleep } from "node:timers/promises";
import { InvalidArgumentError } from "commander";
import { nearest } from "../../config/file/spelling.js";
import { toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import type { CallPage } from "../../routes/history.js";
import { MADE_TOKENS } from "../../state/tokens.js";
import type { CallRecord } from "../../telemetry/record.js";
import { Fault, shellWord } from "../../util/fault.js";
import { printable } from "../../util/printable.js";
import { readAmount } from "../../util/units.js";
import { command } from "../command.js";
import { api, DaemonError, withQuery } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { commonFlags } from "../invocation.js";
import { localTime, print, shortened, table } from "../output.js";

const POLL_MS = 250;
/** The most that the daemon gives at once. */
const PAGE = 1000;
const DEFAULT_LIMIT = 50;
const HEADINGS = ["ID", "TIME", "CLIENT", "TOKEN", "FOLDER", "SERVER", "CALL", "TOOK", "OUTCOME"];

interface Flags {
  since?: string;
  failed?: boolean;
  server?: string;
  session?: string;
  token?: string;
  limit?: number;
  follow?: boolean;
}

type Query = Parameters<typeof withQuery>[1];
type Page = Omit<CallPage, "calls"> & { calls: Json[] };

export default command("list the latest calls that agents and scripts made, or show one")
  .argument("[id]", "a call, to show its whole record")
  .option("--since <time>", "a duration such as 1h, or a date such as 2026-08-01T09:00")
  .option("--failed", "only the calls that failed or were refused")
  .option("--server <name>", "only this server's")
  .sessionOption("only this session's")
  .option("--token <name>", "only those made with this token: agent, admin, or a restricted token's name")
  .option("-n, --limit <count>", `how many (default: ${DEFAULT_LIMIT}, or with --since ${PAGE})`, parseCount)
  .option("-f, --follow", "go on printing calls as they end; --json gives one object a line")
  .examples("calls --since 1h --failed", "calls --server github -f", "calls --token ci", "calls 8uxk2m4p0c")
  .action(run);

function parseCount(value: string): number {
  const count = /^\d+$/.test(value) ? readAmount(value, "count") : undefined;
  if (count === undefined) throw new InvalidArgumentError("It must be a whole number above 0.");
  return count;
}

async function run(id: string | undefined, flags: Flags): Promise<void> {
  const { since, failed, server, session, token, follow, limit = since === undefined ? DEFAULT_LIMIT : PAGE } = flags;
  if (id !== undefined && (since ?? failed ?? server ?? session ?? token ?? follow ?? flags.limit) !== undefined)
    throw new Fault("invalid_request", "a call's id takes no filter; leave out the id to list calls");
  if (token !== undefined && token.search(MADE_TOKENS) >= 0)
    throw new Fault("invalid_request", "--token takes a token's name, not the token");
  await ensureDaemon();
  if (id !== undefined) return printOne(await api("GET", `/api/calls/${encodeURIComponent(id)}`));
  const filter = { failed, server, sessionId: session, token };
  const page = await latest({ ...filter, since: since && inUtc(since) }, limit);
  const { calls, ...rest } = page;
  if (!calls.length) await noteUnknown({ server, sessionId: session, token });
  if (follow) return await printAsTheyEnd(page, filter);
  if (commonFlags.json) return print(Json.of({ calls: [], ...rest }).with({ calls: Json.array(calls) }), "");
  print(undefined, calls.length ? linesOf(calls, true) : "No calls.");
  if (page.more) note("there are earlier calls; --limit shows more");
}

/** A date without a zone is in this command's zone, which may not be the daemon's. */
function inUtc(since: string): string {
  const date = new Date(/^\d{4}-\d\d-\d\d$/.test(since) ? `${since}T00:00` : since);
  return /^\d{4}-\d\d-\d\d/.test(since) && !Number.isNaN(date.getTime()) ? date.toISOString() : since;
}

const noted = new Set<string>();

/** Tells the user something once. It goes to stderr, so that stdout has nothing but calls. */
function note(text: string): void {
  if (!noted.has(text)) console.error(`patchbay: ${printable(text)}`);
  noted.add(text);
}

/** Tells the user of each filter that no record at all has, and so may be misspelt. */
async function noteUnknown(filters: Record<"server" | "sessionId" | "token", string | undefined>): Promise<void> {
  for (const [field, value] of Object.entries(filters)) {
    if (value === undefined || (await fetchPage({ [field]: value, limit: 1 })).calls.length) continue;
    const known = (await fetchPage({ limit: PAGE })).calls.flatMap((call) => call.get(field)?.string ?? []);
    const meant = nearest(value, known).map(shellWord).join(" or ");
    const subject = `${field === "sessionId" ? "session" : field} ${JSON.stringify(value)}`;
    note(`no call in the history has the ${subject}${meant && `; did you mean ${meant}?`}`);
  }
}

async function fetchPage(query: Query): Promise<Page> {
  const answer = await api("GET", withQuery("/api/calls", query));
  const rest = answer.with({ calls: undefined }).value as Omit<CallPage, "calls">;
  rest.warnings?.forEach(note);
  // Only the text is kept: a record that has been opened takes ten times the memory.
  return { ...rest, calls: (answer.get("calls")?.items ?? []).map(({ text }) => new Json(text)) };
}

async function latest(query: Query, limit: number): Promise<Page> {
  const page = await fetchPage({ ...query, limit: Math.min(limit, PAGE) });
  while (page.more && page.calls.length < limit) {
    const before = page.calls[0]?.get("id")?.string;
    const earlier = await fetchPage({ ...query, before, limit: Math.min(limit - page.calls.length, PAGE) });
    Object.assign(page, { more: earlier.more, calls: [...earlier.calls, ...page.calls] });
  }
  return page;
}

/** Goes by the cursor, so no call is missed or repeated, also across a stop or a restart of the daemon. */
async function printAsTheyEnd(first: Page, filter: Query): Promise<never> {
  if (!commonFlags.json) print(undefined, linesOf(first.calls, true, WIDTHS));
  else for (const call of first.calls) print(call, "");
  for (let { cursor } = first, more = false; ;) {
    if (!more) await sleep(POLL_MS);
    const page = await fetchPage({ ...filter, after: cursor, limit: PAGE }).catch((error: unknown) => {
      if (!(error instanceof DaemonError) || error.code !== "no_daemon") throw error;
      note("the daemon does not answer; waiting for it");
      return { cursor, more: false, calls: [] };
    });
    ({ cursor, more } = page);
    for (const call of page.calls) print(call, linesOf([call], false, WIDTHS));
  }
}

/** The least width of each column when calls are followed, since the later ones are not known yet. */
const WIDTHS = [10, 19, 12, 8, 14, 12, 24, 8];

const showMs = (ms: number) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

function rowOf(record: CallRecord): string[] {
  const { id, time, client, token, workspace, server, method, tool, name, ms, confirmed, error } = record;
  const outcome = record.outcome + (confirmed ? ` (allowed ${confirmed === "once" ? "once" : "for the session"})` : "");
  return [
    id,
    localTime(time),
    shortened(client ?? "-", 24),
    shortened(token ?? "-", 24),
    shortened(workspace?.split(/[\\/]/).at(-1) || "-", 24),
    shortened(server ?? "-", 24),
    shortened(tool ?? `${method} ${name ?? ""}`, 48),
    showMs(ms),
    error ? `${outcome}: ${shortened(error, 80)}` : outcome,
  ];
}

function linesOf(calls: Json[], withHeadings: boolean, widths: number[] = []): string[] {
  const rows = [...(withHeadings ? [HEADINGS] : []), ...calls.map((call) => rowOf(call.value as CallRecord))];
  return table(rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0))));
}

function printOne(record: Json): void {
  const isPayload = (key: string) => key === "arguments" || key === "result";
  const rows = record.entries.map(([key, value]) => [
    key,
    (isPayload(key) ? undefined : value.string) ?? toText(value.text),
  ]);
  print(record, table(rows));
}
