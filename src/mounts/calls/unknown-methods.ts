import type { ClientNotification } from "../../transports/rpc/request.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import type { Viewer } from "../policy/visibility.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { Mount } from "../upstreams/mount.js";
import type { Upstream } from "../upstreams/upstream.js";

const ENTRY_GUARDS = ["includeTools", "excludeTools", "pin", "confirm"] as const;

/**
 * The guard that limits this client's tools on a mount, if one does. A method that the gateway does not know may do
 * whatever a tool does, so such a client may send none.
 */
export function restrictionOn(viewer: Viewer, { entry }: Mount, filter: ToolFilter): string | undefined {
  const { token, allowedTools, switches, config } = viewer;
  const { fields, name } = entry;
  if (token?.limitsTools) return "this client's token";
  if (filter.tools ?? filter.exclude ?? filter.readOnly) return "this client's filter";
  if (allowedTools) return "the session's running mark";
  // An empty `includeTools` hides every tool. Any other empty list restricts nothing.
  const isSet = (key: (typeof ENTRY_GUARDS)[number], value = fields[key]) =>
    Array.isArray(value) ? value.length > 0 || key === "includeTools" : Boolean(value);
  const field = ENTRY_GUARDS.find((key) => isSet(key));
  if (field) return `the entry's "${field}"`;
  const isOff = [...switches.offIn(config.workspace), ...config.off].some(({ server }) => server === name);
  return isOff ? "a switch" : undefined;
}

/** The refusal of a request that the gateway does not know, if a guard limits its client. */
export function unknownMethodRefusal(
  viewer: Viewer,
  mount: Mount,
  filter: ToolFilter,
  method: string,
): Fault | undefined {
  const guard = restrictionOn(viewer, mount, filter);
  if (!guard) return undefined;
  const why = `${guard} limits the server's tools, and the gateway cannot tell what this method would do`;
  return new Fault("unknown_method", `${JSON.stringify(method)} was not passed on: ${why}`);
}

/** Whether `upstream` is the one server of a client that may exchange unknown messages with it. Ask again after a wait. */
export function stillPasses(set: MountSet, filter: ToolFilter, upstream: Upstream): boolean {
  set.catchUp();
  const mount = set.view.mountFor(filter);
  return mount?.upstream === upstream && !set.token?.refusal() && !restrictionOn(set, mount, filter);
}

/** Passes a client's notification that the gateway does not know to its one server, which is started for it. */
export function passNotification(set: MountSet, sent: ClientNotification, filter: ToolFilter): void {
  const { log } = set.view.runtime;
  const upstream = set.view.mountFor(filter)?.upstream;
  const mayPass = () => upstream !== undefined && stillPasses(set, filter, upstream);
  if (mayPass()) upstream?.notify(sent, mayPass).catch(logFailure(log, "a notification was not passed on"));
  else log.debug({ sessionId: set.sessionId, method: sent.method }, "a notification was not passed on");
}
