import { setTimeout as sleep } from "node:timers/promises";
import type { Entry } from "../config/entry.js";
import { PeerError, readError, rpcCodeOf } from "../protocol/errors.js";
import { toBytes } from "../protocol/json/bytes.js";
import type { Json } from "../protocol/json/json.js";
import type { Connection, Host } from "../transports/rpc/connection.js";
import type { Peer } from "../transports/rpc/request.js";
import { ServerLog } from "../transports/server-log.js";
import { withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { InFlight } from "../util/in-flight.js";
import { timerDelay } from "../util/units.js";
import type { Call } from "./call.js";
import { ALL_KINDS, type Catalog, type Kind, KINDS } from "./catalog/catalog.js";
import { Health } from "./health.js";
import type { Pool } from "./pool.js";
import { Run } from "./run.js";
import type { Member, Slot } from "./slot.js";
import { Subscribers } from "./subscribers.js";

/** How long a server that was started only for its catalog stays for a first call. */
const LINGER_MS = 2000;
/** A call waits out a backoff up to this long, and is refused during a longer one. */
const PATIENCE_MS = 2000;
/** How long a list waits for a running server's fresh one. */
const RELIST_WAIT_MS = 1000;

/** A session, as its upstreams see it. */
export interface Holder {
  /** False for the daemon's own hold on the global entries. */
  readonly isAgent: boolean;
  /** The capabilities that its clients have declared. */
  readonly offer: Json | undefined;
  /** The catalog or the status may have changed. `notice`: the server's own word for it, to be passed on. */
  changed(notice?: string): void;
  soleClient(): Peer | undefined;
}

/** An entry's server, running or not: decides when it starts and stops. */
export class Upstream implements Host, Member {
  readonly holders = new Set<Holder>();
  readonly calls = new InFlight<Call>();
  readonly subscribers = new Subscribers();
  readonly health = new Health();
  readonly tail: ServerLog;
  /** It has served a call, so it may hold state. */
  used = false;
  run: Run | undefined;
  slot: Slot | undefined;
  /** Its predecessor's catalog, by which calls are routed until it has its own. */
  inherited: Catalog | undefined;
  private failedInUse = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    public entry: Entry,
    readonly offer: Json,
    readonly workspace: string | undefined,
    /** Shared with the upstreams that it replaces and is replaced by. */
    readonly lineage: string,
    readonly pool: Pool,
  ) {
    this.tail = new ServerLog(entry.mask);
  }

  get catalog(): Catalog | undefined {
    return this.run?.catalog ?? this.slot?.catalog ?? (this.fault ? undefined : this.inherited);
  }

  get fault(): Fault | undefined {
    return this.run?.open
      ? undefined
      : (this.health.fault ?? (this.slot?.catalog ? undefined : this.slot?.health.fault));
  }

  get status(): "idle" | "starting" | "ready" | "failed" | "needs_login" {
    if (this.run?.open) return "ready";
    if (this.fault) return this.fault.code === "needs_login" ? "needs_login" : "failed";
    return this.run || !this.slot?.catalog ? "starting" : "idle";
  }

  /** It has no catalog of its own, and lists no longer wait for one. */
  get overdue(): boolean {
    return !this.run?.open && !this.slot?.catalog && !this.slot?.pending;
  }

  /** Whether there is more reason to keep it running than its catalog. */
  get needed(): boolean {
    return this.used || this.standsBy;
  }

  /** Whether it should run although nobody calls. */
  private get standsBy(): boolean {
    const { scope, fields } = this.entry;
    if (!this.holders.size) return false;
    return this.subscribers.any || (fields.eager === true && (scope === "shared" || this.hasAgent));
  }

  get clientHasRoots(): boolean {
    return this.holders.values().next().value?.offer?.get("roots") !== undefined;
  }

  get hasAgent(): boolean {
    for (const holder of this.holders) if (holder.isAgent) return true;
    return false;
  }

  /** Its lists may show what one session did with it, which the cache must not give to another. */
  private get personal(): boolean {
    return this.used && this.entry.scope === "session";
  }

  /** Called whenever a session's mounts are reconciled. */
  prepare(entry: Entry): void {
    const retimed =
      entry.fields.idleTimeout !== this.entry.fields.idleTimeout || entry.fields.eager !== this.entry.fields.eager;
    this.entry = entry;
    if (retimed && !this.calls.size) this.rest();
    if (!this.run) this.pool.file(this);
    if (!this.run?.open) this.slot?.ensure(false);
    if (!this.run && !this.fault && this.standsBy) this.revive();
  }

  /** What a list of this kind should wait for, if anything. */
  awaited(kind?: Kind): Promise<unknown> | undefined {
    const { run, slot, health } = this;
    if (kind) slot?.ensure(true);
    if (kind && !run && this.standsBy && health.due) this.revive();
    if (!run?.open) return slot?.pending;
    // Without notices, a server's resources are only known by asking.
    const silent =
      kind === "resources" && run.catalog?.capabilities.get("resources")?.get("listChanged")?.text !== "true";
    if (silent && !run.relisting) void run.relist([kind]);
    return slot?.pending ?? (run.relisting && withTimeout(run.relisting, RELIST_WAIT_MS));
  }

  accept(call: Call): void {
    if (!this.calls.size && this.run?.open && this.run.isStranded(call.since)) void this.stop();
    call.inUpstream = this.calls.add(call);
    this.used = true;
    if (this.run?.open) this.run.send(call);
    else
      this.start(true).then(
        (run) => call.resume(run),
        (error: unknown) => call.settle(Fault.from(error)),
      );
  }

  finish(call: Call, answered: boolean): void {
    this.calls.take(call.inUpstream);
    if (answered) this.health.forgive();
    if (!this.calls.size) this.rest();
  }

  /** Resolves once the server runs. `urgent`: someone is waiting, and a server that just failed gets its pause first. */
  async start(urgent: boolean): Promise<Run> {
    const pause = urgent && !this.run ? this.health.pause() : 0;
    if (pause > PATIENCE_MS) {
      throw new Fault(
        "upstream_failed",
        `it keeps failing, and can be started again in ${Math.ceil(pause / 1000)} s: ${this.health.fault?.message}`,
      );
    }
    if (pause > 0) await sleep(pause);
    if (!this.run && !this.holders.size && !this.calls.size) throw new Fault("cancelled", "the server was unmounted");
    const run = this.run ?? this.launch(urgent);
    await run.ready;
    return run;
  }

  /** Starts the server and keeps it, as a call would. */
  async connect(): Promise<void> {
    this.used = true;
    await this.start(false).catch((error: unknown) => Promise.reject(this.explain(Fault.from(error))));
    if (!this.calls.size) this.rest();
  }

  /**
   * An error of this server as clients may see it: without secrets, and named unless it is the server's own answer.
   * `where`: the flag that the command to log in needs to find it.
   */
  explain(fault: Fault, where = ""): Fault {
    const { name, mask } = this.entry;
    const advice = fault.message.includes("; run: patchbay login ") ? where : "";
    if (!(fault instanceof PeerError)) return new Fault(fault.code, `${name}: ${mask.text(fault.message)}${advice}`);
    // The URLs that a user is sent to are no error text, and must work.
    return readError(
      rpcCodeOf(fault) === -32042 ? fault.error.edit("message", (text) => mask.json(text)) : mask.json(fault.error),
    );
  }

  /** Ends the server and its calls. A later call starts it again. */
  stop(fault = new Fault("cancelled", "the server was stopped")): Promise<unknown> {
    const { run } = this;
    clearTimeout(this.timer);
    this.run = undefined;
    this.used = false;
    for (const call of this.calls.all()) call.settle(fault);
    if (run) {
      this.pool.track(this.lineage, run.stop(fault));
      this.changed();
    }
    return this.pool.vacated(this.lineage);
  }

  /** Forgets failures and fetches the catalog anew. A healthy server keeps running. */
  refresh(): void {
    const crashed = this.health.fault !== undefined;
    this.health.forgive();
    if (this.run?.open && this.personal) return void this.run.relist(ALL_KINDS);
    if (!this.run) this.pool.file(this);
    this.slot?.refresh();
    if (crashed && this.standsBy) this.revive();
  }

  /** Nothing is in flight: decides how long the server stays. */
  rest(): void {
    if (!this.holders.size) return this.pool.drop(this);
    const { fields } = this.entry;
    if (!this.run?.open) return;
    if (this.timer) clearTimeout(this.timer);
    if (!this.needed && this.run.misjudged) return void setImmediate(() => void (this.needed || this.stop()));
    const stay = this.used ? fields.idleTimeout : LINGER_MS;
    this.timer =
      stay === undefined || this.standsBy ? undefined : setTimeout(() => this.retire(), timerDelay(stay)).unref();
  }

  async fill(): Promise<boolean> {
    const { run } = this;
    try {
      if (!run?.open) await this.start(false);
      else if (this.personal) return false;
      else await run.relist(ALL_KINDS).then(() => run.open && run.catalog && this.slot?.publish(run.catalog));
    } catch (error) {
      if (Fault.from(error).code === "cancelled") return false;
      this.slot?.fail(Fault.from(error));
    }
    return true;
  }

  slotChanged(): void {
    if (!this.slot?.health.fault && this.slot?.catalog) {
      this.inherited = undefined;
      if (!this.failedInUse) this.health.forgive();
    }
    this.changed();
  }

  /** The running server's lists changed. What calls made of them is not what the next start will show, unless `initial`. */
  listed(catalog: Catalog, initial: boolean): void {
    if (initial ? this.personal : this.used) this.changed();
    else this.slot?.publish(catalog);
  }

  owner(): Peer | undefined {
    if (this.entry.scope !== "session") return undefined;
    // Calls that wait for the start are its cause.
    const [first, ...others] = this.run?.open ? [] : this.calls.all().map(({ caller }) => caller);
    if (first && others.every(({ identity }) => identity === first.identity)) return first;
    return this.holders.values().next().value?.soleClient();
  }

  notice(method: string, params: Json): void {
    if (method === "notifications/resources/updated") return this.subscribers.tell(params);
    const kinds = ALL_KINDS.filter((kind) => method === `notifications/${KINDS[kind].capability}/list_changed`);
    const { run } = this;
    if (!run || run.expects(kinds)) return;
    const starting = !run.open;
    void run.relist(kinds);
    // Lists wait for the fetch, so clients can be told at once.
    if (!starting) this.changed(method);
  }

  lost(connection: Connection, fault: Fault): void {
    if (this.run?.dependsOn(connection)) this.failed(fault);
  }

  readonly warn = (message: string): void => {
    this.tail.push(toBytes(`patchbay: ${message}\n`));
    this.pool.services.log.warn({ server: this.entry.name }, this.entry.mask.text(message));
  };

  private retire(): void {
    if (this.calls.size || this.standsBy) return;
    if (this.run?.listing && !this.used) this.rest();
    else void this.stop();
  }

  private launch(urgent: boolean): Run {
    clearTimeout(this.timer);
    this.pool.file(this);
    // The reconcile that asked for this start may not yet have retired the predecessor.
    const vacated = Promise.resolve().then(() => this.pool.vacated(this.lineage));
    const run = (this.run = new Run(this, vacated, urgent));
    run.ready.then(
      () => this.run === run && this.started(run),
      (error: unknown) => this.run === run && this.failed(Fault.from(error, "upstream_failed")),
    );
    this.changed();
    return run;
  }

  private started({ catalog, line }: Run): void {
    const { log } = this.pool.services;
    log.info(
      {
        server: this.entry.name,
        pid: line?.connection.transport.pid,
        era: line?.connection.era,
        tools: catalog?.lists.tools.items.length,
      },
      "server started",
    );
    if (this.health.fault) this.pool.events.emit("restart", this.entry.name);
    this.health.started();
    if (catalog) this.slot?.publish(catalog);
    if (line) this.subscribers.restore(line.standing);
    if (!this.calls.size) this.rest();
  }

  private failed(fault: Fault): void {
    this.health.failed(fault);
    this.failedInUse = this.needed;
    this.pool.services.log.warn({ server: this.entry.name }, this.entry.mask.text(fault.message));
    void this.stop(fault);
    if (this.standsBy && this.health.retriable)
      this.timer = setTimeout(() => this.revive(), this.health.pause(1)).unref();
  }

  /** A start that nobody waits for; a failure shows in the status. */
  private revive(): void {
    this.start(false).catch(() => {});
  }

  private changed(notice?: string): void {
    for (const holder of this.holders) holder.changed(notice);
  }
}
