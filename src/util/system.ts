// What differs between operating systems. No other module reads `process.platform`. A function takes the system as its
// last parameter, so that a test can hand in another one.
import { existsSync, readdirSync, renameSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { errnoOf } from "./fault.js";

type Variables = Record<string, string | undefined>;

export function systemOf(platform: NodeJS.Platform, env: Variables = process.env) {
  const isWindows = platform === "win32";
  return {
    platform,
    env,
    /** `/proc` tells of processes, and there are pid namespaces. */
    hasProc: platform === "linux",
    /** A process group can be signalled. Without groups, `taskkill` ends a tree, and `ps` is missing. */
    hasGroups: !isWindows,
    /** `/bin/sh` runs scripts. Without it, `cmd` does. */
    hasShell: !isWindows,
    /** A socket has a file, and can be sent to another process. Without that, a named pipe is used. */
    hasUnixSockets: !isWindows,
    /** A local login has a desktop, although no variable says so. */
    hasDesktop: isWindows || platform === "darwin",
    /** What confines a server. Bubblewrap protects a path by a mount, and Seatbelt by a rule for its name. */
    sandbox: platform === "linux" ? "bubblewrap" : platform === "darwin" ? "seatbelt" : undefined,
    /** Where a program is looked for when there is no PATH. */
    defaultPath: isWindows ? "" : "/usr/bin:/bin",
    programEndings: isWindows ? ["", ".exe", ".cmd", ".bat"] : [""],
  };
}

export const SYSTEM = systemOf(process.platform);

/** Whether two names stand for one variable. Windows ignores their case. */
export const isSameVariable = (name: string, other: string, { platform } = SYSTEM): boolean =>
  name === other || (platform === "win32" && name.toUpperCase() === other.toUpperCase());

/** How an environment spells a variable, if it has it. */
export function spellingIn(env: object, name: string, system = SYSTEM): string | undefined {
  if (Object.hasOwn(env, name)) return name;
  return system.platform === "win32" ? Object.keys(env).find((each) => isSameVariable(each, name, system)) : undefined;
}

export const variableIn = (env: Variables, name: string, system = SYSTEM): string | undefined => {
  const spelling = spellingIn(env, name, system);
  return spelling === undefined ? undefined : env[spelling];
};

/** Lays environments over each other. The result has each variable once, and spells the search path `PATH`. */
export function mergeVariables<T>(layers: Record<string, T>[], { platform } = SYSTEM): Record<string, T> {
  const all = layers.flatMap((layer) => Object.entries(layer));
  if (platform !== "win32") return Object.fromEntries(all);
  const latest = new Map(all.map((variable) => [variable[0].toUpperCase(), variable]));
  return Object.fromEntries([...latest].map(([upper, [name, value]]) => [upper === "PATH" ? upper : name, value]));
}

const RENAME_PAUSES_MS = [5, 10, 20, 40, 80, 160, 320];

/** Renames over a file. Windows refuses while a reader or a virus scanner has either open, so there it blocks and retries. */
export function renameOver(from: string, to: string, { platform } = SYSTEM, rename = renameSync): void {
  for (const pause of platform === "win32" ? RENAME_PAUSES_MS : []) {
    try {
      return rename(from, to);
    } catch (error) {
      if (!["EPERM", "EACCES", "EBUSY"].includes(String(errnoOf(error)))) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
    }
  }
  rename(from, to);
}

/** The command that ends these processes and their descendants where there are no groups. */
export const taskkill = (pids: number[], system = SYSTEM): [string, string[]] => [
  join(variableIn(system.env, "SystemRoot", system) ?? "C:\\Windows", "System32", "taskkill.exe"),
  [...pids.flatMap((pid) => ["/pid", String(pid)]), "/t", "/f"],
];

/** A folder for temporary files that is the same whatever a client's variables say, and in memory if possible. */
export const sharedTemp = ({ platform } = SYSTEM): string =>
  platform === "win32" ? tmpdir() : platform === "linux" && existsSync("/dev/shm") ? "/dev/shm" : "/tmp";

export const xdgConfig = ({ env } = SYSTEM): string => env.XDG_CONFIG_HOME || join(homedir(), ".config");

/** Where desktop programs keep a user's settings. */
export function appData(system = SYSTEM): string {
  const { platform, env } = system;
  if (platform === "darwin") return join(homedir(), "Library", "Application Support");
  return platform === "win32" ? (env.APPDATA ?? join(homedir(), "AppData", "Roaming")) : xdgConfig(system);
}

/**
 * A desktop program's file of settings. Windows gives a packaged (MSIX) program a private copy of `appData`. A file there
 * hides the usual one, which the program reads only while it has no copy.
 */
export function appDataFile(program: string, name: string, system = SYSTEM): string {
  const usual = join(appData(system), program, name);
  const packages = join(system.env.LOCALAPPDATA ?? join(homedir(), "AppData", "Local"), "Packages");
  if (system.platform !== "win32" || !existsSync(packages)) return usual;
  const copies = readdirSync(packages)
    .filter((family) => family.startsWith(`${program}_`))
    .map((family) => join(packages, family, "LocalCache", "Roaming", program, name));
  return [...copies, usual].find((file) => existsSync(file)) ?? copies[0] ?? usual;
}

/** The folder in which an administrator keeps a program's settings. `windowsRoot` is the variable that leads there. */
export function systemFolder(
  names: { linux: string; mac?: string; windows?: string; windowsRoot?: "ProgramFiles" },
  { platform, env } = SYSTEM,
): string {
  const { linux, mac = linux, windows = linux, windowsRoot = "ProgramData" } = names;
  if (platform === "darwin") return join("/Library/Application Support", mac);
  return platform === "win32" ? join(env[windowsRoot] ?? "C:\\ProgramData", windows) : join("/etc", linux);
}
