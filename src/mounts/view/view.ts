import type { Groups } from "../../config/config.js";
import { GROUPS, type Resolved } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import { listChangedMethod } from "../../protocol/capabilities.js";
import { editString, mapAppUri } from "../../protocol/content.js";
import { Json } from "../../protocol/json/json.js";
import { withTimeout } from "../../util/async.js";
import { inTurns, type Steps } from "../../util/turns.js";
import { isResourceKind, type Kind, KINDS } from "../catalog/catalog.js";
import type { PinChange } from "../policy/pins.js";
import type { RestrictedToken } from "../policy/token.js";
import { ToolFilter } from "../policy/tool-filter.js";
import type { Viewer, Visibility, Withheld } from "../policy/visibility.js";
import { type Mount, mountIdOf, toolsOf } from "../upstreams/mount.js";
import { commonStart, exposedName, type Naming, prefixOf, showsMounts, suffixOf } from "./names.js";
import { type Located, ResourceRoutes, type UriSpace } from "./resources.js";
import { keptRoute, type Part, type Route, routeByOwnName, type Table, type Tables } from "./table.js";

/** The mounts that a view shows. */
export interface ViewSource extends Viewer {
  /** The config that the mounts were made from. */
  readonly groups: Groups | undefined;
  readonly config: Viewer["config"] & { readonly refusedRoots?: string[] | undefined };
  linksChanged(): void;
  changed(notification?: string): void;
  /** Brings the mounts up to date. */
  catchUp(): void;
}

/** A change to the tool definitions that one client is listed. */
export interface ToolEdit {
  /** Equal for edits that do the same to the same table, whose lists are then shared. */
  readonly key: string;
  apply(tool: Json, mountId: string): Json;
}

/** What the views of all sessions share. */
export interface ViewParts {
  readonly tables: Tables;
  readonly visibility: Visibility;
  readonly runtime: Runtime;
  uriSpaceOf(view: View): UriSpace | undefined;
}

const UPPERMOST_FIRST = GROUPS.toReversed();

const listOf = (mount: Mount, kind: Kind) => (kind === "tools" ? toolsOf(mount) : mount.upstream.lists.list(kind));

/** What clients see of a set of mounts: their catalogs, merged and named. */
export class View {
  readonly resources: ResourceRoutes;
  /** The latest table of each kind. The next one keeps its names for their owners. */
  #tables: Partial<Record<Kind, Table>> = {};
  /** Those of `#tables` that are up to date. */
  #current: Partial<Record<Kind, Table>> = {};
  /** The builds that requests wait for. One for all, so that the requests keep their order. */
  #building: Partial<Record<Kind, Promise<unknown>>> | undefined;
  /** Set while it is up to date. */
  #uris: { space: UriSpace | undefined } | undefined;
  /** The names of the servers whose instructions a client could not be given when it connected. */
  #missedInstructions: (server: string) => boolean = () => false;

  constructor(
    readonly source: ViewSource,
    private readonly parts: ViewParts,
  ) {
    this.resources = new ResourceRoutes(
      source,
      (kind) => this.table(kind),
      () => this.#space,
    );
  }

  get runtime(): Runtime {
    return this.parts.runtime;
  }

  /** This view as it is now, within the limits of a token that has no mounts of its own yet. */
  seenWith(token: RestrictedToken): View {
    const { sessionId, config, allowedTools, switches, groups, mounts } = this.source;
    const reached = new Map([...mounts].filter(([, { entry }]) => this.mayReach(entry, token)));
    const source = {
      sessionId,
      config,
      allowedTools,
      switches,
      groups,
      token,
      mounts: reached,
      linksChanged() {},
      changed() {},
      catchUp() {},
    };
    return new View(source, this.parts);
  }

  invalidate(): void {
    this.#current = {};
    this.#uris = undefined;
  }

  /** Frees the tables, except those that record who owns a contested name. */
  release(): void {
    this.#tables = Object.fromEntries(Object.entries(this.#tables).filter(([, table]) => table.contested));
  }

  /** Another object after each change of the view. */
  get revision(): object {
    return this.#current;
  }

  /** Builds the table without a pause if need be. Whoever can wait calls `whenRoutable` or `build` first. */
  table(kind: Kind): Table {
    return (this.#current[kind] ??= this.#tables[kind] =
      this.parts.tables.get(kind, this.#partsOf(kind), this.#tables[kind], this.#linksOf(kind)));
  }

  /** The same as `table`, in steps. Run them to their end. */
  *build(kind: Kind): Steps<Table> {
    for (;;) {
      const [current, previous] = [this.#current, this.#tables[kind]];
      if (current[kind]) return current[kind];
      const table = yield* this.parts.tables.build(kind, this.#partsOf(kind), previous, this.#linksOf(kind));
      // If the view has changed meanwhile, the next round finds out whether this table is still the one.
      if (this.#tables[kind] === previous) current[kind] = this.#tables[kind] = table;
      this.source.catchUp();
    }
  }

  /** Resolves once names or URIs of this kind can be looked up without a long pause. Returns no promise if they can be now. */
  whenRoutable(kind: "tools" | "prompts" | "resources"): Promise<unknown> | undefined {
    const waiting = this.#building?.[kind];
    if (waiting || (this.#current[kind] && (kind !== "resources" || this.#current.resourceTemplates))) return waiting;
    const built = inTurns(this.#buildRoutes(kind), this.runtime.clock);
    if (!(built instanceof Promise)) return undefined;
    const building = (this.#building ??= {});
    return (building[kind] = built.finally(() => delete building[kind]));
  }

  /** A mount's tools, hidden ones included. */
  toolsOf(mountId: string): readonly Route[] {
    return this.table("tools").byMount.get(mountId) ?? [];
  }

  /** The uppermost entry of this name, mounted or not. An entry for the gateway itself hides no other. */
  entryNamed(server: string): Resolved | undefined {
    let self: Resolved | undefined;
    for (const group of UPPERMOST_FIRST) {
      const entry = this.source.groups?.[group].entries.find(({ name }) => name === server);
      if (entry && !("skip" in entry && entry.skip.code === "self")) return entry;
      self ??= entry;
    }
    return self;
  }

  /** The mount of a client that is served one server as itself. It has none in the merged view. */
  mountFor(filter: ToolFilter): Mount | undefined {
    const entry = filter.server === undefined ? undefined : this.entryNamed(filter.server);
    return entry && !filter.leavesOut(entry.group, entry.name) ? this.source.mounts.get(mountIdOf(entry)) : undefined;
  }

  /** The tool or the prompt that a client with this filter means by a name. */
  routeOf(kind: "tools" | "prompts", name: string, filter: ToolFilter): Route | undefined {
    const kept = this.keptRoute(kind, name, filter);
    if (kept) return kept;
    const table = this.table(kind);
    if (filter.server === undefined) return table.routes.get(name);
    const mount = this.mountFor(filter);
    return mount && routeByOwnName(table, mount.id, name);
  }

  /** While a table is being built, the route of a name whose server has not changed. Its call need not wait. */
  keptRoute(kind: Kind, name: string, filter: ToolFilter): Route | undefined {
    const previous = this.#building?.[kind] && filter.server === undefined ? this.#tables[kind] : undefined;
    return previous && !isResourceKind(kind) ? keptRoute(kind, previous, this.#partsOf(kind), name) : undefined;
  }

  /** The resource that a client with this filter means by a URI. A client of one server may ask it for any. */
  locate(uri: string, filter: ToolFilter): Located | undefined {
    if (filter.server === undefined) return this.resources.locate(uri);
    const mount = this.mountFor(filter);
    return mount && { mount, uri };
  }

  withheld(route: Route, filter: ToolFilter, mount = this.source.mounts.get(route.mountId)): Withheld | undefined {
    return mount ? this.parts.visibility.withheld(this.source, mount, route, filter) : "excluded";
  }

  /** False if a client is narrowed to none of a server's tools. It then gets nothing else of that server either. */
  reaches(mount: Mount, filter: ToolFilter): boolean {
    const { allowedTools, token } = this.source;
    if (filter.leavesOut(mount.entry.group, mount.entry.name) || this.#isNamesake(mount.id, filter)) return false;
    if (!filter.tools && !filter.exclude && !filter.readOnly && !allowedTools && !token?.limitsTools) return true;
    const tools = this.toolsOf(mount.id);
    if (tools.length) return tools.some((route) => !this.withheld(route, filter));
    // Until its catalog has come, a server only seems to have no tools.
    if (token?.limitsTools && !mount.upstream.catalog) return false;
    // A server without tools is reached by a glob such as `docs__*`.
    const anyTool = exposedName(this.namingOf(mount.entry), "_");
    return (
      !filter.exclude?.matches(anyTool) &&
      filter.tools?.matches(anyTool) !== false &&
      allowedTools?.matches(anyTool) !== false &&
      token?.tools?.matches(anyTool) !== false
    );
  }

  /** False if the token's globs can match no tool of this entry, whatever its server lists. It is then not mounted. */
  mayReach(entry: Resolved, token = this.source.token): boolean {
    return token?.tools?.mayStartWith(commonStart(this.namingOf(entry))) !== false;
  }

  /** Whether the session's token leaves it nothing of a mount, as far as is known now. */
  isBeyondToken(mount: Mount): boolean {
    return this.source.token?.limitsTools === true && !this.reaches(mount, ToolFilter.NONE);
  }

  /** Whether the session's token lets it be told of an entry. One with no catalog is judged by its name. */
  mayKnowOf(entry: Resolved): boolean {
    const { token, mounts } = this.source;
    if (!token?.limitsTools) return true;
    const mount = mounts.get(mountIdOf(entry));
    // The user must still learn of a server whose tools only wait for approval.
    const tools = mount ? this.toolsOf(mount.id) : [];
    if (tools.length) return tools.some((route) => !route.excluded && token.allows(route.exposed, route.item.readOnly));
    if (mount?.upstream.catalog) return !this.isBeyondToken(mount);
    return !token.tools || (this.mayReach(entry) && commonStart(this.namingOf(entry)) !== "");
  }

  /** The ids of the mounts whose prompts, resources or templates a client with this filter is not shown now. */
  hiddenMounts(kind: Kind, filter: ToolFilter): string[] {
    const isShown = (mount: Mount) => mount.upstream.lists.isCurrent(kind) && this.reaches(mount, filter);
    return [...this.source.mounts.values()].flatMap((mount) => (isShown(mount) ? [] : [mount.id]));
  }

  /** What a client with this filter may see. */
  visible(kind: Kind, filter: ToolFilter): Route[] {
    const hidden = new Set(kind === "tools" ? [] : this.hiddenMounts(kind, filter));
    const shown = [...this.table(kind).byMount].flatMap(([mountId, routes]) => {
      if (hidden.has(mountId) || this.#isNamesake(mountId, filter)) return [];
      return [kind === "tools" ? routes.filter((route) => !this.withheld(route, filter)) : routes];
    });
    // Much faster than `flat` for long lists.
    return Array.of<Route>().concat(...shown);
  }

  /** Changes whenever `withheld` may decide otherwise for the same table and filter. */
  get visibilitySignature(): string {
    return this.parts.visibility.signature(this.source);
  }

  /**
   * Changes whenever clients should list again, and builds no table unless a token limits tools. Of resources only the
   * URIs count: a size or a time may differ in every list, which would then announce itself.
   */
  signature(kind: Kind, mounts: Iterable<Mount> = this.source.mounts.values()): string {
    let signature = "";
    for (const mount of mounts) {
      const { id, entry } = mount;
      const list = listOf(mount, kind);
      if (!list?.items.length || this.isBeyondToken(mount)) continue;
      const { prefix, includeTools, excludeTools, tasks = "gateway" } = entry.fields;
      const filters = kind === "tools" ? `${includeTools?.join("\0")} ${excludeTools?.join("\0")} ${tasks}` : "";
      signature += `${id} ${KINDS[kind].key === "uri" ? list.namesHash : list.hash} ${prefix} ${filters}\n`;
    }
    return signature;
  }

  /** A definition as clients with this filter get it. */
  define(kind: Kind, { item, exposed, mountId, takenId }: Route, filter = ToolFilter.NONE): Json {
    const written = new Json(item.text);
    const own = item.schemaFlaw || takenId ? written.with({ outputSchema: undefined }) : written;
    if (filter.server !== undefined) return own;
    const { key, rename } = KINDS[kind];
    const named = exposed === item.name ? own : (rename?.(own, exposed) ?? own.with({ [key]: Json.of(exposed) }));
    const entry = this.source.mounts.get(mountId)?.entry;
    // A client asks its user to allow a tool by its title, which `prod` and `staging` would otherwise have in common.
    const retitle = (owner: Json) => editString(owner, "title", (title) => `${entry?.name}: ${title}`);
    const keepsTitle = isResourceKind(kind) || entry?.fields.prefix === "";
    const titled = keepsTitle ? named : retitle(named).edit("annotations", retitle);
    return item.hasApp ? mapAppUri(titled, (uri) => this.resources.expose(mountId, uri)) : titled;
  }

  /** What waits for approval in a pinned mount. A tool that the entry excludes needs none. */
  pinChanges(mount: Mount): PinChange[] {
    const tools = this.toolsOf(mount.id).flatMap(({ item, excluded }) => (excluded ? [] : [item]));
    return this.parts.visibility.pins.changes(this.source.config.workspace, mount, tools);
  }

  /** The instructions of the servers that a client with this filter reaches. */
  instructions(filter: ToolFilter): { server: string; text: string }[] {
    return [...this.source.mounts.values()].flatMap((mount) => {
      const text = this.parts.visibility.pins.instructionsOf(this.source.config.workspace, mount);
      return text?.trim() && this.reaches(mount, filter) ? [{ server: mount.entry.name, text }] : [];
    });
  }

  /** Whether there are instructions that came too late for a client's initialize result. */
  get hasMissedInstructions(): boolean {
    return this.instructions(ToolFilter.NONE).some(({ server }) => this.#missedInstructions(server));
  }

  /** Notes that a client is given the instructions of `shown`, which is this view unless the workspace is not known yet. */
  instructionsGiven(shown: View): void {
    const mounts = [...shown.source.mounts.values()];
    const hadCatalog = new Map(mounts.map(({ entry, upstream }) => [entry.name, upstream.catalog !== undefined]));
    // An entry that is added later was not missed: the agent would not have started it at all.
    this.#missedInstructions = (server) => !(hadCatalog.get(server) ?? shown === this);
  }

  namingOf(entry: Resolved): Naming {
    const template = this.parts.runtime.settings.toolNames;
    const suffix = showsMounts(template) ? suffixOf(entry.group, this.source.sessionId) : "";
    return { template, server: entry.name, prefix: prefixOf(entry), suffix };
  }

  /**
   * Resolves once the catalogs have loaded, or after `patience` or `--list-timeout`. Returns no promise if there is nothing to wait for. Give
   * `listing` when a client is listing.
   */
  whenLoaded(listing?: { kind?: Kind; filter: ToolFilter }, patience = Infinity): Promise<unknown> | undefined {
    const { mounts } = this.source;
    const { clock, settings } = this.parts.runtime;
    const limit = Math.min(patience, settings.listTimeout);
    const kindFor = (mount: Mount) =>
      listing && (listing.kind === "tools" || this.reaches(mount, listing.filter)) ? listing.kind : undefined;
    const pending = new Map<Mount, Promise<unknown>>();
    for (const mount of mounts.values()) {
      if (listing?.filter.leavesOut(mount.entry.group, mount.entry.name)) continue;
      // A list would have an old catalog checked, which starts the server.
      if (mount.upstream.catalog && !this.mayKnowOf(mount.entry)) continue;
      const loading = mount.upstream.pendingLists(kindFor(mount));
      if (loading) pending.set(mount, loading);
    }
    if (!pending.size || limit <= 0) return undefined;
    const deadline = clock.now() + limit;
    const ofResources = listing?.kind && isResourceKind(listing.kind) ? { ...listing, kind: listing.kind } : undefined;
    const unreached = ofResources ? [...pending.keys()].filter((mount) => !kindFor(mount)) : [];
    return withTimeout(Promise.all(pending.values()), limit, clock).then(() => {
      this.source.catchUp();
      if (ofResources) this.#announceLate(ofResources.kind, pending);
      // A server that its catalog has shown to be reached is yet to be asked for its resources.
      const isComplete = this.source.mounts === mounts && !unreached.some(kindFor);
      return isComplete || this.whenLoaded(ofResources, deadline - clock.now());
    });
  }

  /** Resources that are left out for being late may be the same as the cached ones, so nothing else announces them. */
  #announceLate(kind: Kind, pending: Map<Mount, Promise<unknown>>): void {
    for (const [{ upstream }, loading] of pending) {
      const announce = () => upstream.lists.isCurrent(kind) && this.source.changed(listChangedMethod("resources"));
      if (!upstream.lists.isCurrent(kind)) void loading.then(announce);
    }
  }

  get #space(): UriSpace | undefined {
    return (this.#uris ??= { space: this.parts.uriSpaceOf(this) }).space;
  }

  /** Whether a mount is not the one that a client of one server gets. With `{mount}` in names, namesakes are all mounted. */
  #isNamesake(mountId: string, filter: ToolFilter): boolean {
    return filter.server !== undefined && this.mountFor(filter)?.id !== mountId;
  }

  *#buildRoutes(kind: Kind): Steps {
    if (kind === "resources") yield* this.build("resourceTemplates");
    yield* this.build(kind);
  }

  #linksOf(kind: Kind): Map<string, string> | undefined {
    return kind === "resources" ? this.resources.links : undefined;
  }

  #partsOf(kind: Kind): Part[] {
    const space = isResourceKind(kind) ? this.#space : undefined;
    return [...this.source.mounts.values()].flatMap((mount) => {
      const { id, entry } = mount;
      const list = listOf(mount, kind);
      if (!list?.items.length) return [];
      const { includeTools: include, excludeTools: exclude } = entry.fields;
      return [
        { mountId: id, naming: this.namingOf(entry), list, space, ...(kind === "tools" && { include, exclude }) },
      ];
    });
  }
}
