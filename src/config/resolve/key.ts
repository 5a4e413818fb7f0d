import { isAbsolute } from "node:path";
import { digest } from "../../util/hash.js";
import type { Command, Entry, RemoteLaunch } from "../entry.js";
import type { Fields } from "../file/fields.js";
import { findProgram } from "./command.js";
import { toolchainAndDisplay } from "./environment.js";

export const sorted = <T>(map: Record<string, T> = {}) => Object.entries(map).toSorted(([a], [b]) => (a < b ? -1 : 1));

/**
 * Equal exactly when the running server would be the same. Of the launcher variables only what they choose counts: the
 * program, and for a session's own server the toolchain and the display. So a difference such as `TERM` restarts nothing.
 */
export function keyOf(launch: Command | RemoteLaunch, scope: Entry["scope"], { era }: Fields): string {
  if (launch.transport !== "stdio") return digest([launch, era]);
  const { launcher, ...own } = launch;
  const { command, env, cwd } = own;
  const program = isAbsolute(command) || findProgram(command, env.PATH ?? launcher.PATH, cwd);
  return digest([own, era, program, scope === "session" && sorted(toolchainAndDisplay(launcher))]);
}
