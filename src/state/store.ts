import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isPassing, isUnwritable } from "../util/errno.js";
import { errnoOf, Fault, messageOf } from "../util/fault.js";
import { makeFolder } from "../util/folders.js";
import { renameOver } from "../util/system.js";
import { discard } from "./live-files.js";

export const FORMAT = 1;

/** Replaces a file whole or not at all. With `flush`, it is on the disk itself when this returns. */
export function writeAtomically(file: string, content: string, { mode = 0o600, flush = true } = {}): void {
  const draft = `${file}.${process.pid}.tmp`;
  try {
    makeFolder(dirname(file));
    writeFileSync(draft, content, { mode, flush });
    renameOver(draft, file);
  } catch (error) {
    discard(draft);
    const fault = new Fault("storage_failed", `cannot write ${file}, so nothing was changed: ${messageOf(error)}`);
    throw Object.assign(fault, { cause: error });
  }
}

const textOf = (value: object) => JSON.stringify({ version: FORMAT, ...value });

/** Stores an object, private to the user and marked with the format's version. */
export const store = (file: string, value: object, flush = true): void =>
  writeAtomically(file, textOf(value), { flush });

/** Writes a longer value over a small stored one. The file stays the same one, and a kill cannot split the one write. */
export const extend = (file: string, value: object): void => writeFileSync(file, textOf(value), { flag: "r+" });

/**
 * Reads what `store` wrote, if the file exists. Throws `storage_failed` for one that is damaged or of a later format, and
 * `unavailable` for one that may be readable a moment later.
 */
export function load<T>(file: string, check: (value: object) => T): T | undefined {
  try {
    const { version, ...value }: { version?: unknown } = JSON.parse(readFileSync(file, "utf8"));
    if (version !== FORMAT)
      throw new Error(`its format version is ${String(version)}, and this release reads ${FORMAT}`);
    return check(value);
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
