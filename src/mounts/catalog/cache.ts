import { rmSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import type { Entry } from "../../config/entry.js";
import { argumentPath, findProgram } from "../../config/resolve/command.js";
import { mayShapeLists } from "../../config/resolve/environment.js";
import type { Runtime } from "../../config/runtime.js";
import type { Mask } from "../../config/secrets/mask.js";
import { Json } from "../../protocol/json/json.js";
import { loadLines, storedIn, storeLines } from "../../state/store.js";
import { loginKey } from "../../transports/oauth/logins.js";
import { environmentOf } from "../../transports/stdio/stdio.js";
import { fromEpoch, isInFuture, toEpoch } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { stampOf } from "../../util/paths.js";
import { checker, listOf, mapOf, number, oneOf, open, text } from "../../util/schema.js";
import { atOnce, eachInSteps, inTurns, type Steps } from "../../util/turns.js";
import { fromPage, listPages, PAGE, type Page, toPage } from "./cache-pages.js";
import { ALL_KINDS, type Catalog, eachKind, isDeclared, ListBuilder } from "./catalog.js";
import { CatalogPruner, type Origin } from "./pruning.js";

const verdict = open(
  { era: oneOf("legacy", "modern"), transport: oneOf("stdio", "streamable-http", "sse") },
  "era",
  "transport",
);
const checkFile = checker(
  open(
    {
      stamp: text,
      checks: number,
      fetchedAt: number,
      verdict,
      package: text,
      content: text,
      sum: text,
      /** How many further pages follow, each on a line of its own. */
      more: number,
      ttls: mapOf(open({ ms: number, endsAt: number }, "ms", "endsAt")),
    },
    "stamp",
    "fetchedAt",
    "verdict",
    "content",
    "sum",
  ),
);

const checkPage = checker(PAGE);
const checkLeftOut = checker(listOf(open({ name: text, reason: text }, "name", "reason")));

/** The edition of the checks that a fetched list passes. Raise it with a new check, and older files are fetched anew. */
const CHECKS = 2;

/** The stamp of a registered server, which ends with its program. */
const UNSTORED = "unstored";

/** `key` names a catalog's file, and starts with the key of its login if it has one. `stamp` is the state of the program files that the catalog came from. */
export interface CacheKey {
  key: string;
  stamp: string;
  origin: Origin;
}

/** `fetchedAt` is on the runtime's clock. */
export interface CachedCatalog {
  catalog: Catalog;
  fetchedAt: number;
}

/** What a catalog depends on, besides its entry. */
export interface CatalogSpec {
  readonly clientCapabilities: Json;
  readonly catalogScope: string | undefined;
  readonly workspace?: string | undefined;
}

function originOf(
  { name, group, launch }: Entry,
  { clientCapabilities, catalogScope, workspace }: CatalogSpec,
): Origin {
  const isOfWorkspace =
    group !== "global" ||
    (catalogScope !== undefined && isAbsolute(catalogScope)) ||
    (launch.transport === "stdio" && launch.cwd === workspace);
  return {
    server: digest([group, name, clientCapabilities.text], 12),
    workspace: isOfWorkspace ? workspace : undefined,
  };
}

/** Catalogs on disk. A catalog that cannot be read or written is simply fetched again. */
export class CatalogCache {
  readonly #folder: string;
  /** Kept for one turn of the event loop, or for one change of many sessions. A key takes a look at the disk. */
  readonly #keys = new Map<string, CacheKey>();
  #keptUntil: Promise<void> | undefined;
  /** By key: the writes of large catalogs that are under way. */
  readonly #writing = new Map<string, Steps>();

  readonly pruner: CatalogPruner;

  /** `mounted` returns the keys of the catalogs that are in use. */
  constructor(
    mounted: () => CacheKey[],
    private readonly runtime: Runtime,
  ) {
    this.#folder = join(runtime.settings.folders.cache, "catalogs");
    this.pruner = new CatalogPruner(
      this.#folder,
      () => new Set(mounted().map(({ key }) => this.#fileOf(key))),
      runtime,
    );
  }

  keyOf(entry: Entry, spec: CatalogSpec): CacheKey {
    const { name, key: entryKey, launch, fields } = entry;
    const { clientCapabilities: capabilities, catalogScope: scope } = spec;
    const id = `${name} ${entryKey} ${scope} ${capabilities.text}`;
    let cacheKey = this.#keys.get(id);
    if (cacheKey) return cacheKey;
    const origin = originOf(entry, spec);
    if (launch.transport === "stdio") {
      const { launcher: _, module: _module, ignoresProject: _ignores, ...all } = launch;
      const isNamed = (variable: string) => variable in (fields.env ?? {}) || fields.envFile !== undefined;
      const matters = ([variable]: [string, unknown]) => isNamed(variable) || mayShapeLists(variable, name);
      const own =
        fields.inheritEnv && !Array.isArray(fields.inheritEnv)
          ? { ...all, env: Object.fromEntries(Object.entries(all.env).filter(matters)) }
          : all;
      const program = findProgram(launch.command, environmentOf(launch).PATH, launch.cwd) ?? "";
      const files = launch.args.map((arg) => argumentPath(arg, launch.cwd));
      cacheKey = {
        key: digest([name, own, program, fields.era, scope, capabilities.text]),
        stamp: digest([program, ...files].map(stampOf)),
        origin,
      };
    } else {
      const key = [loginKey({ name, launch }) ?? [], digest(id)].flat().join("-");
      cacheKey = { key, stamp: launch.transport === "local" ? UNSTORED : "", origin };
    }
    if (!this.#keys.size) setImmediate(() => !this.#keptUntil && this.#keys.clear());
    this.#keys.set(id, cacheKey);
    return cacheKey;
  }

  /** Works keys out anew, and then only once each until `done` resolves. */
  keepKeysUntil(done: Promise<void>): void {
    this.#keys.clear();
    this.#keptUntil = done;
    void done.then(() => {
      if (this.#keptUntil !== done) return;
      this.#keptUntil = undefined;
      this.#keys.clear();
    });
  }

  /** Returns a promise only for a catalog of more than one page, or one that is being written. It never rejects. */
  read(key: CacheKey, mask: Mask): CachedCatalog | undefined | Promise<CachedCatalog | undefined> {
    return inTurns(this.#read(key, mask), this.runtime.clock);
  }

  /** A catalog of more than one page is written a little later, unless it is removed or replaced first. */
  write(cacheKey: CacheKey, catalog: Catalog, mask: Mask): void {
    const { key, stamp } = cacheKey;
    if (stamp === UNSTORED || catalog.partial) return;
    this.#cancelWrite(key);
    const steps = this.#attemptWrite(cacheKey, catalog, mask);
    this.#writing.set(key, steps);
    void inTurns(steps, this.runtime.clock);
  }

  /** Finishes the writes that are under way. */
  close(): void {
    for (const steps of this.#writing.values()) atOnce(steps);
    this.pruner.close();
  }

  remove({ key }: Pick<CacheKey, "key">): void {
    this.#cancelWrite(key);
    this.#attempt(() => rmSync(this.#fileOf(key), { force: true }));
  }

  /** Removes every catalog that was fetched with this login, for whichever workspace and client. */
  removeOfLogin(login: string): void {
    for (const key of this.#writing.keys()) if (key.startsWith(login)) this.#cancelWrite(key);
    this.#attempt(() => {
      for (const file of storedIn(this.#folder)) if (basename(file).startsWith(login)) rmSync(file);
    });
  }

  *#read({ key, stamp }: CacheKey, mask: Mask): Steps<CachedCatalog | undefined> {
    const file = this.#fileOf(key);
    // Until a write has ended, the file is the one that it replaces.
    while (this.#writing.has(key)) yield;
    try {
      const { first: found, more = [] } = loadLines(file, checkFile) ?? {};
      if (!found || found.stamp !== stamp || found.checks !== CHECKS) return undefined;
      if (more.length !== (found.more ?? 0)) throw new Error("it does not have all its pages");
      const json = fromPage(found, mask);
      const leftOut = checkLeftOut(json.get("leftOut")?.value ?? []);
      const flaws = new Map(leftOut.flatMap((each) => ("schemaOnly" in each ? [[each.name, each.reason]] : [])));
      const builders = eachKind((kind) => new ListBuilder(kind, flaws));
      function* addItemsOf(page: Json): Steps {
        for (const kind of ALL_KINDS)
          yield* eachInSteps(page.get(kind)?.items ?? [], more.length ? 32 : Infinity, (item) =>
            builders[kind].add(item),
          );
      }
      yield* addItemsOf(json);
      for (const parse of more) {
        yield;
        yield* addItemsOf(fromPage(checkPage(parse()), mask));
      }
      const onClock = (epoch: number) =>
        isInFuture(found.fetchedAt) ? -Infinity : fromEpoch(this.runtime.clock, epoch);
      const lists = eachKind((kind) => {
        const ttl = found.ttls?.[kind];
        const list = builders[kind].finish(kind === "tools" ? leftOut : []);
        return { ...list, ttl: ttl && { ms: ttl.ms, endsAt: onClock(ttl.endsAt) } };
      });
      const capabilities = json.get("capabilities") ?? Json.EMPTY;
      // An earlier version did not fetch every list.
      if (ALL_KINDS.some((kind) => !json.get(kind) && isDeclared(kind, capabilities))) return undefined;
      return {
        catalog: {
          detected: found.verdict,
          package: found.package,
          capabilities,
          instructions: json.get("instructions")?.string,
          serverInfo: json.get("serverInfo"),
          lists,
        },
        fetchedAt: onClock(found.fetchedAt),
      };
    } catch (error) {
      // The file may be whole, and readable a moment later.
      if (Fault.from(error).code === "unavailable") return undefined;
      this.runtime.log.warn(
        { error: mask.text(messageOf(error)) },
        `the cached catalog ${file} is damaged, and is fetched anew`,
      );
      this.remove({ key });
      return undefined;
    }
  }

  *#attemptWrite(cacheKey: CacheKey, catalog: Catalog, mask: Mask): Steps {
    try {
      yield* this.#write(cacheKey, catalog, mask);
    } catch (error) {
      this.#warn(error);
    }
    this.#writing.delete(cacheKey.key);
  }

  *#write({ key, stamp, origin }: CacheKey, catalog: Catalog, mask: Mask): Steps {
    const { capabilities, serverInfo } = catalog;
    const instructions = catalog.instructions === undefined ? undefined : Json.of(catalog.instructions);
    const leftOut = Json.of(catalog.lists.tools.leftOut);
    let first: Page | undefined;
    const more: string[] = [];
    for (const lists of listPages(catalog)) {
      if (first) yield;
      const page = toPage(first ? lists : lists.with({ capabilities, instructions, serverInfo, leftOut }), mask);
      if (!page) return;
      if (first) more.push(JSON.stringify(page));
      first ??= page;
    }
    const ttls = eachKind((kind) => {
      const { ttl } = catalog.lists[kind];
      return ttl && { ms: ttl.ms, endsAt: toEpoch(this.runtime.clock, ttl.endsAt) };
    });
    const file = { stamp, origin, fetchedAt: Date.now(), verdict: catalog.detected, ...first, ttls };
    yield* storeLines(
      this.#fileOf(key),
      { ...file, package: catalog.package, more: more.length, checks: CHECKS },
      more,
    );
    this.pruner.written(this.#fileOf(key), origin);
  }

  #cancelWrite(key: string): void {
    this.#writing.get(key)?.return();
    this.#writing.delete(key);
  }

  #fileOf(key: string): string {
    return join(this.#folder, `${key}.json`);
  }

  #attempt(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.#warn(error);
    }
  }

  #warn(error: unknown): void {
    this.runtime.log.warn(`the catalog cache is not kept: ${messageOf(error)}`);
  }
}
