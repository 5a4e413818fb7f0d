import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Command } from "../../../config/entry.js";
import { findProgram, isNpx } from "../../../config/resolve/command.js";
import { pick } from "../../../config/resolve/environment.js";
import { sorted } from "../../../config/resolve/key.js";
import { digest } from "../../../util/hash.js";
import { realPath } from "../../../util/paths.js";
import { SYSTEM } from "../../../util/system.js";
import type { Program } from "../containers.js";
import { environmentOf } from "../stdio.js";
import { NO_PROJECT } from "./preloaded.js";
import { type NpxRequest, readRequest, wordsOf } from "./request.js";

/** The variables that npm reads to choose a program, and those that it sets for one. */
const NPM_VARIABLE = /^(?:npm_.*|HOME|PREFIX|DESTDIR|NODE(?:_OPTIONS|_ENV)?|INIT_CWD|EDITOR|VISUAL|(?:NO_)?COLOR|CI)$/i;

/** All that npm is given to choose an entry's program. */
export interface Question {
  request: NpxRequest;
  /** npm's own folder. */
  npm: string;
  /** The Node that the PATH leads to. */
  node: string;
  /** Where npm is asked. */
  folder: string;
  env: Program["env"];
  /** The `npx` that the entry names. */
  npx: string;
}

/** Returns `undefined` unless the command is npm's `npx`, in a form that is understood, and outside a sandbox. */
export function questionOf(launch: Command): Question | undefined {
  const request = isNpx(launch.command) && SYSTEM.hasShell && !launch.sandbox && readRequest(launch.args);
  if (!request) return undefined;
  const env = environmentOf(launch);
  const [npx, node] = [launch.command, "node"].map((command) => findProgram(command, env.PATH, launch.cwd));
  if (!env.PATH || !npx || !node) return undefined;
  const script = realPath(npx);
  const npm = dirname(dirname(script));
  if (basename(npm) !== "npm" || script !== join(npm, "bin", "npx-cli.js")) return undefined;
  // The `npx` of npm 6 cannot be stopped short of the program: asking it would run the server without its arguments.
  if (existsSync(join(npm, "node_modules", "libnpx"))) return undefined;
  const folder = launch.ignoresProject ? NO_PROJECT : realPath(launch.cwd);
  return { request, npm, node: realPath(node), folder, env, npx };
}

/** Equal for questions that get the same answer while no file changes. */
export const keyOf = ({ request, npm, node, folder, env }: Question): string =>
  digest([wordsOf(request), npm, node, folder, sorted(pick(env, (name) => NPM_VARIABLE.test(name)))]);
