import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { writeAtomically } from "../../state/store.js";
import { Fault, messageOf } from "../../util/fault.js";
import { makeFolder } from "../../util/folders.js";
import { digest } from "../../util/hash.js";
import { realPath } from "../../util/paths.js";
import { renameOver } from "../../util/system.js";
import { stateFolder } from "../invocation.js";

const BACKUPS_KEPT = 10;
const BYTE_ORDER_MARK = "\uFEFF";

/** Another program wrote a file after it was read. */
export class ChangedMeanwhile extends Fault {
  constructor(file: string) {
    super("unavailable", `another program keeps writing ${file}, so it was not changed; try again`);
  }
}

/** A change to one of the user's files. The texts have no byte order mark, and `undefined` stands for no file. */
export interface Rewrite {
  file: string;
  original: string | undefined;
  text: string | undefined;
  /** The file's new mode. By default it keeps its own, and a new one is private. */
  mode?: number | undefined;
}

/** The file that a path leads to, also through a link whose target is yet to be made. */
function targetOf(file: string): string {
  const isDangling = !fs.existsSync(file) && fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  return isDangling ? targetOf(resolve(dirname(file), fs.readlinkSync(file))) : realPath(file);
}

const contentOf = (file: string) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : undefined);

export function checkUnchanged({ file, original }: Pick<Rewrite, "file" | "original">): void {
  if (contentOf(file)?.replace(/^\uFEFF/, "") !== original) throw new ChangedMeanwhile(file);
}

/**
 * Replaces a file's text, or throws and leaves it as it is. The file keeps its owner, its links and its byte order mark.
 * Throws `ChangedMeanwhile` unless the file still has its `original` text.
 */
export function rewrite({ file, original, text, mode }: Rewrite): void {
  const target = targetOf(file);
  const temporary = `${target}.${process.pid}.tmp`;
  try {
    const old = fs.statSync(target, { throwIfNoEntry: false });
    if (old && !(old.mode & 0o222)) throw new Error("it is read-only");
    const mark = contentOf(target)?.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
    const newMode = mode ?? (old ? old.mode & 0o7777 : 0o600);
    if (text !== undefined) {
      makeFolder(dirname(target));
      fs.writeFileSync(temporary, mark + text, { mode: 0o600, flush: true });
      const { uid, gid } = fs.statSync(temporary);
      if (old && (old.uid !== uid || old.gid !== gid)) fs.chownSync(temporary, old.uid, old.gid);
      fs.chmodSync(temporary, newMode);
    }
    // This comes last, so that another program has the least time to write in between.
    checkUnchanged({ file, original });
    if (text === undefined) fs.rmSync(target);
    // A new file would not be the one that the other hard links name.
    else if (old && old.nlink > 1) fs.copyFileSync(temporary, target);
    else renameOver(temporary, target);
  } catch (error) {
    if (error instanceof ChangedMeanwhile) throw error;
    throw new Fault("storage_failed", `cannot write ${file}, so nothing was changed: ${messageOf(error)}`);
  } finally {
    if (fs.existsSync(temporary)) fs.rmSync(temporary);
  }
}

/**
 * Like `rewrite`, and returns a backup's path. Backups go in the state folder, so git cannot commit their secrets. Of
 * each file the first and the latest are kept.
 */
export function rewriteWithBackup(change: Rewrite): string | undefined {
  const content = contentOf(change.file);
  if (content === undefined) {
    rewrite(change);
    return undefined;
  }
  const folder = join(stateFolder(), "backups");
  const ending = `-${digest(change.file, 6)}-${basename(change.file)}`;
  // The names sort by age, also within one millisecond.
  const now = performance.timeOrigin + performance.now();
  const fraction = String(Math.floor((now % 1) * 100)).padStart(2, "0");
  const backup = join(folder, `${new Date(now).toISOString().replace(/\W/g, "")}${fraction}${ending}`);
  writeAtomically(backup, content);
  try {
    rewrite(change);
  } catch (error) {
    fs.rmSync(backup);
    throw error;
  }
  const all = fs.readdirSync(folder).filter((name) => name.endsWith(ending));
  for (const name of all.toSorted().slice(1, 1 - BACKUPS_KEPT)) fs.rmSync(join(folder, name));
  return backup;
}
