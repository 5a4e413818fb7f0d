import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { digest, randomId } from "../util/hash.js";
import { realFolder } from "../util/paths.js";
import { showLimit } from "../config/settings.js";
import { load, store, storedIn } from "../state/store.js";
import { Fault, messageOf } from "../util/fault.js";
import type { Hub } from "./hub.js";
import { checkRecord, type ClientRecord, fromRecord, type Stored, toRecord } from "./records.js";
import { Session, type SessionKind } from "./session.js";

/** The ids of unnamed sessions start with `~`, and no name may, so none can be joined. */
const NAME = /^[^~\p{C}][^\p{C}]{0,199}$/u;
const MAX_CLIENTS = 1000;
const SAVE_MS = 500;
/** How far a busy session's stored `lastSeen` may lag. */
const SEEN_MS = 3_600_000;

export function workspaceOf(path: string): string {
  if (isAbsolute(path)) return realFolder(path);
  throw new Fault("workspace_not_found", `the workspace must be an absolute path, not ${JSON.stringify(path)}`);
}

/** Every session: made, found, stored, put to rest and forgotten. */
export class Sessions {
  private readonly byId = new Map<string, Session>();
  private readonly byClient = new Map<string, Session>();
  /** Stored sessions that cannot be read, by file. They are neither used nor overwritten. */
  private readonly damaged = new Set<string>();
  private readonly unsaved = new Set<Session>();
  private readonly folder: string;
  private readonly timers: NodeJS.Timeout[];

  constructor(private readonly hub: Hub) {
    const { folders, sessionIdle } = hub.settings;
    this.folder = join(folders.state, "sessions");
    for (const file of storedIn(this.folder)) {
      try {
        const session = load(file, (value) => fromRecord(checkRecord(value), hub));
        if (session) this.register(session);
      } catch (error) {
        this.damaged.add(file);
        hub.log.error(messageOf(error));
      }
    }
    const saveAll = () => this.all().forEach((session) => session.groups && this.saveSoon(session));
    this.timers = [
      setInterval(() => this.sweep(), Math.min(sessionIdle / 4, 30_000)).unref(),
      setInterval(saveAll, SEEN_MS).unref(),
    ];
  }

  all(): Session[] {
    return [...this.byId.values()];
  }

  get(id: string): Session {
    const session = this.byId.get(id);
    if (session) return session;
    this.checkReadable(id);
    throw new Fault(
      "unknown_session",
      `there is no session ${JSON.stringify(id.slice(0, 200))}; GET /api/sessions lists them, and POST /api/mount opens one`,
    );
  }

  ofClient(clientId: string): Session | undefined {
    return this.byClient.get(clientId);
  }

  /**
   * The session of this name, made if new. `workspace` is a real path. With `promised`, a REST write, it is stored before
   * anything changes.
   */
  named(id: string, workspace: string | undefined, promised?: Stored): Session {
    if (!NAME.test(id)) {
      throw new Fault(
        "invalid_request",
        'a session name has 1 to 200 characters, no control characters and no leading "~"',
      );
    }
    const known = this.byId.get(id);
    if (workspace !== undefined && known?.located && known.workspace !== workspace) {
      const has = known.workspace === undefined ? "no workspace" : `the workspace ${known.workspace}`;
      throw new Fault(
        "workspace_mismatch",
        `the session ${JSON.stringify(id)} has ${has}; choose another name for ${workspace}`,
      );
    }
    const session = known ?? this.create(id, "named", { located: false });
    try {
      if (promised)
        this.update(session, {
          ...promised,
          ...(!session.located && { workspace: workspace ?? this.hub.settings.workspace, located: true }),
        });
      else if (workspace !== undefined) this.locate(session, workspace);
    } catch (error) {
      if (!known) this.end(session);
      throw error;
    }
    return session;
  }

  private(workspace: string | undefined): Session {
    return this.create(`~${randomId(8)}`, "private", { workspace, located: workspace !== undefined });
  }

  shared(workspace: string | undefined): Session {
    const id = `~shared-${digest(workspace ?? "", 12)}`;
    return this.byId.get(id) ?? this.create(id, "shared", { workspace });
  }

  /** Fixes the workspace of a session that has none yet. */
  locate(session: Session, workspace = this.hub.settings.workspace): void {
    if (session.located) return;
    Object.assign(session, { workspace, located: true });
    this.saveQuietly(session);
  }

  /** Stores a change, and only then makes it. */
  update(session: Session, change: Stored): void {
    store(this.fileOf(session.id), toRecord(session, change));
    Object.assign(session, change);
  }

  /** Returns the new client's `Mcp-Session-Id`. */
  addClient(session: Session, client: ClientRecord): string {
    const id = randomId();
    const [oldest] = session.clients.keys();
    if (oldest && session.clients.size >= MAX_CLIENTS) this.removeClient(session, oldest);
    session.clients.set(id, client);
    this.byClient.set(id, session);
    this.saveQuietly(session);
    return id;
  }

  removeClient(session: Session, id: string): void {
    session.clients.delete(id);
    this.byClient.delete(id);
    for (const listener of session.listeners) if (listener.clientId === id) listener.close();
    if (session.kind === "private") this.end(session);
    else this.saveQuietly(session);
  }

  end(session: Session): void {
    rmSync(this.fileOf(session.id), { force: true });
    session.ended = true;
    this.byId.delete(session.id);
    for (const clientId of session.clients.keys()) this.byClient.delete(clientId);
    for (const call of session.calls.all()) call.settle(new Fault("cancelled", "the session was ended"));
    for (const listener of session.listeners) listener.close();
    this.hub.guard.mark(session, false);
    this.hub.reconciler.rest(session);
    this.hub.events.emit("session", { sessionId: session.id, state: "ended" });
  }

  saveSoon(session: Session): void {
    if (!this.unsaved.size) setTimeout(() => this.saveUnsaved(), SAVE_MS).unref();
    this.unsaved.add(session);
  }

  /** For what no client was promised: a full disk must not stop agents from working. */
  saveQuietly(session: Session): void {
    this.unsaved.delete(session);
    if (session.ended || !session.isAgent) return;
    try {
      store(this.fileOf(session.id), toRecord(session), holdsWrites(session));
    } catch (error) {
      this.hub.log.error(messageOf(error));
    }
  }

  close(): void {
    for (const timer of this.timers) clearInterval(timer);
    for (const session of this.byId.values()) {
      if (session.streams) session.lastSeen = Date.now();
      if (session.groups) this.unsaved.add(session);
    }
    this.saveUnsaved();
    for (const session of this.byId.values()) session.ended = true;
  }

  private saveUnsaved(): void {
    for (const session of this.unsaved) this.saveQuietly(session);
  }

  private create(id: string, kind: SessionKind, initial: Stored): Session {
    this.checkReadable(id);
    this.makeRoom();
    const session = Object.assign(new Session(id, kind, this.hub), initial);
    this.register(session);
    this.hub.log.debug({ sessionId: id, workspace: session.workspace }, "session opened");
    this.hub.events.emit("session", { sessionId: id, state: "opened" });
    return session;
  }

  private register(session: Session): void {
    this.byId.set(session.id, session);
    for (const clientId of session.clients.keys()) this.byClient.set(clientId, session);
  }

  private checkReadable(id: string): void {
    const file = this.fileOf(id);
    if (this.damaged.has(file) && load(file, checkRecord))
      throw new Fault("storage_failed", `${file} was repaired; restart the daemon to use it`);
  }

  private makeRoom(): void {
    const { settings } = this.hub;
    if (this.byId.size < settings.maxSessions) return;
    let oldest: Session | undefined;
    for (const session of this.byId.values()) {
      const spare = session.kind !== "named" && isQuiet(session) && !holdsWrites(session);
      if (spare && session.lastSeen < (oldest?.lastSeen ?? Infinity)) oldest = session;
    }
    if (!oldest)
      throw new Fault(
        "limit_reached",
        `there are ${showLimit(settings, "maxSessions")} sessions; end one with DELETE /api/sessions/:id`,
      );
    this.end(oldest);
  }

  private sweep(): void {
    const { settings, reconciler } = this.hub;
    for (const session of this.byId.values()) {
      const silence = isQuiet(session) ? Date.now() - session.lastSeen : 0;
      const keep = session.transient && !session.holders ? 0 : settings.sessionKeep;
      if (silence > settings.sessionIdle + keep) this.end(session);
      else if (silence > settings.sessionIdle && session.groups) {
        reconciler.rest(session);
        this.saveSoon(session);
        this.hub.events.emit("session", { sessionId: session.id, state: "idle" });
      }
    }
  }

  private fileOf(id: string): string {
    return join(this.folder, `${digest(id)}.json`);
  }
}

const holdsWrites = ({ uploads, unloaded, off }: Session) => uploads.length > 0 || unloaded || off.length > 0;
const isQuiet = ({ streams, calls, mark }: Session) => !streams && !calls.size && !mark;
