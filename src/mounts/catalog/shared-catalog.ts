import type { Entry } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import type { Mask } from "../../config/secrets/mask.js";
import { SecretFault } from "../../config/secrets/secrets.js";
import { type Deferred, deferred } from "../../util/async.js";
import { Backoff } from "../../util/backoff.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import type { CachedCatalog, CacheKey, CatalogCache, CatalogSpec } from "./cache.js";
import { type Catalog, isResourceKind, type Kind } from "./catalog.js";

/** An upstream, as the store sees it. */
export interface CatalogSource {
  readonly entry: Entry;
  readonly spec: CatalogSpec;
  /** Has the server publish its catalog. Resolves without a catalog if this source cannot; the next one is then asked. */
  fetchCatalog(): Promise<void>;
  catalogChanged(): void;
}

/** docs/architecture.md draws these states. */
type CatalogState =
  /** `fault`: why the last fetch failed. */
  | { name: "missing"; fault?: Fault | undefined }
  /** `catalog` and `fault` are those of the state before. Lists wait for `wait`, while there is one. `fromDisk`: a large one is being read. */
  | {
      name: "fetching";
      catalog: Catalog | undefined;
      fault: Fault | undefined;
      wait?: Deferred | undefined;
      fromDisk?: boolean;
    }
  /** From `checkAt` on, a list has the catalog fetched again. `expired`: it is known to be wrong, so the list waits. `fault`: the last fetch lacked a login. */
  | { name: "fresh" | "stale"; catalog: Catalog; checkAt: number; expired?: boolean; fault?: Fault | undefined };

/** How often a server that fails is started again without being asked. */
const MAX_RETRIES = 5;
/** No client waits for a retry, so its backoff is four times that of a call. */
const RETRY_DOUBLINGS = 2;

/** How soon a start that was refused is tried again unasked. */
export const REFUSED_RETRY_MS = 5000;

/** A server was not started because of `--max-processes`, which says nothing about that server. */
export class RefusedStart extends Fault {
  constructor(reason: string) {
    super("limit_reached", reason);
  }
}

export const wasRefused = (fault: Fault | undefined): boolean => fault instanceof RefusedStart;

/** Whether to try again unasked. A missing login does not come by itself, and a secret's command may prompt the user. */
export const retriesByItself = (fault: Fault, backoff: Backoff): boolean =>
  fault.code !== "needs_login" && !(fault instanceof SecretFault) && backoff.failures <= MAX_RETRIES;

/** Whether a list request should retry a failed server. It does so after the backoff, with no limit on attempts. */
export const retriesOnList = (fault: Fault, backoff: Backoff): boolean =>
  fault.code !== "needs_login" && !backoff.delay(RETRY_DOUBLINGS);

/** The catalog of all upstreams that would start the same server. However many of them need it, one fetches it. */
export class SharedCatalog {
  readonly sources = new Set<CatalogSource>();
  #state: CatalogState;
  #cancelRetry: CancelTimer | undefined;
  readonly #backoff: Backoff;

  constructor(
    readonly cacheKey: CacheKey,
    private readonly mask: Mask,
    private readonly cache: CatalogCache,
    private readonly runtime: Runtime,
  ) {
    const cached = cache.read(cacheKey, mask);
    this.#backoff = new Backoff(runtime.clock);
    if (cached instanceof Promise) this.#state = this.#reading(cached);
    else this.#state = cached ? this.#fresh(cached.catalog, cached.fetchedAt) : { name: "missing" };
  }

  get state(): CatalogState["name"] {
    return this.#state.name;
  }

  get catalog(): Catalog | undefined {
    return "catalog" in this.#state ? this.#state.catalog : undefined;
  }

  /** Why there is no catalog, if a fetch has failed; or that the server now wants a login. */
  get fault(): Fault | undefined {
    return "fault" in this.#state ? this.#state.fault : undefined;
  }

  /** What a list waits for, if anything. It resolves within `--list-timeout`. */
  get pending(): Promise<void> | undefined {
    return this.#state.name === "fetching" ? this.#state.wait?.promise : undefined;
  }

  get isExpired(): boolean {
    return this.#state.name === "stale" && this.#state.expired === true;
  }

  /** Fetches the catalog if it has never been tried. */
  ensure(): void {
    if (this.#state.name === "missing" && !this.fault) this.#fetch(true);
  }

  /**
   * Called before the catalog is used. When a client lists `kind`, an old catalog is also checked, and a failed fetch
   * tried again. A running server is asked by its own instance once a list's `ttlMs` has run out.
   */
  needed(kind: Kind | undefined, isRunning: boolean): void {
    const ttl = kind && !isRunning && !isResourceKind(kind) ? this.catalog?.lists[kind].ttl : undefined;
    // The SDKs send 0 for every server whose author has not thought about it, so 0 alone starts no process.
    if (ttl?.ms && this.runtime.clock.now() >= ttl.endsAt) this.expire();
    const state = this.#state;
    if (this.isExpired) return this.#backoff.delay(RETRY_DOUBLINGS) ? undefined : this.#fetch(true);
    if (!kind) return;
    if (state.name === "missing" && state.fault) {
      if (retriesOnList(state.fault, this.#backoff)) this.#fetch(wasRefused(state.fault));
    } else if ("checkAt" in state && this.runtime.clock.now() >= state.checkAt) {
      this.#enter({ ...state, name: "stale" });
      this.#fetch(false);
    } else this.ensure();
  }

  refresh(): void {
    if (this.#state.name === "fetching") this.#state.fromDisk = false;
    this.#backoff.reset();
    this.#fetch(true);
  }

  /** Drops the catalog from the disk, and has it fetched again when it is next needed. */
  expire(): void {
    if (!("checkAt" in this.#state) || this.isExpired) return;
    this.cache.remove(this.cacheKey);
    this.#enter({ ...this.#state, name: "stale", expired: true });
  }

  /** Forgets the catalog, in memory and on the disk. */
  drop(): void {
    this.cache.remove(this.cacheKey);
    this.#enter({ name: "missing" });
    this.#tellSources();
  }

  publish(catalog: Catalog): void {
    this.#backoff.reset();
    this.cache.write(this.cacheKey, catalog, this.mask);
    this.#enter(this.#fresh(catalog, this.runtime.clock.now()));
    this.#tellSources();
  }

  /** The only place where the state changes. */
  #enter(next: CatalogState): void {
    const old = this.#state;
    const [source] = this.sources;
    this.runtime.log.debug({ server: source?.entry.name, from: old.name, to: next.name }, "catalog state changed");
    this.#state = next;
    this.#cancelRetry?.();
    if (old.name === "fetching") old.wait?.resolve();
  }

  #fresh(catalog: Catalog, fetchedAt: number): CatalogState {
    return { name: "fresh", catalog, checkAt: fetchedAt + this.runtime.settings.catalogAge };
  }

  /** The server is asked after all if the file is damaged, or if a refresh comes meanwhile. */
  #reading(read: Promise<CachedCatalog | undefined>): CatalogState {
    const state = { name: "fetching" as const, catalog: undefined, fault: undefined, fromDisk: true };
    this.#makeListsWait(state);
    void read.then((cached) => {
      if (this.#state !== state) return undefined;
      if (!cached || !state.fromDisk) return this.#askSources(state, false);
      this.#enter(this.#fresh(cached.catalog, cached.fetchedAt));
      return this.#tellSources();
    });
    return state;
  }

  #fetch(listsWait: boolean): void {
    const old = this.#state;
    const state =
      old.name === "fetching"
        ? old
        : { name: "fetching" as const, catalog: this.catalog, fault: listsWait ? undefined : this.fault };
    if (listsWait) this.#makeListsWait(state);
    if (state === old) return;
    this.#enter(state);
    void this.#askSources(state, "expired" in old && old.expired);
  }

  #makeListsWait(state: Extract<CatalogState, { name: "fetching" }>): void {
    if (state.wait) return;
    const wait = (state.wait = deferred());
    const { clock, settings } = this.runtime;
    const cancel = clock.after(settings.listTimeout, () => {
      state.wait = undefined;
      wait.resolve();
      this.#tellSources();
    });
    void wait.promise.then(cancel);
  }

  async #askSources(fetching: CatalogState, expired: boolean | undefined): Promise<void> {
    const { clock, settings } = this.runtime;
    let fault: Fault | undefined;
    for (const source of this.sources) {
      fault = await source.fetchCatalog().then(
        () => undefined,
        (error: unknown) => Fault.from(error),
      );
      if (this.#state !== fetching) return;
      if (fault) break;
    }
    const { catalog } = this;
    const hasFailed = fault && !wasRefused(fault);
    if (hasFailed) this.#backoff.failed();
    const checkAt = clock.now() + (hasFailed ? settings.catalogAge : 0);
    const noLogin = fault?.code === "needs_login" ? fault : undefined;
    this.#enter(catalog ? { name: "stale", catalog, checkAt, expired, fault: noLogin } : { name: "missing", fault });
    if (!catalog && fault && retriesByItself(fault, this.#backoff))
      this.#cancelRetry = clock.after(
        hasFailed ? this.#backoff.delay(RETRY_DOUBLINGS) : REFUSED_RETRY_MS,
        () => this.sources.size && this.#fetch(false),
      );
    this.#tellSources();
  }

  #tellSources(): void {
    for (const source of this.sources) source.catalogChanged();
  }
}
