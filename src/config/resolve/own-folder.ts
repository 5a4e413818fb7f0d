import { join, relative } from "node:path";
import { digest } from "../../util/hash.js";
import { isFolder, isWithin } from "../../util/paths.js";
import type { Entry } from "../entry.js";
import type { Settings } from "../settings.js";
import { argumentPath } from "./command.js";
import { keyOf } from "./key.js";

const folderName = (group: string, name: string) =>
  `${name.replace(/[^\w-]+/g, "_").slice(0, 40)}-${digest([group, name], 8)}`;

/** Where a shared server, or one without a workspace, runs. What it writes there is kept. */
export const ownFolder = ({ folders }: Settings, group: string, name: string): string =>
  join(folders.state, "servers", folderName(group, name));

/** Where a global server runs when it is only listed. What it writes there is discarded. */
export const emptyFolder = ({ folders }: Settings, name: string): string =>
  join(folders.state, "empty", folderName("global", name));

/** Where the launchers of a sandboxed server keep what they fetch. `owner` is its group, with its workspace if that counts. */
export const sandboxCache = ({ folders }: Settings, owner: string, name: string): string =>
  join(folders.cache, "sandboxes", folderName(owner, name));

/** Moves an entry to its empty folder. `standsFor` is the workspace in whose place the entry's paths name that folder. */
export function inEmptyFolder(entry: Entry, empty: string, standsFor: string | undefined): Entry {
  const { launch, fields, scope } = entry;
  if (launch.transport !== "stdio") return entry;
  const cwd = fields.cwd ? launch.cwd : empty;
  // A server may refuse to start unless the subfolders that it is given exist.
  const subfolders = [cwd, ...launch.args.map((arg) => argumentPath(arg, cwd))].filter(
    (path) => standsFor !== undefined && isWithin(empty, path) && isFolder(join(standsFor, relative(empty, path))),
  );
  const emptyRepository = launch.args.some((arg, index) => {
    const flag = arg === empty ? launch.args[index - 1] : arg;
    return argumentPath(arg, cwd) === empty && flag?.startsWith("--repo");
  });
  const moved = {
    ...launch,
    cwd,
    emptyFolder: empty,
    emptyRepository,
    sandbox: launch.sandbox && { ...launch.sandbox, workspace: undefined },
    makeFolders: [...new Set([empty, ...subfolders])],
  };
  return { ...entry, launch: moved, key: keyOf(moved, scope, fields) };
}
