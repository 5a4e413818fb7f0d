import { join } from "node:path";
import type { Logger } from "pino";
import { digest } from "../util/hash.js";
import type { Group, Resolved } from "./entry.js";
import { resolveEntry, type Surroundings } from "./resolve/resolve.js";
import { type Environment, inheritedPart, launcherPart } from "./resolve/environment.js";
import type { Declared } from "./file/parse.js";
import { realPath } from "../util/paths.js";
import type { Settings } from "./settings.js";
import { Source } from "./watch/source.js";
import { type Approvable, fingerprintOf, Trust } from "./trust/trust.js";
import { type Layer, Skip } from "./resolve/variables.js";
import { Watcher } from "./watch/watcher.js";

/** What a session brings to the files. */
export interface SessionConfig {
  workspace: string | undefined;
  /** Stands in for the daemon's environment. After a restart only its names are known. */
  env?: Environment;
  uploads: Declared[];
  unloaded: boolean;
}

type Place = Pick<SessionConfig, "workspace" | "env">;

export interface GroupConfig {
  file?: string;
  error?: string;
  warnings?: string[];
  entries: Resolved[];
}

/** The global file and every workspace file in use: watched, resolved and checked for trust. */
export class Config {
  readonly trust: Trust;
  readonly global: Source;
  /** Called after a file changed: a workspace's, or with `undefined` the global one. */
  onChange: (workspace: string | undefined) => void = () => {};
  isGateway: (url: URL) => boolean = () => false;
  private readonly watcher: Watcher;
  private readonly held = new Map<string, { source: Source; holders: number }>();
  /** Sessions of one workspace share their resolved entries. */
  private readonly memo = new Map<string | undefined, Partial<Record<Group, GroupConfig>>>();

  constructor(
    private readonly settings: Settings,
    private readonly tokens: string[],
    private readonly log: Logger,
  ) {
    this.trust = new Trust(settings);
    this.watcher = new Watcher(settings.poll);
    this.global = this.open(settings.config, undefined);
  }

  /** Watches a workspace until it is released as often. */
  hold(workspace: string): void {
    const held = this.held.get(workspace) ?? { source: this.open(fileOf(workspace), workspace), holders: 0 };
    this.held.set(workspace, held);
    held.holders++;
  }

  release(workspace: string): void {
    const held = this.held.get(workspace);
    if (!held || --held.holders > 0) return;
    held.source.unwatch();
    this.held.delete(workspace);
    this.memo.delete(workspace);
  }

  /** Looks at a workspace's files, or the global ones, without waiting for an event. */
  look(workspace: string | undefined): void {
    const source = workspace === undefined ? this.global : this.held.get(workspace)?.source;
    if (!source?.look()) return;
    this.report(source);
    this.forget(workspace);
    this.onChange(workspace);
  }

  /** Has entries resolved anew: one workspace's, or all. */
  forget(workspace?: string): void {
    if (workspace === undefined) this.memo.clear();
    else this.memo.delete(workspace);
  }

  groups(view: SessionConfig): Record<Group, GroupConfig> {
    const { workspace, env } = view;
    const source = workspace === undefined ? undefined : this.sourceOf(workspace);
    const shared = this.memo.get(workspace) ?? {};
    if (workspace === undefined || this.held.has(workspace)) this.memo.set(workspace, shared);
    const own = env ? {} : shared;
    return {
      global: (shared.global ??= describe(this.global, this.resolve("global", this.global.servers, { workspace }))),
      workspace: source && !view.unloaded ? (own.workspace ??= this.trusted(source, env)) : { entries: [] },
      manual: { entries: view.uploads.length ? this.resolve("manual", view.uploads, view, source) : [] },
    };
  }

  /** A workspace's file as it is now, with what an approval of each entry would cover. */
  approvable(workspace: string): { source: Source; entries: (Declared & Approvable)[]; digest: string } {
    this.look(workspace);
    const source = this.sourceOf(workspace);
    const around = this.surroundings("workspace", { workspace }, source);
    const entries = source.servers.map((declared) => ({ ...declared, fingerprint: fingerprintOf(declared, around) }));
    return { source, entries, digest: digest(entries.map(({ name, fingerprint }) => [name, fingerprint])) };
  }

  close(): void {
    this.watcher.close();
  }

  private sourceOf(workspace: string): Source {
    return this.held.get(workspace)?.source ?? new Source(fileOf(workspace), this.settings);
  }

  private open(file: string, workspace: string | undefined): Source {
    const source = new Source(file, this.settings);
    source.watch(this.watcher, () => this.look(workspace));
    this.report(source);
    return source;
  }

  private report({ error, warnings }: Source): void {
    if (error) this.log.warn(`${error}; the last good entries stay`);
    for (const warning of warnings) this.log.warn(warning);
  }

  private trusted(source: Source, env: Environment | undefined): GroupConfig {
    if (realPath(source.file) === realPath(this.global.file)) return { entries: [] };
    const workspace = source.folder;
    const isTrusted = this.trust.judge(workspace);
    // Approval is of the files alone: a session's `env` comes from an admin.
    const files = this.surroundings("workspace", { workspace }, source);
    const around = this.surroundings("workspace", { workspace, env }, source);
    const skip = new Skip("untrusted", "it is not approved as it is written now", {
      fix: { args: ["trust", workspace] },
    });
    const entries = source.servers.map((declared): Resolved => {
      const entry = { ...resolveEntry(declared, around), fingerprint: fingerprintOf(declared, files) };
      const harmless = "skip" in entry && entry.skip.code === "self";
      return harmless || isTrusted(entry) ? entry : { name: entry.name, group: entry.group, skip };
    });
    return describe(source, entries);
  }

  private resolve(group: Group, servers: Declared[], view: Place, source?: Source): Resolved[] {
    const around = this.surroundings(group, view, source);
    return servers.map((declared) => resolveEntry(declared, around));
  }

  /** What a session's servers inherit from. An `env` that a restart has emptied counts as none. */
  private environmentFor(env: Environment = {}): Environment {
    const { env: own, keepLaunchers } = this.settings;
    if (Object.values(env).every((value) => value === undefined)) return own;
    return keepLaunchers ? { ...inheritedPart(env, true), ...launcherPart(own) } : { PATH: own.PATH, ...env };
  }

  private surroundings(group: Group, view: Place, source?: Source): Surroundings {
    const { workspace, env } = view;
    const layers: Layer[] = [
      ...(env ? [sessionLayer(env)] : []),
      ...(source ? [dotenvLayer(source)] : []),
      dotenvLayer(this.global),
      { name: "the daemon's environment", get: (variable) => valueIn(this.settings.env, variable) },
    ];
    return {
      group,
      folder: (source ?? this.global).folder,
      workspace,
      layers,
      environment: this.environmentFor(env),
      source: source ?? this.global,
      tokens: this.tokens,
      isGateway: this.isGateway,
    };
  }
}

const fileOf = (workspace: string) => join(workspace, ".mcp.json");

export const valueIn = (env: Environment, variable: string) =>
  Object.hasOwn(env, variable) ? env[variable] : undefined;

const describe = ({ file, error, warnings }: Source, entries: Resolved[]): GroupConfig => ({
  file,
  error,
  warnings,
  entries,
});

export const dotenvLayer = (source: Source): Layer => ({
  name: source.dotenv,
  get: (variable) => source.variables(source.dotenv)?.get(variable),
});

/** A value lost in a restart must not fall through to the daemon's, which may name another database. */
const sessionLayer = (env: Environment): Layer => ({
  name: "the session's env",
  get(variable) {
    if (!Object.hasOwn(env, variable) || env[variable] !== undefined) return valueIn(env, variable);
    throw new Skip(
      "missing_variable",
      `${variable} came from the session's env, which a restart forgets; send it again with POST /api/mount`,
    );
  },
});
