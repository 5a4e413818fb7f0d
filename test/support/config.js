// Reads a config file the way the gateway does, without starting one.
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { Config } from "../../src/config/config.ts";
import { resolveSettings } from "../../src/config/settings.ts";
import { cleanUp } from "./setup.js";
import { scratch, write } from "./world.js";

/** Reads a file as the global one, or as a trusted workspace's. */
export function readConfig(
  content,
  { as = "global", env = {}, files = {}, sessionEnv, inWorkspace = true, globalScope } = {},
) {
  const root = scratch();
  const [folder, workspace] = [join(root, "config"), join(root, "work")];
  mkdirSync(workspace);
  for (const [path, text] of Object.entries(files)) chmodSync(write(join(root, path), text), 0o755);
  write(
    join(as === "global" ? folder : workspace, ".mcp.json"),
    typeof content === "function" ? content(root) : content,
  );
  const config = new Config(
    resolveSettings({ home: root, trust: [root], env, globalScope }),
    (text) => text.includes("the-gateway-token"),
    pino({ level: "silent" }),
    (url) => url.port === "7420",
  );
  cleanUp(() => config.close());
  const group = config.groups({
    workspace: inWorkspace ? workspace : undefined,
    env: sessionEnv,
    uploads: [],
    unloaded: false,
  })[as];
  return { ...group, entry: group.entries[0], root, folder, workspace };
}

/** Resolves a file that has only this entry. */
export const readEntry = (entry, options) => readConfig({ s: entry }, options).entry;
