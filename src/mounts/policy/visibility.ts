import type { Fix } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import type { Item } from "../catalog/catalog.js";
import { fixFor, type Mount } from "../upstreams/mount.js";
import type { Pins } from "./pins.js";
import { isOff, type Off, type Switches } from "./switches.js";
import type { RestrictedToken } from "./token.js";
import type { ToolFilter, ToolGlobs } from "./tool-filter.js";

/** The session, or the gateway itself, for which visibility is decided. */
export interface Viewer {
  readonly sessionId: string | undefined;
  readonly config: { readonly workspace: string | undefined; readonly off: Off };
  /** The `allowTools` of the session's running mark. */
  readonly allowedTools: ToolGlobs | undefined;
  /** The restricted token that opened the session. */
  readonly token: RestrictedToken | undefined;
  readonly mounts: ReadonlyMap<string, Mount>;
  readonly switches: Switches;
}

interface ExposedTool {
  item: Item;
  exposed: string;
  excluded: boolean;
}

export type Withheld = "excluded" | "disabled" | "restricted" | "narrowed" | "unapproved" | "app_only";

/** A switch that was set while its server had no catalog may hold the tool's exposed name. */
const turnsOff = (off: Off, server: string, { item, exposed }: ExposedTool) =>
  off.length > 0 && (isOff(off, server, item.name) || isOff(off, server, exposed));

/** A restriction also holds for a tool whose name had to be cleaned or shortened. */
const namesTool = (globs: ToolGlobs, { entry }: Mount, { item, exposed }: ExposedTool) =>
  globs.matches(exposed) || globs.matches(`${entry.fields.prefix || entry.name}__${item.name}`);

/** Whether the client must see a call under the tool's own name, in order to ask its user or to run a hook. */
export const isDirectOnly = (mount: Mount, tool: ExposedTool, { direct }: ToolFilter): boolean =>
  tool.item.asksUser === true || (direct !== undefined && namesTool(direct, mount, tool));

/** Decides which tools a client may see and call, for MCP, REST and search alike. */
export class Visibility {
  constructor(
    readonly switches: Switches,
    readonly pins: Pins,
  ) {}

  /** Why a tool is hidden, if it is. */
  withheld(viewer: Viewer, mount: Mount, tool: ExposedTool, filter: ToolFilter): Withheld | undefined {
    const { name, group, fields } = mount.entry;
    const { item, exposed } = tool;
    if (tool.excluded) return "excluded";
    const { off, workspace } = viewer.config;
    if (turnsOff(off, name, tool) || turnsOff(this.switches.offIn(workspace), name, tool)) return "disabled";
    if (viewer.token?.allows(exposed, item.readOnly) === false) return "restricted";
    if (filter.leavesOut(group, name) || (filter.readOnly && !item.readOnly)) return "narrowed";
    if (filter.exclude && namesTool(filter.exclude, mount, tool)) return "narrowed";
    // A client of one server sees the server's own names, so its filter may use those too.
    const isOne = filter.server !== undefined;
    if (isOne && filter.exclude?.matches(item.name)) return "narrowed";
    if (filter.tools?.matches(exposed) === false && !(isOne && filter.tools.matches(item.name))) return "narrowed";
    if (viewer.allowedTools?.matches(exposed) === false) return "narrowed";
    if (fields.pin && !this.pins.approves(viewer.config.workspace, mount, item)) return "unapproved";
    return item.appOnly && !filter.showsApps ? "app_only" : undefined;
  }

  /** Equal for two viewers with the same tools if `withheld` decides alike for both. */
  signature({ config, mounts, allowedTools }: Viewer): string {
    const entries = [...mounts.values()].map(({ entry }) => entry);
    const switches = [...this.switches.offIn(config.workspace), ...config.off].filter(
      ({ server, tool }) => tool !== undefined && entries.some(({ name }) => name === server),
    );
    const pinned = entries
      .filter(({ fields }) => fields.pin)
      .map(({ group, name }) => [group, name, config.workspace, this.pins.revision]);
    return switches.length || pinned.length || allowedTools ? digest([switches, pinned, allowedTools?.globs], 16) : "";
  }
}

export function explainWithheld(
  viewer: Viewer,
  { entry }: Mount,
  tool: string,
  code: Withheld,
  exposed = tool,
): { reason: string; fix?: Fix } {
  const { sessionId } = viewer;
  if (code === "excluded") return { reason: `its entry's "includeTools" or "excludeTools" leave it out` };
  if (code === "restricted")
    return { reason: `the token ${viewer.token?.name} does not allow it`, fix: { args: ["token", "list"] } };
  if (code === "narrowed") return { reason: "this client's URL or its session's running mark leaves it out" };
  if (code === "app_only") return { reason: "its server offers it only to its own app" };
  if (code === "unapproved")
    return {
      reason: "it is new or changed since its server was pinned",
      fix: fixFor(entry, sessionId, "approve", entry.name),
    };
  return { reason: "it is switched off", fix: viewer.switches.fixFor(viewer, entry.name, tool, exposed) };
}
