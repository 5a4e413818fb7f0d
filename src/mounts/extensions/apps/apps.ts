import { Json } from "../../../protocol/json/json.js";
import type { CallRequest } from "../../calls/call.js";
import type { Target } from "../../calls/target.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { Wanted } from "../../view/unknown.js";
import type { View } from "../../view/view.js";
import type { Extension } from "../extension.js";
import { AppRoutes } from "./routes.js";

const RESOURCES = Json.of({ resources: { listChanged: true } });

/** MCP Apps. docs/apps.md has the rules. */
export class Apps implements Extension {
  redirect(
    set: MountSet,
    wanted: Wanted,
    exposed: string,
    listed: Target | undefined,
    { filter }: CallRequest,
  ): Target | undefined {
    if (!filter.showsApps || wanted === "prompts") return undefined;
    const item = listed?.route?.item;
    if (item && !item.hasApp && !item.appOnly) return undefined;
    const routes = new AppRoutes(set, filter);
    return wanted === "tools" ? routes.tool(exposed, listed) : routes.resource(exposed, listed);
  }

  lastResort(set: MountSet, uri: string, { filter }: CallRequest): Target | undefined {
    return filter.showsApps ? new AppRoutes(set, filter).guess(uri) : undefined;
  }

  /** Until its workspace is known, a host is greeted with a catalog that may have been fetched without apps. */
  capabilities(view: View, { filter }: Pick<CallRequest, "filter">): Json | undefined {
    return filter.showsApps && view.source.sessionId === undefined ? RESOURCES : undefined;
  }
}
