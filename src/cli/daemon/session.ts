import { type Command, Option } from "commander";
import { randomId } from "../../util/hash.js";
import { GROUPS } from "../../config/entry.js";
import { realFolder } from "../../util/paths.js";
import { nearestWith } from "../../config/trust/worktree.js";
import type { Listing } from "../../mounts/listing.js";
import type { Json } from "../../protocol/json/json.js";
import type { SessionSummary } from "../../routes/sessions.js";
import { begin, type Common, locate, Refusal, rest, restBytes, withQuery } from "./client.js";
import { waiting } from "../output.js";
import { seconds } from "../seconds.js";
import { ensureDaemon } from "../commands/start.js";

/** Which session a command works on. Without an id, a route works on the global servers alone. */
export interface Where extends Common {
  session?: string;
  global?: boolean;
}

/** How the id of a command's own session starts. */
export const OWN = "cli-";

export const withSession = (command: Command): Command =>
  command
    .option("--session <id>", "this session, instead of going by the folder")
    .addOption(new Option("--global", "the global servers alone").conflicts("session"))
    .option("--json", "print JSON");

/** What a write may do about running agents. */
export interface Leave {
  wait?: number;
  force?: boolean;
}

export const withLeave = (command: Command): Command =>
  command
    .option("--wait <seconds>", "wait this long for running agents", seconds)
    .option("--force", "go ahead, and cancel the calls on servers that stop");

/** A write behind the running guard. Its refusal names the flags, where REST names fields. */
export function guarded<T>(flags: Common & Leave, method: string, path: string, body: object): Promise<T> {
  const answer = rest<T>(flags, method, path, { ...body, wait: flags.wait, force: flags.force });
  return waiting("Waiting for the daemon", answer).catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.code !== "agent_running") throw error;
    throw new Refusal(error.code, error.message.replace(/send "wait".*/, "add --wait SECONDS or --force"));
  });
}

/** Unless the flags name another: a session in a folder, with this shell's environment, that ends with this process. */
export async function ownSession(flags: Where, folder = "."): Promise<string | undefined> {
  if (flags.session !== undefined || flags.global) return flags.session;
  const attachment = { sessionId: OWN + randomId(6), workspace: realFolder(folder), env: process.env };
  const held = await begin(await locate(flags), "POST", "/api/attach", attachment);
  held.on("error", () => {}).socket.unref();
  return attachment.sessionId;
}

/** The same for a command that needs servers, for which it starts the daemon. */
export async function workingSession(flags: Where): Promise<string | undefined> {
  await ensureDaemon(flags);
  return ownSession(flags);
}

/** Unless the flags name another: the sessions of the agents at work in this folder, or else at its project's top. */
export async function agentSessions(flags: Where): Promise<(string | undefined)[]> {
  if (flags.session !== undefined || flags.global) return [flags.session];
  const { sessions } = await rest<{ sessions: SessionSummary[] }>(flags, "GET", "/api/sessions");
  const awake = sessions.filter(({ sessionId, state }) => state !== "inactive" && !sessionId.startsWith(OWN));
  const at = (folder: string) => awake.filter(({ workspace }) => workspace === folder).map((each) => each.sessionId);
  const here = realFolder(".");
  return at(here).length ? at(here) : at(nearestWith(here, ".mcp.json", ".git") ?? here);
}

export function onlyOne(ids: (string | undefined)[]): string | undefined {
  if (ids.length < 2) return ids[0];
  throw new Refusal("ambiguous_session", `several agents work here; choose with --session: ${ids.join(", ")}`);
}

/** The session in which to reach a server: the agent's here, any of several if they share it, or with none its own. */
export async function sessionFor(flags: Where, server: string | undefined): Promise<string | undefined> {
  const ids = await agentSessions(flags);
  if (!ids.length) return ownSession(flags);
  if (ids.length === 1) return ids[0];
  const servers = (await Promise.all(ids.map((id) => listingOf(flags, id)))).flatMap(serversOf);
  const concerned = servers.filter(({ name, mountName }) => server === undefined || [name, mountName].includes(server));
  return concerned.every(({ scope, group }) => scope !== "session" && group !== "manual") ? ids[0] : onlyOne(ids);
}

export const serversOf = (listing: Listing) =>
  GROUPS.flatMap((group) => listing[group].servers.map((server) => ({ ...server, group })));

/** A session's tools or resources, once its servers have catalogs or have failed. */
export const listed = (flags: Common, noun: string, sessionId: string | undefined, server?: string): Promise<Json> =>
  waiting("Waiting for the servers", restBytes(flags, "GET", withQuery(`/api/${noun}`, { sessionId, server })));

/** Its listing, as late as that. An agent's session is not woken for it. */
export async function listingOf(flags: Common, sessionId: string | undefined): Promise<Listing> {
  if (sessionId === undefined || sessionId.startsWith(OWN)) await listed(flags, "tools", sessionId);
  return rest<Listing>(flags, "GET", withQuery("/api/mounts", { sessionId }));
}
