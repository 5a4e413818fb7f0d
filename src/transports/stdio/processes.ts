import { rmSync, statSync } from "node:fs";
import { utimes } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { load, store, storedIn } from "../../state/store.js";
import { every, systemClock } from "../../util/clock.js";
import { messageOf } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { endGroup, groupHadMember, processStartTime, signalGroup } from "../../util/os.js";
import { checker, number, open, text } from "../../util/schema.js";

const checkRecord = checker(open({ pid: number, birth: text }, "pid"));
const HEARTBEAT_MS = 5000;

/** The process groups that this daemon started, recorded so that its successor can end them should it be killed. */
export class Processes {
  readonly #live = new Set<number>();
  readonly #folder: string;
  /** The folder's change time tells the successor until when this daemon lived. */
  readonly #stopHeartbeat = every(systemClock, HEARTBEAT_MS, () => {
    if (this.#live.size) utimes(this.#folder, new Date(), new Date()).catch(logFailure(this.log, "a heartbeat failed"));
  });

  constructor(
    state: string,
    private readonly log: Logger,
  ) {
    this.#folder = join(state, "processes");
  }

  get count(): number {
    return this.#live.size;
  }

  add(pid: number): void {
    this.#live.add(pid);
    try {
      store(join(this.#folder, `${pid}.json`), { pid, birth: processStartTime(pid) }, false);
    } catch (error) {
      this.log.warn(messageOf(error));
    }
  }

  /** Ends a group, and removes its record. */
  async end(pid: number): Promise<void> {
    await endGroup(pid);
    this.#live.delete(pid);
    rmSync(join(this.#folder, `${pid}.json`), { force: true });
  }

  /** Ends what a killed daemon left, and never a process that merely has a recorded pid. */
  async endLeftovers(): Promise<void> {
    const files = storedIn(this.#folder);
    const lastAlive = statSync(this.#folder).mtimeMs + HEARTBEAT_MS;
    const endOne = async (file: string) => {
      const { pid = 0, birth } = load(file, checkRecord) ?? {};
      // Windows ends a daemon's children with it.
      if (pid <= 1 || process.platform === "win32" || !signalGroup(pid, 0)) return;
      // A group's id cannot be reused while it has a member, so one from that daemon's time vouches for the rest.
      const leader = processStartTime(pid);
      if (leader === undefined ? !groupHadMember(pid, lastAlive) : leader !== birth) return;
      this.log.warn({ group: pid }, "ending a server that an earlier daemon left");
      await endGroup(pid);
    };
    await Promise.all(files.map((file) => endOne(file).catch(logFailure(this.log, "skipping a process record"))));
    for (const file of files) rmSync(file, { force: true });
  }

  /** Ends whatever still runs, at once. */
  close(): void {
    this.#stopHeartbeat();
    for (const pid of this.#live) signalGroup(pid, "SIGKILL");
  }
}
