// The program that runs one server in a sandbox, and is its proxy. The server has this process's stdin, stdout and
// stderr, so no message passes through here, and nothing here may print to stdout.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeSync } from "node:fs";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { messageOf } from "../../../util/fault.js";
import { signalInnermost } from "../../../util/os.js";
import { SYSTEM } from "../../../util/system.js";
import type { Plan } from "./plan.js";
import { removeTraces } from "./traces.js";
import { onReplaced } from "./watch.js";

const MOST_REMEMBERED = 1000;

const plan: Plan = JSON.parse(process.env.PATCHBAY_SANDBOX ?? "");
const usesNamespaces = SYSTEM.sandbox === "bubblewrap";

function say(line: string): void {
  try {
    writeSync(2, `sandbox: ${line}\n`);
  } catch {
    // The daemon is gone, or the log is flooded.
  }
}

/** Writes each denial to the server's log, once. */
function reportDenials(): void {
  const seen = new Set<string>();
  SandboxManager.getSandboxViolationStore().subscribe((violations) => {
    const line = violations.at(-1)?.line;
    if (line === undefined || seen.has(line)) return;
    if (seen.size >= MOST_REMEMBERED) seen.clear();
    seen.add(line);
    say(line);
  });
}

/**
 * The library hides a folder under an empty one that can be written, where a server's files would be lost unnoticed. It
 * has no setting against that, so the options go into its line. No text of the user's follows the place.
 */
function withRemounts(line: string): string {
  if (!plan.remounts) return line;
  const at = line.lastIndexOf(" --dev /dev --unshare-pid ");
  if (at < 0) throw new Error("the sandbox runtime is not the version that Patchbay was built for");
  return `${line.slice(0, at)} ${plan.remounts}${line.slice(at)}`;
}

async function run(): Promise<number> {
  const outdated = new AbortController();
  const { signal } = outdated;
  for (const path of plan.watched) onReplaced(path, () => outdated.abort(new Error(`${path} was created or replaced`)));
  await SandboxManager.initialize(plan.config, undefined, true);
  reportDenials();
  const line = withRemounts(await SandboxManager.wrapWithSandbox(plan.script, plan.shell));
  signal.throwIfAborted();
  // Bubblewrap answers a signal by killing the server, so it stays out of this group. It still dies with this process.
  const child = spawn("/bin/sh", ["-c", `exec ${line}`], { stdio: "inherit", detached: usesNamespaces });
  signal.addEventListener("abort", () => {
    child.kill("SIGKILL");
    say(`${messageOf(signal.reason)}, so the server is ended; its next start protects that again`);
  });
  // The library's own handler would take the sandbox apart under a server that is still saving its work.
  process.removeAllListeners("SIGTERM").on("SIGTERM", () => {
    if (usesNamespaces && child.pid) signalInnermost(child.pid, "SIGTERM");
  });
  const [code] = await once(child, "exit");
  return code ?? 1;
}

const code = await run().catch((error: unknown) => (say(`the server is not started: ${messageOf(error)}`), 1));
await SandboxManager.reset();
// The daemon does this too, unless it was killed.
removeTraces({ scratch: plan.scratch, placeholders: [] });
process.exit(code);
