import { spawnSync } from "node:child_process";
import { rmSync, statSync, utimes } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { processStartTime } from "../../util/os.js";
import { checker, number, open, text } from "../../util/schema.js";
import { load, store, storedIn } from "../../state/store.js";
import { messageOf } from "../../util/fault.js";

const checkRecord = checker(open({ pid: number, birth: text }, "pid"));
const TERM_GRACE_MS = 2000;
const HEARTBEAT_MS = 5000;

/** Signals a server's whole process group; false if nothing of it is left. */
function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    if (process.platform !== "win32" || !signal) return process.kill(process.platform === "win32" ? pid : -pid, signal);
    return spawnSync("taskkill", ["/pid", String(pid), "/t", "/f"], { windowsHide: true }).status === 0;
  } catch {
    return false;
  }
}

async function endGroup(pid: number): Promise<void> {
  const deadline = Date.now() + TERM_GRACE_MS;
  if (!signalGroup(pid, "SIGTERM")) return;
  do await sleep(10);
  while (signalGroup(pid, 0) && Date.now() < deadline);
  if (signalGroup(pid, "SIGKILL")) await sleep(20);
}

/** Whether a process of this group was already running at a given time. */
function hadMember(group: number, time: number): boolean {
  const env = { PATH: "/bin:/usr/bin", TZ: "UTC" };
  const table = spawnSync("ps", ["-A", "-o", "pgid=", "-o", "lstart="], { encoding: "utf8", env }).stdout ?? "";
  return [...table.matchAll(/^ *(\d+) +(.+)$/gm)].some(
    ([, id, start]) => Number(id) === group && Date.parse(`${start} UTC`) <= time,
  );
}

/** The process groups that this daemon started, recorded so that its successor can end them should it be killed. */
export class Processes {
  private readonly live = new Set<number>();
  private readonly folder: string;
  /** The folder's change time tells the successor until when this daemon lived. */
  private readonly heartbeat = setInterval(() => {
    if (this.live.size) utimes(this.folder, new Date(), new Date(), () => {});
  }, HEARTBEAT_MS).unref();

  constructor(
    state: string,
    private readonly log: Logger,
  ) {
    this.folder = join(state, "processes");
  }

  get count(): number {
    return this.live.size;
  }

  add(pid: number): void {
    this.live.add(pid);
    try {
      store(join(this.folder, `${pid}.json`), { pid, birth: processStartTime(pid) }, false);
    } catch (error) {
      this.log.warn(messageOf(error));
    }
  }

  /** SIGTERM, then SIGKILL, to the whole group. */
  async end(pid: number): Promise<void> {
    await endGroup(pid);
    this.live.delete(pid);
    rmSync(join(this.folder, `${pid}.json`), { force: true });
  }

  /** Ends what a killed daemon left, and never a process that merely has a recorded pid. */
  async endLeftovers(): Promise<void> {
    const files = storedIn(this.folder);
    const lastAlive = statSync(this.folder).mtimeMs + HEARTBEAT_MS;
    const endOne = async (file: string) => {
      const { pid = 0, birth } = load(file, checkRecord) ?? {};
      // Windows ends a daemon's children with it.
      if (pid <= 1 || process.platform === "win32" || !signalGroup(pid, 0)) return;
      // A group's id cannot be reused while it has a member, so one from that daemon's time vouches for the rest.
      const leader = processStartTime(pid);
      if (leader === undefined ? !hadMember(pid, lastAlive) : leader !== birth) return;
      this.log.warn({ group: pid }, "ending a server that an earlier daemon left");
      await endGroup(pid);
    };
    await Promise.allSettled(files.map(endOne));
    for (const file of files) rmSync(file, { force: true });
  }

  /** Ends whatever still runs, at once. */
  close(): void {
    clearInterval(this.heartbeat);
    for (const pid of this.live) signalGroup(pid, "SIGKILL");
  }
}
