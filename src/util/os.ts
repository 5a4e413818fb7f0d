import { type ChildProcess, execFile, spawnSync } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { devNull, uptime } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "./clock.js";
import { errnoOf } from "./fault.js";
import { SYSTEM, taskkill } from "./system.js";

const TERM_GRACE_MS = 2000;
/** The unit of the times in `/proc`. */
const TICK_MS = 10;

const ps = (...args: string[]): string =>
  spawnSync("ps", args, { encoding: "utf8", env: { PATH: "/bin:/usr/bin", TZ: "UTC" } }).stdout ?? "";

const lsof = (...args: string[]): string => spawnSync("/usr/sbin/lsof", args, { encoding: "utf8" }).stdout ?? "";

/** A process may be gone or hidden, and a sandbox may have no `/proc`. */
function fromProc<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const allPids = () => readdirSync("/proc").map(Number).filter(Number.isInteger);

function statOf(pid: number) {
  const stat = fromProc(() => readFileSync(`/proc/${pid}/stat`, "latin1"));
  // These are the fields after the command, which may hold spaces.
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (
    fields && { isZombie: fields[0] === "Z", parent: Number(fields[1]), group: Number(fields[2]), started: fields[19] }
  );
}

let boot: string | undefined;
let space: string | undefined;

/** Names the running kernel. On Linux it changes at every boot. */
export const bootId = (system = SYSTEM): string | undefined =>
  system.hasProc
    ? (boot ??= fromProc(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim()))
    : system.platform;

/** Equal for two processes only if pids and start times mean the same to both. `undefined` if that cannot be told. */
export function pidSpace(system = SYSTEM): string | undefined {
  if (!system.hasProc) return system.platform;
  const link = (path: string) => fromProc(() => readlinkSync(`/proc/${path}`));
  // A namespace may have the `/proc` of the one around it. Its number is used again once it has ended.
  if (space === undefined && bootId() && link("self") === String(process.pid))
    space = [bootId(), link("self/ns/pid"), link("self/ns/time"), statOf(1)?.started].join(" ");
  return space;
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) !== "ESRCH";
  }
}

/** When a process started, which tells it from a later one with the same pid. `undefined` if none is seen to run. */
export function processStartTime(pid: number, system = SYSTEM): string | undefined {
  if (system.hasProc) {
    const stat = statOf(pid);
    return stat && !stat.isZombie && bootId() ? `${bootId()} ${stat.started}` : undefined;
  }
  if (!exists(pid)) return undefined;
  return system.hasGroups ? ps("-o", "lstart=", "-p", String(pid)).trim() || undefined : "running";
}

/** What tells a process from any other. `birth` is its start time, and `space` its `pidSpace`. */
export interface Identity {
  pid: number;
  birth?: string | undefined;
  space?: string | undefined;
}

let own: Identity | undefined;

export const ownIdentity = (): Identity =>
  own?.birth ? own : (own = { pid: process.pid, birth: processStartTime(process.pid), space: pidSpace() });

export const isInOwnSpace = (identity: Identity, system = SYSTEM): boolean =>
  identity.space !== undefined && identity.space === pidSpace(system);

/** What its pid proves of a process. That is nothing from another pid namespace, or without start times. */
export function fateOf(identity: Identity, system = SYSTEM): "alive" | "dead" | "unknown" {
  const { pid, birth } = identity;
  if (!isInOwnSpace(identity, system)) return "unknown";
  if (!exists(pid) || (system.hasProc && statOf(pid)?.isZombie)) return "dead";
  const started = system.hasGroups && birth ? processStartTime(pid, system) : undefined;
  return started === undefined ? "unknown" : started === birth ? "alive" : "dead";
}

/** Whether a loopback address is known to mean the same to a process of this pid namespace as to this one. */
export function sharesNetwork(pid: number): boolean {
  if (!SYSTEM.hasProc) return true;
  const [ours, theirs] = ["self", pid].map((each) => fromProc(() => readlinkSync(`/proc/${each}/ns/net`)));
  return ours !== undefined && ours === theirs;
}

/** Whether a `processStartTime` names another boot. Only one from `/proc` names any. */
export function isOfOtherBoot(birth = ""): boolean {
  const named = /^(\S+) \d+$/.exec(birth)?.[1];
  return Boolean(SYSTEM.hasProc && named && bootId() && named !== bootId());
}

/** The folder in which another process of this user works, if the system tells. */
export const workingFolderOf = (pid: number): string | undefined =>
  SYSTEM.hasProc ? `/proc/${pid}/cwd` : /^n(.+)$/m.exec(lsof("-a", "-p", String(pid), "-d", "cwd", "-Fn"))?.[1];

/** The groups of the processes that have a file open under this descriptor's number. */
export function groupsHolding(file: string, descriptor: number): number[] {
  if (!SYSTEM.hasProc) {
    const lines = lsof("-a", "-d", String(descriptor), "-Fg", "--", file).matchAll(/^g(\d+)$/gm);
    return [...new Set([...lines].map(([, group]) => Number(group)))];
  }
  const { dev, ino } = statSync(file);
  const holders = allPids().filter((pid) => {
    const held = fromProc(() => statSync(`/proc/${pid}/fd/${descriptor}`));
    return held?.dev === dev && held.ino === ino;
  });
  return [...new Set(holders.flatMap((pid) => statOf(pid)?.group ?? []))];
}

/** Signals the descendants of a process that are in the deepest pid namespace, apart from that namespace's init. */
export function signalInnermost(root: number, signal: NodeJS.Signals): void {
  const parents = allPids().map((pid) => ({ pid, parent: statOf(pid)?.parent }));
  const below = (above: number): number[] =>
    parents.flatMap(({ pid, parent }) => (parent === above ? [pid, ...below(pid)] : []));
  const found = below(root).map((pid) => {
    const status = fromProc(() => readFileSync(`/proc/${pid}/status`, "latin1")) ?? "";
    return { pid, ids: /^NSpid:\t(.*)$/m.exec(status)?.[1]?.split("\t") ?? [] };
  });
  const depth = Math.max(...found.map(({ ids }) => ids.length));
  for (const { pid, ids } of found)
    if (ids.length === depth && ids.at(-1) !== "1") fromProc(() => process.kill(pid, signal));
}

/** Signals a whole process group. Returns false if nothing of the group is left. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch {
    // The signal fails when the group is gone.
    return false;
  }
}

/** Sends a group SIGTERM, and then SIGKILL. Unlike a Clock's timers, these keep the daemon alive until it is done. */
export async function endGroup(pid: number): Promise<void> {
  const deadline = systemClock.now() + TERM_GRACE_MS;
  if (!signalGroup(pid, "SIGTERM")) return;
  do await sleep(10);
  while (signalGroup(pid, 0) && systemClock.now() < deadline);
  if (signalGroup(pid, "SIGKILL")) await sleep(20);
}

/** Without a group to keep it, the pid of a child that has exited may be another process's already. */
const runningPids = (children: ChildProcess[]) =>
  children.flatMap(({ pid, exitCode, signalCode }) => (pid && exitCode === null && signalCode === null ? [pid] : []));

/** Ends a child of this process with its descendants. */
export async function endTree(child: ChildProcess, system = SYSTEM): Promise<void> {
  if (system.hasGroups) return child.pid ? endGroup(child.pid) : undefined;
  const pids = runningPids([child]);
  if (!pids.length) return;
  await new Promise((done) => execFile(...taskkill(pids, system), { windowsHide: true, timeout: 10_000 }, done));
  child.kill("SIGKILL");
}

/** Like `endTree`, at once, for a process that is about to exit. */
export function killTrees(children: ChildProcess[]): void {
  if (SYSTEM.hasGroups) {
    for (const { pid } of children) if (pid) signalGroup(pid, "SIGKILL");
  } else if (runningPids(children).length) spawnSync(...taskkill(runningPids(children)), { windowsHide: true });
}

/** Milliseconds since the boot. Setting the date does not change it. */
export const sinceBoot = (): number => Math.round(uptime() * 1000);

/** The date of the boot, in milliseconds since 1970. Setting the date moves it. */
export const bootedAt = (): number => Date.now() - sinceBoot();

/** Whether a process of this group was already running at a time, given as `sinceBoot` does. */
export function groupHadMember(group: number, time: number): boolean {
  if (SYSTEM.hasProc)
    return allPids()
      .map(statOf)
      .some((stat) => stat?.group === group && Number(stat.started) * TICK_MS <= time);
  return [...ps("-A", "-o", "pgid=", "-o", "lstart=").matchAll(/^ *(\d+) +(.+)$/gm)].some(
    ([, id, start]) => Number(id) === group && Date.parse(`${start} UTC`) <= bootedAt() + time,
  );
}

/** Whether this process can open `count` more file descriptors. */
export function hasFreeDescriptors(count: number): boolean {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync(devNull, "r"));
    return true;
  } catch (error) {
    return errnoOf(error) !== "EMFILE" && errnoOf(error) !== "ENFILE";
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}
