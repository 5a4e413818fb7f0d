import { type Settings, showLimit } from "../../config/settings.js";
import { paramHeaderMismatch } from "../../protocol/param-headers.js";
import { Fault } from "../../util/fault.js";
import { explainWithheld, type Withheld } from "../policy/visibility.js";
import { BUILTIN } from "../view/table.js";
import type { Call } from "./call.js";

/**
 * Returns the fault that refuses a call, if there is one. A check that returns a promise holds the call in its `waiting`
 * state, where it counts as running and can be cancelled.
 */
export type Check = (call: Call, settings: Settings) => Fault | undefined | Promise<Fault | undefined>;

function withheld({ set, target: { route, mount }, method, caller }: Call): Withheld | undefined {
  return route && method === "tools/call" ? set.view.withheld(route, caller.filter, mount) : undefined;
}

export function unknownTool(name: string): Fault {
  const advice = `list the tools again, or call ${BUILTIN.status} to see what is not mounted`;
  return new Fault("unknown_tool", `unknown tool ${JSON.stringify(name.slice(0, 200))}; ${advice}`);
}

/** To a client, a hidden tool is an unknown tool. */
const toolIsVisible: Check = (call) => withheld(call) && unknownTool(call.target.exposed);

const headersMatchArguments: Check = ({ caller, target, params, paramHeaders }) =>
  paramHeaders && caller.modern && !target.viaSearch
    ? paramHeaderMismatch(caller.headers, params, paramHeaders)
    : undefined;

const argumentsAreAnObject: Check = ({ params }) => {
  const given = params.get("arguments");
  const isValid = !given || given.isObject || given.text === "null";
  return isValid ? undefined : new Fault("invalid_params", '"arguments" must be an object');
};

/** A legacy server would ignore the state, and run the call a second time. */
const serverTakesRequestState: Check = ({ caller, params, target }) => {
  const { connection, catalog } = target.mount.upstream;
  if (!caller.modern || !params.get("requestState") || (connection ?? catalog?.detected)?.era !== "legacy")
    return undefined;
  return new Fault("invalid_params", "this requestState was not issued for this call");
};

const sessionHasRoom: Check = ({ set }, settings) =>
  set.callCount > settings.maxCalls
    ? new Fault("limit_reached", `this session already has ${showLimit(settings, "maxCalls")} calls in flight`)
    : undefined;

/** The checks that a call must pass before it is sent, in order. Calls by MCP, REST and search mode all pass through this list. */
export const CHECKS: Check[] = [
  toolIsVisible,
  headersMatchArguments,
  argumentsAreAnObject,
  serverTakesRequestState,
  sessionHasRoom,
];

/** A call is routed by a cached catalog. Its server, once started, may define the tool in a way that hides it. */
export function recheckVisibility(call: Call): Fault | undefined {
  const { mount, name } = call.target;
  const code = withheld(call);
  if (!code) return undefined;
  const { reason, fix } = explainWithheld(call.set, mount, name, code);
  return new Fault("unknown_tool", `${name} was not run: ${reason}`, { fix });
}
