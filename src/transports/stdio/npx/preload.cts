// Node loads this before `npx`, which may run on an older Node than Patchbay's. It steps in at the one point where npm
// has chosen and installed a package, and starts its program. In any other process it does nothing.
import childProcess = require("node:child_process");
import fs = require("node:fs");
import Module = require("node:module");
import path = require("node:path");
import type { Instruction, Report } from "./preloaded.js";

type Variables = NodeJS.ProcessEnv;

const { env } = process;

function isNpx(): boolean {
  try {
    return path.basename(fs.realpathSync(process.argv[1] ?? "")) === "npx-cli.js";
  } catch {
    // This process runs no file.
    return false;
  }
}

/** Prints what npm was about to start, as the last line of stdout. */
function report(shell: string, args: string[], options: childProcess.SpawnOptions, before: Variables): void {
  const changed = Object.entries(options.env ?? {}).filter(
    ([name, value]) => value !== undefined && value !== before[name],
  );
  const found: Report = {
    shell,
    args,
    cwd: String(options.cwd),
    variables: Object.fromEntries(changed.map(([name, value = ""]) => [name, value])),
  };
  process.stdout.write(`\n${JSON.stringify(found)}\n`);
}

/** The `npx` of npm 6 runs a Node script in its own process, and spawns any other program with no variables of its own. */
function beforeProgramOfNpm6(action: () => void): void {
  const { spawn } = childProcess;
  const { runMain } = Module;
  const act = () => {
    Object.assign(childProcess, { spawn });
    Object.assign(Module, { runMain });
    action();
  };
  Object.assign(childProcess, {
    spawn(command: string, args: string[], options?: childProcess.SpawnOptions) {
      if (options?.stdio === "inherit" && !options.env) act();
      return spawn(command, args, options!);
    },
  });
  Object.assign(Module, {
    runMain(...args: Parameters<typeof runMain>) {
      // Node starts `npx` itself this way, too.
      if (!isNpx()) act();
      runMain(...args);
    },
  });
}

function stepIn({ nodeOptions, elsewhere }: Instruction): void {
  delete env.PATCHBAY_NPX;
  if (nodeOptions === undefined) delete env.NODE_OPTIONS;
  else env.NODE_OPTIONS = nodeOptions;
  const before = { ...env };
  const cwd = process.cwd();
  if (elsewhere) process.chdir(elsewhere.folder);
  const { spawn } = childProcess;
  const spawnInstead = (command: string, args: string[], options?: childProcess.SpawnOptions) => {
    if (options?.env?.npm_lifecycle_event !== "npx" || options.stdio !== "inherit")
      return spawn(command, args, options!);
    if (elsewhere) return spawn(command, args, { ...options, cwd, env: { ...options.env, ...elsewhere.variables } });
    report(command, args, options, before);
    // npm waits for a child, and ends in good order after it.
    return spawn("/bin/sh", ["-c", ":"], options);
  };
  Object.assign(childProcess, { spawn: spawnInstead });
  if (elsewhere) beforeProgramOfNpm6(() => process.chdir(cwd));
}

if (env.PATCHBAY_NPX && isNpx()) stepIn(JSON.parse(env.PATCHBAY_NPX));
