import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { digest } from "../util/hash.js";
import { realPath } from "../util/paths.js";
import type { Group, Resolved } from "./entry.js";
import type { Declared } from "./file/parse.js";
import type { Reader, Source } from "./file/reader.js";
import { type Environment, inheritedPart, launcherPart } from "./resolve/environment.js";
import { resolveEntry, type ResolveContext } from "./resolve/resolve.js";
import { dotenvLayer, environmentLayer, sessionLayer, Skip } from "./resolve/variables.js";
import type { Settings } from "./settings.js";
import { type Approvable, fingerprintOf, Trust } from "./trust/trust.js";
import { WatchedFiles } from "./watch/watched-files.js";

/** What a session adds to the config files. */
export interface SessionConfig {
  workspace: string | undefined;
  /** Replaces the daemon's environment. After a restart only its names are known. */
  env?: Environment;
  uploads: Declared[];
  unloaded: boolean;
}

export interface GroupConfig {
  file?: string;
  error?: string;
  warnings?: string[];
  entries: Resolved[];
}

export type Groups = Record<Group, GroupConfig>;

/** One group's resolved entries. The files that `reader` opened are watched while any session holds it. */
interface Resolution {
  group: GroupConfig;
  reader: Reader;
  /** The workspace that a change to those files concerns; `undefined` for the global group. */
  owner: string | undefined;
  key: string;
  holders: number;
}

/** Resolves global, workspace and uploaded entries, checks their trust, and watches the files that they use. */
export class Config {
  readonly trust: Trust;
  readonly #files: WatchedFiles;
  readonly #listeners: ((workspace: string | undefined) => void)[] = [];
  /** The watched sessions, each with the resolutions behind its latest `groups`. */
  readonly #held = new Map<SessionConfig, Resolution[]>();
  /** Held resolutions that a workspace's sessions share. With 20 entries, that saves each new session about 3 ms. */
  readonly #shared = new Map<string, Resolution>();

  constructor(
    private readonly settings: Settings,
    private readonly tokens: string[],
    log: Logger,
    private readonly isGateway: (url: URL) => boolean,
  ) {
    // This throws for a damaged file, so it comes before anything that would have to be closed.
    this.trust = new Trust(settings);
    this.#files = new WatchedFiles(settings, log, (workspace) => {
      if (workspace === undefined) this.invalidate();
      else this.#shared.delete(keyOf("workspace", workspace));
      for (const listener of this.#listeners) listener(workspace);
    });
  }

  /** Calls `listener` after a watched file has changed. With `undefined`, every workspace may be affected. */
  onChange(listener: (workspace: string | undefined) => void): void {
    this.#listeners.push(listener);
  }

  /** From now on, the files behind each `groups(session)` stay watched until the next one, or until `unwatch`. */
  watch(session: SessionConfig): void {
    if (!this.#held.has(session)) this.#held.set(session, []);
  }

  unwatch(session: SessionConfig): void {
    this.#release(this.#held.get(session));
    this.#held.delete(session);
  }

  /** Reads a workspace's watched files again, or the global group's, without waiting for a file event. */
  reread(workspace?: string): void {
    this.#files.reread([workspace]);
  }

  /** Makes the next `groups` resolve every entry anew. Calls no listener. */
  invalidate(): void {
    this.#shared.clear();
  }

  groups(session: SessionConfig): Groups {
    const { workspace, env, uploads, unloaded } = session;
    const previous = this.#held.get(session);
    const held: Resolution[] = [];
    const use = (group: Group, shareable: boolean, resolve: (reader: Reader) => GroupConfig) => {
      const key = keyOf(group, workspace);
      const reader = this.#files.reader();
      const owner = group === "global" ? undefined : workspace;
      const shared = shareable ? this.#shared.get(key) : undefined;
      const resolution = shared ?? { group: resolve(reader), reader, owner, key, holders: 0 };
      if (!previous) return resolution.group;
      if (shareable) this.#shared.set(key, resolution);
      if (resolution.holders++ === 0) this.#files.hold(reader, owner);
      held.push(resolution);
      return resolution.group;
    };
    const groups = {
      global: use("global", true, (reader) => this.#resolveGlobal(reader, workspace)),
      workspace:
        workspace === undefined
          ? { entries: [] }
          : use("workspace", !env && !unloaded, (reader) => this.#resolveWorkspace(reader, workspace, session)),
      manual: uploads.length
        ? use("manual", false, (reader) => this.#resolveUploads(reader, session))
        : { entries: [] },
    };
    if (previous) this.#held.set(session, held);
    // Releasing last keeps a file that is still in use cached, with its last good entries.
    this.#release(previous);
    return groups;
  }

  /** Returns a workspace's file as it is now, with what an approval of each entry would cover. */
  approvable(workspace: string): { source: Source; entries: (Declared & Approvable)[]; digest: string } {
    const read = (reader: Reader) => {
      const context = this.#context("workspace", reader, workspace);
      const source = reader.open(join(workspace, ".mcp.json")).asSource();
      return {
        source,
        entries: source.servers.map((each) => ({ ...each, fingerprint: fingerprintOf(each, context) })),
      };
    };
    // A first pass finds the files involved. Another workspace may hold an outdated copy of one.
    this.reread(workspace);
    const first = this.#files.reader();
    read(first);
    this.#files.reread([...first.opened.keys()].flatMap((path) => this.#files.ownersOf(path)));
    const { source, entries } = read(this.#files.reader());
    return { source, entries, digest: digest(entries.map(({ name, fingerprint }) => [name, fingerprint])) };
  }

  close(): void {
    this.#files.close();
  }

  #release(resolutions: Resolution[] = []): void {
    for (const resolution of resolutions) {
      if (--resolution.holders > 0) continue;
      this.#files.release(resolution.reader, resolution.owner);
      if (this.#shared.get(resolution.key) === resolution) this.#shared.delete(resolution.key);
    }
  }

  #resolveGlobal(reader: Reader, workspace: string | undefined): GroupConfig {
    const { servers, ...source } = reader.open(this.settings.config).asSource();
    const context = this.#context("global", reader, workspace);
    return { ...source, entries: servers.map((declared) => resolveEntry(declared, context)) };
  }

  #resolveWorkspace(reader: Reader, workspace: string, { env, unloaded }: SessionConfig): GroupConfig {
    // The file of an unloaded workspace stays open, so that it keeps its last good entries.
    const { servers, ...source } = reader.open(join(workspace, ".mcp.json")).asSource();
    if (unloaded || realPath(source.file) === realPath(this.settings.config)) return { entries: [] };
    const isTrusted = this.trust.judge(workspace);
    // An approval covers the files alone, because a session's `env` comes from an admin.
    const filesAlone = this.#context("workspace", reader, workspace);
    const context = this.#context("workspace", reader, workspace, env);
    const fix = { args: ["trust", workspace] };
    const skip = new Skip("untrusted", "it is not approved as it is written now", { fix });
    const entries = servers.map((declared): Resolved => {
      const entry = { ...resolveEntry(declared, context), fingerprint: fingerprintOf(declared, filesAlone) };
      const harmless = "skip" in entry && entry.skip.code === "self";
      return harmless || isTrusted(entry) ? entry : { name: entry.name, group: entry.group, skip };
    });
    return { ...source, entries };
  }

  #resolveUploads(reader: Reader, { workspace, env, uploads }: SessionConfig): GroupConfig {
    const context = this.#context("manual", reader, workspace, env);
    return { entries: uploads.map((declared) => resolveEntry(declared, context)) };
  }

  /** The environment that a session's servers inherit from. An `env` that a restart has emptied counts as none. */
  #inheritable(env: Environment = {}): Environment {
    const { env: own, keepLaunchers } = this.settings;
    if (Object.values(env).every((value) => value === undefined)) return own;
    return keepLaunchers ? { ...inheritedPart(env, true), ...launcherPart(own) } : { PATH: own.PATH, ...env };
  }

  #context(group: Group, reader: Reader, workspace: string | undefined, env?: Environment): ResolveContext {
    const globalFolder = dirname(this.settings.config);
    const ownFolder = group === "global" ? undefined : workspace;
    return {
      group,
      folder: ownFolder ?? globalFolder,
      workspace,
      layers: [
        ...(env ? [sessionLayer(env)] : []),
        ...(ownFolder ? [dotenvLayer(reader, ownFolder)] : []),
        dotenvLayer(reader, globalFolder),
        environmentLayer("the daemon's environment", this.settings.env),
      ],
      environment: this.#inheritable(env),
      reader,
      tokens: this.tokens,
      isGateway: this.isGateway,
    };
  }
}

const keyOf = (group: Group, workspace = "") => `${group} ${workspace}`;
