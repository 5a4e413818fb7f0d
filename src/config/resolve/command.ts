import { existsSync } from "node:fs";
import { basename, delimiter, isAbsolute, join, resolve } from "node:path";
import { isFolder, stampOf } from "../../util/paths.js";
import { SYSTEM } from "../../util/system.js";
import type { Fields } from "../file/fields.js";

const WORD = /(?:"[^"]*"|'[^']*'|\S)+/g;

/**
 * Splits a command at spaces outside quotes, unless the whole command names a file. Variables are expanded after
 * splitting, so that a value stays one word.
 */
export function commandWords(command: string, folder: string, expand: (text: string) => string): string[] {
  const whole = expand(command.trim());
  if (!/\s/.test(whole) || stampOf(resolve(folder, whole))) return [whole];
  const guarded = command.replace(/\$\{[^}]*(\})?/g, (reference, closed) =>
    closed ? reference.replaceAll(" ", "\0") : reference,
  );
  return (guarded.match(WORD) ?? []).map((word) =>
    expand(word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2").replaceAll("\0", " ")),
  );
}

/** `cmd /c npx …` is how Windows users must write `npx …`. */
export function withoutCmd(words: string[], folder: string): string[] {
  const [shell = "", flag = "", command, ...args] = words;
  if (!SYSTEM.hasShell || !/^cmd(?:\.exe)?$/i.test(shell) || !/^\/c$/i.test(flag) || !command) return words;
  return [...commandWords(command, folder, String), ...args];
}

export const isNpx = (command: string): boolean => /^npx(?:\.cmd|\.exe)?$/i.test(basename(command));

/** Whether an entry, as written, runs `patchbay connect`. */
export function isBridge({ command = "", args = [] }: Fields, folder: string): boolean {
  const words = [...commandWords(command, folder, String), ...args.map(String)];
  const runner = words[words.indexOf("connect") - 1] ?? "";
  return /^(?:mcp-)?patchbay(?:\.cmd|\.mjs|@.*)?$/.test(basename(runner)) || /dist[\\/]cli[\\/]main\.js$/.test(runner);
}

/** The file that a command runs, if there is one. A relative folder of `path` starts at `cwd`. */
export function findProgram(command: string, path = "", cwd = ""): string | undefined {
  const places = /[\\/]/.test(command)
    ? [command]
    : path.split(delimiter).map((folder) => resolve(cwd, folder, command));
  return places.flatMap((place) => SYSTEM.programEndings.map((ending) => place + ending)).find(stampOf);
}

const FLAG = /^-[\w-]+=/;

/** The path that an argument names if it names one, also in the form `--flag=PATH`. */
export const argumentPath = (arg: string, cwd: string): string => resolve(cwd, arg.replace(FLAG, ""));

/** Makes a word absolute if it names something in `folder`, so that it keeps that meaning wherever the server runs. */
export function anchored(word: string, folder: string): string {
  const name = word.replace(FLAG, "");
  const path = resolve(folder, name);
  // The `.env` there holds every server's secrets, and an entry that names `.env` means its project's.
  if (isAbsolute(name) || path === folder || path === join(folder, ".env") || !existsSync(path)) return word;
  return word.slice(0, word.length - name.length) + path;
}

const PATH_FLAG = /^-(?:C|[\w-]*(?:dir|directory|folder|path|root|repo|repository|project|prefix|cwd|file|config))=?$/i;

/**
 * Anchors the arguments that are paths. A plain word may be a subcommand or a user's name that a folder happens to have
 * too. So it counts as that folder only after a flag for a path or, in the gateway's own config folder, where neither
 * a subcommand nor a flag's value stands.
 */
export function anchoredArguments(args: string[], folder: string, isConfigFolder: boolean): string[] {
  return args.map((arg, index) => {
    const flag = FLAG.exec(arg)?.[0] ?? args[index - 1]?.match(/^-[^=]*$/)?.[0];
    // After `-m` comes the name of a Python module.
    if (flag === "-m") return arg;
    const isPlainFolder = /^[\w-]+$/.test(arg.replace(FLAG, "")) && isFolder(argumentPath(arg, folder));
    const isMeant = flag ? PATH_FLAG.test(flag) : isConfigFolder && index > 0 && args[index - 1] !== "run";
    return isPlainFolder && !isMeant ? arg : anchored(arg, folder);
  });
}
