import type { GroupConfig, SessionConfig } from "../config/config.js";
import type { Entry, Group } from "../config/entry.js";
import type { Environment } from "../config/resolve/environment.js";
import type { Declared } from "../config/file/parse.js";
import { detached } from "../protocol/json/bytes.js";
import { relayed, union } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import type { Peer } from "../transports/rpc/request.js";
import { InFlight } from "../util/in-flight.js";
import type { Call } from "./call.js";
import type { Hub } from "./hub.js";
import type { Allowance } from "./policy/tool-filter.js";
import type { ClientRecord } from "./records.js";
import { Resources } from "./view/resources.js";
import type { Off } from "./policy/switches.js";
import type { Holder, Upstream } from "./upstream.js";
import { View } from "./view/view.js";

/** An entry as a session holds it. */
export interface Mount {
  /** Its group and name: the same in every session. */
  id: string;
  suffix: string;
  entry: Entry;
  upstream: Upstream;
}

/** A client that takes notices between its requests. */
export interface Listener {
  notify(method: string, params: Json): void;
  /** The session ended, or the daemon is stopping. */
  close(): void;
  /** Set if it can also be asked questions. */
  readonly peer?: Peer;
  readonly clientId?: string;
}

export interface Blocker {
  sessionId: string;
  tool?: string;
  since: string;
}

export type Groups = Record<Group, GroupConfig>;

/**
 * `named`: anyone with a token may join. `private`: one legacy client's. `shared`: that of a workspace's unnamed modern
 * clients. `daemon`: holds the global entries, and answers REST requests that name no session.
 */
export type SessionKind = "named" | "private" | "shared" | "daemon";

/** One agent's view: a workspace, its manual entries and its clients. */
export class Session implements Holder, SessionConfig {
  workspace: string | undefined;
  /** The workspace is fixed, perhaps as none. */
  located = true;
  env: Environment | undefined;
  uploads: Declared[] = [];
  unloaded = false;
  /** Its own switches. */
  off: Off = [];
  /** Every capability that its clients have declared. */
  offer: Json | undefined;
  /** Its legacy clients, by `Mcp-Session-Id`. */
  readonly clients = new Map<string, ClientRecord>();
  /** It has had callers that are not among `clients`. */
  hasOtherCallers = false;
  /** The config that its mounts were made from; `undefined` while it is idle. */
  groups: Groups | undefined;
  /** Replaced, never changed. */
  mounts: ReadonlyMap<string, Mount> = new Map();
  readonly calls = new InFlight<Call>();
  readonly listeners = new Set<Listener>();
  readonly view = new View(this);
  readonly resources = new Resources(this);
  mark: { since: number; timer: NodeJS.Timeout; allowance: Allowance | undefined } | undefined;
  streams = 0;
  /** It was opened to end with the request that holds it, so it is not kept for resuming once it has no holder. */
  transient = false;
  holders = 0;
  lastSeen = Date.now();
  /** It has been idle before. */
  rested = false;
  ended = false;
  private lastDeclared = "";
  private notices: Set<string> | undefined;
  private waiter: { promise: Promise<void>; wake: () => void } | undefined;

  constructor(
    readonly id: string,
    readonly kind: SessionKind,
    readonly hub: Hub,
  ) {}

  get isAgent(): boolean {
    return this.kind !== "daemon";
  }

  /** Marks it as in use, and gives it back its mounts if it was idle. */
  touch(): void {
    this.lastSeen = Date.now();
    if (!this.groups) this.hub.reconciler.wake(this);
  }

  /** The offer only grows, so that clients taking turns do not restart its servers. */
  declare(capabilities: Json): void {
    if (capabilities.text === this.lastDeclared) return;
    this.lastDeclared = detached(capabilities.text);
    const offer = union(this.offer ?? Json.EMPTY, relayed(new Json(this.lastDeclared)));
    if (offer.text === this.offer?.text || offer.text.length > 65_536) return;
    this.offer = offer;
    if (this.groups) this.hub.reconciler.apply(this, this.groups);
  }

  soleClient(): Peer | undefined {
    const [first] = this.listeners;
    return this.clients.size === 1 && !this.hasOtherCallers ? first?.peer : undefined;
  }

  changed(notice?: string): void {
    this.view.invalidate();
    if (!this.notices) setImmediate(() => this.announce());
    this.notices ??= new Set();
    if (notice) this.notices.add(notice);
  }

  /** Why it counts as running; empty if it does not. */
  blockers(): Blocker[] {
    const blocker = (since: number, tool?: string) => ({
      sessionId: this.id,
      tool,
      since: new Date(since).toISOString(),
    });
    const calls = this.calls
      .all()
      .filter(({ parked }) => !parked)
      .map(({ since, target }) => blocker(Date.now() - (performance.now() - since), target.exposed));
    return this.mark ? [blocker(this.mark.since), ...calls] : calls;
  }

  /** Resolves the next time that it may have stopped running. */
  easing(): Promise<void> {
    let wake = () => {};
    this.waiter ??= { promise: new Promise((resolve) => (wake = resolve)), wake };
    return this.waiter.promise;
  }

  eased(): void {
    this.lastSeen = Date.now();
    this.waiter?.wake();
    this.waiter = undefined;
  }

  private announce(): void {
    const passedOn = this.notices ?? [];
    this.notices = undefined;
    this.resources.rebind();
    if (!this.groups) return;
    for (const method of new Set([...passedOn, ...this.view.notices()])) {
      for (const listener of this.listeners) listener.notify(method, Json.EMPTY);
    }
    this.hub.events.emit("mounts", this.isAgent ? { sessionId: this.id } : {});
  }
}
