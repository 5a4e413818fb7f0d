import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { command } from "../command.js";

/** Begins `login` or `logout`. `run` gets the request body that names the server. */
export const loginCommand = (description: string, run: (target: object, browser: boolean) => Promise<void>) =>
  command(description)
    .argument("<server>")
    .sessionOption("the session that has the server")
    .option("--workspace <dir>", "the folder that has the server; by default the current one")
    .action((server: string, flags: { session?: string; workspace?: string; browser?: boolean }) => {
      const { session, workspace = existsSync(".mcp.json") ? "." : undefined, browser = false } = flags;
      return run({ server, sessionId: session, workspace: workspace && resolve(workspace) }, browser);
    });
