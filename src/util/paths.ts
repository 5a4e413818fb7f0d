import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative } from "node:path";
import { Fault } from "./fault.js";

/** What tells a folder from one made later at the same path, while a process holds the first; empty if it is no folder. */
export function folderId(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isDirectory() ? `${stats.dev} ${stats.ino}` : "";
  } catch {
    // A path that cannot be examined counts as missing.
    return "";
  }
}

export const isFolder = (path: string): boolean => folderId(path) !== "";

/** The real path of a folder. */
export function realFolder(path: string): string {
  if (isFolder(path)) return realPath(path);
  throw new Fault("workspace_not_found", `${JSON.stringify(path)} is not a folder`);
}

/** The real path of what exists. A path that cannot be resolved is returned as it is. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/** The real path that a file has, or would have if it were made. */
export const resolvedPath = (path: string): string =>
  existsSync(path) || dirname(path) === path ? realPath(path) : join(resolvedPath(dirname(path)), basename(path));

/** A folder, and each folder above it up to the root. */
export const selfAndParents = (folder: string): string[] =>
  dirname(folder) === folder ? [folder] : [folder, ...selfAndParents(dirname(folder))];

export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return !/^\.\.(?:[\\/]|$)/.test(way) && !isAbsolute(way);
}

/** What changes whenever a file does; empty if the path is no file. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "";
  } catch {
    // A path that cannot be examined counts as missing.
    return "";
  }
}

/** The real path of a workspace that a request names. */
export function workspaceOf(path: string): string {
  if (isAbsolute(path)) return realFolder(path);
  throw new Fault("workspace_not_found", `the workspace must be an absolute path, not ${JSON.stringify(path)}`);
}
