import { Command } from "commander";
import { type Common, daemonUrl, rest } from "../daemon/client.js";
import { examples } from "../examples.js";
import { launch } from "../daemon/launch.js";
import { show, waiting } from "../output.js";

export const start = (): Command =>
  new Command("start")
    .description("start the daemon in the background, unless it runs; PATCHBAY_* variables configure it")
    .option("--json", "print JSON")
    .addHelpText("after", examples("start"))
    .action(async (flags: Common) => {
      const started = await waiting("Starting the daemon", launch(flags));
      await rest(flags, "GET", "/readyz");
      const url = daemonUrl(flags);
      show(flags.json, { url, started }, () => [`Patchbay ${started ? "now" : "already"} serves MCP at ${url}/mcp`]);
    });

/** For a command that is of no use without a daemon. */
export async function ensureDaemon(flags: Common): Promise<void> {
  if (!daemonUrl(flags) && (await waiting("Starting the daemon", launch(flags))))
    console.error("Started the daemon; `patchbay stop` ends it.");
}
