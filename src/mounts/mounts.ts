import { join } from "node:path";
import type { Config, Groups } from "../config/config.js";
import type { Resolved } from "../config/entry.js";
import type { Runtime } from "../config/runtime.js";
import type { Json } from "../protocol/json/json.js";
import { removeDrafts } from "../state/drafts.js";
import type { LoginUsers } from "../transports/oauth/flow.js";
import { loginKey } from "../transports/oauth/logins.js";
import type { ClientNotification } from "../transports/rpc/request.js";
import type { NpxPrograms } from "../transports/stdio/npx/programs.js";
import type { OpenTransport } from "../transports/transport.js";
import { withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { workspaceOf } from "../util/paths.js";
import type { MemoryBudget } from "../util/memory-budget.js";
import { Backlog } from "../util/turns.js";
import { callBuiltin, isBuiltinCall } from "./builtin/tools.js";
import type { CallRequest } from "./calls/call.js";
import { Router } from "./calls/router.js";
import { passNotification } from "./calls/unknown-methods.js";
import { Confirmations } from "./confirmation/confirmations.js";
import type { Events } from "./events.js";
import { Apps } from "./extensions/apps/apps.js";
import { SharedServers } from "./extensions/apps/shared-servers.js";
import { Extensions } from "./extensions/extension.js";
import { Skills } from "./extensions/skills/skills.js";
import { Tasks } from "./extensions/tasks/tasks.js";
import { type Listing, listingOf } from "./listing.js";
import { Pins } from "./policy/pins.js";
import { Switches } from "./policy/switches.js";
import type { TokenStore } from "./policy/token-store.js";
import type { ToolFilter } from "./policy/tool-filter.js";
import { Visibility } from "./policy/visibility.js";
import { Permissions } from "./reconcile/permissions.js";
import { Reconciler } from "./reconcile/reconciler.js";
import type { Registered, Registration } from "./reconcile/registration.js";
import { cannotRegister, Registry } from "./reconcile/registry.js";
import { GuardedWrites } from "./reconcile/writes.js";
import { Admission, type ClientAddress } from "./sessions/admission.js";
import type { MountConfig } from "./sessions/files.js";
import { MountSet } from "./sessions/mount-set.js";
import type { Session } from "./sessions/session.js";
import { SessionStore } from "./sessions/store.js";
import type { Crashes } from "./upstreams/crashes.js";
import { Pool } from "./upstreams/pool.js";
import { Tables } from "./view/table.js";
import type { View } from "./view/view.js";

/** The folders in the state folder that hold stored files. The others hold what servers have written. */
const STORES = ["sessions", "tokens", "logins", "processes", "backups", "bin", "history"];

/** The facade that `server/` and `routes/` use. It puts the parts of this folder together, and none of them imports it. */
export class Mounts {
  readonly sessions: SessionStore;
  readonly writes: GuardedWrites;
  readonly permissions: Permissions;
  readonly confirmations: Confirmations;
  readonly extensions: Extensions;
  /** The global entries, for REST requests that name no session. */
  readonly global: MountSet;
  readonly #reconciler: Reconciler;
  readonly #router: Router;
  readonly #registry: Registry;
  readonly #pool: Pool;
  readonly #admission: Admission;
  #state: "running" | "closing" = "running";

  /** Throws if a stored file is damaged, and has then opened nothing. No server runs before `start`. */
  constructor(
    private readonly config: Config,
    readonly tokens: TokenStore,
    openTransport: OpenTransport,
    readonly events: Events,
    private readonly runtime: Runtime,
    budget: MemoryBudget,
    npx?: NpxPrograms,
  ) {
    const { folders, workspace } = runtime.settings;
    const visibility = new Visibility(new Switches(folders.state), new Pins(folders.state));
    const reconcile: Reconciler["reconcile"] = (...change) => reconciler.reconcile(...change);
    const admits = (folder: string) => config.namedFolders.admits(folder);
    const uriSpaceOf = (view: View) => this.extensions.uriSpaceOf(view);
    const catchUp = (set: MountSet) => reconciler.catchUp(set);
    const announcements = new Backlog((set: MountSet) => set.announce(), runtime);
    const tables = new Tables();
    const parts = { tables, visibility, runtime, events, announcements, reconcile, catchUp, admits, uriSpaceOf };
    this.#pool = new Pool(openTransport, (server) => events.emit("restart", server), runtime, npx);
    this.#registry = new Registry(config);
    const reconciler = (this.#reconciler = new Reconciler(
      this.#registry,
      visibility.switches,
      this.#pool,
      new SharedServers(this.#pool),
      runtime,
    ));
    this.confirmations = new Confirmations(events, runtime);
    this.extensions = new Extensions([new Apps(), new Skills(() => this.#router), new Tasks(events, runtime)]);
    this.#router = new Router(events, runtime, this.confirmations, this.extensions, budget);
    this.global = new MountSet({ workspace, uploads: [], unloaded: true, off: [] }, undefined, parts);
    this.sessions = new SessionStore(parts, tokens);
    this.#admission = new Admission(this.sessions, admits);
    this.writes = new GuardedWrites(this.sessions, reconciler, config, runtime);
    this.permissions = new Permissions(config, visibility, reconciler, this.sessions, runtime.clock);
    config.onChange((folder) => {
      if (this.isClosing) return;
      const sets = reconciler.active.filter((set) => folder === undefined || set.config.workspace === folder);
      reconciler.reconcileAll("a file changed", sets);
    });
  }

  /** Mounts the global entries, and then clears away what earlier daemons have left. */
  start(): void {
    const { settings, clock, log } = this.runtime;
    const { state, cache } = settings.folders;
    const stores = [state, ...STORES.map((name) => join(state, name)), join(cache, "catalogs")];
    this.#reconciler.reconcile("the daemon started", this.global);
    clock.after(0, () => {
      if (this.isClosing) return;
      removeDrafts(stores, log);
      this.#pool.folders.removeLeftovers();
    });
  }

  get isClosing(): boolean {
    return this.#state === "closing";
  }

  /** Throws once shutdown has begun. */
  checkRunning(): void {
    if (this.isClosing) throw new Fault("unavailable", "the daemon is shutting down; try again shortly");
  }

  /** The global mounts, and those of every active session. Call `catchUp` on one before looking at its mounts. */
  get active(): MountSet[] {
    return this.#reconciler.active;
  }

  /** The mounts of the session that a REST request names, or else the global ones. An idle session stays idle. */
  find(sessionId: string | undefined): MountSet {
    const set = sessionId === undefined ? this.global : this.sessions.get(sessionId).mountSet;
    set.catchUp();
    return set;
  }

  /** Like `find`, and makes the session active. */
  use(sessionId: string | undefined): MountSet {
    if (sessionId !== undefined) this.sessions.get(sessionId).activate();
    return this.find(sessionId);
  }

  /** Opens a named session, or gives one a new `env`. A session that is not active stays so. */
  open(
    id: string,
    path: string | undefined,
    write: Pick<MountConfig, "env" | "envIsLent"> | undefined,
    awaitsRoot = false,
  ): Session {
    const session = this.sessions.named(
      id,
      path === undefined ? undefined : workspaceOf(path),
      write,
      awaitsRoot && path === undefined,
    );
    if (session.config.workspace !== undefined) this.permissions.nameFolder(session.config.workspace);
    this.reread(session.mountSet);
    this.#reconciler.reconcile("the session was opened again", session.mountSet);
    return session;
  }

  /** Returns the session of an MCP client, and opens it if need be. Throws if the client's token does not open it. */
  sessionFor(address: ClientAddress, program?: string): Session {
    return this.#admission.sessionFor(address, program);
  }

  /**
   * Notes a request that holds a session, and calls `ended` if the session ends first. Returns the function to call when
   * the request closes, which ends the session unless it is kept or held by another.
   */
  hold(session: Session, keep: boolean, ended: () => void): () => void {
    const detach = session.attach(keep);
    const endWithSession = () => session.state === "ended" && ended();
    this.events.on("session", endWithSession);
    return () => {
      this.events.off("session", endWithSession);
      // A session outlives a shutdown, so that its holder can come back to it.
      if (detach() && !this.isClosing) this.sessions.end(session);
    };
  }

  /** Runs `look` on a session in this workspace that lasts only that long. */
  async visit<T>(workspace: string, look: (set: MountSet) => T | Promise<T>): Promise<T> {
    const session = this.sessions.private(workspace);
    try {
      this.reread(session.mountSet);
      session.activate();
      return await look(session.mountSet);
    } finally {
      this.sessions.end(session);
    }
  }

  /** Reads a set's files again, without waiting for the watcher. */
  reread({ config: { workspace } }: MountSet): void {
    for (const folder of new Set([undefined, workspace])) this.config.reread(folder);
  }

  /** Serves one of `CALL_METHODS`. Never throws: the request is settled once, unless its client cancels it. */
  call(set: MountSet, method: string, params: Json, given: CallRequest): void {
    const request = method === "tools/call" ? this.extensions.wrapCall(set, given) : given;
    if (!isBuiltinCall(method, params) || request.filter.server !== undefined)
      return this.#router.route(set, method, params, request);
    this.#router.settleBy({ set, method, params, caller: request }, callBuiltin(this.#router, set, params, request));
  }

  /** Whether a client's request or notification goes to its one server as it is, since the gateway does not know it. */
  passes(method: string, { server }: ToolFilter): boolean {
    return server !== undefined && this.extensions.isForeign(method);
  }

  /** Serves a request that `passes`, as `call` serves others. */
  pass(set: MountSet, method: string, params: Json, request: CallRequest): void {
    this.#router.pass(set, method, params, request);
  }

  /** Hands on a notification that `passes`. `set` is that of the client's session, which must be active. */
  notify(set: MountSet, sent: ClientNotification, filter: ToolFilter): void {
    passNotification(set, sent, filter);
  }

  /** A set's config as the files have it now. */
  currentGroups(set: MountSet): Groups {
    return this.#reconciler.currentGroups(set);
  }

  listing(set: MountSet): Listing {
    return listingOf(set, this.#reconciler);
  }

  /** Returns the listing once the set's catalogs have loaded. */
  async loadedListing(set: MountSet): Promise<Listing> {
    await set.view.whenLoaded();
    return this.listing(set);
  }

  get crashes(): Crashes {
    return this.#pool.crashes;
  }

  get loginUsers(): LoginUsers {
    const usersOf = (key: string | undefined) => this.#pool.all().filter(({ entry }) => loginKey(entry) === key);
    return {
      stop: (key, fault) => Promise.all(usersOf(key).map((upstream) => upstream.stop(fault))),
      refresh: (key) => {
        for (const upstream of usersOf(key)) upstream.lists.forget();
        if (key !== undefined) this.#pool.catalogs.dropOfLogin(key);
        return Promise.all(usersOf(key).map((upstream) => upstream.refresh()));
      },
    };
  }

  register(registration: Registration): Registered {
    const reconcileAll = (cause: string, revoked?: (entry: Resolved) => boolean) =>
      this.#reconciler.reconcileAll(cause, this.active, revoked && (() => ({ revoked })));
    if (this.isClosing) throw cannotRegister(registration.id, "the gateway is closed");
    const entry = this.#registry.add(registration, this.currentGroups(this.global).global);
    reconcileAll("a server was registered");
    const dispose = () => {
      if (this.#registry.remove(entry)) reconcileAll("its registration was disposed of", (each) => each === entry);
    };
    return { dispose, [Symbol.dispose]: dispose };
  }

  /** Lets calls in flight finish, within `--drain-timeout`, and then stops every server. */
  async close(): Promise<void> {
    const { clock, settings } = this.runtime;
    this.#state = "closing";
    this.confirmations.close();
    const drain = async (set: MountSet) => {
      while (set.runningCalls().length) await set.whenIdle();
    };
    await withTimeout(Promise.all(this.active.map(drain)), settings.drainTimeout, clock);
    const { active } = this;
    this.sessions.close();
    await this.#reconciler.close();
    // What is left waits for a check or a catalog, so no upstream has ended it.
    for (const set of active) set.cancelCalls("the daemon is stopping");
    this.#router.close();
    await this.#registry.close();
  }
}
