import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { Fault } from "../util/fault.js";
import { isLoopback } from "../util/hosts.js";
import { isFolder, realPath } from "../util/paths.js";
import { EXAMPLES, readAmount, showAmount, type Unit } from "../util/units.js";

/** Every limit: its unit, default and meaning. Its flag is the name in kebab case. */
export const LIMITS = {
  maxRequest: ["size", "32MiB", "a request to /mcp or /api/call"],
  maxMessage: ["size", "64MiB", "a message from a server"],
  maxConfig: ["size", "1MiB", "a config or .env file"],
  maxUpload: ["size", "256KiB", "an uploaded .mcp.json"],
  maxBacklog: ["size", "16MiB", "unread data waiting for one client stream or one server"],
  maxBuffered: ["size", "512MiB", "all large requests and replies in memory; beyond it, their senders wait"],
  maxDepth: ["count", "512", "JSON nesting"],
  maxSessions: ["count", "10000", "sessions"],
  maxProcesses: ["count", "128", "live server processes"],
  maxStarting: ["count", String(Math.max(4, availableParallelism())), "servers starting at once"],
  maxCalls: ["count", "1024", "calls in flight in one session"],
  startTimeout: ["duration", "60s", "a server's start"],
  secretTimeout: ["duration", "30s", "the command that prints a secret"],
  callTimeout: ["duration", "10m", "a call with no progress"],
  confirmTimeout: ["duration", "2m", "a call's wait for its confirmation"],
  listTimeout: ["duration", "8s", "a list's wait for a server with no cached catalog"],
  catalogAge: ["duration", "1h", "a cached catalog's age before a list has it checked"],
  sessionIdle: ["duration", "30m", "silence before a session gives up its processes"],
  sessionKeep: ["duration", "7d", "how long an idle session stays resumable"],
  drainTimeout: ["duration", "10s", "the wait for calls in flight at shutdown"],
  historySize: ["size", "64MiB", "the call history on disk"],
  historyAge: ["duration", "30d", "how long a call stays in the history"],
} as const satisfies Record<string, readonly [Unit, string, string]>;

export type Limit = keyof typeof LIMITS;

/**
 * The limits whose small values delete stored data, each with its least value. They need a unit, since a 30 that was meant
 * as days would be read as seconds.
 */
const LEAST = new Map([
  ["historySize", "1KiB"],
  ["historyAge", "1s"],
]);

/** How the command of a secret is written. */
export const ONE_WORD_EACH = 'each word is an item of its own, as in ["pass", "show", "notion"]';

/** The flags of `patchbay serve`, in camel case. */
export interface Options extends Partial<Record<Limit, string | number>> {
  host?: string;
  port?: number | string;
  home?: string;
  config?: string;
  workspace?: string;
  trust?: string[];
  toolNames?: string;
  guard?: string;
  globalScope?: string;
  allowHost?: string[];
  auth?: boolean;
  poll?: boolean;
  keepLaunchers?: boolean;
  logLevel?: string;
  auditLog?: string;
  auditArguments?: boolean;
  history?: boolean;
  historyArguments?: boolean;
  historyResults?: boolean;
  /** For each variable, the program and the arguments of a command that prints its value. */
  secrets?: Record<string, string[]>;
  /** The daemon's environment; `process.env` by default. */
  env?: Record<string, string | undefined>;
}

export type Settings = ReturnType<typeof resolveSettings>;

export const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

/** A limit as a refusal names it: "32 MiB (--max-request)". */
export const showLimit = (settings: Settings, limit: Limit): string =>
  `${showAmount(settings[limit], LIMITS[limit][0])} (${flagOf(limit)})`;

export function foldersOf(home: string | undefined): { config: string; state: string; cache: string } {
  if (home) return { config: resolve(home, "config"), state: resolve(home, "state"), cache: resolve(home, "cache") };
  const { config, data, cache } = envPaths("patchbay", { suffix: "" });
  return { config, state: data, cache };
}

type Check = (name: string, value: unknown, valid: boolean, expected: string) => void;

function readLimits(options: Options, check: Check): Record<Limit, number> {
  const limits = Object.entries(LIMITS).map(([name, [unit, fallback]]) => {
    const value: unknown = Reflect.get(options, name) ?? fallback;
    const amount = typeof value === "string" || typeof value === "number" ? readAmount(value, unit) : undefined;
    check(name, value, amount !== undefined, EXAMPLES[unit]);
    const least = LEAST.get(name);
    if (least) {
      const isSafe = /[a-z]/i.test(String(value)) && amount! >= readAmount(least, unit)!;
      check(name, value, isSafe, `written with a unit, such as "${fallback}", and be at least ${least}`);
    }
    return [name, amount];
  });
  return Object.fromEntries(limits);
}

/** Fills in the defaults, and throws for a bad value. `nameOf` says how the error names a setting. */
export function resolveSettings(options: Options, nameOf = flagOf) {
  const check: Check = (name, value, valid, expected) => {
    if (!valid) throw new Fault("invalid_config", `${nameOf(name)} must be ${expected}, not ${JSON.stringify(value)}`);
  };
  const { host = "127.0.0.1", port = 7420, toolNames = "{server}__{tool}", guard = "any" } = options;
  const { auth = true, poll = false, logLevel = "info", globalScope = "session", env = process.env } = options;
  const template = /^(?=.*\{tool\})(?=.*\{(?:server|mount)\})(?:[\w-]|\{(?:server|mount|tool)\})+$/;
  const levels = ["trace", "debug", "info", "warn", "error", "silent"];
  check("port", port, /^\d+$/.test(String(port)) && Number(port) < 65_536, "a port from 0 to 65535");
  check("toolNames", toolNames, template.test(toolNames), "{tool} and {server} or {mount}, joined by A-Z a-z 0-9 _ -");
  check("guard", guard, guard === "any" || guard === "affected", '"any" or "affected"');
  check("globalScope", globalScope, /^(?:session|shared)$/.test(globalScope), '"session" or "shared"');
  check("logLevel", logLevel, levels.includes(logLevel), `one of ${levels.join(", ")}`);
  check("host", host, auth || isLoopback(host), "a loopback address with --no-auth");
  const folders = foldersOf(options.home);
  const folderIn = (name: string, path: string) => {
    if (isFolder(path)) return realPath(path);
    throw new Fault("workspace_not_found", `${nameOf(name)} names ${JSON.stringify(path)}, which is not a folder`);
  };
  const workspace = options.workspace === undefined ? undefined : folderIn("workspace", options.workspace);
  return {
    ...readLimits(options, check),
    host,
    port: Number(port),
    folders,
    config: resolve(options.config ?? join(folders.config, ".mcp.json")),
    workspace,
    trust: (options.trust ?? []).map((path) => folderIn("trust", path)),
    toolNames,
    guard,
    globalScope,
    allowHost: options.allowHost ?? [],
    auth,
    poll,
    keepLaunchers: options.keepLaunchers ?? false,
    logLevel,
    auditLog: options.auditLog && resolve(options.auditLog),
    auditArguments: options.auditArguments ?? false,
    history: options.history ?? true,
    historyArguments: options.historyArguments ?? false,
    historyResults: options.historyResults ?? false,
    secrets: options.secrets ?? {},
    env,
  };
}
