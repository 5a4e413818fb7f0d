// The fields that put a server in a sandbox, in the form that VS Code gives them.
import { about, checker, closed, listOf, name, open, type Valid } from "../../util/schema.js";
import { nearMiss } from "./spelling.js";

const list = (description: string) => about(listOf(name), description);

const FILESYSTEM = closed({
  allowWrite: list("What it may write besides its workspace"),
  denyRead: list("What it may neither read nor write"),
  denyWrite: list("What it may not write"),
});
const NETWORK = closed({
  allowedDomains: list("The hosts that it may reach, such as api.example.com, *.example.com or localhost:5432"),
  deniedDomains: list("The hosts that it may not reach, whatever allows them"),
});

export const SANDBOX_SCHEMA = closed({ filesystem: FILESYSTEM, network: NETWORK });

export type SandboxFields = Valid<typeof SANDBOX_SCHEMA>;

/** The five lists of a sandbox, side by side. */
export type SandboxRules = Required<Valid<typeof FILESYSTEM> & Valid<typeof NETWORK>>;

export interface Sandboxable {
  sandboxEnabled?: boolean;
  sandbox?: SandboxFields;
}

/** The rules that hold for an entry, or `undefined` if it has no sandbox. Rules alone switch the sandbox on. */
export function sandboxRules({ sandbox, sandboxEnabled = Boolean(sandbox) }: Sandboxable): SandboxRules | undefined {
  if (!sandboxEnabled) return undefined;
  const { allowWrite = [], denyRead = [], denyWrite = [] } = sandbox?.filesystem ?? {};
  const { allowedDomains = [], deniedDomains = [] } = sandbox?.network ?? {};
  return { allowWrite, denyRead, denyWrite, allowedDomains, deniedDomains };
}

/** The strings of the rules that hold for an entry. */
export const sandboxTexts = (fields: Sandboxable): string[] => Object.values(sandboxRules(fields) ?? {}).flat();

const RULE_KEYS = ["filesystem", ...Object.keys({ ...FILESYSTEM.properties, ...NETWORK.properties })];

/** The key of an entry that is a sandbox's rule, and so has no effect where it stands. */
export const strayRule = (entry: object): string | undefined =>
  Object.keys(entry).find((key) => RULE_KEYS.includes(key) || nearMiss(key, RULE_KEYS));

const checkTop = checker(open({ sandbox: SANDBOX_SCHEMA }));

/**
 * A sandboxed entry with the deny rules of its file's top-level `sandbox`. As in VS Code, allow rules there have no
 * effect. Throws if those rules are malformed.
 */
export function withFileRules<T extends Sandboxable>(entry: T, top: unknown): T {
  const own = sandboxRules(entry);
  if (!own || top === undefined || top === null) return entry;
  const shared = sandboxRules(checkTop({ sandbox: top }))!;
  const joined = (...keys: (keyof SandboxRules)[]) =>
    Object.fromEntries(
      keys.flatMap((key) => (shared[key].length ? [[key, [...new Set([...own[key], ...shared[key]])]]] : [])),
    );
  const sections = Object.entries({
    filesystem: { ...entry.sandbox?.filesystem, ...joined("denyRead", "denyWrite") },
    network: { ...entry.sandbox?.network, ...joined("deniedDomains") },
  }).filter(([, section]) => Object.keys(section).length);
  return sections.length ? { ...entry, sandbox: { ...entry.sandbox, ...Object.fromEntries(sections) } } : entry;
}
