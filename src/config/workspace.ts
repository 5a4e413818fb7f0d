import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isWithin, realPath } from "../util/paths.js";

const STICKY = 0o1000;

/** The nearest folder, from this one upwards, that holds one of these names. */
export function nearestWith(folder: string, ...names: string[]): string | undefined {
  if (names.some((name) => existsSync(join(folder, name)))) return folder;
  return dirname(folder) === folder ? undefined : nearestWith(dirname(folder), ...names);
}

/** Whether a folder holds many projects, as the home folder and `/tmp` do. */
export const holdsManyProjects = (folder: string): boolean =>
  dirname(folder) === folder || isWithin(folder, realPath(homedir())) || (statSync(folder).mode & STICKY) !== 0;

/**
 * The workspace of an agent that works in `folder`, a real path: the nearest folder with a `.mcp.json` up to the top of
 * its repository, or else the folder itself.
 */
export function findWorkspace(folder: string): string {
  const found = nearestWith(folder, ".mcp.json", ".git");
  return found && existsSync(join(found, ".mcp.json")) && !holdsManyProjects(found) ? found : folder;
}
