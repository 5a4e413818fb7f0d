import { setTimeout as sleep } from "node:timers/promises";
import { GROUPS } from "../../config/entry.js";
import { nearestWith } from "../../config/workspace.js";
import type { Listing } from "../../mounts/listing.js";
import { showBlocker } from "../../mounts/reconcile/guard.js";
import type { Blocker } from "../../mounts/sessions/mount-set.js";
import type { Json } from "../../protocol/json/json.js";
import type { SessionSummary } from "../../routes/sessions.js";
import { restrictedTokenIn, TOKEN_VARIABLES } from "../../state/tokens.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { realFolder } from "../../util/paths.js";
import { workspaceAt } from "../invocation.js";
import { waiting } from "../output.js";
import { api, DaemonError, get, locate, send, withQuery } from "./client.js";
import { ensureDaemon } from "./ensure.js";
import { withProgress } from "./progress.js";

const POLL_MS = 250;

/** These flags override the session that each function below would choose. */
export interface SessionFlags {
  session?: string;
  global?: boolean;
}

/** `undefined` stands for the global servers alone. */
type SessionId = string | undefined;

/** The prefix of the id of a command's own session. */
export const OWN_SESSION_PREFIX = "cli-";

/** The prefix of the id of a session that `patchbay headers` has named. */
export const HEADERS_SESSION_PREFIX = "http-";
const GONE_MS = 60_000;

/** What a write may do about running agents. */
export interface GuardFlags {
  wait?: number;
  force?: boolean;
}

/** Sends a write that the running guard may refuse. A refusal is reworded to name the CLI's flags, not REST's fields. */
export async function guardedWrite<T>(
  { wait, force }: GuardFlags,
  method: string,
  path: string,
  body = {},
): Promise<T> {
  try {
    return (await waiting("Waiting for the daemon", api(method, path, { ...body, wait, force }))).value as T;
  } catch (error) {
    const running = error instanceof DaemonError && error.body?.get("running")?.items[0];
    if (!running) throw error;
    const reason = showBlocker(running.value as Blocker);
    throw new DaemonError(error.code, `${reason}, so nothing was changed; try again, or add --wait SECONDS or --force`);
  }
}

/** Returns the session that the flags name, or else opens one in a folder's workspace. */
export async function ownSession(flags: SessionFlags = {}, folder = "."): Promise<SessionId> {
  return flags.session !== undefined || flags.global ? flags.session : attach(workspaceAt(folder));
}

/** Opens a session with this shell's environment. The session ends with this process. */
export async function attach(workspace: string): Promise<string> {
  const attachment = { sessionId: OWN_SESSION_PREFIX + randomId(6), workspace, env: process.env };
  const held = await send(await locate(), "POST", "/api/attach", attachment);
  // If the daemon goes away, the command's next request reports it.
  held.on("error", () => {}).socket.unref();
  return attachment.sessionId;
}

/**
 * Like `ownSession`, for a command that lists or uses what servers offer. Starts the daemon if none runs. Throws if the
 * stored admin token would take the place of a restricted one.
 */
export async function workingSession(flags: SessionFlags): Promise<SessionId> {
  if (restrictedTokenIn(process.env) && !process.env[TOKEN_VARIABLES.admin]?.trim())
    throw new Fault(
      "forbidden",
      "PATCHBAY_TOKEN is a restricted token, which opens /mcp alone; use `patchbay connect`",
    );
  await ensureDaemon();
  return ownSession(flags);
}

export const allSessions = async (): Promise<SessionSummary[]> =>
  (await get<{ sessions: SessionSummary[] }>("/api/sessions")).sessions;

/**
 * Returns the sessions of the agents that work in this folder, or else in its workspace or at its repository's top. Those
 * of restricted tokens may lack servers, and count only if the flags name them. Nor does one that mounts only some
 * servers, unless they are `enough`.
 */
export async function agentSessions(flags: SessionFlags, enough = (_servers: string[]) => true): Promise<SessionId[]> {
  if (flags.session !== undefined || flags.global) return [flags.session];
  const sessions = await allSessions();
  // Nothing tells the daemon that an agent which connects by HTTP has exited.
  const isGone = ({ sessionId, lastSeen, running }: SessionSummary) =>
    sessionId.startsWith(HEADERS_SESSION_PREFIX) && !running && Date.now() - Date.parse(lastSeen) > GONE_MS;
  const mayHave = ({ servers }: SessionSummary) => !servers || enough(servers);
  const active = sessions.filter(
    (each) =>
      each.state !== "inactive" &&
      !each.sessionId.startsWith(OWN_SESSION_PREFIX) &&
      !each.tokenName &&
      !isGone(each) &&
      mayHave(each),
  );
  const at = (folder: string) => active.filter(({ workspace }) => workspace === folder).map((each) => each.sessionId);
  const here = realFolder(".");
  return [here, workspaceAt(), nearestWith(here, ".git") ?? here].map(at).find((ids) => ids.length) ?? [];
}

export function onlyOne(ids: SessionId[]): SessionId {
  if (ids.length < 2) return ids[0];
  throw new DaemonError(
    "ambiguous_session",
    `several agents work here, as \`patchbay sessions\` shows; choose with --session: ${ids.join(", ")}`,
  );
}

/** What a mount name has after its entry's name. */
const MOUNT_SUFFIX = /_[\da-f]{12}u?$/;

/**
 * Chooses the session of the agent here, or of any of several that share the server. One that serves the server as itself goes
 * first, since its host's merged view does without that server. With no agent, opens one.
 */
export async function sessionFor(flags: SessionFlags, server: string | undefined): Promise<SessionId> {
  const has = (servers: string[]) =>
    servers.some((name) => name === server || name === server?.replace(MOUNT_SUFFIX, ""));
  const here = await agentSessions(flags, (servers) => server === undefined || has(servers));
  const narrow = (here.length > 1 ? await allSessions() : []).filter(
    ({ sessionId, servers = [] }) => here.includes(sessionId) && has(servers),
  );
  const ids = narrow.length ? narrow.map(({ sessionId }) => sessionId) : here;
  if (!ids.length) return ownSession();
  if (ids.length === 1) return ids[0];
  const servers = (await Promise.all(ids.map((id) => fetchListing(id)))).flatMap((listing) =>
    serversOf(listing, server),
  );
  return servers.every(({ scope, group }) => scope !== "session" && group !== "manual") ? ids[0] : onlyOne(ids);
}

/** Returns a listing's servers, lowest group first: all of them, or those with this name or mount name. */
export const serversOf = (listing: Listing, named?: string) =>
  GROUPS.flatMap((group) => listing[group].servers.map((server) => ({ ...server, group }))).filter(
    ({ name, mountName }) => named === undefined || name === named || mountName === named,
  );

type Noun = "tools" | "resources" | "skills";

/** Has a session load its catalogs, and returns what it lists within the daemon's `--list-timeout`. */
export const listOnce = (noun: Noun, sessionId: SessionId, server?: string): Promise<Json> =>
  api("GET", withQuery(`/api/${noun}`, { sessionId, server }));

/**
 * Returns a session's tools or resources once its servers have started or failed, or once the answer `isEnough`. Each
 * server's start time-out bounds the wait.
 */
export function catalogOf(
  noun: Noun,
  sessionId: SessionId,
  server?: string,
  isEnough: (answer: Json) => boolean = () => false,
): Promise<Json> {
  let starting: string[] = [];
  const poll = async () => {
    for (; ; await sleep(POLL_MS)) {
      const answer = await listOnce(noun, sessionId, server);
      starting = answer.get("starting")?.items.map(({ string }) => string ?? "") ?? [];
      if (!starting.length || isEnough(answer)) return answer;
    }
  };
  return withProgress(sessionId, "Waiting for the servers", poll(), () => starting);
}

/** Returns the listing as it is once no server, or else not this one, is starting any more. */
export function onceStarted(first: Listing, server?: string): Promise<Listing> {
  const { sessionId } = first;
  const poll = async () => {
    let listing = first;
    while (serversOf(listing, server).some(({ status }) => status === "starting")) {
      await sleep(POLL_MS);
      // Only a list takes up a fetch that was cancelled.
      await listOnce("tools", sessionId);
      listing = await get("/api/mounts", { sessionId });
    }
    return listing;
  };
  return withProgress(sessionId, "Waiting for the servers", poll());
}

/**
 * Returns a session's listing once its catalogs have loaded, or unless `patient` after `--list-timeout`. An agent's
 * session is neither woken nor waited for.
 */
export async function fetchListing(sessionId: SessionId, patient = true): Promise<Listing> {
  if (sessionId === undefined || sessionId.startsWith(OWN_SESSION_PREFIX))
    await (patient ? catalogOf("tools", sessionId) : waiting("Waiting for the servers", listOnce("tools", sessionId)));
  return get("/api/mounts", { sessionId });
}
