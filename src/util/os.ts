import { spawnSync } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { devNull } from "node:os";
import { errnoOf } from "./fault.js";

/** What tells a live process from a later one with the same pid: when it started. `undefined` if none runs. */
export function processStartTime(pid: number): string | undefined {
  try {
    if (process.platform === "linux") {
      const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
      // The fields after the command, which may hold spaces: the state is the first and the start time the twentieth.
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
      return fields[0] === "Z" ? undefined : `${boot} ${fields[19]}`;
    }
    process.kill(pid, 0);
    if (process.platform === "win32") return "running";
    const env = { PATH: "/bin:/usr/bin", TZ: "UTC" };
    return spawnSync("ps", ["-o", "lstart=", "-p", String(pid)], { encoding: "utf8", env }).stdout.trim() || undefined;
  } catch {
    return undefined;
  }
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
