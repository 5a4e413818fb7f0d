import { once } from "node:events";
import type { Runtime } from "../../config/runtime.js";
import { listChangedMethod, needsModernEra } from "../../protocol/capabilities.js";
import { toBytes } from "../../protocol/json/bytes.js";
import type { Json } from "../../protocol/json/json.js";
import type { Connection, ConnectionHost } from "../../transports/rpc/connection.js";
import { Handshake } from "../../transports/rpc/handshake.js";
import type { Caller, ClientNotification, ClientRequest, UpstreamRequest } from "../../transports/rpc/request.js";
import type { ServerRequestHost } from "../../transports/rpc/server-requests.js";
import { notificationParams } from "../../transports/rpc/translation.js";
import { entryLog, type ServerLog } from "../../transports/server-log.js";
import type { NpxPrograms } from "../../transports/stdio/npx/programs.js";
import { type OpenTransport, startTimeout } from "../../transports/transport.js";
import { sleep } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { showAmount } from "../../util/units.js";
import {
  ALL_KINDS,
  type Catalog,
  isDeclared,
  isResourceKind,
  isWithinTtl,
  type Kind,
  KINDS,
  type List,
} from "../catalog/catalog.js";
import type { CatalogSource } from "../catalog/shared-catalog.js";
import type { CatalogStore } from "../catalog/store.js";
import type { ServerFolders } from "./folders.js";
import { ServerLaunch } from "./launch.js";
import { ListFetcher, type ListHost } from "./list-fetcher.js";
import { Liveness } from "./liveness.js";
import type { Holder, ServerLife, UpstreamSpec, Yielding } from "./spec.js";
import type { Evictable, StartLimiter } from "./start-limiter.js";

const MUTE =
  "it wrote nothing to stdout, so it may still be installing, not serve stdio, or wait for Content-Length framing, which MCP does not use";
/** A server that asks for roots as it starts gives no sign of having applied them, so waiting calls leave it this long. */
const ROOTS_SETTLE_MS = 100;
/** The least time between two fetches of a list. Each session that must be told adds a millisecond. */
const REFETCH_MS = 20;

/** A call, as its upstream sees it. */
export interface UpstreamCall extends UpstreamRequest {
  readonly set: Holder;
  readonly caller: ClientRequest;
  readonly state: "waiting" | "sent" | "parked" | "settled";
  /** The server has the call, and has not answered it. */
  readonly atServer: boolean;
  /** The call is about to go to a server that keeps what it leaves for this `life`, or to one that keeps nothing. */
  sending(life: ServerLife | undefined): void;
  sendOn(connection: Connection): void;
  /** The call had to wait for its server. Returns false if it may not run under the catalog that the server has now. */
  recheck(): boolean;
}

/** How a call ended. `abandoned`: the server had it, and it was cancelled or failed for another cause. */
export type CallEnd = "answered" | "timed out" | "abandoned" | "unsent";

/** The upstream, as its running server sees it. The instance reports nothing once it has been stopped. */
export interface InstanceOwner extends CatalogSource, Yielding, Pick<ServerRequestHost, "soleClient"> {
  readonly spec: UpstreamSpec;
  /** What its clients are shown, which may be its preview's. */
  readonly catalog: Catalog | undefined;
  readonly serverLog: ServerLog;
  readonly calls: UpstreamCall[];
  /** The clients of the calls in flight, and of the notifications that wait for the server. */
  readonly callers: Caller[];
  readonly holderCount: number;
  /** False if the server runs only so that its catalog can be fetched. */
  readonly needed: boolean;
  started(instance: ServerInstance): void;
  failed(fault: Fault): void;
  resourceUpdated(params: Json): void;
  listChanged(method: string): void;
  stop(): Promise<unknown>;
}

/** What it takes to run a server. */
export interface Launcher {
  readonly catalogs: CatalogStore;
  readonly limiter: StartLimiter;
  readonly folders: ServerFolders;
  readonly openTransport: OpenTransport;
  readonly npx: NpxPrograms | undefined;
}

/** One life of an upstream's server, from its start to its end. */
export class ServerInstance implements Evictable, ListHost {
  /** Rejects if the start fails, or if the instance is stopped first. */
  readonly ready: Promise<Connection>;
  /** A call was waiting when the server was started, so the start went by that call's client. */
  readonly #startedForCall: boolean;
  #state: { name: "starting" | "ready" } | { name: "stopped"; gone: Promise<void> } = { name: "starting" };
  #connection: Connection | undefined;
  /**
   * A remote server of both eras may be able to send legacy clients its requests only in a legacy session, so their
   * calls use one.
   */
  #legacy:
    | { name: "untried" | "unavailable" }
    | { name: "opening"; done: Promise<void> }
    | { name: "open"; connection: Connection } = { name: "untried" };
  #servedCall = false;
  #life: ServerLife = {};
  #rootsSettled: Promise<void> | undefined;
  #listedAt = 0;
  readonly #launch: ServerLaunch;
  readonly #lists: ListFetcher;
  readonly #liveness: Liveness;
  readonly #handshakes: Handshake[] = [];
  readonly #abort = new AbortController();
  readonly #runtime: Runtime;

  /** The server starts once `whenStopped` resolves. `urgent`: a client is waiting for it. */
  constructor(
    private readonly owner: InstanceOwner,
    private readonly launcher: Launcher,
    runtime: Runtime,
    { whenStopped, urgent }: { whenStopped: Promise<unknown>; urgent: boolean },
  ) {
    const { launch } = owner.entry;
    const { signal } = this.#abort;
    this.#startedForCall = owner.callers.length > 0;
    this.#runtime = { ...runtime, log: entryLog(runtime.log, owner.entry) };
    this.#launch = new ServerLaunch(owner, launcher, signal);
    const start = () => this.#start();
    // A secret's command may wait for the user, so it runs before the start takes a place among those under way.
    const started = whenStopped
      .then(() => owner.entry.secrets && this.#launch.fetchSecrets(startTimeout(owner.entry, runtime.settings)))
      .then(() => (launch.transport === "stdio" ? launcher.limiter.run(this, urgent, start) : start()));
    started.catch(async (error: unknown) => {
      this.#fail(Fault.from(error, "upstream_failed"));
      // The limiter may have admitted the instance after it was stopped.
      await this.stop(Fault.from(error));
      this.#leave();
    });
    this.ready = Promise.race([started, once(signal, "abort").then(() => Promise.reject(signal.reason))]);
    this.#lists = new ListFetcher(this, this.ready, this.#runtime);
    const connections = () => [this.#connection, this.#legacyConnection];
    const pending = () => connections().flatMap((connection) => connection?.pending.all() ?? []);
    this.#liveness = new Liveness({ pending, silent: (fault) => this.#fail(fault) }, runtime.clock);
  }

  /** Known from the end of the handshake on. */
  get connection(): Connection | undefined {
    return this.#connection;
  }

  get isReady(): boolean {
    return this.#state.name === "ready";
  }

  get isStopped(): boolean {
    return this.#state.name === "stopped";
  }

  /** A call has been sent to this server, so it may hold a client's state. */
  get servedCall(): boolean {
    return this.#servedCall;
  }

  /** Resolves once a server that asked for roots as it started has had time to apply them. */
  get rootsSettled(): Promise<void> | undefined {
    return this.#rootsSettled;
  }

  get life(): ServerLife {
    return this.#life;
  }

  get isListing(): boolean {
    return this.#lists.missing.length > 0 || this.#lists.refetching !== undefined;
  }

  /** True if the handshake fell back to the legacy protocol. Restart the server while it is still unused. */
  get fellBack(): boolean {
    return this.#handshakes[0]?.fellBack ?? false;
  }

  get lostItsFolder(): boolean {
    return this.#launch.lostItsFolder;
  }

  get catalog(): Catalog | undefined {
    return this.launcher.catalogs.catalogOf(this.owner);
  }

  get refetchDelay(): number {
    return REFETCH_MS + this.owner.holderCount;
  }

  get isForToolCalls(): boolean {
    const { calls } = this.owner;
    return calls.length > 0 && calls.every(({ method }) => method === "tools/call");
  }

  get evictable(): boolean {
    return this.isStopped || !this.owner.needed;
  }

  get silence(): number | undefined {
    return this.owner.silence;
  }

  giveWay(): void {
    this.owner.giveWay();
  }

  async evict(): Promise<void> {
    await Promise.allSettled([this.ready]);
    await (this.#state.name === "stopped" ? this.#state.gone : this.evictable && this.owner.stop());
  }

  /** Whether a server that was started before its first call must be started anew, with that client's roots or era. */
  isUnfitFor(caller: Caller): boolean {
    const connection = this.#connection;
    if (this.#servedCall || this.#startedForCall || !this.isReady || !connection) return false;
    const lacksRoots = connection.serverRequests.rootsGuessed && caller.capabilities.get("roots") !== undefined;
    return lacksRoots || (connection.era === "modern" && this.#prefersLegacy(caller));
  }

  send(call: UpstreamCall): void {
    const { caller } = call;
    if (call.state === "settled") return;
    const connection = this.#connectionFor(caller);
    if (connection instanceof Promise) return void connection.then(() => this.send(call));
    const wantsLogs = !caller.modern || caller.level !== undefined;
    const settingLevel = wantsLogs ? connection.subscriptions.setLogLevel(caller.level) : undefined;
    if (settingLevel) return void settingLevel.then(() => this.send(call));
    this.#servedCall = true;
    this.#lists.announcements.callSent();
    const { kind, session } = connection.transport;
    call.sending(kind === "streamable-http" && session === undefined ? undefined : this.#life);
    call.sendOn(connection);
  }

  /** Sends a client's notification, which may leave state in the server as a call does. */
  notify(sent: ClientNotification): Promise<void> {
    const connection = this.#connectionFor(sent.caller);
    if (connection instanceof Promise) return connection.then(() => this.notify(sent));
    this.#servedCall = true;
    connection.serverRequests.notifiedBy(sent);
    return connection.notify(sent.method, notificationParams(sent, connection.era));
  }

  callEnded({ caller, timeout }: UpstreamCall, end: CallEnd): void {
    if (end === "unsent" || !this.isReady) return;
    this.#lists.announcements.callEnded();
    if (end === "answered") return this.#liveness.answered();
    const connection = (!caller.modern && this.#legacyConnection) || this.#connection!;
    if (end === "timed out") this.#liveness.timedOut(connection, timeout);
    else this.#liveness.abandoned(connection, timeout);
  }

  /** A list or a subscription has failed. After a time-out the server is probed, as after that of a call. */
  ownRequestFailed({ code }: Fault): void {
    if (code === "timeout" && this.isReady)
      this.#liveness.timedOut(this.#connection!, startTimeout(this.owner.entry, this.#runtime.settings));
  }

  /** Fetches lists again, and publishes the catalog even if it is unchanged. Never rejects. */
  async refetch(kinds = ALL_KINDS): Promise<void> {
    if (kinds === ALL_KINDS) this.#listedAt = this.#runtime.clock.now();
    await this.#lists.refetch(kinds);
    if (this.catalog) this.#publish(this.catalog);
  }

  /** Fetches lists again, and publishes the catalog if one has changed. Never rejects. */
  refetchChanged(kinds: Kind[]): Promise<void> {
    return this.#lists.refetch(kinds);
  }

  /** Called for each list. Returns the fetch of the server's lists that is under way, if there is one. */
  listed(kind: Kind | undefined): Promise<void> | undefined {
    const { clock, settings } = this.#runtime;
    if (kind) this.#lists.announcements.listed();
    if (kind && this.#servedCall && clock.now() - this.#listedAt > settings.catalogAge) void this.refetch();
    else if (kind && this.#mayHaveChanged(kind)) void this.#lists.refetch([kind]);
    return this.#lists.refetching;
  }

  /** Resolves once a list that the start has not waited for has come, or is overdue. */
  lateList(kind: Kind): Promise<unknown> | undefined {
    return this.#lists.late(kind);
  }

  listFetched(kind: Kind, list: List): void {
    const { catalog } = this;
    const partial = this.#isPartial;
    if (catalog && (list.hash !== catalog.lists[kind].hash || list.ttl?.ms || partial !== catalog.partial))
      this.#publish({ ...catalog, lists: { ...catalog.lists, [kind]: list }, partial });
  }

  announcedChange(kind: Kind): void {
    if (this.isReady) this.owner.listChanged(listChangedMethod(KINDS[kind].capability));
  }

  warn(message: string): void {
    this.owner.serverLog.push(toBytes(`patchbay: ${message}\n`));
    this.#runtime.log.warn(this.owner.entry.mask.text(message));
  }

  /** Settles the server's requests with `fault`. Resolves when its process is gone. */
  stop(fault: Fault): Promise<void> {
    if (this.#state.name === "stopped") return this.#state.gone;
    const gone = Promise.resolve()
      .then(() => Promise.all(this.#handshakes.map((handshake) => handshake.close())))
      .then(() => this.#leave());
    this.#state = { name: "stopped", gone };
    this.#abort.abort(fault);
    this.#liveness.clear();
    return gone;
  }

  /** Cached resources may stand in for late ones, since a client is shown only those that a running server has listed. */
  get #isPartial(): boolean {
    const cached = this.launcher.catalogs.sharedBy(this.owner)?.catalog;
    return this.#lists.missing.some((kind) => !isResourceKind(kind) || !cached || cached.partial);
  }

  get #legacyConnection(): Connection | undefined {
    return this.#legacy.name === "open" ? this.#legacy.connection : undefined;
  }

  async #start(): Promise<Connection> {
    const { owner } = this;
    const { settings, clock, log } = this.#runtime;
    this.#abort.signal.throwIfAborted();
    this.#launch.enterFolder((message) => this.warn(message));
    const limit = startTimeout(owner.entry, settings);
    const late = `it did not start within ${showAmount(limit, "duration")} (the entry's "startTimeout", or --start-timeout)`;
    const cancelTimer = clock.after(limit, () => {
      const reason = this.#handshakes[0]?.isMute ? `${late}; ${MUTE}` : late;
      this.#fail(new Fault("timeout", reason, { stderr: owner.serverLog.tail() }));
    });
    try {
      const known = owner.catalog?.detected;
      const prefersLegacy = known?.era === "modern" && owner.callers.some((caller) => this.#prefersLegacy(caller));
      const connection = (this.#connection = await this.#launch.start(() => {
        // A handshake that failed has closed its connection.
        this.#handshakes.length = 0;
        return this.#handshake().connect(known, prefersLegacy);
      }));
      const { era, transport, serverCapabilities: capabilities, instructions, serverInfo, serverRequests } = connection;
      log.debug({ era, transport: transport.kind }, "handshake done");
      await connection.subscriptions.watchLists();
      const lists = await this.#lists.fetchFirst(connection);
      this.#rootsSettled = serverRequests.rootsAnswered?.then(() => sleep(ROOTS_SETTLE_MS, clock));
      if (owner.callers.length) await this.#rootsSettled;
      this.#abort.signal.throwIfAborted();
      if (connection.fault) throw connection.fault;
      log.info({ pid: transport.pid, era, tools: lists.tools.items.length }, "server started");
      this.#state = { name: "ready" };
      this.#listedAt = clock.now();
      const detected = { era: this.fellBack || prefersLegacy ? ("modern" as const) : era, transport: transport.kind };
      this.#publish({
        detected,
        capabilities,
        instructions,
        serverInfo,
        lists,
        partial: this.#isPartial,
        package: this.#launch.package,
      });
      owner.started(this);
      return connection;
    } finally {
      cancelTimer();
    }
  }

  /** The resources of a server that sends no notifications, and any list past its `ttlMs`, are known only by asking. */
  #mayHaveChanged(kind: Kind): boolean {
    const list = this.catalog?.lists[kind];
    if (list?.ttl) return !isWithinTtl(list, this.#runtime.clock.now());
    if (KINDS[kind].changesSilently) return isDeclared(kind, this.#connection?.serverCapabilities);
    return (
      isResourceKind(kind) && this.#connection?.serverCapabilities.get("resources")?.get("listChanged")?.text !== "true"
    );
  }

  /** A process of both eras may be able to send a legacy agent its requests only in the era that the agent would use. */
  #prefersLegacy({ modern, capabilities }: Caller): boolean {
    const { scope, launch } = this.owner.entry;
    const isOwnProcess = scope === "session" && launch.transport === "stdio" && !launch.module;
    const takesRequests = ["elicitation", "sampling", "roots"].some((name) => capabilities.get(name));
    return !modern && isOwnProcess && !this.#staysModern && takesRequests;
  }

  get #staysModern(): boolean {
    const capabilities = this.#connection?.serverCapabilities ?? this.owner.catalog?.capabilities;
    return this.owner.entry.fields.era === "modern" || needsModernEra(capabilities);
  }

  #beginNewLife(why: string): void {
    this.#life.endedBy ??= why;
    this.#life = {};
  }

  #leave(): void {
    this.launcher.limiter.leave(this);
    this.#launch.leave();
  }

  #publish(catalog: Catalog): void {
    if (this.isReady) this.launcher.catalogs.publish(this.owner, catalog, this.#servedCall);
  }

  #fail(fault: Fault): void {
    if (this.#state.name !== "stopped") this.owner.failed(fault);
  }

  #notification(method: string, params: Json): void {
    if (method === "notifications/resources/updated") return this.owner.resourceUpdated(params);
    const kinds = ALL_KINDS.filter((kind) => method === listChangedMethod(KINDS[kind].capability));
    if (kinds.length) this.#lists.announcements.announced(kinds);
  }

  /** The connection that serves a client of this era. If it is still being opened, ask again once the promise resolves. */
  #connectionFor({ modern }: Caller): Connection | Promise<void> {
    const connection = this.#connection!;
    if (modern || connection.era !== "modern") return connection;
    if (this.#legacy.name === "untried") this.#legacy = { name: "opening", done: this.#openLegacyConnection() };
    return this.#legacy.name === "opening" ? this.#legacy.done : (this.#legacyConnection ?? connection);
  }

  async #openLegacyConnection(): Promise<void> {
    const { launch, fields } = this.owner.entry;
    const worthTrying = launch.transport === "streamable-http" && fields.era !== "modern";
    const connection = await (worthTrying ? this.#handshake().legacySession() : undefined);
    this.#legacy = connection ? { name: "open", connection } : { name: "unavailable" };
  }

  #handshake(): Handshake {
    const { owner } = this;
    const { root } = owner.spec;
    const host: ConnectionHost = {
      entry: this.#launch.entry,
      serverLog: owner.serverLog,
      clientCapabilities: owner.spec.clientCapabilities,
      root: root && this.#launch.relocated(root),
      soleClient: () => owner.soleClient(),
      hasRunningCall: (except) => owner.calls.some((call) => call !== except && call.atServer),
      notification: (method, params) => this.#notification(method, params),
      missedNotifications: () => void this.#lists.refetch(ALL_KINDS),
      sessionForgotten: () => this.#beginNewLife("the remote server forgot its session"),
      lost: (connection, fault) => {
        if (this.#legacyConnection === connection) {
          this.#legacy = { name: "untried" };
          this.#beginNewLife(fault.reason);
        } else if (connection === this.#connection && this.isReady) this.#fail(fault);
      },
    };
    const handshake = new Handshake(host, this.launcher.openTransport, this.#abort.signal, this.#runtime);
    this.#handshakes.push(handshake);
    return handshake;
  }
}
