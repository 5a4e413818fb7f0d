import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Environment, launcherPart, pick } from "../../config/resolve/environment.js";
import { parseConfig } from "../../config/file/parse.js";
import { foldersOf } from "../../config/settings.js";
import { readText } from "../../config/file/reader.js";
import { variablesIn } from "../../config/resolve/variables.js";
import { type Common, daemonUrl, Refusal } from "./client.js";
import { localSettings } from "../editing/files.js";
import { tryLock } from "../editing/locks.js";

export const MAIN = fileURLToPath(new URL("../main.js", import.meta.url));
const START_MS = 30_000;

/**
 * Starts a daemon in the background unless one runs; true if this call started it. Of several that race, the one that
 * takes the starters' lock does, and the others wait for it.
 */
export async function launch(common: Common): Promise<boolean> {
  const { state } = foldersOf(common.home);
  const log = join(state, "daemon.log");
  const deadline = Date.now() + START_MS;
  const pause = () => {
    if (Date.now() < deadline) return sleep(20);
    throw new Refusal("no_daemon", `the daemon did not start within ${START_MS / 1000} s; see ${log}`);
  };
  for (; !daemonUrl(common); await pause()) {
    const lock = await tryLock(common, "starter");
    if (!lock) continue;
    try {
      if (daemonUrl(common)) return false;
      const child = spawnDaemon(common, log);
      while (!daemonUrl(common)) {
        if (child.exitCode !== null || child.signalCode) {
          const said = readFileSync(log, "utf8")
            .trim()
            .split("\n")
            .at(-1)
            ?.replace(/^patchbay: /, "");
          throw new Refusal("no_daemon", `the daemon did not start: ${said}`);
        }
        await pause();
      }
      return true;
    } finally {
      lock.release();
    }
  }
  return false;
}

function spawnDaemon({ home }: Common, log: string) {
  const output = openSync(log, "w", 0o600);
  const child = spawn(process.execPath, [MAIN, "serve", ...(home ? ["--home", resolve(home)] : [])], {
    cwd: homedir(),
    env: environmentFor({ home }),
    stdio: ["ignore", "ignore", output],
    detached: true,
    windowsHide: true,
  });
  closeSync(output);
  child.on("error", () => {}).unref();
  return child;
}

/**
 * Every workspace falls back on the daemon's environment, so it must not be that of whichever came first. It gets what
 * launchers need, its own settings, and the variables that the global file asks for.
 */
function environmentFor(common: Common): Environment {
  const settings = localSettings(common);
  let text = "";
  try {
    text = readText(settings.config, settings) ?? "";
  } catch {
    // The daemon runs without that file, and reports it.
  }
  const inherited = parseConfig(text).servers.flatMap(({ fields }) => fields?.inheritEnv ?? []);
  const named = new Set<string | boolean>([...variablesIn(text), ...inherited]);
  return {
    ...pick(process.env, (name) => name.startsWith("PATCHBAY_") || named.has(name) || named.has(true)),
    ...launcherPart(process.env),
    PATCHBAY_CONFIG: settings.config,
  };
}
