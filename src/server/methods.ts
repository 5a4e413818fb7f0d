import type { CallRequest } from "../mounts/calls/call.js";
import { CALL_METHODS } from "../mounts/calls/router.js";
import { ALL_KINDS, isResourceKind, type Kind, KINDS } from "../mounts/catalog/catalog.js";
import { listResult } from "../mounts/lists.js";
import type { Mounts } from "../mounts/mounts.js";
import { introduce, whenIntroduced } from "../mounts/one-server.js";
import { canContinue } from "../mounts/pages.js";
import type { ToolFilter } from "../mounts/policy/tool-filter.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import type { Session } from "../mounts/sessions/session.js";
import { mergedInstructions } from "../mounts/view/instructions.js";
import { servedMount } from "../mounts/view/one-server.js";
import { isHurried } from "../protocol/agents.js";
import { SERVER_CAPABILITIES } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import type { Outcome } from "../protocol/messages.js";
import { Fault } from "../util/fault.js";
import { inTurns } from "../util/turns.js";

const LIST_METHODS = new Map<string, Kind>(ALL_KINDS.map((kind) => [KINDS[kind].method, kind]));

/** How long `initialize` waits for servers' instructions. Clients give a connection less time than a list. */
const INSTRUCTIONS_MS = 3000;

/**
 * A hurried client follows list changes, so it is better off with what is ready: one slow server must not cost it all the
 * others. Its requests wait for catalogs until its session is this old. A list may always wait for `list`, and resources
 * no longer.
 */
const HURRIED_MS = { session: 800, list: 300 };

/** A client whose bridge has only just started the daemon has been waiting since then. */
const sinceColdStart = () => (performance.now() < COLD_START_MS ? performance.now() : 0);
const COLD_START_MS = 2000;

/** How long a request may wait for servers that are starting. */
function patienceOf(session: Session, info: Json | undefined, kind?: Kind): number {
  if (!isHurried(info)) return kind ? Infinity : INSTRUCTIONS_MS;
  const forCatalogs =
    kind && isResourceKind(kind) ? 0 : HURRIED_MS.session - Math.max(session.activeFor, sinceColdStart());
  return Math.max(forCatalogs, kind ? HURRIED_MS.list : 0);
}

export const unknownMethod = (method: string): Fault =>
  new Fault("unknown_method", `unknown method ${JSON.stringify(method.slice(0, 200))}`);

/** Why a client of one server gets no list. If its server was taken away it gets an empty one, so that it drops what it has. */
function whyNoList(mountSet: MountSet, filter: ToolFilter): Fault | undefined {
  if (filter.server === undefined) return undefined;
  const mount = servedMount(mountSet.view, filter);
  if (!(mount instanceof Fault)) return undefined;
  return mount.code === "unknown_server" && mountSet.hasServed(filter.server) ? undefined : mount;
}

/** Serves the methods that both eras share. The session must be active. */
export function serveShared(
  mounts: Mounts,
  session: Session,
  method: string,
  params: Json,
  request: CallRequest,
): void {
  const set = session.mountSet;
  if (CALL_METHODS.has(method)) return mounts.call(set, method, params, request);
  const kind = LIST_METHODS.get(method);
  if (!kind) {
    const serve = mounts.extensions.handlerOf(method);
    if (serve) return serve(set, params, request);
    if (mounts.passes(method, request.filter)) return mounts.pass(set, method, params, request);
    return request.settle(unknownMethod(method));
  }
  const cursor = params.get("cursor")?.string;
  if (cursor && !KINDS[kind].pageBytes)
    return request.settle(new Fault("invalid_params", "invalid cursor: this list has one page"));
  const { view } = set;
  const { filter } = request;
  const edits = () => (kind === "tools" ? mounts.extensions.toolEdits(view, request) : []);
  const fail = (error: unknown) => request.settle(Fault.from(error));
  const settle = (outcome: Outcome) => {
    request.settle(outcome);
    set.listed();
  };
  const answer = () => {
    try {
      const steps = listResult(view, { kind, modern: request.modern, filter, cursor, edits });
      const result = whyNoList(set, filter) ?? inTurns(steps, view.runtime.clock);
      if (result instanceof Promise) result.then(settle).catch(fail);
      else settle(result);
    } catch (error) {
      fail(error);
    }
  };
  if (cursor && canContinue(view, kind, filter)) return answer();
  // A client of one server has no other server to lose by waiting.
  const loading =
    filter.server === undefined
      ? view.whenLoaded({ kind, filter }, patienceOf(session, request.info, kind))
      : whenIntroduced(set, filter).then(() => view.whenLoaded({ kind, filter }));
  if (loading) loading.then(answer).catch(fail);
  else answer();
}

/** What the results of `initialize` and `server/discover` have in common. Rejects if a client's one server cannot be served. */
export async function initializeResult(
  mounts: Mounts,
  session: Session,
  client: Pick<CallRequest, "filter" | "info" | "modern" | "capabilities">,
): Promise<Json> {
  const { filter, info } = client;
  // Until a session's workspace is known, only the global servers have instructions.
  const { token, state, mountSet } = session;
  const current = () => {
    if (state === "active") return mountSet.view;
    return token ? mounts.global.view.seenWith(token) : mounts.global.view;
  };
  if (filter.server !== undefined) {
    await whenIntroduced(state === "active" ? mountSet : mounts.global, filter, current());
    const shown = current();
    const own = introduce(shown, filter, state === "locating");
    return Json.object({
      capabilities: mounts.extensions.capabilities(own.capabilities, shown, client),
      instructions: own.instructions === undefined ? undefined : Json.of(own.instructions),
      serverInfo: client.modern ? undefined : own.serverInfo,
    });
  }
  await current().whenLoaded(undefined, patienceOf(session, info));
  const view = current();
  mountSet.view.instructionsGiven(view);
  const instructions = mergedInstructions(view, filter);
  return Json.object({
    capabilities: mounts.extensions.capabilities(SERVER_CAPABILITIES, view, client),
    instructions: instructions === undefined ? undefined : Json.of(instructions),
  });
}
