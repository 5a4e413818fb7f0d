import { declaredToOne, relayed, union } from "../../protocol/capabilities.js";
import { detached, toBytes, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { type CancelTimer, fromEpoch, toEpoch } from "../../util/clock.js";
import type { Emitter } from "../../util/events.js";
import { Fault } from "../../util/fault.js";
import { inNextTurn } from "../../util/turns.js";
import type { RestrictedToken } from "../policy/token.js";
import { ToolGlobs } from "../policy/tool-filter.js";
import { showsMounts } from "../view/names.js";
import { CalledServers } from "./called.js";
import { SessionClients } from "./clients.js";
import { configFromRecord, configToRecord, type MountConfig, type SessionFiles, type SessionRecord } from "./files.js";
import { type MountOwner, MountSet, type MountSetParts } from "./mount-set.js";
import { type Place, SessionRoots } from "./roots.js";
import type { Forgettable, SpareSessions } from "./spare.js";
import { ResourceSubscriptions } from "./subscriptions.js";
import { MAX_CAPABILITIES, WantedServers } from "./wanted.js";

/** docs/architecture.md draws these states. */
type SessionState =
  | { name: "locating" | "ended" }
  | { name: "active"; since: number }
  /** `isNew`: the session has never been active. */
  | { name: "idle"; isNew: boolean };

export type SessionEvent = { sessionId: string; state: "opened" | "idle" | "resumed" | "ended" };

export interface SessionParts extends MountSetParts {
  readonly events: Emitter<{ mounts: [{ sessionId?: string | undefined }]; session: [SessionEvent] }>;
  /** Gives a set the mounts that its session's state and config call for. */
  reconcile(cause: string, set: MountSet, options?: { force?: boolean; why?: string | undefined }): void;
  /** Whether a client with only the agent token may have this folder. */
  admits(folder: string): boolean;
}

/** One agent's context: a workspace, uploaded entries and clients. It holds mounts only while it is active. */
export class Session implements MountOwner, Forgettable {
  readonly id: string;
  /** `named`: others may join. `private`: one legacy client's. `shared`: one program's unnamed modern clients' in a workspace. */
  readonly kind: SessionRecord["kind"];
  readonly program: string | undefined;
  readonly mountSet: MountSet;
  readonly called: CalledServers;
  readonly roots: SessionRoots;
  readonly clients: SessionClients;
  readonly subscriptions: ResourceSubscriptions;
  readonly wanted: WantedServers;
  #state: SessionState;
  readonly #config: MountConfig;
  #clientCapabilities: Json | undefined;
  #lastDeclared = "";
  #lastServer: string | undefined;
  #mark: { since: number; endsAt: number; allowedTools: ToolGlobs | undefined; cancelTimer: CancelTimer } | undefined;
  #lastSeen: number;
  #nextSave: Promise<void> | undefined;
  #streams = 0;
  #attachments = 0;
  /** The session was opened to end with the requests that attach to it. */
  #transient: boolean;

  constructor(
    record: SessionRecord,
    isNew: boolean,
    /** The restricted token that opened the session. No other token enters it, and that token enters no other's. */
    readonly token: RestrictedToken | undefined,
    private readonly files: SessionFiles,
    private readonly spare: SpareSessions<Session>,
    private readonly parts: SessionParts,
  ) {
    const { clock, log, settings } = parts.runtime;
    this.id = record.id;
    this.kind = record.kind;
    this.program = record.program;
    this.called = new CalledServers(record.called, showsMounts(settings.toolNames), () => this.save());
    this.#state = record.located ? { name: "idle", isNew } : { name: "locating" };
    this.#config = configFromRecord(record);
    // An earlier release stored every extension.
    this.#clientCapabilities =
      record.offer === undefined ? undefined : relayed(Json.parse(toBytes(record.offer), Infinity, true));
    this.#lastSeen = Math.min(fromEpoch(clock, record.lastSeen), clock.now());
    this.#transient = record.transient ?? false;
    this.wanted = new WantedServers(record.wanted);
    this.mountSet = new MountSet(this.#config, this, parts);
    this.roots = new SessionRoots(this, (folder) => parts.admits(folder));
    this.clients = new SessionClients(clock);
    this.subscriptions = new ResourceSubscriptions(this.mountSet.view, log);
    for (const [id, client] of Object.entries(record.clients)) this.clients.records.set(id, client);
    for (const name of record.programs ?? [record.program]) if (name) this.clients.noteProgram(name);
    for (const { uri, mount } of record.links) this.mountSet.view.resources.links.set(uri, mount);
    const { mark } = record;
    // A date that was set back must not lengthen the mark.
    const left = mark ? mark.endsAt - Math.max(Date.now(), record.lastSeen) : 0;
    if (mark && left > 0) this.#startMark(left, new ToolGlobs(mark.allowTools));
  }

  get state(): SessionState["name"] {
    return this.#state.name;
  }

  get config(): Readonly<MountConfig> {
    return this.#config;
  }

  /** Every capability that the session's clients have declared. */
  get clientCapabilities(): Json | undefined {
    return this.#clientCapabilities;
  }

  get mark(): MountOwner["mark"] {
    return this.#mark;
  }

  /** In milliseconds since 1970. */
  get lastSeen(): number {
    return toEpoch(this.parts.runtime.clock, this.#lastSeen);
  }

  /** How long the session has had no request, or `undefined` while it has a stream, a call, a running mark or a bridge. */
  get silence(): number | undefined {
    const isBusy = this.#streams > 0 || this.isAttached || this.mountSet.callCount > 0 || this.#mark;
    return isBusy ? undefined : this.parts.runtime.clock.now() - this.#lastSeen;
  }

  /** In milliseconds; 0 unless the session is active. */
  get activeFor(): number {
    return this.#state.name === "active" ? this.parts.runtime.clock.now() - this.#state.since : 0;
  }

  get isAttached(): boolean {
    return this.#attachments > 0;
  }

  /** Whether the session is kept for resuming once it is idle. */
  get isResumable(): boolean {
    return !this.#transient;
  }

  get holdsWrites(): boolean {
    const { uploads, unloaded, off } = this.#config;
    return uploads.length > 0 || unloaded || off.length > 0;
  }

  /** Variables count, unless they came with a request that holds the session, whose client sends them each time. */
  get holdsStored(): boolean {
    const { env, envIsLent } = this.#config;
    return this.holdsWrites || (env !== undefined && !envIsLent && !this.#transient);
  }

  get isEmpty(): boolean {
    return !this.clients.records.size && !this.called.holdsAnyState && !this.mountSet.isLoading;
  }

  /** Fixes the workspace, unless it is fixed already. */
  locate(workspace = this.parts.runtime.settings.workspace): void {
    if (this.state === "locating") this.place({ workspace });
  }

  /** Sets the workspace and the refused roots. */
  place(change: Place): void {
    Object.assign(this.#config, change);
    if (this.state === "locating") this.#enter({ name: "idle", isNew: true });
    else this.parts.reconcile("its roots were refused or admitted", this.mountSet, { force: true });
    this.save();
  }

  /** Notes a request, and makes the session active and its mounts current. Throws if it has ended. */
  activate(): void {
    this.seen();
    if (this.state === "active") return this.mountSet.catchUp();
    if (this.state === "ended") throw new Fault("unknown_session", "the session has ended");
    this.locate();
    const resumes = this.#state.name === "idle" && !this.#state.isNew;
    this.#enter({ name: "active", since: this.#lastSeen });
    if (resumes) this.parts.events.emit("session", { sessionId: this.id, state: "resumed" });
  }

  /** Gives up the session's processes and watched files. `why` is for its agent's next call. */
  deactivate(why?: string): void {
    if (this.state !== "active") return;
    this.#enter({ name: "idle", isNew: false }, why);
    this.saveSoon();
    this.parts.events.emit("session", { sessionId: this.id, state: "idle" });
  }

  /** Cancels the session's calls and closes its clients. Its file is the store's to keep or remove. */
  end(reason: string): void {
    this.#mark?.cancelTimer();
    this.#mark = undefined;
    this.mountSet.cancelCalls(reason);
    this.#enter({ name: "ended" });
    this.mountSet.blockerEnded();
    this.clients.closeAll(reason);
  }

  seen(): void {
    this.#lastSeen = this.parts.runtime.clock.now();
    if (this.state !== "ended") this.spare.seen(this);
  }

  /**
   * Stores a change, and only then makes it. One that only lends variables is made even if the disk refuses. A change of
   * `workspace` is only for a session that is locating.
   */
  update(change: Partial<MountConfig>): void {
    const locates = "workspace" in change;
    const located = locates || this.state !== "locating";
    if (change.envIsLent) this.saveSoon();
    else this.files.write({ ...this.toRecord(), ...configToRecord({ ...this.#config, ...change }), located });
    Object.assign(this.#config, change);
    this.seen();
    if (locates) this.#enter({ name: "idle", isNew: true });
  }

  /**
   * Adds a client's capabilities, and the one `server` that it asks for or else all. They only grow, so that clients
   * taking turns do not restart the session's servers.
   */
  declare(capabilities: Json, server?: string): void {
    // A modern client repeats them with every request, and merging them each time costs 14% of its small calls.
    if (capabilities.text === this.#lastDeclared && server === this.#lastServer) return;
    const own = new Json(detached(capabilities.text));
    const all = union(this.#clientCapabilities ?? Json.EMPTY, relayed(own));
    this.#lastDeclared = own.text;
    this.#lastServer = server;
    const wantsMore = server === undefined ? this.wanted.addAll() : this.#addWanted(server, declaredToOne(own));
    const hasGrown = all.text !== this.#clientCapabilities?.text && all.text.length <= MAX_CAPABILITIES;
    if (hasGrown) this.#clientCapabilities = all;
    if (wantsMore) this.saveSoon();
    if (!hasGrown && !wantsMore) return;
    this.parts.reconcile("client capabilities changed", this.mountSet);
  }

  /** Like `declare`, for someone who has no capabilities to declare yet. */
  want(server?: string): void {
    if (!(server === undefined ? this.wanted.addAll() : this.#addWanted(server, Json.EMPTY))) return;
    this.saveSoon();
    this.parts.reconcile("more servers were asked for", this.mountSet);
  }

  /**
   * Marks an agent's turn. Until the mark ends, the session counts as running and changes to its files wait. Throws if
   * the mark restricts tools and cannot be stored.
   */
  setMark(ms: number, allowedTools: ToolGlobs | undefined): void {
    const restricted = this.#mark?.allowedTools;
    this.activate();
    if (allowedTools)
      this.files.write({ ...this.toRecord(), mark: { endsAt: Date.now() + ms, allowTools: allowedTools.globs } });
    this.#startMark(ms, allowedTools);
    if (restricted && !allowedTools) this.save();
    if (restricted ?? allowedTools) this.mountSet.changed();
  }

  clearMark(): void {
    const mark = this.#mark;
    if (!mark) return;
    mark.cancelTimer();
    this.#mark = undefined;
    if (mark.allowedTools) this.save();
    this.parts.reconcile("running mark ended", this.mountSet);
    this.mountSet.blockerEnded();
  }

  /** An open notification stream keeps the session active. Returns the function to call when the stream closes. */
  openStream(): () => void {
    this.#streams++;
    return () => {
      this.#streams--;
      this.seen();
    };
  }

  /** Notes a request that holds the session. Returns the function to call at its end, which says whether to end it. */
  attach(keep: boolean): () => boolean {
    this.#transient = !keep && (this.#transient || !this.#attachments);
    this.#attachments++;
    this.save();
    return () => {
      this.seen();
      return --this.#attachments === 0 && this.#transient;
    };
  }

  announce(notifications: Map<string | undefined, Set<string>>): void {
    this.subscriptions.rebind();
    for (const [server, methods] of notifications) for (const method of methods) this.clients.notifyAll(method, server);
  }

  save(): void {
    if (this.#streams || this.#attachments) this.seen();
    if (this.state !== "ended") this.files.save(this);
  }

  /** Like `save`, with one write for all who ask before its turn comes. Resolves once that is done. */
  saveInTurn(): Promise<void> {
    const save = () => {
      this.#nextSave = undefined;
      this.save();
    };
    return (this.#nextSave ??= inNextTurn(save, this.parts.runtime.clock));
  }

  saveSoon(): void {
    if (this.state !== "ended") this.files.saveSoon(this);
  }

  toRecord(): SessionRecord {
    const { clock } = this.parts.runtime;
    const mark = this.#mark;
    return {
      id: this.id,
      kind: this.kind,
      token: this.token?.id,
      program: this.program,
      programs: this.clients.modernPrograms.size ? [...this.clients.modernPrograms] : undefined,
      called: this.called.toRecord(),
      mark: mark?.allowedTools && { endsAt: toEpoch(clock, mark.endsAt), allowTools: mark.allowedTools.globs },
      ...configToRecord(this.#config),
      located: this.state !== "locating",
      lastSeen: this.lastSeen,
      transient: this.#transient || undefined,
      offer: this.#clientCapabilities && toText(this.#clientCapabilities.text),
      wanted: this.wanted.toRecord(),
      clients: Object.fromEntries(this.clients.records),
      links: [...this.mountSet.view.resources.links].map(([uri, mount]) => ({ uri, mount })),
    };
  }

  #addWanted(server: string, offer: Json): boolean {
    const state = this.#state;
    const isUnused = state.name === "locating" || (state.name === "idle" && state.isNew);
    const isEntry = (name: string) => !this.mountSet.groups || this.mountSet.view.entryNamed(name) !== undefined;
    return this.wanted.add(server, offer, isUnused && !this.#clientCapabilities, isEntry);
  }

  #startMark(ms: number, allowedTools: ToolGlobs | undefined): void {
    const { clock } = this.parts.runtime;
    const since = this.#mark?.since ?? clock.now();
    this.#mark?.cancelTimer();
    this.#mark = {
      since,
      endsAt: clock.now() + ms,
      allowedTools,
      cancelTimer: clock.after(ms, () => this.clearMark()),
    };
  }

  /** The only place where the state changes. */
  #enter(next: SessionState, why?: string): void {
    this.parts.runtime.log.debug({ sessionId: this.id, from: this.state, to: next.name }, "session state changed");
    this.#state = next;
    this.parts.reconcile(`session is ${next.name}`, this.mountSet, { why });
  }
}
