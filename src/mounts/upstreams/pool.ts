import { isDeepStrictEqual } from "node:util";
import type { Runtime } from "../../config/runtime.js";
import type { NpxPrograms } from "../../transports/stdio/npx/programs.js";
import type { OpenTransport } from "../../transports/transport.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { ALL_KINDS } from "../catalog/catalog.js";
import { CatalogStore } from "../catalog/store.js";
import { Crashes } from "./crashes.js";
import { ServerFolders } from "./folders.js";
import { RecentLogs } from "./recent-logs.js";
import { type Holder, previewKey, type UpstreamSpec } from "./spec.js";
import { StartLimiter } from "./start-limiter.js";
import { Upstream, type UpstreamOwner } from "./upstream.js";

/** How long a server's start waits for its preview's start. After that they run side by side. */
const PREVIEW_WAIT_MS = 2000;

/** All that a preview's holders see of it. Its own starts and stops change nothing of that. */
const appearanceOf = ({ catalog, lists, isOverdue }: Upstream) => [
  ...ALL_KINDS.map((kind) => catalog?.lists[kind].hash),
  catalog?.instructions,
  lists.fault?.reason,
  lists.shared?.state === "missing",
  isOverdue,
];

const keyOf = ({ serverKey, entry, clientCapabilities, preview }: UpstreamSpec) =>
  `${serverKey}\0${entry.key}\0${clientCapabilities.text}\0${preview?.entry.key}`;

const haveSameKey = (a: UpstreamSpec, b: UpstreamSpec) =>
  a.entry.key === b.entry.key &&
  a.preview?.entry.key === b.preview?.entry.key &&
  a.clientCapabilities.text === b.clientCapabilities.text &&
  a.serverKey === b.serverKey;

/** Every upstream, by its spec. A change that leaves a spec alone therefore leaves its process running. */
export class Pool implements UpstreamOwner {
  readonly catalogs: CatalogStore;
  readonly limiter: StartLimiter;
  readonly logs = new RecentLogs();
  readonly crashes = new Crashes();
  readonly folders: ServerFolders;
  readonly #upstreams = new Map<string, Upstream>();
  /** Each preview, with the upstreams that it stands in for. */
  readonly #previews = new Map<Upstream, { users: Set<Upstream>; holder: Holder }>();
  /** The upstreams that may serve several sessions, previews included. */
  readonly #shared = new Set<Upstream>();
  /** Set while sessions may still hold upstreams that a change has replaced. */
  #releases: Promise<void> | undefined;
  readonly #releasePreview = new WeakMap<Upstream, () => void>();
  /** By server key: the servers that are still stopping. */
  readonly #stopping = new Map<string, Promise<unknown>>();

  constructor(
    readonly openTransport: OpenTransport,
    readonly restarted: (server: string) => void,
    private readonly runtime: Runtime,
    readonly npx: NpxPrograms | undefined,
  ) {
    this.catalogs = new CatalogStore(runtime);
    this.limiter = new StartLimiter(runtime);
    this.folders = new ServerFolders(runtime);
    npx?.on("updated", () => {
      for (const upstream of this.all().filter((each) => this.#listsOtherVersion(each))) {
        upstream.stopIfSpare();
        this.catalogs.sharedBy(upstream)?.expire();
        upstream.listChanged();
      }
    });
  }

  all(): Upstream[] {
    return [...this.#upstreams.values()];
  }

  find(spec: UpstreamSpec): Upstream | undefined {
    return this.#upstreams.get(keyOf(spec));
  }

  /** The holder must release the upstream. A new one shows its predecessor's catalog until it has its own. */
  hold(spec: UpstreamSpec, holder: Holder, predecessor: Upstream | undefined): Upstream {
    // Most mounts are unchanged, and comparing is several times as fast as making a key.
    if (predecessor?.isHeldBy(holder) && haveSameKey(predecessor.spec, spec)) return predecessor;
    const upstream = this.find(spec) ?? this.#create(spec, predecessor);
    upstream.hold(holder);
    return upstream;
  }

  drop(upstream: Upstream): void {
    if (this.#upstreams.get(keyOf(upstream.spec)) !== upstream) return;
    this.#upstreams.delete(keyOf(upstream.spec));
    this.#previews.delete(upstream);
    this.#shared.delete(upstream);
    void upstream.stop(new Fault("cancelled", "the server was stopped, since nothing mounts it"));
    this.catalogs.remove(upstream);
    this.#releasePreview.get(upstream)?.();
  }

  async stopPreviews(server: string): Promise<unknown> {
    const previews = [...this.#previews.keys()].filter(({ entry }) => entry.name === server);
    const starting = previews.filter(({ state }) => state === "starting").map((preview) => preview.whenStarted());
    if (starting.length) await withTimeout(Promise.all(starting), PREVIEW_WAIT_MS, this.runtime.clock);
    for (const preview of previews) if (preview.readyInstance?.isListing === false) void preview.stop();
    return this.whenStopped(previewKey(server));
  }

  /**
   * Many sets are reconciled until `done` resolves. Meanwhile a shared server does not start beside one with its server
   * key, which some of them may have yet to release.
   */
  reconcilingUntil(done: Promise<void>): void {
    const releases: Promise<void> = done.then(() => {
      if (this.#releases === releases) this.#releases = undefined;
    });
    this.#releases = releases;
    this.catalogs.addingUntil(done);
  }

  async whenFree(upstream: Upstream): Promise<unknown> {
    const { serverKey } = upstream.spec;
    const isRival = (other: Upstream) => other !== upstream && other.life && other.spec.serverKey === serverKey;
    if (this.#releases && [...this.#shared].some(isRival)) await this.#releases;
    return this.whenStopped(serverKey);
  }

  whenStopped(serverKey: string): Promise<unknown> {
    return this.#stopping.get(serverKey) ?? Promise.resolve();
  }

  noteStopping(serverKey: string, gone: Promise<void>): void {
    const all: Promise<unknown> = Promise.allSettled([this.#stopping.get(serverKey), gone]).then(
      () => this.#stopping.get(serverKey) === all && this.#stopping.delete(serverKey),
    );
    this.#stopping.set(serverKey, all);
  }

  /** Stops every server, and settles the calls that are still in flight. Every holder must have released first. */
  async close(): Promise<void> {
    for (const upstream of this.all()) this.drop(upstream);
    this.catalogs.close();
    await Promise.all(this.#stopping.values());
  }

  /** Whether the cached catalog came from another version of an `npx` package than the next start would run. */
  #listsOtherVersion(upstream: Upstream): boolean {
    const listed = this.catalogs.sharedBy(upstream)?.catalog?.package;
    return listed !== undefined && listed !== (this.npx?.labelOf(upstream.entry) ?? listed);
  }

  #create(spec: UpstreamSpec, predecessor: Upstream | undefined): Upstream {
    const preview = spec.preview && (this.#upstreams.get(keyOf(spec.preview)) ?? this.#createPreview(spec.preview));
    const upstream = new Upstream(spec, preview, this, this.runtime);
    this.#upstreams.set(keyOf(spec), upstream);
    this.catalogs.add(upstream, predecessor?.lists.cached);
    if (spec.entry.scope !== "session") this.#shared.add(upstream);
    if (this.#listsOtherVersion(upstream)) this.catalogs.sharedBy(upstream)?.expire();
    if (!preview) return upstream;
    const { users, holder } = this.#previews.get(preview)!;
    users.add(upstream);
    preview.hold(holder);
    const release = () => users.size || preview.release(holder);
    // Agents that each leave sooner than a slow server starts would otherwise never get its catalog.
    const isWanted = () =>
      this.all().some((other) => other.spec.preview && isDeepStrictEqual(other.entry.fields, spec.entry.fields));
    this.#releasePreview.set(upstream, () => {
      users.delete(upstream);
      if (!users.size && preview.state === "starting" && !preview.catalog && isWanted())
        void preview.whenStarted().then(release);
      else release();
    });
    return upstream;
  }

  /** All of a preview's users hold it through one holder, which tells them only of changes that they can see. */
  #createPreview(spec: UpstreamSpec): Upstream {
    // What the server showed a client of other capabilities is better than nothing, once a list stops waiting.
    const alike = [...this.#previews.keys()].find(({ entry, catalog }) => entry.key === spec.entry.key && catalog);
    const preview = this.#create(spec, alike);
    const users = new Set<Upstream>();
    let seen: unknown[] = [];
    const changed = () => {
      const [before, now] = [seen, (seen = appearanceOf(preview))];
      if (now.every((each, index) => each === before[index])) return;
      for (const upstream of users) {
        // If the preview has failed, the upstream may have to fetch its own catalog.
        upstream.lists.ensure();
        upstream.listChanged();
      }
    };
    const holder = { isGlobal: false, changed, soleClient: () => undefined, silence: undefined, giveWay() {} };
    this.#previews.set(preview, { users, holder });
    this.#shared.add(preview);
    return preview;
  }
}
