import { confirmList, type Fields, readFields } from "../../../config/file/fields.js";
import { type Sandboxable, sandboxRules } from "../../../config/file/sandbox.js";
import { launchSettings } from "../../../config/trust/shown.js";
import { matcher } from "../../../mounts/policy/globs.js";
import { isSame, type Written } from "../files/document.js";
import { durationOf, mapStrings } from "./translate.js";

/** The daemon reports an entry's warnings once it reads the global file. */
export const fieldsOf = (entry: unknown): Fields => readFields(entry, () => {});

/** What an entry starts, whichever variables it inherits and however it spells one. */
function launchOf({ inheritEnv: _, env = {}, headers = {}, ...fields }: Fields): Written {
  const asText = (map: object) => Object.fromEntries(Object.entries(map).map(([key, value]) => [key, String(value)]));
  // Codex cannot write `"A": "${A}"`, and inherits A instead.
  const own = Object.entries(env).filter(([name, value]) => value !== `\${${name}}` && value !== `\${env:${name}}`);
  const settings = {
    ...fields,
    args: fields.args?.map(String) ?? [],
    env: asText(Object.fromEntries(own)),
    headers: asText(headers),
  };
  return Object.fromEntries(mapStrings(launchSettings(settings), (text) => text.replaceAll("${env:", "${")));
}

/** The fields in which two entries start different servers. */
export function differencesOf(a: Fields, b: Fields): string[] {
  const [one, other] = [launchOf(a), launchOf(b)];
  return Object.keys({ ...one, ...other }).filter((key) => !isSame(one[key], other[key]));
}

export const hasSameSandbox = (a: Sandboxable, b: Sandboxable): boolean =>
  isSame(sandboxRules(a) ?? false, sandboxRules(b) ?? false);

/** The spellings that a field replaces when it is written. */
const SPELLINGS: Record<string, string[]> = {
  includeTools: ["enabledTools", "enabled_tools"],
  timeout: ["timeout_ms", "tool_timeout_sec"],
  startTimeout: ["startup_timeout_ms", "startup_timeout_sec"],
};

/** Throws if the two correct one tool in different ways. */
function mergedOverrides({ overrides: own }: Fields, { overrides: other }: Fields): Fields["overrides"] {
  const differing = Object.keys(other ?? {}).find((tool) => own?.[tool] && !isSame(own[tool], other?.[tool]));
  if (differing !== undefined)
    throw new Error(
      `the global file has other "overrides" for its tool ${JSON.stringify(differing)}; make them the same`,
    );
  return other ? { ...own, ...other } : own;
}

/**
 * The keys to change in an entry so that it also serves as `other`, a copy of the same server. The stricter filter wins,
 * and the longer time-out. `limits` are the time-outs of an entry that has none.
 */
export function mergedKeys(own: Fields, other: Fields, limits: { timeout: number; startTimeout: number }): Written {
  const union = (a: string[] = [], b: string[] = []) => [...new Set([...a, ...b])];
  const longer = (key: keyof typeof limits) => ((other[key] ?? 0) > (own[key] ?? limits[key]) ? other[key] : own[key]);
  const [mine, theirs] = [own.includeTools, other.includeTools];
  const [inherits, wants] = [own.inheritEnv, other.inheritEnv];
  const merged = {
    // A glob of one list is kept if the other list matches its text, and so all that it stands for.
    includeTools: mine && theirs ? union(mine.filter(matcher(theirs)), theirs.filter(matcher(mine))) : (mine ?? theirs),
    excludeTools: other.excludeTools ? union(own.excludeTools, other.excludeTools) : own.excludeTools,
    confirm:
      own.confirm && other.confirm && !isSame(own.confirm, other.confirm)
        ? union(confirmList(own.confirm), confirmList(other.confirm))
        : (own.confirm ?? other.confirm),
    overrides: mergedOverrides(own, other),
    inheritEnv:
      typeof inherits === "boolean" || !wants ? inherits : Array.isArray(wants) ? union(inherits, wants) : true,
    env: other.env ? { ...other.env, ...own.env } : own.env,
    pin: other.pin || own.pin,
    network: other.network === "public" ? other.network : own.network,
    timeout: longer("timeout"),
    startTimeout: longer("startTimeout"),
  };
  return Object.fromEntries(
    Object.entries(merged).flatMap(([key, value]) => {
      if (isSame(value, Reflect.get(own, key))) return [];
      const replaced = (SPELLINGS[key] ?? []).map((alias) => [alias, undefined]);
      return [...replaced, [key, typeof value === "number" ? durationOf(value) : value]];
    }),
  );
}
