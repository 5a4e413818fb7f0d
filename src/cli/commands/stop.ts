import { setTimeout as sleep } from "node:timers/promises";
import { findDaemon } from "../../state/lock.js";
import { command } from "../command.js";
import { daemonUrl, post } from "../daemon/client.js";
import { stateFolder } from "../invocation.js";
import { print, waiting } from "../output.js";

export default command("stop the daemon and its servers, once the calls in flight have ended")
  .examples("stop")
  .action(async () => {
    if (!daemonUrl()) return print({ stopped: false }, "No daemon is running.");
    const { pid } = await post<{ pid: number }>("/api/stop");
    await waiting("Stopping", released(pid));
    print({ stopped: true, pid }, "Stopped the daemon.");
  });

/** Resolves once another daemon can take the home. */
async function released(pid: number): Promise<void> {
  while (findDaemon(stateFolder())?.pid === pid) await sleep(20);
}
