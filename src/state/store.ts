import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isPassing, isUnwritable } from "../util/errno.js";
import { errnoOf, Fault, messageOf } from "../util/fault.js";
import { makeFolder } from "../util/folders.js";
import { renameOver } from "../util/system.js";
import { atOnce, type Steps } from "../util/turns.js";
import { discard } from "./live-files.js";

export const FORMAT = 1;

/** Replaces a file whole or not at all. With `flush`, it is on the disk itself when this returns. */
export const writeAtomically = (file: string, content: string, { mode = 0o600, flush = true } = {}): void =>
  atOnce(writeInSteps(file, [content], { mode, flush }));

/** Writes one piece a step. If the steps are ended early, the file stays as it was. */
function* writeInSteps(
  file: string,
  [first = "", ...more]: string[],
  options: { mode: number; flush: boolean },
): Steps {
  let draft: string | undefined = `${file}.${process.pid}.tmp`;
  try {
    makeFolder(dirname(file));
    writeFileSync(draft, first, options);
    for (const piece of more) {
      yield;
      appendFileSync(draft, piece, options);
    }
    renameOver(draft, file);
    draft = undefined;
  } catch (error) {
    const fault = new Fault("storage_failed", `cannot write ${file}, so nothing was changed: ${messageOf(error)}`);
    throw Object.assign(fault, { cause: error });
  } finally {
    if (draft) discard(draft);
  }
}

const textOf = (value: object) => JSON.stringify({ version: FORMAT, ...value });

/** Stores an object, private to the user and marked with the format's version. */
export const store = (file: string, value: object, flush = true): void =>
  writeAtomically(file, textOf(value), { flush });

/**
 * Like `store`, without a flush, for a value that is too large to serialise at once. Each of `more` is JSON on a line of
 * its own.
 */
export const storeLines = (file: string, first: object, more: string[]): Steps =>
  writeInSteps(file, [textOf(first), ...more.map((line) => `\n${line}`)], { mode: 0o600, flush: false });

/** Writes a longer value over a small stored one. The file stays the same one, and a kill cannot split the one write. */
export const extend = (file: string, value: object): void => writeFileSync(file, textOf(value), { flag: "r+" });

/**
 * Reads what `store` wrote, if the file exists. Throws `storage_failed` for one that is damaged or of a later format, and
 * `unavailable` for one that may be readable a moment later.
 */
export const load = <T>(file: string, check: (value: object) => T): T | undefined =>
  reading(file, () => check(versioned(readFileSync(file, "utf8"))));

/** Like `load`, for what `storeLines` wrote. Each of `more` parses one further line, and throws as `load` does. */
export function loadLines<T>(
  file: string,
  check: (first: object) => T,
): { first: T; more: (() => unknown)[] } | undefined {
  return reading(file, () => {
    const bytes = readFileSync(file);
    const lines: Buffer[] = [];
    for (let start = 0; start < bytes.length; start += lines.at(-1)!.length + 1) {
      const end = bytes.indexOf("\n", start);
      lines.push(bytes.subarray(start, end < 0 ? undefined : end));
    }
    const more = lines.slice(1).map((line) => () => reading<unknown>(file, () => JSON.parse(line.toString())));
    return { first: check(versioned(lines[0]?.toString() ?? "")), more };
  });
}

function versioned(text: string): object {
  const { version, ...value }: { version?: unknown } = JSON.parse(text);
  if (version !== FORMAT) throw new Error(`its format version is ${String(version)}, and this release reads ${FORMAT}`);
  return value;
}

function reading<T>(file: string, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    if (error instanceof Fault && error.code === "unavailable") throw error;
    if (isPassing(error)) throw new Fault("unavailable", `cannot read ${file} just now: ${messageOf(error)}`);
    // A syntax error would quote the file, which may hold secrets.
    const reason = error instanceof SyntaxError ? "it is not valid JSON" : messageOf(error);
    throw new Fault("storage_failed", `cannot read ${file}: ${reason}. It was left as it is; repair or remove it`);
  }
}

/** The paths of the files stored in a folder, which is made if need be and if possible. */
export function storedIn(folder: string): string[] {
  try {
    makeFolder(folder);
  } catch (error) {
    if (!isUnwritable(error)) throw error;
    if (!existsSync(folder)) return [];
  }
  return readdirSync(folder)
    .filter((name) => name.endsWith(".json"))
    .map((name) => join(folder, name));
}
