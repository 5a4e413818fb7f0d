import { join } from "node:path";
import { type Lock, lockHome } from "../../state/lock.js";
import { foldersOf } from "../../config/settings.js";
import { Fault } from "../../util/fault.js";
import type { Common } from "../daemon/client.js";

const PATIENCE_MS = 60_000;

/** One of the locks that the commands of a home share; `undefined` if another still has it after about a second. */
export const tryLock = ({ home }: Common, name: string): Promise<Lock | undefined> =>
  lockHome(join(foldersOf(home).state, name)).catch((error: unknown) => {
    if (error instanceof Fault && error.code === "unavailable") return undefined;
    throw error;
  });

/**
 * Runs `work` while no other command edits a file. Other programs take no lock, so `work` must not wait between reading
 * a file and writing it.
 */
export async function editing<T>(flags: Common, work: () => T | Promise<T>): Promise<T> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
    const lock = await tryLock(flags, "editor");
    if (!lock) continue;
    try {
      return await work();
    } finally {
      lock.release();
    }
  }
  throw new Error("another patchbay command is still editing; nothing was changed");
}
