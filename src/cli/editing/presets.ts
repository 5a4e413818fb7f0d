import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isRecord } from "../../config/file/fields.js";
import { shellWord } from "../../util/fault.js";

const MEMORY_FILE = ".mcp-memory.jsonl";
/** The server saves by renaming, so a sandbox must open its file's whole folder. That must not be the home folder. */
const SANDBOXED_MEMORY_FILE = ".mcp-memory/memory.jsonl";
const inHome = (path: string) => `\${userHome}/${path}`;

const npx = (...args: string[]) => ({ command: "npx", args: ["-y", ...args] });
const uvx = (...args: string[]) => ({ command: "uvx", args });

/** Entries for well-known servers, each from its own maker. */
export const PRESETS = new Map<string, Record<string, unknown>>(
  Object.entries({
    filesystem: npx("@modelcontextprotocol/server-filesystem", "${workspaceFolder}"),
    // Its state is this file, which two processes would overwrite for each other; so all sessions share one.
    memory: {
      ...npx("@modelcontextprotocol/server-memory"),
      env: { MEMORY_FILE_PATH: inHome(MEMORY_FILE) },
      scope: "shared",
      inheritEnv: false,
    },
    fetch: uvx("mcp-server-fetch"),
    git: uvx("mcp-server-git", "--repository", "${workspaceFolder}"),
    github: {
      type: "http",
      url: "https://api.githubcopilot.com/mcp/",
      headers: { Authorization: "Bearer ${GITHUB_TOKEN}" },
    },
    "brave-search": { ...npx("@brave/brave-search-mcp-server"), env: { BRAVE_API_KEY: "${BRAVE_API_KEY}" } },
    // Two browsers cannot share a profile on disk.
    playwright: npx("@playwright/mcp@latest", "--isolated"),
  }),
);

/** What a preset needs besides to work in a sandbox. */
export const IN_SANDBOX = new Map<string, Record<string, unknown>>(
  Object.entries({
    memory: {
      env: { MEMORY_FILE_PATH: inHome(SANDBOXED_MEMORY_FILE) },
      sandbox: { filesystem: { allowWrite: [inHome(dirname(SANDBOXED_MEMORY_FILE))] } },
    },
    "brave-search": { sandbox: { network: { allowedDomains: ["api.search.brave.com"] } } },
  }),
);

const LIST_HOSTS =
  'in a sandbox it reaches no site until you list the hosts in "sandbox": {"network": {"allowedDomains": […]}}';

/** What no rule that is written in advance can settle. */
const SANDBOX_ADVICE = new Map([
  ["fetch", LIST_HOSTS],
  [
    "brave-search",
    "in a sandbox it needs a Node whose fetch honours NODE_USE_ENV_PROXY, which that of Node 20 does not",
  ],
  [
    "playwright",
    `${LIST_HOSTS}. Its browser must be installed already, and may not start on Linux, where a sandbox has no Unix sockets`,
  ],
]);

/** The memory preset has one file with a sandbox and another without, so the user must hear of what the other holds. */
function memoryWarnings(path: unknown, isSandboxed: boolean): string[] {
  const [own, other] = isSandboxed ? [SANDBOXED_MEMORY_FILE, MEMORY_FILE] : [MEMORY_FILE, SANDBOXED_MEMORY_FILE];
  if (path !== inHome(own))
    return isSandboxed
      ? ['it can save only if "sandbox.filesystem.allowWrite" has the folder of MEMORY_FILE_PATH']
      : [];
  const [used, unused] = [join(homedir(), own), join(homedir(), other)];
  if (!existsSync(unused)) return [];
  const copy = `mkdir -p ${shellWord(dirname(used))} && cp ${shellWord(unused)} ${shellWord(used)}`;
  const advice = existsSync(used) ? "" : `; to take that along, run: ${copy}`;
  return [`it keeps its memory in ${used}, and does not see what ${unused} holds${advice}`];
}

/** What the user must know of an entry that was made from this preset. */
export function presetWarnings(preset: string, { env, sandboxEnabled }: Record<string, unknown>): string[] {
  if (preset === "memory") return memoryWarnings(isRecord(env) && env.MEMORY_FILE_PATH, sandboxEnabled === true);
  const advice = SANDBOX_ADVICE.get(preset);
  return sandboxEnabled && advice ? [advice] : [];
}
