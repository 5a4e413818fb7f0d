import type { CallRequest } from "../mounts/calls/call.js";
import { CALL_METHODS } from "../mounts/calls/router.js";
import { ALL_KINDS, isResourceKind, type Kind, KINDS } from "../mounts/catalog/catalog.js";
import { listResult } from "../mounts/lists.js";
import type { Mounts } from "../mounts/mounts.js";
import type { Session } from "../mounts/sessions/session.js";
import { mergedInstructions } from "../mounts/view/instructions.js";
import { isHurried } from "../protocol/agents.js";
import { SERVER_CAPABILITIES } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import { Fault } from "../util/fault.js";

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

/** Serves the methods that both eras share. The session must be active. */
export function serveShared(
  mounts: Mounts,
  session: Session,
  method: string,
  params: Json,
  request: CallRequest,
): void {
  const set = mounts.extensions.setFor(session.mountSet, request);
  if (CALL_METHODS.has(method)) return mounts.call(set, method, params, request);
  const kind = LIST_METHODS.get(method);
  if (!kind) {
    const serve = mounts.extensions.handlerOf(method);
    return serve ? serve(set, params, request) : request.settle(unknownMethod(method));
  }
  if (params.get("cursor")?.string)
    return request.settle(new Fault("invalid_params", "invalid cursor: this list has one page"));
  const { view } = set;
  const answer = () => request.settle(listResult(view, kind, request.modern, request.filter));
  const loading = view.whenLoaded({ kind, filter: request.filter }, patienceOf(session, request.info, kind));
  if (loading) loading.then(answer).catch((error: unknown) => request.settle(Fault.from(error)));
  else answer();
}

/** What the results of `initialize` and `server/discover` have in common. */
export async function initializeResult(
  mounts: Mounts,
  session: Session,
  client: Pick<CallRequest, "filter" | "info" | "modern" | "capabilities">,
): Promise<Json> {
  const { filter, info } = client;
  // Until a session's workspace is known, only the global servers have instructions.
  const { token, state } = session;
  const mountSet = mounts.extensions.setFor(session.mountSet, client);
  const current = () => {
    if (state === "active") return mountSet.view;
    return token ? mounts.global.view.seenWith(token) : mounts.global.view;
  };
  await current().whenLoaded(undefined, patienceOf(session, info));
  const view = current();
  mountSet.view.instructionsGiven(view);
  const instructions = mergedInstructions(view, filter);
  return Json.object({
    capabilities: mounts.extensions.capabilities(SERVER_CAPABILITIES, view, client),
    instructions: instructions === undefined ? undefined : Json.of(instructions),
  });
}
