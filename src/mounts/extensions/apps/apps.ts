import type { CallRequest } from "../../calls/call.js";
import type { Target } from "../../calls/target.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { Wanted } from "../../view/unknown.js";
import type { Extension } from "../extension.js";
import { AppRoutes } from "./routes.js";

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
    const opened = this.#opened.get(set) ?? new Set();
    this.#opened.set(set, opened);
    const routes = new AppRoutes(set, filter, opened);
    return wanted === "tools" ? routes.tool(exposed, listed) : routes.resource(exposed, listed);
  }
}
