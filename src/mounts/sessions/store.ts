import { showLimit } from "../../config/settings.js";
import { type CancelTimer, every } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { digest, randomId } from "../../util/hash.js";
import { atOnce, eachInSteps, inTurns, type Steps } from "../../util/turns.js";
import type { TokenStore } from "../policy/token-store.js";
import type { RestrictedToken } from "../policy/token.js";
import type { CalledServers } from "./called.js";
import { type ClientRecord, type MountConfig, SessionFiles, type SessionRecord } from "./files.js";
import { Session, type SessionParts } from "./session.js";
import { SpareSessions } from "./spare.js";

/** The ids of unnamed sessions start with `~`. No name may, so nobody can join such a session. */
const NAME = /^[^~\p{C}][^\p{C}]{0,199}$/u;
const MAX_CLIENTS = 1000;
const MAX_PROGRAM = 200;
const MAX_ENDED = 1000;
/** How often active sessions are saved, which bounds how far their stored `lastSeen` lags. */
const SAVE_ALL_MS = 3_600_000;

const sharedKey = (workspace = "", program?: string, token?: RestrictedToken) =>
  (token?.id ?? "") + (program === undefined ? workspace : `${workspace}\0${program}`);

/** A restricted token's sessions have ids of their own, so that it cannot take a name which another client uses later. */
const idFor = (name: string, token: RestrictedToken | undefined) => (token ? `~${token.name}:${name}` : name);

function checkName(name: string): void {
  if (!NAME.test(name))
    throw new Fault(
      "invalid_request",
      'a session name has 1 to 200 characters, no control characters and no leading "~"',
    );
}

/** Every session: the store opens, finds and ends them, and lets silent ones go idle. */
export class SessionStore {
  readonly #byId = new Map<string, Session>();
  readonly #byClient = new Map<string, Session>();
  readonly #shared = new Map<string, Session>();
  /** What sessions had called that were ended under a client who will come back, and must then learn what it lost. */
  readonly #calledBefore = new Map<string, CalledServers>();
  readonly #spare = new SpareSessions<Session>();
  readonly #files: SessionFiles;
  readonly #timers: CancelTimer[];

  constructor(
    private readonly parts: SessionParts,
    tokens: TokenStore,
  ) {
    const { clock, settings } = parts.runtime;
    this.#files = new SessionFiles(parts.runtime);
    const tokensById = new Map(tokens.all().map((token) => [token.id, token]));
    this.#files.loadAll((record) => {
      const token = tokensById.get(record.token ?? "");
      if (token || record.token === undefined) this.#add(record, false, token);
      else this.#files.remove(record.id);
    });
    tokens.onEnd((token, reason) => this.#endAllOf(token, reason));
    for (const session of this.all().toSorted((a, b) => (b.silence ?? 0) - (a.silence ?? 0))) this.#spare.seen(session);
    this.#timers = [
      every(clock, Math.min(settings.sessionIdle / 4, 30_000), () => void inTurns(this.#sweep(), clock)),
      every(clock, SAVE_ALL_MS, () => void inTurns(this.#saveActive(), clock)),
    ];
  }

  all(): Session[] {
    return [...this.#byId.values()];
  }

  get(id: string): Session {
    const session = this.#byId.get(id);
    if (session) return session;
    this.#files.checkReadable(id);
    const advice =
      "`patchbay sessions` or GET /api/sessions lists them, and `patchbay mount` or POST /api/mount opens one";
    throw new Fault("unknown_session", `there is no session ${JSON.stringify(id.slice(0, 200))}; ${advice}`);
  }

  /** A legacy client's session, if `token` is the restricted token that opened it, or there is none on either side. */
  ofClient(clientId: string, token: RestrictedToken | undefined): Session | undefined {
    const session = this.#byClient.get(clientId);
    return session?.token === token ? session : undefined;
  }

  /** Throws if no session may have this name. */
  findNamed(name: string, token?: RestrictedToken): Session | undefined {
    checkName(name);
    return this.#byId.get(idFor(name, token));
  }

  /**
   * Returns the session of this name, and opens it if there is none. `workspace` is a real path. `write` is a REST
   * request's change, which is stored before anything else changes. It fixes the workspace, unless the session `awaitsRoot`.
   */
  named(
    name: string,
    workspace: string | undefined,
    write?: Partial<MountConfig>,
    awaitsRoot = false,
    token?: RestrictedToken,
  ): Session {
    const known = this.findNamed(name, token);
    const session = known ?? this.#open(name, token, "named", undefined, false);
    const own = session.config.workspace;
    const isLocating = session.state === "locating";
    if (workspace !== undefined && !isLocating && own !== workspace) {
      const has = own === undefined ? "no workspace" : `the workspace ${own}`;
      throw new Fault(
        "workspace_mismatch",
        `the session ${JSON.stringify(name)} has ${has}; choose another name for ${workspace}`,
      );
    }
    try {
      if (write)
        session.update(
          isLocating && !awaitsRoot
            ? { ...write, workspace: workspace ?? this.parts.runtime.settings.workspace }
            : write,
        );
      else if (workspace !== undefined) session.locate(workspace);
    } catch (error) {
      if (!known) this.end(session);
      throw error;
    }
    return session;
  }

  private(workspace: string | undefined, token?: RestrictedToken): Session {
    return this.#open(`~${randomId(8)}`, token, "private", workspace, workspace !== undefined);
  }

  findShared(
    program: string,
    workspace = this.parts.runtime.settings.workspace,
    token?: RestrictedToken,
  ): Session | undefined {
    return this.#shared.get(sharedKey(workspace, program.slice(0, MAX_PROGRAM), token));
  }

  /** The sessions of every program's unnamed modern clients in a workspace. */
  allShared(workspace: string | undefined, token: RestrictedToken | undefined): Session[] {
    const isHere = (each: Session) =>
      each.program !== undefined && this.findShared(each.program, workspace, token) === each;
    return [...this.#shared.values()].filter(isHere);
  }

  /** The session of one program's unnamed modern clients in a workspace. */
  shared(name: string, workspace = this.parts.runtime.settings.workspace, token?: RestrictedToken): Session {
    const program = name.slice(0, MAX_PROGRAM);
    const known = this.findShared(program, workspace, token);
    if (known) return known;
    // What was stored for all of a workspace's programs goes on holding for each.
    const {
      uploads = [],
      unloaded = false,
      off,
      links = [],
    } = this.#shared.get(sharedKey(workspace, undefined, token))?.toRecord() ?? {};
    const id = `~shared-${digest([workspace, program], 12)}`;
    return this.#open(id, token, "shared", workspace, true, { program, uploads, unloaded, off, links });
  }

  /** Whoever opens a session by REST knows that it is new. */
  forgetEnded(id: string): void {
    this.#calledBefore.delete(id);
  }

  /** Returns the new client's `Mcp-Session-Id`. */
  addClient(session: Session, record: ClientRecord): string {
    const id = randomId();
    const [oldest] = session.clients.records.keys();
    if (oldest && session.clients.records.size >= MAX_CLIENTS) this.removeClient(session, oldest);
    session.clients.records.set(id, record);
    this.#byClient.set(id, session);
    session.save();
    return id;
  }

  removeClient(session: Session, id: string): void {
    this.#byClient.delete(id);
    session.clients.remove(id);
    if (session.kind === "private") this.end(session);
    else session.save();
  }

  /** Like `end`, for a REST request. Throws, and changes nothing, if the session's file cannot be removed. */
  delete(session: Session): void {
    this.#files.erase(session.id);
    this.end(session);
  }

  /** Ends a session for good. Does nothing if it has ended. */
  end(session: Session, reason = "the session was ended"): void {
    if (session.state === "ended") return;
    this.#files.remove(session.id);
    this.#byId.delete(session.id);
    if (session.kind === "shared")
      this.#shared.delete(sharedKey(session.config.workspace, session.program, session.token));
    // A legacy HTTP client learns of the end by a 404. A bridge or a modern client goes on as if nothing had happened.
    const isUnnoticed = session.kind !== "private" && session.isResumable && !session.clients.records.size;
    if (session.isAttached || isUnnoticed) this.#calledBefore.set(session.id, session.called);
    if (this.#calledBefore.size > MAX_ENDED) this.#calledBefore.delete(this.#calledBefore.keys().next().value!);
    for (const clientId of session.clients.records.keys()) this.#byClient.delete(clientId);
    session.end(reason);
    this.#spare.remove(session);
    this.parts.events.emit("session", { sessionId: session.id, state: "ended" });
  }

  /** Ends every session for this run of the daemon. Their files stay, so that the next run resumes them. */
  close(): void {
    for (const cancel of this.#timers) cancel();
    atOnce(this.#saveActive());
    this.#files.close();
    for (const session of this.#byId.values()) session.end("the server was stopped");
  }

  /** Leaves nothing for a later token of the same name. */
  #endAllOf(token: RestrictedToken, reason: string): void {
    for (const session of this.all()) if (session.token === token) this.end(session, reason);
    for (const id of this.#calledBefore.keys()) if (id.startsWith(idFor("", token))) this.forgetEnded(id);
  }

  #saveActive(): Steps {
    return eachInSteps(this.all(), 1, (session) => session.state === "active" && session.save());
  }

  #add(record: SessionRecord, isNew: boolean, token: RestrictedToken | undefined): Session {
    const session = new Session(record, isNew, token, this.#files, this.#spare, this.parts);
    this.#byId.set(session.id, session);
    if (session.kind === "shared") this.#shared.set(sharedKey(record.workspace, record.program, token), session);
    for (const clientId of Object.keys(record.clients)) this.#byClient.set(clientId, session);
    return session;
  }

  #open(
    name: string,
    token: RestrictedToken | undefined,
    kind: Session["kind"],
    workspace: string | undefined,
    located: boolean,
    more?: Partial<SessionRecord>,
  ): Session {
    const id = idFor(name, token);
    this.#files.checkReadable(id);
    this.#makeRoom();
    const record = {
      id,
      kind,
      workspace,
      located,
      lastSeen: Date.now(),
      unloaded: false,
      uploads: [],
      clients: {},
      links: [],
      ...more,
    };
    const session = this.#add(record, true, token);
    this.#spare.seen(session);
    const called = this.#calledBefore.get(id);
    if (called) session.called.takeOver(called);
    this.forgetEnded(id);
    this.parts.runtime.log.debug({ sessionId: id, workspace }, "session opened");
    this.parts.events.emit("session", { sessionId: id, state: "opened" });
    return session;
  }

  #makeRoom(): void {
    const { settings } = this.parts.runtime;
    if (this.#byId.size < settings.maxSessions) return;
    const spare = this.#spare.next();
    if (!spare)
      throw new Fault(
        "limit_reached",
        `there are ${showLimit(settings, "maxSessions")} sessions; end one with DELETE /api/sessions/:id`,
      );
    this.end(spare);
  }

  *#sweep(): Steps {
    const { sessionIdle, sessionKeep } = this.parts.runtime.settings;
    for (const session of this.all()) {
      const { silence = 0, isResumable } = session;
      // Once the store is closed, the files of its ended sessions must stay.
      if (silence <= sessionIdle || session.state === "ended") continue;
      if (silence > sessionIdle + (isResumable ? sessionKeep : 0)) this.end(session);
      else session.deactivate();
      yield;
    }
  }
}
