import { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import { ToolFilter } from "../policy/tool-filter.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { Mount } from "../upstreams/mount.js";
import type { Route } from "../view/table.js";

/** Where a request goes. */
export interface Target {
  mount: Mount;
  /** The server's own name for the tool or the prompt, or its URI. */
  name: string;
  /** The name in the merged view, which guards go by, also for a client of one server. */
  exposed: string;
  /** Of a tool or a prompt. */
  route?: Route | undefined;
  /** The client called `patchbay__call`, so its headers do not describe this call. */
  viaSearch?: boolean;
  /** The client called the tool by a name that is not `exposed`, which its permission rules cannot know. */
  byOtherName?: boolean;
  /** Makes the client's answer of a result whose URIs the core cannot find. */
  present?: (result: Json) => Outcome;
  /** The gateway does not know the request's method, so it reads nothing of its params and its result. */
  isOpaque?: boolean;
}

const BY_URI = new Set(["resources/read", "resources/directory/read", "skills/get"]);

/** The object in a request that names its target, and the member that does. */
export function subjectOf(method: string, params: Json): { subject: Json; key: "name" | "uri" } {
  if (method !== "completion/complete") return { subject: params, key: BY_URI.has(method) ? "uri" : "name" };
  const subject = params.get("ref") ?? Json.EMPTY;
  return { subject, key: subject.get("type")?.string === "ref/resource" ? "uri" : "name" };
}

/** Brings the set's mounts up to date first, as `findResource` does. A target is good only until the next wait. */
export function findNamed(
  set: MountSet,
  kind: "tools" | "prompts",
  asked: string,
  filter = ToolFilter.NONE,
): (Target & { route: Route }) | undefined {
  set.catchUp();
  const route = set.view.routeOf(kind, asked, filter);
  const mount = route && set.mounts.get(route.mountId);
  return mount && { mount, name: route.item.name, exposed: route.exposed, route };
}

export function findResource(set: MountSet, exposed: string, filter = ToolFilter.NONE): Target | undefined {
  set.catchUp();
  const found = set.view.locate(exposed, filter);
  return found && { mount: found.mount, name: found.uri, exposed };
}
