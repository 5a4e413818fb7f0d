import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { digest } from "../util/hash.js";
import { realPath } from "../util/paths.js";
import type { Group, Resolved, Skipped } from "./entry.js";
import { hasServer, isRecord } from "./file/fields.js";
import type { Declared } from "./file/parse.js";
import type { CachedFile, Reader, Source } from "./file/reader.js";
import { isBridge } from "./resolve/command.js";
import type { Environment } from "./resolve/environment.js";
import { type ResolveContext, resolveEntry } from "./resolve/resolve.js";
import { dotenvLayer, environmentLayer, secretLayers, sessionLayer, Skip } from "./resolve/variables.js";
import type { HoldsToken } from "./secrets/mask.js";
import { Secrets } from "./secrets/secrets.js";
import type { Settings } from "./settings.js";
import { fingerprintOf, type Version, versionOf } from "./trust/approval.js";
import { bounded } from "./trust/expansion.js";
import { guardsOf } from "./trust/guards.js";
import { NamedFolders, unnamedFolder } from "./trust/named-folders.js";
import { Trust } from "./trust/trust.js";
import { WatchedFiles } from "./watch/watched-files.js";
import { nearestWith } from "./workspace.js";

/** What a session adds to the config files. */
export interface SessionConfig {
  workspace: string | undefined;
  /** Replaces the daemon's environment. After a restart only its names are known. */
  env?: Environment;
  uploads: Declared[];
  unloaded: boolean;
  /** The roots that its clients gave, and that their token does not open. */
  refusedRoots?: string[] | undefined;
}

export interface GroupConfig {
  file?: string;
  error?: string;
  warnings?: string[];
  /** Of the workspace group: the folder is trusted, with every entry that its file has now. */
  trusted?: boolean;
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
  readonly namedFolders: NamedFolders;
  readonly #files: WatchedFiles;
  readonly #secrets: Secrets;
  readonly #listeners: ((workspace: string | undefined) => void)[] = [];
  /** The watched sessions, each with the resolutions behind its latest `groups`. */
  readonly #held = new Map<SessionConfig, Resolution[]>();
  /** Held resolutions that a workspace's sessions share. With 20 entries, that saves each new session about 3 ms. */
  readonly #shared = new Map<string, Resolution>();

  constructor(
    readonly settings: Settings,
    private readonly holdsToken: HoldsToken,
    log: Logger,
    private readonly isGateway: (url: URL) => boolean,
  ) {
    // These throw for a damaged file, so they come before anything that would have to be closed.
    this.trust = new Trust(settings, log);
    this.namedFolders = new NamedFolders(settings, this.trust, log);
    this.#secrets = new Secrets(settings, holdsToken);
    this.#files = new WatchedFiles(settings, log, (workspace) => {
      this.invalidate(workspace === undefined ? undefined : [workspace]);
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

  /** Makes the next `groups` resolve the entries of these workspaces anew, or else every entry. Calls no listener. */
  invalidate(workspaces?: Iterable<string>): void {
    if (!workspaces) this.#shared.clear();
    for (const workspace of workspaces ?? []) this.#shared.delete(keyOf("workspace", workspace));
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
      global: use("global", !env, (reader) => this.#resolveGlobal(reader, session)),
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
    return withRefusals(groups, session);
  }

  /** Returns a workspace's file as it is now, with what an approval of each entry would cover. */
  approvable(workspace: string): { source: Source; entries: (Declared & Version)[]; digest: string } {
    const read = (reader: Reader) => {
      const context = this.#context("workspace", reader, workspace);
      return { context, source: bounded(reader.open(join(workspace, ".mcp.json")).asSource(), context) };
    };
    // A first pass finds the files involved. Another workspace may hold an outdated copy of one.
    this.reread(workspace);
    const first = this.#files.reader();
    const before = read(first);
    for (const each of before.source.servers) fingerprintOf(each, before.context);
    this.#files.reread([...first.opened.keys()].flatMap((path) => this.#files.ownersOf(path)));
    const { source, context } = read(this.#files.reader());
    const entries = source.servers.map((each) => ({ ...each, ...versionOf(each, context) }));
    return {
      source,
      entries,
      digest: digest(entries.map(({ name, fingerprint, guards }) => [name, fingerprint, guards])),
    };
  }

  /** The entries of the global file, as they are written. */
  globalServers(): Declared[] {
    return this.#files.reader().open(this.settings.config).asSource().servers;
  }

  close(): void {
    this.#files.close();
    this.#secrets.close();
  }

  #release(resolutions: Resolution[] = []): void {
    for (const resolution of resolutions) {
      if (--resolution.holders > 0) continue;
      this.#files.release(resolution.reader, resolution.owner);
      if (this.#shared.get(resolution.key) === resolution) this.#shared.delete(resolution.key);
    }
  }

  #resolveGlobal(reader: Reader, { workspace, env }: SessionConfig): GroupConfig {
    const { servers, ...source } = reader.open(this.settings.config).asSource();
    const context = this.#context("global", reader, workspace, env);
    return { ...source, entries: servers.map((declared) => resolveEntry(declared, context)) };
  }

  #resolveWorkspace(reader: Reader, workspace: string, { env, unloaded }: SessionConfig): GroupConfig {
    // The file of an unloaded workspace stays open, so that it keeps its last good entries.
    const file = reader.open(join(workspace, ".mcp.json"));
    const context = this.#context("workspace", reader, workspace, env);
    // An approval covers the files alone, because a session's `env` comes from an admin.
    const filesAlone = this.#context("workspace", reader, workspace);
    // The user wrote these in the global file, so they need no approval.
    const personal = reader
      .open(this.settings.config)
      .serversFor(workspace)
      .map((each) => resolveEntry(each, context));
    if (realPath(file.path) === realPath(this.settings.config)) return { entries: personal, trusted: true };
    const { servers, ...source } = bounded(file.asSource(), filesAlone);
    for (const declared of this.trust.hasOlderApprovals(workspace) ? servers : [])
      this.trust.migrate(workspace, versionOf(declared, filesAlone));
    const isApproved = this.trust.judge(workspace);
    const fix = { args: ["trust", workspace] };
    const skip = new Skip("untrusted", "it is not approved as it is written now", { fix });
    const entries = servers.map((declared): Resolved => {
      const { name, fields } = declared;
      if (fields && (!hasServer(fields) || isGateway(declared, context))) return resolveEntry(declared, context);
      const approvable = isApproved && {
        name,
        fingerprint: fingerprintOf(declared, filesAlone),
        guards: guardsOf(fields),
      };
      if (approvable && isApproved(approvable)) return { ...resolveEntry(declared, context), approvable };
      const { prefix } = isRecord(declared.written) ? declared.written : {};
      // An entry that is not approved is not resolved, so it opens no file that it names.
      return { name, group: "workspace", skip, prefix: typeof prefix === "string" ? prefix : undefined };
    });
    // A subfolder of a repository that has no file is a workspace of its own, but no other project.
    const isKnown = isApproved ?? (!servers.length && this.trust.judge(nearestWith(workspace, ".git") ?? workspace));
    const trusted = Boolean(isKnown) && !entries.some((entry) => "skip" in entry && entry.skip === skip);
    if (unloaded) return { entries: [], trusted };
    // With no servers, a warning can only be that their container is misspelt.
    const unread = source.error ?? (servers.length ? undefined : source.warnings[0]);
    const ofFile = [...entries, ...(unread ? this.#namesakesIn(file, reader, unread) : [])];
    const isReplaced = ({ name }: Resolved) => personal.some((entry) => entry.name === name);
    return { ...source, trusted, entries: [...ofFile.filter((entry) => !isReplaced(entry)), ...personal] };
  }

  /** A broken file hides the global servers that it seems to name, although their entries in it could not be read. */
  #namesakesIn(file: CachedFile, reader: Reader, error: string): Skipped[] {
    const { servers } = file.asSource();
    return reader
      .open(this.settings.config)
      .asSource()
      .servers.filter(({ name, fields }) => file.mentions(name) || (fields?.prefix && file.mentions(fields.prefix)))
      .filter(({ name }) => !servers.some((own) => own.name === name))
      .map(({ name }) => ({ name, group: "workspace", skip: new Skip("invalid", error) }));
  }

  #resolveUploads(reader: Reader, { workspace, env, uploads }: SessionConfig): GroupConfig {
    const context = this.#context("manual", reader, workspace, env);
    return { entries: uploads.map((declared) => resolveEntry(declared, context)) };
  }

  #context(group: Group, reader: Reader, workspace: string | undefined, env?: Environment): ResolveContext {
    const globalFolder = dirname(this.settings.config);
    const ownFolder = group === "global" ? undefined : workspace;
    return {
      settings: this.settings,
      group,
      folder: ownFolder ?? globalFolder,
      workspace,
      layers: [
        ...(env ? [sessionLayer(env)] : []),
        ...(ownFolder ? [dotenvLayer(reader, ownFolder)] : []),
        ...secretLayers(this.#secrets.byName),
        dotenvLayer(reader, globalFolder),
        ...(env ? [] : [environmentLayer("the daemon's environment", this.settings.env)]),
      ],
      environments: { daemon: this.settings.env, session: env },
      reader,
      holdsToken: this.holdsToken,
      isGateway: this.isGateway,
    };
  }
}

/** Whether an entry leads back to this gateway. Only its command or its URL is looked at. */
function isGateway({ name, fields = {} }: Declared, context: ResolveContext): boolean {
  if (fields.command) return isBridge(fields, context.folder);
  if (fields.module) return false;
  const entry = resolveEntry({ name, written: undefined, fields: { url: fields.url } }, context);
  return "skip" in entry && entry.skip.code === "self";
}

/** A client whose folder was refused must not be served as if it had none: the global `db` is not that folder's. */
function withRefusals(groups: Groups, { workspace, refusedRoots: [root] = [] }: SessionConfig): Groups {
  if (root === undefined || workspace !== undefined) return groups;
  const { reason, details } = unnamedFolder(root);
  const skip = new Skip("refused_root", reason, { fix: details.fix });
  const entries = groups.global.entries.map(({ name, group }) => ({ name, group, skip }));
  return { ...groups, global: { ...groups.global, entries } };
}

const keyOf = (group: Group, workspace = "") => `${group} ${workspace}`;
