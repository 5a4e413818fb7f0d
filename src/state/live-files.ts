// Files that record running processes. While a home is full or read-only they go to a spare folder among the system's
// temporary files, so that a daemon can still start, be found, and be cleaned up after.
import { existsSync, lstatSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { isUnwritable } from "../util/errno.js";
import { makeFolder } from "../util/folders.js";
import { digest } from "../util/hash.js";
import { resolvedPath } from "../util/paths.js";
import { sharedTemp } from "../util/system.js";

const spareRoot = () => join(sharedTemp(), `patchbay-${process.getuid?.() ?? "user"}`);

/** Another user could make the folder first, and name in it a daemon to which commands would send the admin token. */
export function isPrivate(folder: string): boolean {
  const stats = lstatSync(folder, { throwIfNoEntry: false });
  return Boolean(stats?.isDirectory() && (!process.getuid || (stats.uid === process.getuid() && !(stats.mode & 0o77))));
}

/** Where others may write and the sticky bit is missing, they can swap the folder after it has been checked. */
function isSpareRootSafe(): boolean {
  if (!isPrivate(spareRoot())) return false;
  const { mode } = statSync(sharedTemp());
  return !process.getuid || !(mode & 0o22) || Boolean(mode & 0o1000);
}

const spareFor = (folder: string) => join(spareRoot(), digest(resolvedPath(folder), 16));

/** The paths of a folder's files with this ending, and of those in its spare. */
export const liveFiles = (folder: string, ending = ".json"): string[] =>
  [folder, ...(isSpareRootSafe() ? [spareFor(folder)].filter(isPrivate) : [])]
    .flatMap((place) => (existsSync(place) ? readdirSync(place).map((name) => join(place, name)) : []))
    .filter((file) => file.endsWith(ending));

/** Returns the spare of a folder whose write has failed with `error`. Throws that error if a spare is no remedy. */
export function spareAfter(error: unknown, folder: string): string {
  try {
    if (isUnwritable(error)) {
      makeFolder(spareRoot());
      const spare = spareFor(folder);
      if (isSpareRootSafe()) {
        makeFolder(spare);
        if (isPrivate(spare)) return spare;
      }
    }
  } catch {
    // The first error names the folder that the user knows.
  }
  throw error;
}

/** Calls `write` with a file's path in the folder or, if that fails, in its spare. Returns the path that was written. */
export function writeLive(folder: string, name: string, write: (file: string) => void): string {
  let file = join(folder, name);
  try {
    write(file);
  } catch (error) {
    write((file = join(spareAfter(error, folder), name)));
  }
  return file;
}

/** Removes a file, or returns false. Whoever reads one that stays finds that its process has ended. */
export function discard(file: string): boolean {
  try {
    rmSync(file, { force: true });
    return true;
  } catch {
    // The folder is read-only.
    return false;
  }
}
