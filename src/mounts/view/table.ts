import type { Prepared } from "../../protocol/json/json.js";
import { digest } from "../../util/hash.js";
import { WeakCache } from "../../util/weak-cache.js";
import type { Item, Kind, List } from "../catalog/catalog.js";
import { matcher } from "../policy/globs.js";
import { aliasOf, exposedName, type Naming, outlineOf, plainName } from "./names.js";
import { takenIds } from "./schema-ids.js";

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
  /** By exposed name, in a stable order. */
  routes: Map<string, Route>;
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

/** Builds tables, and finds one again for as long as a session holds it. */
export class Tables {
  readonly #held = new WeakCache<Table>();

  /** A name keeps its first owner: the one in `previous`, or for a URI the mount in `links`. */
  get(kind: Kind, parts: Part[], previous: Table | undefined, links?: Map<string, string>): Table {
    const partsId = partsIdOf(kind, parts);
    if (previous?.partsId === partsId) return previous;
    const plain = this.#share(partsId, partsId, () => assign(kind, parts));
    const contestedLinks = [...(links ?? [])].filter(
      ([uri, owner]) => (plain.routes.get(uri)?.mountId ?? owner) !== owner,
    );
    if (!contestedLinks.length && (!previous || (!plain.contested && !previous.contested))) return plain;
    return this.#share(digest([partsId, previous?.id, contestedLinks]), partsId, () =>
      assign(kind, parts, previous, contestedLinks),
    );
  }

  #share(id: string, partsId: string, build: () => Route[]): Table {
    return this.#held.get(id, () => {
      const routes = build();
      const contested = routes.some(({ exposed, wanted, takenId }) => exposed !== wanted || takenId);
      const apps = routes.filter(({ item }) => item.hasApp);
      return {
        id,
        partsId,
        routes: new Map(routes.map((route) => [route.exposed, route])),
        contested,
        apps,
        lists: new Map(),
      };
    });
  }
}

/** The names that a glob of `excludeTools` or `confirm` may be written with. Which of them a tool has depends on what else is mounted. */
export const namesOf = (naming: Naming, own: string): string[] => [
  own,
  plainName(naming, own),
  ...[0, 1, 2].map((attempt) => exposedName(naming, own, attempt)),
];

function assign(kind: Kind, parts: Part[], previous?: Table, links: [string, string][] = []): Route[] {
  const named = kind === "tools" || kind === "prompts";
  const claimOf = (exposed: string) => (kind === "resourceTemplates" ? outlineOf(exposed) : exposed);
  const identify = ({ mountId, item, wanted }: Route) => `${mountId}\0${item.name}\0${wanted}`;
  const before = new Map([...(previous?.routes.values() ?? [])].map((route) => [identify(route), route.exposed]));
  const owners = new Map([
    ...links,
    ...(kind === "tools" ? Object.values(BUILTIN) : []).map((name) => [name, ""] as const),
  ]);

  const claims = parts.flatMap(({ mountId, naming, list, include, exclude = [], space }) => {
    const [included, excluded] = [include && matcher(include), matcher(exclude)];
    return list.items.map((item) => {
      const wanted = named ? exposedName(naming, item.name) : (space?.expose(mountId, item.name) ?? item.name);
      const route: Route = {
        mountId,
        item,
        wanted,
        exposed: "",
        excluded: (exclude.length > 0 && namesOf(naming, item.name).some(excluded)) || included?.(item.name) === false,
      };
      const held = route.excluded ? undefined : before.get(identify(route));
      // A name's previous owner comes first, then an item whose name needed no cleaning. A hidden tool comes last.
      const rank = held ? 0 : route.excluded ? 3 : !named || wanted === plainName(naming, item.name) ? 1 : 2;
      return { route, naming, held, rank, excluded };
    });
  });

  for (const { route, naming, held, excluded } of claims.toSorted((a, b) => a.rank - b.rank)) {
    const isFree = (name: string) =>
      !owners.has(claimOf(name)) || (!named && owners.get(claimOf(name)) === route.mountId);
    let exposed = held ?? route.wanted;
    for (let attempt = 1; !isFree(exposed); attempt++) {
      exposed = named ? exposedName(naming, route.item.name, attempt) : aliasOf(route.mountId, exposed);
    }
    owners.set(claimOf(exposed), route.mountId);
    route.exposed = exposed;
    route.excluded ||= excluded(exposed);
  }
  const routes = claims.map(({ route }) => route);
  // A client remembers the schema that it saw first under an `$id`.
  const isNew = ({ exposed }: Route) =>
    Number(!previous?.routes.has(exposed) || !!previous.routes.get(exposed)?.takenId);
  const identified = routes.filter(({ item, excluded }) => item.schemaIds && !excluded);
  for (const [route, taken] of takenIds(identified.toSorted((a, b) => isNew(a) - isNew(b)))) route.takenId = taken;
  return routes;
}
