import { existsSync, statSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { errnoOf } from "../../../util/fault.js";
import { isFolder } from "../../../util/paths.js";

/** Calls `replaced` once a path is created, removed or replaced. On Linux no mount protects it from then on. */
export function onReplaced(path: string, replaced: () => void): void {
  const inode = () => (existsSync(path) ? statSync(path, { throwIfNoEntry: false })?.ino : undefined);
  const [first, isFile] = [inode(), existsSync(path) && !isFolder(path)];
  const watchNearest = () => {
    let folder = dirname(path);
    while (!existsSync(folder)) folder = dirname(folder);
    const isParent = folder === dirname(path);
    const watcher = watch(folder, (event, name) => {
      // A new file may get the number of the one that was just removed.
      if (inode() !== first || (isFile && event === "rename" && name === basename(path))) replaced();
      else if (!isParent && event === "rename") {
        // A folder on the way may have appeared.
        watchNearest();
        watcher.close();
      }
    });
    if (inode() !== first) replaced();
  };
  try {
    watchNearest();
  } catch (error) {
    // The folder is another user's, and is closed to the server too.
    if (errnoOf(error) !== "EACCES") throw error;
  }
}
