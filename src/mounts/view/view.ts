import type { Groups } from "../../config/config.js";
import type { Runtime } from "../../config/runtime.js";
import { mapAppUri } from "../../protocol/content.js";
import { Json } from "../../protocol/json/json.js";
import { withTimeout } from "../../util/async.js";
import { type Kind, KINDS } from "../catalog/catalog.js";
import type { PinChange } from "../policy/pins.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import type { Viewer, Visibility, Withheld } from "../policy/visibility.js";
import type { Mount } from "../upstreams/mount.js";
import { showsMounts } from "./names.js";
import { ResourceRoutes } from "./resources.js";
import { type Part, partsIdOf, type Route, type Table, type Tables } from "./table.js";

/** The mounts that a view shows. */
export interface ViewSource extends Viewer {
  /** The config that the mounts were made from. */
  readonly groups: Groups | undefined;
  linksChanged(): void;
}

/** What the views of all sessions share. */
export interface ViewParts {
  readonly tables: Tables;
  readonly visibility: Visibility;
  readonly runtime: Runtime;
}

/** What clients see of a set of mounts: their catalogs, merged and named. */
export class View {
  readonly resources: ResourceRoutes;
  /** The latest table of each kind. The next one keeps its names for their owners. */
  #tables: Partial<Record<Kind, Table>> = {};
  /** Those of `#tables` that are up to date. */
  #current: Partial<Record<Kind, Table>> = {};

  constructor(
    readonly source: ViewSource,
    private readonly parts: ViewParts,
  ) {
    this.resources = new ResourceRoutes(source, (kind) => this.table(kind));
  }

  invalidate(): void {
    this.#current = {};
  }

  /** Frees the tables, except those that record who owns a contested name. */
  release(): void {
    this.#tables = Object.fromEntries(Object.entries(this.#tables).filter(([, table]) => table.contested));
  }

  table(kind: Kind): Table {
    const links = kind === "resources" ? this.resources.links : undefined;
    return (this.#current[kind] ??= this.#tables[kind] =
      this.parts.tables.get(kind, this.#partsOf(kind), this.#tables[kind], links));
  }

  /** A mount's tools, hidden ones included. */
  toolsOf(mountId: string): Route[] {
    return [...this.table("tools").routes.values()].filter((route) => route.mountId === mountId);
  }

  withheld(route: Route, filter: ToolFilter, mount = this.source.mounts.get(route.mountId)): Withheld | undefined {
    return mount ? this.parts.visibility.withheld(this.source, mount, route, filter) : "excluded";
  }

  /** What a client with this filter may see. */
  visible(kind: Kind, filter: ToolFilter): Route[] {
    return [...this.table(kind).routes.values()].filter((route) => kind !== "tools" || !this.withheld(route, filter));
  }

  /** Changes whenever `withheld` may decide otherwise for the same table and filter. */
  get visibilitySignature(): string {
    return this.parts.visibility.signature(this.source);
  }

  /** Changes whenever a table does, and needs no table to be built. */
  signature(kind: Kind): string {
    return partsIdOf(kind, this.#partsOf(kind));
  }

  /** A definition as clients get it. */
  define(kind: Kind, { item, exposed, mountId }: Route): Json {
    const own = new Json(item.text);
    const named = exposed === item.name ? own : own.with({ [KINDS[kind].key]: Json.of(exposed) });
    return item.hasApp ? mapAppUri(named, (uri) => this.resources.expose(mountId, uri)) : named;
  }

  /** What waits for approval in a pinned mount. A tool that the entry excludes needs none. */
  pinChanges(mount: Mount): PinChange[] {
    const tools = this.toolsOf(mount.id).flatMap(({ item, excluded }) => (excluded ? [] : [item]));
    return this.parts.visibility.pins.changes(this.source.config.workspace, mount, tools);
  }

  /** The servers' instructions, each under a heading of its name. */
  instructions(): string | undefined {
    const sections = [...this.source.mounts.values()].flatMap((mount) => {
      const text = this.parts.visibility.pins.instructionsOf(this.source.config.workspace, mount);
      return text?.trim() ? [`# ${mount.entry.name}\n\n${text}`] : [];
    });
    return sections.join("\n\n") || undefined;
  }

  /**
   * Resolves once the catalogs have loaded, or after `limit`. Returns no promise if there is nothing to wait for. Give
   * `kind` when a client is listing.
   */
  whenLoaded(kind?: Kind, limit = this.parts.runtime.settings.listTimeout): Promise<unknown> | undefined {
    const { mounts } = this.source;
    const { clock } = this.parts.runtime;
    const pending = [...mounts.values()].flatMap(({ upstream }) => upstream.pendingLists(kind) ?? []);
    if (!pending.length || limit <= 0) return undefined;
    const deadline = clock.now() + limit;
    return withTimeout(Promise.all(pending), limit, clock).then(
      () => this.source.mounts === mounts || this.whenLoaded(undefined, deadline - clock.now()),
    );
  }

  #partsOf(kind: Kind): Part[] {
    const template = this.parts.runtime.settings.toolNames;
    return [...this.source.mounts.values()].flatMap(({ id, entry, suffix, upstream }) => {
      const list = upstream.catalog?.lists[kind];
      if (!list?.items.length) return [];
      const { prefix, includeTools: include, excludeTools: exclude } = entry.fields;
      const naming = { template, server: entry.name, prefix, suffix: showsMounts(template) ? suffix : "" };
      return [{ mountId: id, naming, list, ...(kind === "tools" && { include, exclude }) }];
    });
  }
}
