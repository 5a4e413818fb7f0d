import { setTimeout as sleep } from "node:timers/promises";
import { folderId } from "../util/paths.js";
import { showAmount, timerDelay } from "../util/units.js";
import { Fault, messageOf } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";
import type { Connection } from "../transports/rpc/connection.js";
import { Handshake } from "../transports/rpc/handshake.js";
import { Standing } from "../transports/rpc/subscription-state.js";
import { withTimeout } from "../util/async.js";
import type { Call } from "./call.js";
import {
  ALL_KINDS,
  type Catalog,
  eachKind,
  fetchList,
  type Kind,
  KINDS,
  type List,
  NO_ITEMS,
} from "./catalog/catalog.js";
import type { Occupant } from "./starts.js";
import type { Upstream } from "./upstream.js";

/** How long a start waits for the lists other than tools; they may follow later. */
const OTHER_LISTS_MS = 3000;
/** The least time between two fetches that notices cause; each session that must be told adds a millisecond. */
const RELIST_MS = 20;
/** A server that asks for roots as it starts gives no sign of having applied them, and a waiting call would overtake them. */
const ROOTS_SETTLE_MS = 100;
const FOLDER_CHECK_MS = 20;

interface Line {
  connection: Connection;
  standing: Standing;
}

/** One life of an upstream's server, from its start to its end. */
export class Run implements Occupant {
  readonly ready: Promise<void>;
  catalog: Catalog | undefined;
  /** The fetch that will cover every notice so far. */
  relisting: Promise<void> | undefined;
  /** It was greeted in the lesser of its eras, or not given its client's roots, and is better started anew. */
  misjudged = false;
  line: Line | undefined;
  /**
   * A remote server of both eras may put its questions to legacy clients only in a legacy session. If it keeps such
   * sessions, legacy clients' calls use one; `null` if it does not.
   */
  private legacyLine: Line | Promise<void> | null | undefined;
  private readonly handshakes: Handshake[] = [];
  private readonly abort = new AbortController();
  private readonly outdated = new Set<Kind>();
  /** How many of its first lists are still to come. */
  private late = 0;
  private folder = "";
  private folderCheckedAt = 0;
  private stopping?: Promise<void>;

  constructor(
    private readonly upstream: Upstream,
    after: Promise<unknown>,
    urgent: boolean,
  ) {
    const { starts } = upstream.pool;
    const local = upstream.entry.launch.transport === "stdio";
    const stopped = new Promise<never>((_, reject) =>
      this.abort.signal.addEventListener("abort", () => reject(this.abort.signal.reason)),
    );
    const started = after.then(() => (local ? starts.run(this, urgent, () => this.start()) : this.start()));
    started.catch(() => this.stopping?.then(() => starts.leave(this)));
    this.ready = Promise.race([started, stopped]);
  }

  get open(): boolean {
    return this.catalog !== undefined && !this.stopping;
  }

  get listing(): boolean {
    return this.late > 0 || this.relisting !== undefined;
  }

  /** Whether a notice of these lists would add nothing to those that wait for the next fetch. */
  expects(kinds: Kind[]): boolean {
    return kinds.every((kind) => this.outdated.has(kind));
  }

  /** Whether the folder that its process works in has been replaced by another of that name. */
  isStranded(now: number): boolean {
    const { launch } = this.upstream.entry;
    if (launch.transport !== "stdio" || now - this.folderCheckedAt < FOLDER_CHECK_MS) return false;
    this.folderCheckedAt = now;
    return (folderId(launch.cwd) || this.folder) !== this.folder;
  }

  get spare(): boolean {
    return this.stopping !== undefined || !this.upstream.needed;
  }

  async giveWay(): Promise<void> {
    await this.ready.catch(() => {});
    await (this.stopping ?? (this.spare && this.upstream.stop()));
  }

  send(call: Call): void {
    const { caller } = call;
    let line = this.line!;
    if (call.done) return;
    if (!caller.modern && line.connection.era === "modern" && this.legacyLine !== null) {
      this.legacyLine ??= this.openLegacyLine();
      if (this.legacyLine instanceof Promise) return void this.legacyLine.then(() => this.send(call));
      line = this.legacyLine;
    }
    const setting = caller.modern && caller.level === undefined ? undefined : line.standing.want(caller.level);
    if (setting) void setting.then(() => this.send(call));
    else call.exchange = line.connection.start(call);
  }

  /** Fetches lists anew. Notices that come during a fetch are covered by one more. */
  relist(kinds: Kind[]): Promise<void> {
    const queued = this.outdated.size > 0;
    for (const kind of kinds) this.outdated.add(kind);
    if (queued && this.relisting) return this.relisting;
    const before = this.relisting?.then(() => sleep(RELIST_MS + this.upstream.holders.size)) ?? this.ready;
    const relisting = before
      .then(() => this.fetchOutdated())
      .catch(() => {})
      .then(() => {
        if (this.relisting === relisting) this.relisting = undefined;
      });
    return (this.relisting = relisting);
  }

  /** True if the connection is the one that this run stands or falls with. */
  dependsOn(connection: Connection): boolean {
    if (this.legacyLine && "connection" in this.legacyLine && this.legacyLine.connection === connection)
      this.legacyLine = undefined;
    return this.open && this.line?.connection === connection;
  }

  stop(fault: Fault): Promise<void> {
    this.stopping ??= Promise.resolve()
      .then(() => Promise.all(this.handshakes.map((handshake) => handshake.close())))
      .then(() => this.upstream.pool.starts.leave(this));
    this.abort.abort(fault);
    return this.stopping;
  }

  private async start(): Promise<void> {
    const { upstream, abort } = this;
    abort.signal.throwIfAborted();
    if (upstream.entry.launch.transport === "stdio") this.folder = folderId(upstream.entry.launch.cwd);
    const limit = upstream.entry.fields.startTimeout ?? upstream.pool.services.settings.startTimeout;
    const late = `it did not start within ${showAmount(limit, "duration")} (the entry's "startTimeout", or --start-timeout)`;
    const timer = setTimeout(() => abort.abort(new Fault("timeout", late + upstream.tail.quote())), timerDelay(limit));
    try {
      const handshake = this.handshake();
      const { connection, standing } = (this.line = this.lineOn(await handshake.connect(upstream.catalog?.verdict)));
      await standing.watchLists();
      const lists = eachKind(() => NO_ITEMS);
      await Promise.all(ALL_KINDS.map(async (kind) => (lists[kind] = await this.firstList(connection, kind))));
      if (upstream.calls.size) await connection.questions.rootsAnswered?.then(() => sleep(ROOTS_SETTLE_MS));
      if (connection.fault) throw connection.fault;
      const { era, greeting, transport } = connection;
      this.misjudged =
        handshake.lateEra !== undefined || (connection.questions.rootsGuessed && upstream.clientHasRoots);
      this.catalog = {
        verdict: { era: handshake.lateEra ?? era, transport: transport.kind },
        capabilities: greeting.get("capabilities") ?? Json.EMPTY,
        instructions: greeting.get("instructions")?.string,
        lists,
        partial: this.late > 0,
      };
    } finally {
      clearTimeout(timer);
    }
  }

  /** A list that fails or is late is the one known before, until it comes. */
  private async firstList(connection: Connection, kind: Kind): Promise<List> {
    if (kind === "tools") return fetchList(connection, kind, this.upstream.warn);
    const known = this.upstream.catalog?.lists[kind] ?? NO_ITEMS;
    const fetched = this.tryList(kind).then((found) => found ?? known);
    const list = await withTimeout(fetched, OTHER_LISTS_MS);
    if (list) return list;
    this.late++;
    Promise.all([fetched, this.ready]).then(
      ([found]) => (this.late--, this.adopt(kind, found, true)),
      () => {},
    );
    return known;
  }

  private adopt(kind: Kind, list: List | undefined, always = false): void {
    if (!list || !this.catalog || !this.open || (list.hash === this.catalog.lists[kind].hash && !always)) return;
    this.catalog = { ...this.catalog, lists: { ...this.catalog.lists, [kind]: list }, partial: this.late > 0 };
    this.upstream.listed(this.catalog, always);
  }

  private tryList(kind: Kind): Promise<List | undefined> {
    const { connection } = this.line!;
    return fetchList(connection, kind, this.upstream.warn).catch((error: unknown) => {
      if (!connection.fault) this.upstream.warn(`${KINDS[kind].method} failed: ${messageOf(error)}`);
      return undefined;
    });
  }

  private async fetchOutdated(): Promise<void> {
    const kinds = [...this.outdated];
    this.outdated.clear();
    await Promise.all(kinds.map(async (kind) => this.adopt(kind, await this.tryList(kind))));
  }

  private async openLegacyLine(): Promise<void> {
    const { launch, fields } = this.upstream.entry;
    const worthTrying = launch.transport === "streamable-http" && fields.era !== "modern";
    const connection = await (worthTrying ? this.handshake().legacySession() : undefined);
    this.legacyLine = connection ? this.lineOn(connection) : null;
  }

  private handshake(): Handshake {
    const handshake = new Handshake(this.upstream, this.upstream.pool.services, this.abort.signal);
    this.handshakes.push(handshake);
    return handshake;
  }

  private lineOn(connection: Connection): Line {
    return { connection, standing: new Standing(connection, () => void this.relist(ALL_KINDS)) };
  }
}
