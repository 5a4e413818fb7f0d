import type { Prepared } from "../../protocol/json/json.js";
import { digest } from "../../util/hash.js";
import { atOnce, eachInSteps, type Steps } from "../../util/turns.js";
import { WeakCache } from "../../util/weak-cache.js";
import { isResourceKind, type Item, type Kind, type List } from "../catalog/catalog.js";
import { matcher } from "../policy/globs.js";
import { aliasOf, exposedName, type Naming, outlineOf, plainName, plainNamer } from "./names.js";
import { takenIds } from "./schema-ids.js";
import { TemplateIndex } from "./templates.js";

/** One mount's list, and how its items are named and filtered. */
export interface Part {
  mountId: string;
  naming: Naming;
  list: List;
  include?: string[] | undefined;
  exclude?: string[] | undefined;
  /** Gives some of its URIs another form. Two with the same `id` do so alike. */
  space?: { id: string; expose(mountId: string, uri: string): string | undefined } | undefined;
}

/** Leads from an exposed name or URI to the mount that owns it. */
export interface Route {
  mountId: string;
  item: Item;
  exposed: string;
  /** The name that the item gets unless another item has it. */
  wanted: string;
  /** The entry's `includeTools` or `excludeTools` hide the tool. */
  excluded: boolean;
  /** An `$id` of the tool's `outputSchema` that another tool's has too. Clients get this tool without its schema. */
  takenId?: { id: string; by: string };
}

/** The names or URIs of one kind, merged over a session's mounts. Sessions with equal mounts share one. */
export interface Table {
  id: string;
  /** Identifies the parts; `id` also covers the history that decided contested names. */
  partsId: string;
  /** Of a table of names. */
  parts: Part[];
  /** By exposed name, in a stable order. */
  routes: Map<string, Route>;
  /** The same, by the id of their mount. */
  byMount: Map<string, Route[]>;
  /** Of a table of resource templates. */
  templates: TemplateIndex | undefined;
  /** Two items wanted the same name, or two schemas the same `$id`. */
  contested: boolean;
  /** The tools that name an app. */
  apps: Route[];
  /** The serialised list results, by everything else that they depend on. */
  lists: Map<string, Prepared>;
}

const byOwnName = new WeakMap<Table, Map<string, Route>>();

/** Finds an item by its mount, and the name that its server gives it. */
export function routeByOwnName(table: Table, mountId: string, name: string): Route | undefined {
  let index = byOwnName.get(table);
  if (!index) {
    const routes = [...table.routes.values()].toReversed();
    byOwnName.set(table, (index = new Map(routes.map((route) => [`${route.mountId}\0${route.item.name}`, route]))));
  }
  return index.get(`${mountId}\0${name}`);
}

/** The gateway's own tools. No server's tool gets these names. */
export const BUILTIN = {
  status: "patchbay__status",
  search: "patchbay__search",
  call: "patchbay__call",
  instructions: "patchbay__instructions",
} as const;

const BUILTIN_NAMES = new Set<unknown>(Object.values(BUILTIN));

export const isBuiltin = (name: string | undefined): boolean => BUILTIN_NAMES.has(name);

const partsIdOf = (kind: Kind, parts: Part[]): string =>
  digest([kind, parts.map(({ list, space, ...rest }) => [list.hash, space?.id, rest])]);

/** The route that the table after `previous` will have for a name, if that is known without building it. */
export function keptRoute(kind: Kind, previous: Table, parts: Part[], exposed: string): Route | undefined {
  const route = previous.routes.get(exposed);
  const idIn = (all: Part[]) =>
    partsIdOf(
      kind,
      all.filter(({ mountId }) => mountId === route?.mountId),
    );
  // A name keeps its owner, unless that is hidden.
  return route && !route.excluded && idIn(previous.parts) === idIn(parts) ? route : undefined;
}

/** How many items are dealt with in one step of a build. */
const PER_STEP = 256;

/** Builds tables, and finds one again for as long as a session holds it. */
export class Tables {
  readonly #held = new WeakCache<Table>();
  /** By id: the builds under way. Whoever needs the table takes the next step. */
  readonly #building = new Map<string, Steps<Table>>();

  get(kind: Kind, parts: Part[], previous: Table | undefined, links?: Map<string, string>): Table {
    return atOnce(this.build(kind, parts, previous, links));
  }

  /** A name keeps its first owner: the one in `previous`, or for a URI the mount in `links`. Run the steps to their end. */
  *build(kind: Kind, parts: Part[], previous: Table | undefined, links?: Map<string, string>): Steps<Table> {
    const partsId = partsIdOf(kind, parts);
    if (previous?.partsId === partsId) return previous;
    const plain = yield* this.#share(partsId, tableOf(kind, partsId, parts, assign(kind, parts)));
    const contestedLinks = [...(links ?? [])].filter(
      ([uri, owner]) => (plain.routes.get(uri)?.mountId ?? owner) !== owner,
    );
    if (!contestedLinks.length && (!previous || (!plain.contested && !previous.contested))) return plain;
    const id = digest([partsId, previous?.id, contestedLinks]);
    return yield* this.#share(id, tableOf(kind, id, parts, assign(kind, parts, previous, contestedLinks)));
  }

  *#share(id: string, own: Steps<Table>): Steps<Table> {
    for (;;) {
      const held = this.#held.find(id);
      if (held) return held;
      const steps = this.#building.get(id) ?? own;
      this.#building.delete(id);
      const step = steps.next();
      if (step.done) return this.#held.get(id, () => step.value);
      this.#building.set(id, steps);
      yield;
    }
  }
}

function* tableOf(kind: Kind, id: string, parts: Part[], assigning: Steps<Route[]>): Steps<Table> {
  const table: Table = {
    id,
    partsId: partsIdOf(kind, parts),
    parts: isResourceKind(kind) ? [] : parts,
    routes: new Map(),
    byMount: new Map(),
    templates: kind === "resourceTemplates" ? new TemplateIndex() : undefined,
    contested: false,
    apps: [],
    lists: new Map(),
  };
  yield* eachInSteps(yield* assigning, PER_STEP, (route) => {
    const { mountId, exposed, wanted, takenId, item } = route;
    // A server may list a URI and also the alias that the gateway gives it.
    if (table.routes.size === table.routes.set(exposed, route).size) return;
    if (!table.byMount.get(mountId)?.push(route)) table.byMount.set(mountId, [route]);
    table.templates?.add(exposed, mountId);
    table.contested ||= exposed !== wanted || takenId !== undefined;
    if (item.hasApp) table.apps.push(route);
  });
  return table;
}

/** The names that a glob of `excludeTools` or `confirm` may be written with. Which of them a tool has depends on what else is mounted. */
export const namesOf = (naming: Naming, own: string): string[] => [
  own,
  plainName(naming, own),
  ...[0, 1, 2].map((attempt) => exposedName(naming, own, attempt)),
];

function* assign(kind: Kind, parts: Part[], previous?: Table, links: [string, string][] = []): Steps<Route[]> {
  const named = kind === "tools" || kind === "prompts";
  const claimOf = (exposed: string) => (kind === "resourceTemplates" ? outlineOf(exposed) : exposed);
  const identify = ({ mountId, item, wanted }: Route) => `${mountId}\0${item.name}\0${wanted}`;
  const before = new Map<string, string>();
  yield* eachInSteps(previous?.routes.values() ?? [], PER_STEP, (route) => before.set(identify(route), route.exposed));
  const owners = new Map([
    ...links,
    ...(kind === "tools" ? Object.values(BUILTIN) : []).map((name) => [name, ""] as const),
  ]);

  const routes: Route[] = [];
  const ranks: Route[][] = [[], [], [], []];
  const rules = new Map<string, { naming: Naming; excluded: (name: string) => boolean }>();
  for (const { mountId, naming, list, include, exclude = [], space } of parts) {
    const [included, excluded] = [include && matcher(include), matcher(exclude)];
    const plainly = plainNamer(naming);
    rules.set(mountId, { naming, excluded });
    for (const item of list.items) {
      const plain = named ? plainly(item.name) : (space?.expose(mountId, item.name) ?? item.name);
      const wanted = plain ?? exposedName(naming, item.name);
      const route: Route = {
        mountId,
        item,
        wanted,
        exposed: wanted,
        excluded: (exclude.length > 0 && namesOf(naming, item.name).some(excluded)) || included?.(item.name) === false,
      };
      const held = route.excluded || !previous ? undefined : before.get(identify(route));
      if (held) route.exposed = held;
      const isPlain = plain !== undefined || wanted === plainName(naming, item.name);
      // A name's previous owner comes first, then an item whose name needed no cleaning. A hidden tool comes last.
      ranks[held ? 0 : route.excluded ? 3 : isPlain ? 1 : 2]!.push(route);
      if (routes.push(route) % PER_STEP === 0) yield;
    }
  }

  const claim = (route: Route) => {
    const { mountId, item } = route;
    const { naming, excluded } = rules.get(mountId)!;
    for (let attempt = 1; ; attempt++) {
      const claimed = claimOf(route.exposed);
      const owner = owners.get(claimed);
      if (owner === undefined) owners.set(claimed, mountId);
      if (owner === undefined || (!named && owner === mountId)) break;
      route.exposed = named ? exposedName(naming, item.name, attempt) : aliasOf(mountId, route.exposed);
    }
    route.excluded ||= excluded(route.exposed);
  };
  for (const rank of ranks) yield* eachInSteps(rank, PER_STEP, claim);
  // A client remembers the schema that it saw first under an `$id`.
  const isNew = ({ exposed }: Route) =>
    Number(!previous?.routes.has(exposed) || !!previous.routes.get(exposed)?.takenId);
  const identified = kind === "tools" ? routes.filter(({ item, excluded }) => item.schemaIds && !excluded) : [];
  for (const [route, taken] of takenIds(identified.toSorted((a, b) => isNew(a) - isNew(b)))) route.takenId = taken;
  return routes;
}
