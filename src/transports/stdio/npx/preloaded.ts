// The daemon's side of `preload.cts`.
import { join } from "node:path";
import { packageFile } from "../../../util/package.js";
import { realPath } from "../../../util/paths.js";
import type { Program } from "../containers.js";

/** A child process loads it, so this is the built file even when the gateway runs from source. */
export const PRELOAD = packageFile("dist/transports/stdio/npx/preload.cjs");

/** Where npm looks for a package that no project may choose. It has no parent, and only an administrator writes it. */
export const NO_PROJECT = "/";

/** What the preloaded file is told, as JSON in the variable `PATCHBAY_NPX`. */
export interface Instruction {
  /** What `NODE_OPTIONS` was before it named that file. */
  nodeOptions: string | undefined;
  /**
   * npm works in `folder`, and starts the program where it was started itself, with these `variables`. Without this, it
   * prints a `Report` and starts nothing.
   */
  elsewhere: { folder: string; variables: Program["env"] } | undefined;
}

/** What npm was about to start, and the variables that it has set for it. */
export interface Report {
  shell: string;
  args: string[];
  cwd: string;
  variables: Program["env"];
}

/** The variables by which npm tells a program of its folder, if that is in no package. */
export function folderVariables(cwd: string): Program["env"] {
  const folder = realPath(cwd);
  return { INIT_CWD: folder, npm_config_local_prefix: folder, npm_package_json: join(folder, "package.json") };
}

function preloaded(npx: Program, elsewhere?: Instruction["elsewhere"]): Program {
  const instruction: Instruction = { nodeOptions: npx.env.NODE_OPTIONS, elsewhere };
  const NODE_OPTIONS = `--require "${PRELOAD.replace(/["\\]/g, "\\$&")}" ${npx.env.NODE_OPTIONS ?? ""}`;
  return { ...npx, env: { ...npx.env, NODE_OPTIONS, PATCHBAY_NPX: JSON.stringify(instruction) } };
}

/** The same `npx`, which installs what it needs but only reports its program. */
export const reporting = (npx: Program): Program => preloaded(npx);

/** The same `npx`, which takes no package, setting or part of the PATH from the folder that its program runs in. */
export const ignoringProject = (npx: Program): Program =>
  preloaded(npx, { folder: NO_PROJECT, variables: folderVariables(npx.cwd) });
