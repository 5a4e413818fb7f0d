import type { Runtime } from "../../config/runtime.js";
import type { CancelTimer } from "../../util/clock.js";
import { type CacheKey, CatalogCache } from "./cache.js";
import { ALL_KINDS, type Catalog } from "./catalog.js";
import { type CatalogSource, SharedCatalog, wasRefused } from "./shared-catalog.js";

/** What one upstream has in the store. */
interface SourceCatalogs {
  shared: SharedCatalog;
  /** The lists of its running server. */
  live?: Catalog | undefined;
  /** The catalog of the upstream that it replaced, by which calls are routed until it has its own. */
  inherited?: Catalog | undefined;
}

/** The home of every catalog. Upstreams that would start the same server share one, which is also kept on disk. */
export class CatalogStore {
  readonly #bySource = new Map<CatalogSource, SourceCatalogs>();
  readonly #shared = new Map<string, SharedCatalog>();
  readonly #remembered = new Set<string>();
  #cancelForgetting: CancelTimer | undefined;
  readonly #cache: CatalogCache;

  constructor(private readonly runtime: Runtime) {
    this.#cache = new CatalogCache(() => [...this.#shared.values()].map(({ cacheKey }) => cacheKey), runtime);
  }

  /** What an upstream shows now. */
  catalogOf(source: CatalogSource): Catalog | undefined {
    const own = this.#bySource.get(source);
    return own?.live ?? own?.shared.catalog ?? (own?.shared.fault ? undefined : own?.inherited);
  }

  sharedBy(source: CatalogSource): SharedCatalog | undefined {
    return this.#bySource.get(source)?.shared;
  }

  /**
   * Gives an upstream the shared catalog that fits its program files as they are now. The upstream must be removed when
   * it is dropped. `inherited` is shown until there is a catalog.
   */
  add(source: CatalogSource, inherited = this.catalogOf(source)): void {
    const { entry, spec } = source;
    const cacheKey = this.#cache.keyOf(entry, spec);
    const old = this.sharedBy(source);
    if (old?.cacheKey.key === cacheKey.key && old.cacheKey.stamp === cacheKey.stamp) return;
    this.remove(source);
    const shared =
      this.#shared.get(idOf(cacheKey)) ?? new SharedCatalog(cacheKey, entry.mask, this.#cache, this.runtime);
    this.#shared.set(idOf(cacheKey), shared);
    shared.sources.add(source);
    this.#bySource.set(source, { shared, inherited: shared.catalog ? undefined : inherited });
    if (old) source.catalogChanged();
  }

  /** Many upstreams are added until `done` resolves. Program files are looked at once for all of them. */
  addingUntil(done: Promise<void>): void {
    this.#cache.keepKeysUntil(done);
  }

  remove(source: CatalogSource): void {
    const shared = this.sharedBy(source);
    this.#bySource.delete(source);
    if (!shared?.sources.delete(source) || shared.sources.size) return;
    const id = idOf(shared.cacheKey);
    this.#cache.pruner.pruneSoon();
    // A server that does not start in an empty folder must not hold up each new session's list to show that again.
    if (!shared.fault || wasRefused(shared.fault) || !isPreview(source)) return void this.#shared.delete(id);
    const { clock, settings } = this.runtime;
    if (!this.#remembered.size) this.#cancelForgetting = clock.after(settings.catalogAge, () => this.forgetFailures());
    this.#remembered.add(id);
  }

  /**
   * Takes the lists of an upstream's running server. Once a server has served a call its lists may show what one client
   * did, so they are shared only if `servedCall` is false.
   */
  publish(source: CatalogSource, catalog: Catalog, servedCall: boolean): void {
    const own = this.#bySource.get(source);
    if (!own) return;
    own.live = catalog;
    own.inherited = undefined;
    if (!servedCall) return own.shared.publish(catalog);
    if (own.shared.catalog?.partial) this.expireIfChanged(source);
    source.catalogChanged();
  }

  /** A server that has served a call cannot update the shared catalog, but can show that it is out of date. */
  expireIfChanged(source: CatalogSource): void {
    const { live, shared } = this.#bySource.get(source) ?? {};
    if (ALL_KINDS.some((kind) => live?.lists[kind].hash !== shared?.catalog?.lists[kind].hash)) shared?.expire();
  }

  /** Forgets the failures that are remembered for previews which no session holds now. */
  forgetFailures(): void {
    for (const id of this.#remembered) if (!this.#shared.get(id)?.sources.size) this.#shared.delete(id);
    this.#remembered.clear();
    this.#cancelForgetting?.();
  }

  /** Forgets every catalog that was fetched with this login. */
  dropOfLogin(login: string): void {
    this.#cache.removeOfLogin(login);
    for (const shared of this.#shared.values()) {
      if (!shared.cacheKey.key.startsWith(login)) continue;
      for (const source of shared.sources) this.#bySource.get(source)!.inherited = undefined;
      shared.drop();
    }
  }

  close(): void {
    this.#cache.close();
  }

  /** An upstream's server has ended. If it failed, the upstream no longer stands in for its predecessor. */
  serverEnded(source: CatalogSource, failed: boolean): void {
    const own = this.#bySource.get(source);
    if (own) own.live = undefined;
    if (own && failed) own.inherited = undefined;
  }
}

const isPreview = ({ entry: { launch } }: CatalogSource) => launch.transport === "stdio" && launch.emptyFolder;
const idOf = ({ key, stamp }: CacheKey) => key + stamp;
