import { type Settings, showLimit } from "../../config/settings.js";
import { Json } from "../../protocol/json/json.js";
import { firstRoundedInteger } from "../../protocol/json/numbers.js";
import type { Outcome } from "../../protocol/messages.js";
import { paramHeaderMismatch } from "../../protocol/param-headers.js";
import { Fault } from "../../util/fault.js";
import type { Confirmations } from "../confirmation/confirmations.js";
import { needsConfirmation } from "../confirmation/rule.js";
import { explainWithheld, isDirectOnly, type Withheld } from "../policy/visibility.js";
import { unknownPrompt, unknownResource, unknownToOne, unknownTool } from "../view/unknown.js";
import type { Call } from "./call.js";
import { lostStateNow, stateWasNotLost } from "./lost-state.js";
import { Refusal } from "./refusal.js";
import { unknownMethodRefusal } from "./unknown-methods.js";

/**
 * Returns the fault or the tool error that refuses a call, if there is one. A check that returns a promise holds the call in its `waiting`
 * state, where it can be cancelled, and counts as running unless the check parks it.
 */
export type Check = (
  call: Call,
  settings: Settings,
  confirmations: Confirmations,
) => Outcome | undefined | Promise<Outcome | undefined>;

function withheld({ set, target: { route, mount, viaSearch }, method, caller }: Call): Withheld | undefined {
  const filter = viaSearch ? caller.filter.forModel : caller.filter;
  return route && method === "tools/call" ? set.view.withheld(route, filter, mount) : undefined;
}

/** To a client, a hidden tool is an unknown tool. */
const toolIsVisible: Check = (call) => {
  if (!withheld(call)) return undefined;
  const { set, target, caller } = call;
  if (caller.filter.server === undefined) return unknownTool(target.byOtherName ? target.name : target.exposed);
  return unknownToOne(set.view, caller.filter, "tools", target.name);
};

const unknownMethodIsUnguarded = ({ set, target, caller, method }: Call): Outcome | undefined =>
  target.isOpaque
    ? unknownMethodRefusal(set, set.mounts.get(target.mount.id) ?? target.mount, caller.filter, method)
    : undefined;

/** A client that is narrowed to none of a server's tools has none of its prompts and resources either. */
function serverIsReached({ set, target: { mount, route, name, exposed }, method, caller }: Call): Outcome | undefined {
  if (method === "tools/call" || set.view.reaches(mount, caller.filter)) return undefined;
  if (caller.filter.server !== undefined)
    return unknownToOne(set.view, caller.filter, route ? "prompts" : "resources", name);
  return route ? unknownPrompt(exposed) : unknownResource(exposed, set.view, caller.filter);
}

/** A client's permission rules go by a tool's name, which they cannot see inside `patchbay__call` or in another name. */
function clientSeesName({
  target: { viaSearch, byOtherName, route, mount, exposed },
  caller,
}: Call): Outcome | undefined {
  if (!(viaSearch || byOtherName) || !route || !isDirectOnly(mount, route, caller.filter)) return undefined;
  return new Refusal(
    "direct_only",
    `${exposed} was not run: it is in your list of tools, and must be called by that name.`,
  );
}

const headersMatchArguments: Check = ({ caller, target, params, paramHeaders }) =>
  paramHeaders && caller.modern && !target.viaSearch && !target.byOtherName
    ? paramHeaderMismatch(caller.headers, params, paramHeaders)
    : undefined;

const argumentsAreAnObject: Check = ({ params, target }) => {
  const given = target.isOpaque ? undefined : params.get("arguments");
  const isValid = !given || given.isObject || given.isNull;
  return isValid ? undefined : new Fault("invalid_params", '"arguments" must be an object');
};

/** A legacy server would ignore the state, and run the call a second time. */
const serverTakesRequestState: Check = ({ caller, params, target }) => {
  const { connection, catalog } = target.mount.upstream;
  if (
    !caller.modern ||
    target.isOpaque ||
    !params.get("requestState") ||
    (connection ?? catalog?.detected)?.era !== "legacy"
  )
    return undefined;
  return new Fault("invalid_params", "this requestState was not issued for this call");
};

const sessionHasRoom: Check = ({ set }, settings) =>
  set.callCount > settings.maxCalls
    ? new Fault("limit_reached", `this session already has ${showLimit(settings, "maxCalls")} calls in flight`)
    : undefined;

/** A module, or a server in this process, gets its arguments as JavaScript values. */
const integersAreKept: Check = ({ target, method, params }) => {
  const { launch } = target.mount.entry;
  if (launch.transport === "stdio" ? !launch.module : launch.transport !== "local") return undefined;
  const rounded = method === "tools/call" ? firstRoundedInteger(params.get("arguments") ?? Json.EMPTY) : undefined;
  if (rounded === undefined) return undefined;
  return new Refusal(
    "invalid_params",
    `${target.exposed} was not run: the integer ${rounded.slice(0, 100)} is too large for JavaScript, and would be rounded. Send it as a string, if the tool takes one.`,
  );
};

const userConfirms: Check = (call, _, confirmations) => {
  const answer = needsConfirmation(call) ? confirmations.confirm(call) : undefined;
  return answer instanceof Promise ? answer.then((refusal) => refusal ?? recheck(call)) : answer;
};

function wasConfirmed(call: Call): Outcome | undefined {
  if (call.confirmation || !needsConfirmation(call)) return undefined;
  const why = "its server now defines it as a tool that needs the user's confirmation";
  return new Refusal(
    "unconfirmed",
    `${call.target.exposed} was not run: ${why}. Call it again to have the user asked.`,
  );
}

/** The checks that a call must pass before it is sent, in order. Calls by MCP, REST and search mode all pass through this list. */
export const CHECKS: Check[] = [
  toolIsVisible,
  unknownMethodIsUnguarded,
  serverIsReached,
  clientSeesName,
  headersMatchArguments,
  argumentsAreAnObject,
  serverTakesRequestState,
  sessionHasRoom,
  integersAreKept,
  // This one counts the session as told, so no check that refuses by itself comes after it.
  stateWasNotLost,
  // A user is asked only about a call that would run.
  userConfirms,
];

/**
 * The checks for a call that has had to wait for its server or its user. The call was routed by a cached catalog, and the server
 * may now define the tool in a way that hides it, or that needs a confirmation. The server may also have been replaced meanwhile.
 */
export function recheck(call: Call): Outcome | undefined {
  const refusal = call.set.token?.refusal() ?? unknownMethodIsUnguarded(call);
  if (refusal) return refusal;
  const { mount, name } = call.target;
  const code = withheld(call);
  if (!code) return serverIsReached(call) ?? clientSeesName(call) ?? lostStateNow(call) ?? wasConfirmed(call);
  const { reason, fix } = explainWithheld(call.set, mount, name, code);
  return new Fault("unknown_tool", `${name} was not run: ${reason}`, { fix });
}
