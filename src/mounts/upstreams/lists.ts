import type { Runtime } from "../../config/runtime.js";
import { withTimeout } from "../../util/async.js";
import type { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { type Catalog, isDeclared, isResourceKind, isWithinTtl, type Kind, type List } from "../catalog/catalog.js";
import type { CatalogSource, SharedCatalog } from "../catalog/shared-catalog.js";
import type { CatalogStore } from "../catalog/store.js";
import type { ServerInstance } from "./instance.js";
import type { UpstreamSpec } from "./spec.js";

/** How long a list of tools or prompts waits for a running server's new list. */
const REFETCH_WAIT_MS = 1000;

/** The upstream, as its lists see it. */
export interface ListedUpstream extends CatalogSource {
  readonly spec: UpstreamSpec;
  readonly readyInstance: ServerInstance | undefined;
  /** Starts the server for a list. Resolves to nothing if it fails, or must wait out a backoff. */
  startForList(): Promise<ServerInstance | undefined>;
  listChanged(): void;
}

/**
 * Where an upstream's lists come from: its running server, else its cached catalog, else its preview's. Resources are
 * data that changes, so a client is shown them only once a running server has listed them.
 */
export class UpstreamLists {
  /** The resources that this upstream's clients were last shown, kept once their server has stopped. */
  #resources: Catalog["lists"] | undefined;
  #resourcesAreCurrent = false;

  constructor(
    private readonly upstream: ListedUpstream,
    private readonly preview: UpstreamLists | undefined,
    private readonly catalogs: CatalogStore,
    private readonly runtime: Runtime,
  ) {}

  get catalog(): Catalog | undefined {
    const source = this.#source;
    if (source !== this && (source.catalog ?? source.fault)) return source.catalog;
    return this.catalogs.catalogOf(this.upstream);
  }

  /** The catalog as it is without what calls have added, for a successor to show until it has its own. */
  get cached(): Catalog | undefined {
    return this.upstream.readyInstance ? this.shared?.catalog : this.catalog;
  }

  /** The catalog state that lists go by. */
  get shared(): SharedCatalog | undefined {
    return this.catalogs.sharedBy(this.#source.upstream);
  }

  /** Why there is no catalog, if a fetch has failed. */
  get fault(): Fault | undefined {
    return this.shared?.fault;
  }

  get isPreviewed(): boolean {
    return this.#source !== this;
  }

  list(kind: Kind): List | undefined {
    const kept = isResourceKind(kind) && !this.upstream.readyInstance ? this.#resources : undefined;
    return (kept ?? this.catalog?.lists)?.[kind];
  }

  /** False for resources that are known only from a cache. They still route reads. */
  isCurrent(kind: Kind): boolean {
    if (!isResourceKind(kind) || this.#resourcesAreCurrent || this.upstream.readyInstance) return true;
    return isWithinTtl(this.list(kind), this.runtime.clock.now());
  }

  /** Fetches the catalog if that has never been tried. */
  ensure(): void {
    if (!this.upstream.readyInstance) this.shared?.ensure();
  }

  /** What a list should wait for, if anything. With `kind`, a client is listing, which also retries and checks. */
  pending(kind?: Kind): Promise<unknown> | undefined {
    const loading = this.#loading(kind);
    if (!kind || !isResourceKind(kind)) return loading;
    return loading ? loading.then(() => this.#listResources(kind)) : this.#listResources(kind);
  }

  /** A client has asked for something that is not listed. That counts as a call, so the server may start anywhere. */
  async listAgain(kinds: Kind[]): Promise<void> {
    await this.#askServer(kinds);
  }

  /** Fetches the catalog anew. A healthy server keeps running. */
  async refresh(): Promise<void> {
    const { upstream, catalogs, preview } = this;
    const instance = upstream.readyInstance;
    const own = catalogs.sharedBy(upstream);
    const previewed = preview?.refresh();
    if (instance?.servedCall) {
      const before = own?.catalog;
      await instance.refetch();
      // Another upstream may have fetched the catalog meanwhile.
      if (own?.catalog === before) catalogs.expireIfChanged(upstream);
    } else if (!instance && upstream.spec.startedBy === "calls alone") own?.drop();
    else if (instance || !preview || own?.catalog || own?.fault || upstream.spec.startedBy) {
      own?.refresh();
      await own?.pending;
    }
    await previewed;
  }

  /** Call this before the upstream leaves its `ready` state. */
  serverEnding(): void {
    if (this.upstream.readyInstance) this.#resources = this.catalog?.lists;
  }

  /** Forgets what was listed under a login that has ended. */
  forget(): void {
    this.#resources = undefined;
    this.#resourcesAreCurrent = false;
  }

  get #source(): UpstreamLists {
    const { upstream, preview } = this;
    if (!preview || upstream.readyInstance) return this;
    const own = this.catalogs.sharedBy(upstream);
    const { startedBy } = upstream.spec;
    if (own?.catalog) return own.isExpired && startedBy === "calls alone" ? preview : this;
    // A server that does not start in an empty folder may need its project.
    return startedBy === "lists too" && preview.fault ? this : preview;
  }

  #loading(kind: Kind | undefined): Promise<unknown> | undefined {
    const source = this.#source;
    const instance = source.upstream.readyInstance;
    const shared = instance?.servedCall ? undefined : source.shared;
    shared?.needed(kind, instance !== undefined);
    const refetching = instance?.listed(kind && !isResourceKind(kind) ? kind : undefined);
    const pending = shared?.pending ?? (refetching && withTimeout(refetching, REFETCH_WAIT_MS, this.runtime.clock));
    return this.preview ? pending?.then(() => this.#source === source || this.#loading(kind)) : pending;
  }

  #listResources(kind: Kind): Promise<unknown> | undefined {
    const { upstream, preview } = this;
    const { clock, log } = this.runtime;
    const instance = upstream.readyInstance;
    if (instance) return instance.lateList(kind)?.then(() => instance.listed(kind)) ?? instance.listed(kind);
    if (!isDeclared(kind, this.catalog?.capabilities) || isWithinTtl(this.list(kind), clock.now())) return undefined;
    const source = preview && upstream.spec.startedBy === "calls alone" ? preview : this;
    this.#resourcesAreCurrent = false;
    return source
      .#askServer([kind])
      .then((listed) => {
        if (!listed) return;
        this.#resources = source.catalog?.lists;
        this.#resourcesAreCurrent = true;
        upstream.listChanged();
      })
      .catch(logFailure(log, "resources were not listed"));
  }

  /** Resolves to true once a running server has given these lists. */
  async #askServer(kinds: Kind[]): Promise<boolean> {
    const running = this.upstream.readyInstance;
    const instance = running ?? (await this.upstream.startForList());
    // A server that asks for roots as it starts may have made its first lists without them.
    const rootsAnswered = instance?.connection?.serverRequests.rootsAnswered;
    await Promise.all([rootsAnswered, ...kinds.map((kind) => instance?.lateList(kind))]);
    if (running || rootsAnswered) await instance?.refetchChanged(kinds);
    return instance?.isReady ?? false;
  }
}
