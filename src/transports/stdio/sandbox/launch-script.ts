// The library runs a line of shell, through several shells and helpers. So that none of those reads the server's words
// or acts on its variables, each travels as the value of a numbered variable, and the line holds only those names.
import type { Program } from "../containers.js";

/** The variables by which the library leads a server to its proxy. */
const PROXIES = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "GRPC_PROXY"].flatMap((name) => [name, name.toLowerCase()]);
/** The same for git. An entry's own value wins. */
const GIT = ["GIT_SSH_COMMAND", "GIT_CONFIG_PARAMETERS"];

/**
 * The line that starts a program with exactly its own variables and the proxy's, and the variables that the line needs.
 * `remounts` are the options that make bubblewrap's mounts over the `hidden` folders read-only.
 */
export function launchScript(
  { command, args, cwd, env }: Program,
  hidden: string[],
): { script: string; remounts: string; carriers: Record<string, string> } {
  const carriers: Record<string, string> = {};
  let count = 0;
  const carried = (text: string) => {
    carriers[`PATCHBAY_${++count}`] = text;
    return `\${PATCHBAY_${count}}`;
  };
  const quoted = (text: string) => `"${carried(text)}"`;
  const passed = (name: string) => `${name}=\${${name}}`;
  const own = Object.entries(env).map(([name, value]) => carried(`${name}=${value}`));
  // `env -S` expands these itself, so no value shows in a process list.
  const variables = [...GIT.map(passed), ...own, ...PROXIES.map(passed)].join(" ");
  // `env` would take a command with "=" in its path for one more variable.
  const words = [...(command.includes("=") ? ["/usr/bin/nice", "-n0"] : []), command, ...args].map(quoted).join(" ");
  const remounts = hidden.map((folder) => `--remount-ro ${quoted(folder)}`).join(" ");
  return { script: `cd -P ${quoted(cwd)} && exec /usr/bin/env -S '-i -- ${variables}' ${words}`, remounts, carriers };
}
