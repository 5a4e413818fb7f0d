import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { finished } from "node:stream/promises";
import spawn from "cross-spawn";
import { withTimeout } from "../../util/async.js";
import { errnoOf } from "../../util/fault.js";
import { makeFolder } from "../../util/folders.js";
import { endTree, killTrees } from "../../util/os.js";
import { SYSTEM } from "../../util/system.js";
import { showAmount } from "../../util/units.js";
import type { Environment } from "../resolve/environment.js";
import { ONE_WORD_EACH, type Settings, showLimit } from "../settings.js";

const LARGEST_VALUE = 64 * 1024;
/** How long output may follow the exit. An agent that the command has started, such as gpg's, may keep the pipe open. */
const EXIT_GRACE_MS = 200;

/**
 * Runs a secret's command, and resolves to what it printed, without the final line breaks. An error says what the command
 * did, and never has its output or its arguments. `signal` kills the command at once.
 */
export async function runCommand(
  [program = "", ...args]: string[],
  env: Environment,
  settings: Settings,
  signal: AbortSignal,
): Promise<string> {
  signal.throwIfAborted();
  // A gateway that a program has created may have no config folder yet.
  makeFolder(settings.folders.config);
  const child = spawn(program, args, {
    cwd: settings.folders.config,
    env,
    stdio: ["ignore", "pipe", "ignore"],
    detached: SYSTEM.hasGroups,
    windowsHide: true,
  });
  const kill = () => killTrees([child]);
  const chunks: Buffer[] = [];
  let size = 0;
  child.stdout?.on("data", (chunk: Buffer) => ((size += chunk.length) > LARGEST_VALUE ? kill() : chunks.push(chunk)));
  signal.addEventListener("abort", kill);
  try {
    const exit = once(child, "exit").catch((error: unknown) => {
      const code = errnoOf(error);
      const hint = /\s/.test(program) ? `; ${ONE_WORD_EACH}. Correct settings.json, and restart the daemon` : "";
      throw new Error(code === "ENOENT" ? `was not found${hint}` : `could not be started (${String(code)})`);
    });
    if (!(await withTimeout(exit, settings.secretTimeout))) {
      await endTree(child);
      throw new Error(`did not finish within ${showLimit(settings, "secretTimeout")}`);
    }
    if (child.exitCode === 0) await withTimeout(finished(child.stdout!), EXIT_GRACE_MS);
    if (size > LARGEST_VALUE) throw new Error(`printed more than ${showAmount(LARGEST_VALUE, "size")}`);
    if (child.signalCode) throw new Error(`was ended by ${child.signalCode}`);
    if (child.exitCode) throw new Error(`exited with code ${child.exitCode}`);
    const output = Buffer.concat(chunks);
    if (!isUtf8(output)) throw new Error("printed bytes that are not UTF-8");
    // Unlike `toString`, the decoder drops a byte order mark.
    const value = new TextDecoder().decode(output).replace(/(?<![\r\n])[\r\n]+$/, "");
    if (!value.trim()) throw new Error("printed nothing");
    if (value.includes("\0")) throw new Error("printed a NUL character");
    return value;
  } finally {
    signal.removeEventListener("abort", kill);
    child.stdout?.destroy();
  }
}
