import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { findDaemon } from "../../state/lock.js";
import { foldersOf } from "../../config/settings.js";
import { type Common, daemonUrl, rest } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show, waiting } from "../output.js";

export const stop = (): Command =>
  new Command("stop")
    .description("stop the daemon and its servers, once the calls in flight have ended")
    .option("--json", "print JSON")
    .addHelpText("after", examples("stop"))
    .action(async (flags: Common) => {
      if (!daemonUrl(flags)) return show(flags.json, { stopped: false }, () => ["No daemon is running."]);
      const { pid } = await rest<{ pid: number }>(flags, "POST", "/api/stop");
      await waiting("Stopping", released(flags, pid));
      show(flags.json, { stopped: true, pid }, () => ["Stopped the daemon."]);
    });

/** Resolves once another daemon can take the home. */
async function released({ home }: Common, pid: number): Promise<void> {
  while (findDaemon(foldersOf(home).state)?.pid === pid) await sleep(20);
}
