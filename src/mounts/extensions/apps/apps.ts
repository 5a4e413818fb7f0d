import { Json } from "../../../protocol/json/json.js";
import type { CallRequest } from "../../calls/call.js";
import type { Target } from "../../calls/target.js";
import type { ToolFilter } from "../../policy/tool-filter.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { Wanted } from "../../view/unknown.js";
import type { View } from "../../view/view.js";
import type { Extension } from "../extension.js";
import { AppRoutes } from "./routes.js";

const RESOURCES = Json.of({ resources: { listChanged: true } });

/** MCP Apps. docs/apps.md has the rules. */
export class Apps implements Extension {
  /** By session, the mounts whose apps its clients have opened. */
  readonly #opened = new WeakMap<MountSet, Set<string>>();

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
    const routes = this.#routes(set, filter);
    return wanted === "tools" ? routes.tool(exposed, listed) : routes.resource(exposed, listed);
  }

  lastResort(set: MountSet, uri: string, { filter }: CallRequest): Target | undefined {
    return filter.showsApps ? this.#routes(set, filter).guess(uri) : undefined;
  }

  /** Until its workspace is known, a host is greeted with a catalog that may have been fetched without apps. */
  capabilities(view: View, { filter }: Pick<CallRequest, "filter">): Json | undefined {
    return filter.showsApps && view.source.sessionId === undefined ? RESOURCES : undefined;
  }

  #routes(set: MountSet, filter: ToolFilter): AppRoutes {
    const opened = this.#opened.get(set) ?? new Set();
    this.#opened.set(set, opened);
    return new AppRoutes(set, filter, opened);
  }
}
