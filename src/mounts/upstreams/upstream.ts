import type { Entry } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import type { Json } from "../../protocol/json/json.js";
import type { Connection } from "../../transports/rpc/connection.js";
import type { Caller, Client, ClientNotification } from "../../transports/rpc/request.js";
import { ServerLog } from "../../transports/server-log.js";
import { sleep } from "../../util/async.js";
import { Backoff } from "../../util/backoff.js";
import { type CancelTimer, toEpoch } from "../../util/clock.js";
import { Fault, withStderr } from "../../util/fault.js";
import { InFlight } from "../../util/in-flight.js";
import { type Catalog, isDeclared, type Kind, KINDS } from "../catalog/catalog.js";
import { REFUSED_RETRY_MS, retriesByItself, retriesOnList, wasRefused } from "../catalog/shared-catalog.js";
import type { Crashes } from "./crashes.js";
import { type CallEnd, type InstanceOwner, type Launcher, ServerInstance, type UpstreamCall } from "./instance.js";
import { type ListedUpstream, UpstreamLists } from "./lists.js";
import type { RecentLogs } from "./recent-logs.js";
import { type Holder, previewKey, type ServerLife, type UpstreamSpec } from "./spec.js";
import { Subscribers, type UpdateHandler } from "./subscribers.js";
import { UnsentNotifications } from "./unsent-notifications.js";

/** How long a server that was started only for its catalog stays for a first call. */
const LINGER_MS = 2000;
/** A call waits out a backoff up to this long, and is refused during a longer one. */
const LONGEST_WAIT_MS = 2000;
/** A server that lived this long was not crashing in a loop. */
const STABLE_MS = 30_000;

/** docs/architecture.md draws these states. */
type UpstreamState =
  | { name: "idle" | "stopping" }
  /** `fault`: the failure that this start follows, which is still reported until the server is ready. */
  | { name: "starting"; instance: ServerInstance; fault: Fault | undefined }
  | { name: "ready"; instance: ServerInstance }
  /** `forCatalog`: the server had been started only for its catalog. */
  | { name: "failed" | "needs_login"; fault: Fault; forCatalog: boolean };

/** The pool, as an upstream sees it. */
export interface UpstreamOwner extends Launcher {
  /** Resolves when the stops that are under way for this key have finished. */
  whenStopped(serverKey: string): Promise<unknown>;
  /** Resolves when no server that this upstream replaces is left, except one that still serves calls. */
  whenFree(upstream: Upstream): Promise<unknown>;
  noteStopping(serverKey: string, gone: Promise<void>): void;
  readonly logs: RecentLogs;
  readonly crashes: Crashes;
  /** Stops a server's previews once they have done their work. Resolves when they are gone, as they may hold a port or a file. */
  stopPreviews(server: string): Promise<unknown>;
  /** The upstream has no holder and no call left. */
  drop(upstream: Upstream): void;
  restarted(server: string): void;
}

/** An entry's server, running or not. The upstream decides when the server starts and stops. */
export class Upstream implements InstanceOwner, ListedUpstream {
  readonly serverLog: ServerLog;
  readonly lists: UpstreamLists;
  #state: UpstreamState = { name: "idle" };
  #spec: UpstreamSpec;
  #inUse = false;
  #wasStarted = false;
  /** The log's cursor when the server was last started. */
  #logAtLaunch = 0;
  /** The timer of the current state: a ready server's idle stop, or a failed server's retry. */
  #cancelTimer: CancelTimer | undefined;
  readonly #holders = new Set<Holder>();
  readonly #calls = new InFlight<UpstreamCall>();
  readonly #notifications = new UnsentNotifications();
  readonly #subscribers = new Subscribers();
  /** The clients' streams that the server itself serves. */
  #streams = 0;
  readonly #backoff: Backoff;

  constructor(
    spec: UpstreamSpec,
    private readonly preview: Upstream | undefined,
    private readonly pool: UpstreamOwner,
    private readonly runtime: Runtime,
  ) {
    this.#spec = spec;
    this.serverLog = new ServerLog(spec.entry.mask);
    this.#backoff = new Backoff(runtime.clock, STABLE_MS);
    this.lists = new UpstreamLists(this, preview?.lists, pool.catalogs, runtime);
  }

  get spec(): UpstreamSpec {
    return this.#spec;
  }

  get state(): UpstreamState["name"] {
    return this.#state.name;
  }

  /** What the listing shows. It also covers the catalog, which another upstream may be fetching. */
  get status(): Exclude<UpstreamState["name"], "stopping"> {
    if (this.state === "ready") return "ready";
    if (this.fault) return this.fault.code === "needs_login" ? "needs_login" : "failed";
    return this.state === "starting" || !this.lists.shared?.catalog ? "starting" : "idle";
  }

  get fault(): Fault | undefined {
    const state = this.#state;
    return state.name === "ready" ? undefined : (("fault" in state ? state.fault : undefined) ?? this.lists.fault);
  }

  get entry(): Entry {
    return this.#spec.entry;
  }

  get catalog(): Catalog | undefined {
    return this.lists.catalog;
  }

  /** The upstream has no catalog yet, and lists have stopped waiting for one. */
  get isOverdue(): boolean {
    const { shared } = this.lists;
    return this.state !== "ready" && !shared?.catalog && !shared?.pending;
  }

  /** Whether a list of this kind lacks the server's items only because the server is still starting. */
  isAwaited(kind: Kind): boolean {
    if (!this.lists.shared?.catalog) return this.status === "starting";
    const isStarting = this.state === "starting" || this.preview?.state === "starting";
    return isStarting && !this.fault && !this.lists.isCurrent(kind) && isDeclared(kind, this.catalog?.capabilities);
  }

  get readyInstance(): ServerInstance | undefined {
    return this.#state.name === "ready" ? this.#state.instance : undefined;
  }

  get life(): ServerLife | undefined {
    return this.#instance?.life;
  }

  /** The log that a user looks for. Until the server is started here, that is an earlier session's, or the preview's. */
  get shownLog(): ServerLog {
    if (this.#wasStarted) return this.serverLog;
    const earlier = this.lists.fault ? undefined : this.pool.logs.latest(this.entry);
    return earlier ?? (this.preview ?? this).serverLog;
  }

  /** Resolves when a start that is under way has ended, in success or failure. */
  async whenStarted(): Promise<void> {
    await Promise.allSettled([this.#instance?.ready]);
  }

  get connection(): Connection | undefined {
    return this.#instance?.connection;
  }

  get calls(): UpstreamCall[] {
    return this.#calls.all();
  }

  get callers(): Caller[] {
    return [...this.calls, ...this.#notifications].map(({ caller }) => caller);
  }

  get holderCount(): number {
    return this.#holders.size;
  }

  /** A call or `connect` has asked for the server since it last stopped, so it may hold state. */
  get inUse(): boolean {
    return this.#inUse;
  }

  get needed(): boolean {
    return this.#inUse || this.#keepsRunning;
  }

  /** A list may be waiting for this upstream. */
  get isLoading(): boolean {
    const isBusy = (each?: Upstream) => each?.state === "starting" || each?.readyInstance?.isListing === true;
    return isBusy(this) || isBusy(this.preview) || this.lists.shared?.pending !== undefined;
  }

  /** How long all who keep the server running have been silent, if they can all give way. */
  get silence(): number | undefined {
    const silences = this.#users.map(({ silence }) => silence);
    if (this.#calls.size || !silences.length || silences.includes(undefined)) return undefined;
    return silences.reduce((least, each) => Math.min(least!, each!));
  }

  giveWay(): void {
    for (const user of this.#users) user.giveWay();
  }

  hold(holder: Holder): void {
    this.#holders.add(holder);
  }

  isHeldBy(holder: Holder): boolean {
    return this.#holders.has(holder);
  }

  /** After the last release the upstream is dropped, once its calls have finished. `why` is for those who called it. */
  release(holder: Holder, why?: string): void {
    this.#holders.delete(holder);
    if (this.life && !this.#hasUser) this.life.endedBy ??= why;
    if (this.#calls.size) return;
    if (!this.#holders.size) this.pool.drop(this);
    else if (!this.#hasUser) void this.stop();
  }

  /** Called at each reconcile, with a spec of the same launch settings. */
  update(spec: UpstreamSpec): void {
    const old = this.#spec;
    const { fields } = spec.entry;
    // An upstream that was kept for its state goes on with the client capabilities that it has.
    this.#spec = { ...old, entry: spec.entry, startedBy: spec.startedBy };
    const { idleTimeout, eager } = old.entry.fields;
    if (fields.idleTimeout !== idleTimeout || fields.eager !== eager || spec.startedBy !== old.startedBy)
      this.#scheduleStop();
    const { preview } = this;
    if (preview && spec.preview?.entry.key === preview.entry.key)
      preview.#spec = { ...preview.#spec, entry: spec.preview.entry };
    for (const each of preview ? [this, preview] : [this]) if (!each.#instance) this.pool.catalogs.add(each);
    this.lists.ensure();
    if (!this.#failure && (this.lists.isPreviewed || !this.fault)) this.#startIfKept();
  }

  /** What a list should wait for, if anything. With `kind`, a client is listing, which also retries and checks. */
  pendingLists(kind?: Kind): Promise<unknown> | undefined {
    const state = this.#state;
    // An extension's list is no reason to ask, or to start, a server that lacks the extension.
    if (kind && KINDS[kind].declaration && this.catalog && !isDeclared(kind, this.catalog.capabilities))
      return this.lists.pending();
    if (kind && state.name === "failed" && retriesOnList(state.fault, this.#backoff)) this.#startIfKept();
    return this.lists.pending(kind);
  }

  async startForList(): Promise<ServerInstance | undefined> {
    const failure = this.#failure;
    if (this.fault?.code === "needs_login" || (failure && !retriesOnList(failure.fault, this.#backoff)))
      return undefined;
    // `failed` reports a failure.
    return this.#start(false).catch(() => undefined);
  }

  /** Counts a call as in flight. The call must `finish` with the number that this returns. */
  accept(call: UpstreamCall): number {
    if (!this.#calls.size && this.state === "ready" && this.#instance?.lostItsFolder)
      void this.stop(new Fault("cancelled", "its folder was deleted"));
    this.#inUse = true;
    return this.#calls.add(call);
  }

  /** Sends an accepted call, after starting the server if need be. */
  send(call: UpstreamCall): void {
    const instance = this.readyInstance;
    if (instance?.servedCall) instance.send(call);
    else this.#sendOnceStarted(call).catch((error: unknown) => call.settle(Fault.from(error)));
  }

  /** Sends a client's notification, after starting the server if need be, unless `isStillAllowed` then denies it. */
  notify(sent: ClientNotification, isStillAllowed: () => boolean): Promise<void> {
    return this.#notifications.during(sent, async () => {
      this.#inUse = true;
      let instance = this.readyInstance?.servedCall ? this.readyInstance : undefined;
      while (!instance?.isReady) this.#stopIfUnfit((instance = await this.#start(true)), sent.caller);
      this.#scheduleStop();
      if (isStillAllowed()) await instance.notify(sent);
    });
  }

  /** Lists the tools again, and sends a call once more. */
  async resend(call: UpstreamCall, refusal: Fault): Promise<void> {
    const instance = this.#instance;
    await instance?.refetch(["tools"]);
    if (!instance?.isReady) call.settle(refusal);
    else if (call.recheck()) instance.send(call);
  }

  /** An answer ends the server's run of failures. */
  finish(number: number, end: CallEnd): void {
    const call = this.#calls.take(number);
    const holder = call?.set;
    if (end === "answered") this.#backoff.reset();
    if (call) this.#instance?.callEnded(call, end);
    if (!this.#calls.size && !this.#instance) this.#inUse = false;
    // A release had to wait for this call.
    if (holder && !this.#holders.has(holder)) this.release(holder);
    this.#scheduleStop();
  }

  /** Starts the server and keeps it, as a call would. `urgent`: for a client, which a failed server's backoff holds for. */
  async connect(urgent = false): Promise<void> {
    this.#inUse = true;
    await this.#start(urgent);
    this.#scheduleStop();
  }

  /** Ends the server, and settles its calls with `fault`. Resolves when it is gone. A later call starts it again. */
  stop(fault = new Fault("cancelled", "the server was stopped")): Promise<unknown> {
    const stopping = { name: "stopping" as const };
    const gone = this.#end(fault, this.#instance ? stopping : this.#state);
    return gone.then(() => this.#state === stopping && this.#enter({ name: "idle" }));
  }

  /** Stops a server that has started only for its catalog, so that the next fetch or call starts it anew. */
  stopIfSpare(): void {
    if (this.state === "ready" && !this.needed) void this.stop();
  }

  restart(fault: Fault): Promise<void> {
    this.pool.restarted(this.entry.name);
    this.pool.catalogs.forgetFailures();
    for (const secret of this.entry.secrets?.used ?? []) secret.forget();
    this.pool.npx?.doubt(this.entry);
    void this.stop(fault);
    return this.connect();
  }

  /** Forgets failures, and fetches the catalog anew. A healthy server keeps running. */
  async refresh(): Promise<void> {
    const hadFailed = this.#failure !== undefined;
    this.pool.catalogs.forgetFailures();
    for (const each of this.preview ? [this, this.preview] : [this]) {
      each.forgetFailures();
      if (this.pool.npx?.doubt(each.entry)) each.stopIfSpare();
      if (!each.#instance) this.pool.catalogs.add(each);
    }
    const refreshed = this.lists.refresh();
    if (hadFailed) this.#startIfKept();
    await refreshed;
  }

  forgetFailures(): void {
    const state = this.#state;
    this.#backoff.reset();
    if (state.name === "starting") this.#enter({ ...state, fault: undefined });
    else if ("fault" in state) this.#enter({ name: "idle" });
  }

  /** Resolves once the server has accepted. The subscription is renewed at each start, until it is ended. */
  async subscribe(uri: string, handler: UpdateHandler): Promise<void> {
    this.#subscribers.add(uri, handler);
    const instance = await this.#start(true);
    if (!this.#subscribers.has(uri)) return;
    await instance.connection?.subscriptions.subscribe(uri).catch((error: unknown) => {
      instance.ownRequestFailed(Fault.from(error));
      throw error;
    });
  }

  unsubscribe(uri: string, handler: UpdateHandler): void {
    if (this.#subscribers.remove(uri, handler)) this.connection?.subscriptions.unsubscribe(uri);
    this.#scheduleStop();
  }

  /** Keeps the server running for a client's stream, as for a subscriber. Call the result once, when the stream ends. */
  openStream(): () => void {
    this.#streams++;
    return () => {
      this.#streams--;
      this.#scheduleStop();
    };
  }

  async fetchCatalog(): Promise<void> {
    const state = this.#state;
    if (state.name === "ready") return state.instance.servedCall ? undefined : state.instance.refetch();
    if (state.name !== "starting" && this.#spec.startedBy === "calls alone") return;
    await this.#start(false).catch((error: unknown) => {
      // A start that was stopped says nothing about the server.
      if (Fault.from(error).code !== "cancelled") throw error;
    });
  }

  catalogChanged(): void {
    // Another upstream has fetched what this one failed to.
    if (this.#failure?.forCatalog && this.pool.catalogs.sharedBy(this)?.state === "fresh") this.forgetFailures();
    this.listChanged();
  }

  listChanged(method?: string): void {
    for (const holder of this.#holders) holder.changed(method, this);
  }

  resourceUpdated(params: Json): void {
    this.#subscribers.notify(params);
  }

  soleClient(): Client | undefined {
    if (this.entry.scope !== "session") return undefined;
    // Calls that wait for the start are the cause of what the server says meanwhile.
    const [first, ...others] = this.state === "ready" ? [] : this.calls.map(({ caller }) => caller);
    if (first && others.every(({ identity }) => identity === first.identity)) return first;
    return this.#holders.values().next().value?.soleClient(this);
  }

  started(instance: ServerInstance): void {
    const after = "fault" in this.#state ? this.#state.fault : undefined;
    if (after && !wasRefused(after)) this.pool.restarted(this.entry.name);
    this.#enter({ name: "ready", instance });
    this.#backoff.started();
    instance.connection?.subscriptions.restore(this.#subscribers.uris);
    this.#scheduleStop();
  }

  failed(fault: Fault): void {
    if (wasRefused(fault)) return this.#refused(fault);
    const { log, clock } = this.runtime;
    const { name: server, key, mask } = this.entry;
    log.warn({ server }, withStderr(mask.text(fault.message), fault.details.stderr));
    this.#backoff.failed();
    const name = fault.code === "needs_login" ? "needs_login" : "failed";
    const forCatalog = !this.needed;
    if (name === "failed") {
      const stderr = this.serverLog.read(this.#logAtLaunch).lines.join("\n");
      const crash = { at: toEpoch(clock, clock.now()), reason: mask.text(fault.reason), stderr };
      this.pool.crashes.add({ server, workspace: this.#spec.workspace, key, forCatalog, ...crash });
    }
    void this.#end(fault, { name, fault, forCatalog });
    // Even the first retry waits a moment, since no client is waiting for it.
    if (this.#keepsRunning && retriesByItself(fault, this.#backoff))
      this.#cancelTimer = clock.after(this.#backoff.delay(1), () => this.#startIfKept());
  }

  get #instance(): ServerInstance | undefined {
    return "instance" in this.#state ? this.#state.instance : undefined;
  }

  get #failure() {
    return this.#state.name === "failed" || this.#state.name === "needs_login" ? this.#state : undefined;
  }

  /** The global mounts hold every global entry, but keep only a `shared` server running. */
  #isUser(holder: Holder): boolean {
    return !holder.isGlobal || this.entry.scope === "shared";
  }

  get #users(): Holder[] {
    return [...this.#holders].filter((holder) => this.#isUser(holder));
  }

  get #hasUser(): boolean {
    for (const holder of this.#holders) if (this.#isUser(holder)) return true;
    return false;
  }

  /** Whether the server should run although nobody calls it. */
  get #keepsRunning(): boolean {
    const isEager = this.entry.fields.eager === true && this.#spec.startedBy !== "calls alone";
    return (
      this.#holders.size > 0 &&
      (this.#subscribers.any || this.#streams > 0 || (isEager && this.#users.some(({ isRestricted }) => !isRestricted)))
    );
  }

  /** The server never ran, so this is no crash. Calls are told of the limit themselves; for others the listing shows it. */
  #refused(fault: Fault): void {
    const { log, clock } = this.runtime;
    if (!wasRefused(this.fault)) log.warn({ server: this.entry.name }, fault.message);
    const isForCalls = this.#calls.size > 0 && !this.#keepsRunning;
    void this.#end(fault, isForCalls ? { name: "idle" } : { name: "failed", fault, forCatalog: !this.needed });
    if (this.#keepsRunning) this.#cancelTimer = clock.after(REFUSED_RETRY_MS, () => this.#startIfKept());
  }

  /** The only place where the state changes. */
  #enter(next: UpstreamState, fault?: Fault): void {
    const { name: server, mask } = this.entry;
    const details = { server, pid: this.connection?.transport.pid, cause: fault && mask.text(fault.reason) };
    const from = this.#state.name;
    this.#cancelTimer?.();
    this.#state = next;
    if (from === next.name) return;
    this.runtime.log.debug({ ...details, from, to: next.name }, "upstream state changed");
    this.listChanged();
  }

  /** Resolves once the server is ready. `urgent`: a client waits, and a server that has just failed gets its backoff. */
  async #start(urgent: boolean): Promise<ServerInstance> {
    const fault = this.#failure?.fault;
    const delay = urgent && fault ? this.#backoff.delay() : 0;
    if (fault && delay > LONGEST_WAIT_MS) {
      if (fault.code === "needs_login") throw fault;
      const reason = `it keeps failing, and can be started again in ${Math.ceil(delay / 1000)} s: ${fault.message}`;
      throw new Fault("upstream_failed", reason, { stderr: fault.details.stderr });
    }
    if (delay) await sleep(delay, this.runtime.clock);
    const instance = this.#instance ?? this.#launch(urgent);
    await instance.ready;
    return instance;
  }

  async #sendOnceStarted(call: UpstreamCall): Promise<void> {
    const instance = await this.#start(true);
    await instance.rootsSettled;
    if (call.state === "settled") return;
    this.#stopIfUnfit(instance, call.caller);
    if (!instance.isReady) return this.#sendOnceStarted(call);
    if (call.recheck()) instance.send(call);
  }

  #stopIfUnfit(instance: ServerInstance, caller: Caller): void {
    if (!instance.isUnfitFor(caller)) return;
    const fault = new Fault("cancelled", "it was started before its client was known");
    this.#enter({ name: "idle" }, fault);
    this.pool.catalogs.serverEnded(this, false);
    this.pool.noteStopping(this.#spec.serverKey, instance.stop(fault));
  }

  #launch(urgent: boolean): ServerInstance {
    if (!this.#holders.size && !this.#calls.size) throw new Fault("cancelled", "the server was unmounted");
    this.pool.catalogs.add(this);
    // The reconcile that asked for this start may not have stopped the predecessor yet.
    const whenStopped = Promise.resolve().then(() =>
      Promise.all([this.pool.whenFree(this), this.preview && this.pool.stopPreviews(this.entry.name)]),
    );
    if (!this.#wasStarted) this.serverLog.continueFrom(this.shownLog);
    this.#wasStarted = true;
    this.#logAtLaunch = this.serverLog.written;
    if (this.#spec.serverKey !== previewKey(this.entry.name)) this.pool.logs.add(this.entry, this.serverLog);
    const instance = new ServerInstance(this, this.pool, this.runtime, { whenStopped, urgent });
    this.#enter({ name: "starting", instance, fault: this.#failure?.fault });
    return instance;
  }

  #startIfKept(): void {
    // `failed` reports a failure.
    if (!this.#instance && this.#keepsRunning) this.#start(false).catch(() => {});
  }

  #end(fault: Fault, next: UpstreamState): Promise<unknown> {
    const instance = this.#instance;
    if (instance) instance.life.endedBy ??= fault.reason;
    this.#inUse = false;
    this.lists.serverEnding();
    this.#enter(next, fault);
    this.pool.catalogs.serverEnded(this, "fault" in next);
    // Before the instance stops, so that the server is told of the cancellations.
    for (const call of this.calls) call.settle(fault);
    if (instance) this.pool.noteStopping(this.#spec.serverKey, instance.stop(fault));
    return this.pool.whenStopped(this.#spec.serverKey);
  }

  /** Once no call is in flight, decides how long the server stays. */
  #scheduleStop(): void {
    const state = this.#state;
    if (this.#calls.size) return;
    if (!this.#holders.size) return this.pool.drop(this);
    if (state.name !== "ready") return;
    this.#cancelTimer?.();
    const unusedStay = state.instance.fellBack ? 0 : LINGER_MS;
    const stay = this.#inUse ? this.entry.fields.idleTimeout : unusedStay;
    if (stay === undefined || this.#keepsRunning) return;
    this.#cancelTimer = this.runtime.clock.after(stay, () => {
      if (this.#calls.size || this.#keepsRunning) return;
      if (stay === LINGER_MS && !this.#inUse && state.instance.isListing) this.#scheduleStop();
      else
        void this.stop(
          new Fault("cancelled", this.#inUse ? 'it had no call for its "idleTimeout"' : "it had no call to serve"),
        );
    });
  }
}
