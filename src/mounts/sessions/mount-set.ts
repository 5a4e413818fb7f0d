import type { Groups } from "../../config/config.js";
import { GROUPS, type Resolved } from "../../config/entry.js";
import { listChangedMethod } from "../../protocol/capabilities.js";
import type { Json } from "../../protocol/json/json.js";
import type { Client } from "../../transports/rpc/request.js";
import { type Deferred, deferred } from "../../util/async.js";
import { toEpoch } from "../../util/clock.js";
import type { Emitter } from "../../util/events.js";
import { Fault } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { InFlight } from "../../util/in-flight.js";
import type { Backlog } from "../../util/turns.js";
import { RESOURCE_KINDS } from "../catalog/catalog.js";
import type { Switches } from "../policy/switches.js";
import type { RestrictedToken } from "../policy/token.js";
import type { ToolGlobs } from "../policy/tool-filter.js";
import type { UpstreamCall } from "../upstreams/instance.js";
import { type Mount, mountIdOf } from "../upstreams/mount.js";
import type { Holder } from "../upstreams/spec.js";
import { needsInstructionsTool } from "../view/instructions.js";
import { commonStart, suffixOf } from "../view/names.js";
import { hiddenEntries } from "../view/namesakes.js";
import { hasProblems } from "../view/problems.js";
import { View, type ViewParts, type ViewSource } from "../view/view.js";
import type { CalledServers } from "./called.js";
import { programOf, type SessionClients } from "./clients.js";
import type { MountConfig } from "./files.js";
import { ServerWatch } from "./server-watch.js";
import type { WantedServers } from "./wanted.js";

/** How events, the audit log and refusals name a REST call that has no session. */
export const NO_SESSION = "~daemon";

const DIGESTS_KEPT = 64;
const digests = new Map<string, string>();

/** A signature's digest. Sessions with equal mounts have equal signatures, so the latest are remembered. */
function shortened(signature: string): string {
  if (digests.size > DIGESTS_KEPT) digests.clear();
  return digests.get(signature) ?? digests.set(signature, digest(signature, 12)).get(signature)!;
}

/** The session that a set of mounts belongs to. */
export interface MountOwner {
  readonly id: string;
  readonly kind: "named" | "private" | "shared";
  readonly state: "locating" | "active" | "idle" | "ended";
  readonly token: RestrictedToken | undefined;
  readonly clientCapabilities: Json | undefined;
  /** Set while an agent has marked its turn. `since` is on the runtime's clock. */
  readonly mark: { readonly since: number; readonly allowedTools: ToolGlobs | undefined } | undefined;
  readonly clients: SessionClients;
  readonly called: CalledServers;
  readonly wanted: WantedServers;
  readonly silence: number | undefined;
  deactivate(why: string): void;
  /** The mounts or their catalogs have changed, and these notifications are due: to the merged view, and by server. */
  announce(notifications: Map<string | undefined, Set<string>>): void;
  seen(): void;
  saveSoon(): void;
}

/** A call, as its set of mounts sees it. */
export interface MountedCall extends UpstreamCall {
  readonly since: number;
  readonly target: { mount: Mount; name: string; exposed: string; route?: object | undefined };
}

/** A call that was ended before it had finished. */
export interface CutCall {
  sessionId: string;
  name: string;
  ms: number;
}

/** A resource's URI may hold a secret, so a read is named by its method. */
export const cutCallOf = ({ target, method }: MountedCall, sessionId: string, ms: number): CutCall => ({
  sessionId,
  name: target.route ? target.exposed : method,
  ms: Math.round(ms),
});

/** A reason why an agent counts as running. */
export interface Blocker {
  sessionId: string;
  /** The client that made the call or, for a running mark, the session's clients. */
  program?: string | undefined;
  workspace?: string | undefined;
  tool?: string | undefined;
  since: string;
}

export interface MountSetParts extends ViewParts {
  readonly events: Emitter<{ mounts: [{ sessionId?: string | undefined }] }>;
  /** The sets whose clients are yet to be told of a change. */
  readonly announcements: Backlog<MountSet>;
  catchUp(set: MountSet): void;
}

/**
 * Mounts, their merged view and the calls on them. Each session has a set. The gateway has one more, of the global
 * entries alone: it keeps shared servers running, and serves REST requests that name no session.
 */
export class MountSet implements Holder, ViewSource {
  readonly view: View;
  readonly #calls = new InFlight<MountedCall>();
  #groups: Groups | undefined;
  #mounts: ReadonlyMap<string, Mount> = new Map();
  /** The state of each list when clients were last told. */
  #announced: Record<string, string> = {};
  /** The notifications that are yet to be sent. */
  #due: Set<string> | undefined;
  #idle: Deferred | undefined;
  #nextChange: Deferred | undefined;
  /** One for each server that a client has asked for as itself. */
  #watches = new Map<string, ServerWatch>();

  constructor(
    readonly config: Readonly<MountConfig>,
    readonly session: MountOwner | undefined,
    private readonly parts: MountSetParts,
  ) {
    this.view = new View(this, parts);
  }

  get sessionId(): string | undefined {
    return this.session?.id;
  }

  get isGlobal(): boolean {
    return !this.session;
  }

  get clientCapabilities(): Json | undefined {
    return this.session?.clientCapabilities;
  }

  get allowedTools(): ToolGlobs | undefined {
    return this.session?.mark?.allowedTools;
  }

  get switches(): Switches {
    return this.parts.visibility.switches;
  }

  get token(): RestrictedToken | undefined {
    return this.session?.token;
  }

  get isRestricted(): boolean {
    return this.token?.limitsTools ?? false;
  }

  /** `undefined` unless the session is active. */
  get groups(): Groups | undefined {
    return this.#groups;
  }

  /** The map is replaced, never changed. */
  get mounts(): ReadonlyMap<string, Mount> {
    return this.#mounts;
  }

  /** Applies a change that the reconciler has put off for this set. A request needs this first, and after each wait. */
  catchUp(): void {
    this.parts.catchUp(this);
  }

  /** For the reconciler alone. */
  replace(groups: Groups | undefined, mounts: ReadonlyMap<string, Mount>): void {
    const wasEmpty = !this.#groups;
    this.#groups = groups;
    this.#mounts = mounts;
    this.changed();
    if (groups) this.#watchWanted();
    if (groups) this.#noteNamesakes(groups);
    if (!groups) this.view.release();
    // A resumed session's clients are told what changed while it was idle. For a new one, this records the lists as they are.
    else if (wasEmpty) for (const method of this.#changedLists()) this.changed(method);
  }

  /** Whether the session's clients have a use for an entry of these groups. */
  wants(entry: Resolved, groups: Groups): boolean {
    const only = this.session?.wanted.only;
    if (!only || only.includes(entry.name)) return true;
    if (!this.token?.tools) return false;
    // A token's globs go by merged names, so a server that may contest one of those must be there to take it.
    const startOf = (each: Resolved) => commonStart(this.view.namingOf(each));
    const own = startOf(entry);
    const wanted = GROUPS.flatMap((group) => groups[group].entries).filter(({ name }) => only.includes(name));
    return wanted.map(startOf).some((start) => start.startsWith(own) || own.startsWith(start));
  }

  /** Whether clients have been served this server as itself, whether or not it is still mounted. */
  hasServed(server: string): boolean {
    return this.#watches.get(server)?.wasServed ?? false;
  }

  /** Resolves after the next change of the mounts, their catalogs or their states. */
  whenChanged(): Promise<void> {
    return (this.#nextChange ??= deferred()).promise;
  }

  /** The entries with this name or mount name, mounted or not. */
  entriesNamed(server: string): Resolved[] {
    const isNamed = ({ name, group }: Resolved) =>
      name === server || (server.startsWith(name) && name + suffixOf(group, this.sessionId) === server);
    return GROUPS.flatMap((group) => this.#groups?.[group].entries.filter(isNamed) ?? []);
  }

  mountNamed(server: string): Mount | undefined {
    return this.entriesNamed(server).flatMap((entry) => this.#mounts.get(mountIdOf(entry)) ?? [])[0];
  }

  requireMount(server: string): Mount {
    const mount = this.mountNamed(server);
    if (mount) return mount;
    const names = [...this.#mounts.values()].map(({ entry }) => entry.name).join(", ") || "none";
    const hint = this.session ? "" : "; a workspace's server needs its session's id";
    throw new Fault("unknown_server", `no server ${JSON.stringify(server)} is mounted (mounted: ${names})${hint}`);
  }

  /** A list of its session may still be waiting for a server. */
  get isLoading(): boolean {
    if ((this.session?.silence ?? 0) > this.parts.runtime.settings.listTimeout) return false;
    return [...this.#mounts.values()].some(({ upstream }) => upstream.isLoading);
  }

  get silence(): number | undefined {
    return this.isLoading ? undefined : this.session?.silence;
  }

  giveWay(): void {
    this.session?.deactivate("this session was the quietest when the limit of --max-processes was reached");
  }

  get calls(): MountedCall[] {
    return this.#calls.all();
  }

  get callCount(): number {
    return this.#calls.size;
  }

  /** Returns the number to give to `removeCall`. */
  addCall(call: MountedCall): number {
    return this.#calls.add(call);
  }

  removeCall(number: number): void {
    const call = this.#calls.take(number);
    if (call) this.session?.clients.callEnded(call.caller);
    this.blockerEnded();
  }

  /** Fails the calls that match. Their servers are told to stop them. */
  cancelCalls(reason: string, matches: (call: MountedCall) => boolean = () => true): void {
    for (const call of this.#calls.all()) if (matches(call)) call.settle(new Fault("cancelled", reason));
  }

  /** The calls whose servers are still mounted. */
  mountedCalls(): MountedCall[] {
    return this.#calls.all().filter(({ target }) => target.mount.upstream.holderCount > 0);
  }

  /** The calls in flight whose clients hold a task for them. */
  tasks(): MountedCall[] {
    return this.#calls.all().filter(({ caller }) => caller.isTask);
  }

  /** The calls that count as running. A parked call waits for the user's answer, and does not. */
  runningCalls(): MountedCall[] {
    return this.#calls.all().filter(({ state }) => state !== "parked");
  }

  blockers(): Blocker[] {
    const blocker = (since: number, program: string | undefined, tool?: string) => ({
      sessionId: this.sessionId ?? NO_SESSION,
      program,
      workspace: this.config.workspace,
      tool,
      since: new Date(toEpoch(this.parts.runtime.clock, since)).toISOString(),
    });
    const calls = this.runningCalls().map(({ since, caller, target }) =>
      blocker(since, programOf(caller.info), target.exposed),
    );
    const { mark, clients } = this.session ?? {};
    return mark ? [blocker(mark.since, clients?.programs.join(", ") || undefined), ...calls] : calls;
  }

  /** Resolves when a call ends or is parked, or the running mark is cleared. Check `blockers()` again. */
  whenIdle(): Promise<void> {
    return (this.#idle ??= deferred()).promise;
  }

  blockerEnded(): void {
    this.session?.seen();
    this.#idle?.resolve();
    this.#idle = undefined;
  }

  /** A server that only starts to show its catalog has nothing to say to a client whose token does not reach it. */
  soleClient(upstream: object): Client | undefined {
    const isServer = (name: string) => this.#watches.get(name)?.mount?.upstream === upstream;
    return this.#mayHear(upstream) ? this.session?.clients.sole(isServer) : undefined;
  }

  /** Raises the log level of the servers that are running. The others get it with their first call. */
  setLogLevel(level: number, server?: string): void {
    for (const mount of this.#mounts.values())
      if (!this.view.isBeyondToken(mount) && (server ?? mount.entry.name) === mount.entry.name)
        void mount.upstream.connection?.subscriptions.setLogLevel(level);
  }

  /** Tells the session's own legacy servers that its client's roots have changed. */
  rootsChanged(): void {
    for (const { entry, upstream } of this.#mounts.values()) {
      const { connection } = upstream;
      if (entry.scope === "session" && connection?.era === "legacy")
        void connection.notify("notifications/roots/list_changed");
    }
  }

  linksChanged(): void {
    this.session?.saveSoon();
  }

  /** The changes of one turn of the event loop are announced together. */
  changed(notification?: string, upstream?: object): void {
    this.view.invalidate();
    if (!this.#due) this.parts.announcements.add(this);
    this.#due ??= new Set();
    if (!notification || (upstream && !this.#mayHear(upstream))) return;
    this.#due.add(notification);
    if (upstream) for (const watch of this.#watches.values()) watch.heard(notification, upstream);
  }

  /** Call this once a client has been given a list. If the change that it shows were undone first, no client would be told. */
  listed(): void {
    if (this.parts.announcements.delete(this)) this.announce();
  }

  /** Sends the notifications that are due. For the backlog of announcements alone. */
  announce(): void {
    this.catchUp();
    const heard = this.#due ?? [];
    this.#due = undefined;
    const due = new Map<string | undefined, Set<string>>();
    if (this.#groups) {
      due.set(undefined, new Set([...heard, ...this.#changedLists()]));
      for (const [server, watch] of this.#watches) due.set(server, watch.takeDue());
    }
    this.#nextChange?.resolve();
    this.#nextChange = undefined;
    this.session?.announce(due);
    if (this.#groups) this.parts.events.emit("mounts", { sessionId: this.sessionId });
  }

  /** Whether the session's token lets its clients get an upstream's messages. */
  #mayHear(upstream: object): boolean {
    const isReached = (mount: Mount) => mount.upstream === upstream && !this.view.isBeyondToken(mount);
    return !this.isRestricted || [...this.#mounts.values()].some(isReached);
  }

  /** Has the session remember each entry that hides another, in case that one is uncovered. */
  #noteNamesakes(groups: Groups): void {
    for (const { hidden, by } of hiddenEntries(groups))
      if (this.session?.called.expect(hidden, by)) this.session.saveSoon();
  }

  #watchWanted(): void {
    const names = this.session?.wanted.names ?? [];
    if (names.length)
      this.#watches = new Map(names.map((name) => [name, this.#watches.get(name) ?? new ServerWatch(this.view, name)]));
  }

  #changedLists(): string[] {
    const { view } = this;
    // A running mark's `allowTools` can hide a server's prompts and resources too.
    const reached = this.allowedTools?.globs.join() ?? "";
    const builtin = `${hasProblems(view)} ${needsInstructionsTool(view)}`;
    const now = {
      tools: shortened(view.signature("tools") + builtin + view.visibilitySignature),
      prompts: shortened(view.signature("prompts") + reached),
      resources: shortened(RESOURCE_KINDS.map((kind) => view.signature(kind)).join("") + reached),
    };
    const changed = Object.entries(now).filter(
      ([list, signature]) => (this.#announced[list] ?? signature) !== signature,
    );
    this.#announced = now;
    return changed.map(([list]) => listChangedMethod(list));
  }
}
