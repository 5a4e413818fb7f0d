import { rmSync } from "node:fs";
import { join } from "node:path";
import type { SessionConfig } from "../../config/config.js";
import { readFields } from "../../config/file/fields.js";
import type { Declared } from "../../config/file/parse.js";
import type { Runtime } from "../../config/runtime.js";
import { load, store, storedIn } from "../../state/store.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { checker, flag, listOf, mapOf, number, oneOf, open, text, type Valid } from "../../util/schema.js";
import { atOnce, inTurns, type Steps } from "../../util/turns.js";
import { OFF, type Off } from "../policy/switches.js";
import { CALLED } from "./called.js";
import { WANTED } from "./wanted.js";

/** `capabilities` and `info` are JSON text, so that they reach servers as the client wrote them. */
const CLIENT = open(
  {
    version: text,
    capabilities: text,
    info: text,
    level: number,
    narrowing: text,
    subscriptions: listOf(text),
    admin: flag,
  },
  "version",
  "capabilities",
);
const PROBLEM = open({ line: number, column: number, message: text }, "line", "column", "message");
const SESSION = open(
  {
    id: text,
    kind: oneOf("named", "private", "shared"),
    workspace: text,
    located: flag,
    /** The id of the restricted token that opened it. */
    token: text,
    /** Of a `shared` session: its clients' program. Release 0.1.0 stored none, and had one such session for all. */
    program: text,
    /** The programs of its modern clients. */
    programs: listOf(text),
    refusedRoots: listOf(text),
    called: CALLED,
    /** A running mark that has `allowTools`. A restart must not lift it. */
    mark: open({ endsAt: number, allowTools: listOf(text) }, "endsAt", "allowTools"),
    lastSeen: number,
    unloaded: flag,
    transient: flag,
    envNames: listOf(text),
    envIsLent: flag,
    uploads: listOf(open({ name: text, written: {}, problem: PROBLEM }, "name")),
    off: OFF,
    /** The client capabilities. */
    offer: text,
    wanted: WANTED,
    clients: mapOf(CLIENT),
    links: listOf(open({ uri: text, mount: text }, "uri", "mount")),
  },
  "id",
  "kind",
  "located",
  "lastSeen",
  "unloaded",
  "uploads",
  "clients",
  "links",
);

/** A legacy client as it is stored. `narrowing` is the query of its tool filter. `admin`: it came with the admin token. */
export type ClientRecord = Valid<typeof CLIENT>;
export type SessionRecord = Valid<typeof SESSION>;

const checkRecord = checker(SESSION);
const SAVE_MS = 500;
const RETRY_MS = 2000;
/** After so many refusals, the other files wait for the next attempt. */
const MAX_REFUSALS = 16;

/** What a set of mounts is made from, besides the files. */
export interface MountConfig extends SessionConfig {
  /** The session's own switches. */
  off: Off;
  /** `env` came with a request that holds the session, such as a bridge's. */
  envIsLent?: boolean | undefined;
}

interface Saveable {
  readonly id: string;
  /** It holds something that a REST write stored. */
  readonly holdsWrites: boolean;
  toRecord(): SessionRecord;
}

/** A session's config as it is stored. Of `env` only the names are kept. */
export const configToRecord = ({ workspace, unloaded, uploads, env, envIsLent, off, refusedRoots }: MountConfig) => ({
  workspace,
  refusedRoots,
  unloaded,
  envNames: env && Object.keys(env),
  envIsLent,
  uploads: uploads.map(({ name, written, problem }) => ({ name, written, problem })),
  off,
});

export const configFromRecord = ({
  workspace,
  unloaded,
  uploads,
  envNames,
  envIsLent,
  off = [],
  refusedRoots,
}: SessionRecord): MountConfig => ({
  workspace,
  refusedRoots,
  unloaded,
  env: envNames && Object.fromEntries(envNames.map((name) => [name, undefined])),
  envIsLent,
  uploads: uploads.map(readUpload),
  off,
});

function readUpload({ name, written, problem }: SessionRecord["uploads"][number]): Declared {
  try {
    return problem ? { name, written, problem } : { name, written, fields: readFields(written, () => {}) };
  } catch (error) {
    return { name, written, problem: { line: 1, column: 1, message: messageOf(error) } };
  }
}

/** The sessions on disk, one file each. */
export class SessionFiles {
  readonly #folder: string;
  /** The files that cannot be read. They are neither used nor overwritten. */
  readonly #damaged = new Set<string>();
  /** By id: the sessions whose files are out of date. For one that has ended, the file is to be removed. */
  readonly #behind = new Map<string, Saveable | undefined>();
  #cancelFlush: CancelTimer | undefined;
  /** A refusal was logged, and the disk has not taken everything since. */
  #hasLogged = false;

  constructor(private readonly runtime: Runtime) {
    this.#folder = join(runtime.settings.folders.state, "sessions");
  }

  loadAll(restore: (record: SessionRecord) => void): void {
    for (const file of storedIn(this.#folder)) {
      try {
        load(file, (value) => restore(checkRecord(value)));
      } catch (error) {
        this.#damaged.add(file);
        this.runtime.log.error(messageOf(error));
      }
    }
  }

  /** Throws if this session's file was damaged when the daemon started. */
  checkReadable(id: string): void {
    const file = this.#fileOf(id);
    if (this.#damaged.has(file) && load(file, checkRecord))
      throw new Fault("storage_failed", `${file} was repaired; restart the daemon to use it`);
  }

  /** Throws unless the record is written. */
  write(record: SessionRecord, flush = true): void {
    store(this.#fileOf(record.id), record, flush);
    this.#behind.delete(record.id);
  }

  /** Throws unless the session's file is gone. */
  erase(id: string): void {
    const file = this.#fileOf(id);
    try {
      rmSync(file, { force: true });
    } catch (error) {
      throw new Fault("storage_failed", `cannot remove ${file}, so nothing was changed: ${messageOf(error)}`);
    }
    this.#behind.delete(id);
  }

  /** Best-effort save, since a full disk must not stop agents. A write that fails is logged, and tried again. */
  save(session: Saveable): void {
    this.#catchUp(session.id, session);
  }

  saveSoon(session: Saveable): void {
    this.#behind.set(session.id, session);
    this.#flushAfter(SAVE_MS);
  }

  /** Best-effort, as `save` is. */
  remove(id: string): void {
    this.#catchUp(id, undefined);
  }

  /** Makes a last attempt at what is not stored yet. */
  close(): void {
    atOnce(this.#flush());
    this.#cancelFlush?.();
  }

  /** Returns false if the disk refused. */
  #catchUp(id: string, session: Saveable | undefined): boolean {
    try {
      if (session) this.write(session.toRecord(), session.holdsWrites);
      else this.erase(id);
      return true;
    } catch (error) {
      if (!this.#hasLogged) this.runtime.log.error(messageOf(error));
      this.#hasLogged = true;
      // To the back, so that one file which cannot be written holds up no other.
      this.#behind.delete(id);
      this.#behind.set(id, session);
      this.#flushAfter(RETRY_MS);
      return false;
    }
  }

  #flushAfter(ms: number): void {
    this.#cancelFlush ??= this.runtime.clock.after(ms, () => {
      this.#cancelFlush = undefined;
      void inTurns(this.#flush(), this.runtime.clock);
    });
  }

  *#flush(): Steps {
    let refusals = 0;
    // oxlint-disable-next-line unicorn/no-useless-spread -- a refusal moves its session to the map's end
    for (const id of [...this.#behind.keys()]) {
      if (this.#behind.has(id) && !this.#catchUp(id, this.#behind.get(id)) && ++refusals > MAX_REFUSALS) return;
      yield;
    }
    if (!refusals) this.#hasLogged = false;
  }

  #fileOf(id: string): string {
    return join(this.#folder, `${digest(id)}.json`);
  }
}
