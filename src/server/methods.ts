import type { Requester } from "../mounts/call.js";
import { ALL_KINDS, KINDS } from "../mounts/catalog/catalog.js";
import { relay, RELAYED } from "../mounts/relay.js";
import type { Session } from "../mounts/session.js";
import { SERVER_CAPABILITIES } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import { LEVELS } from "../protocol/log-levels.js";
import { Fault } from "../util/fault.js";

const LISTS = new Map(ALL_KINDS.map((kind) => [KINDS[kind].method as string, kind]));

/** A greeting waits this long for servers' instructions; clients give a connection less time than a list. */
const GREETING_MS = 3000;

/** Serves the methods that both eras share. The session must be awake. */
export function serveShared(session: Session, method: string, params: Json, requester: Requester): void {
  if (RELAYED.has(method)) return relay(session, method, params, requester);
  const kind = LISTS.get(method);
  if (!kind)
    return requester.settle(new Fault("unknown_method", `unknown method ${JSON.stringify(method.slice(0, 200))}`));
  if (params.get("cursor")?.string)
    return requester.settle(new Fault("invalid_params", "invalid cursor: this list has one page"));
  const answer = () => requester.settle(session.view.list(kind, requester.modern, requester.narrowing));
  const settled = session.view.settled(kind);
  if (settled) settled.then(answer).catch((error: unknown) => requester.settle(Fault.from(error)));
  else answer();
}

/** What `initialize` and `server/discover` have in common. */
export async function greeting(session: Session): Promise<Json> {
  // While a session's workspace is not known, only the global servers can speak.
  const { view } = session.groups ? session : session.hub.daemon;
  await view.settled(undefined, Math.min(GREETING_MS, session.hub.settings.listTimeout));
  const instructions = view.instructions();
  return Json.object({
    capabilities: SERVER_CAPABILITIES,
    instructions: instructions === undefined ? undefined : Json.of(instructions),
  });
}

/** Whether a log line is at least as severe as `level`. One of an unknown level is. */
export function reaches(line: Json, level: number): boolean {
  const own = LEVELS.indexOf(line.get("level")?.string ?? "");
  return own < 0 || own >= level;
}
