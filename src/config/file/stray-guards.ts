// Guards that are written where they would have no effect.
import { isGuard } from "./fields.js";
import { nearMiss } from "./spelling.js";

/**
 * An entry is not run if one of these is misplaced or repeated. The other guards get only a warning, since earlier
 * releases accepted such files.
 */
const STRICT = ["confirm", "sandboxEnabled"];

/** Whether an entry is not run if this key is given twice in it, or a key inside this one is. */
export const mustBeSingle = (key: string): boolean => [...STRICT, "sandbox", "overrides"].includes(key);

/** What is wrong with a key at the top of a file that is no server, and whether the file's entries may run with it. */
export function strayAtTop(key: string, value: unknown): { message: string; isFatal: boolean } | undefined {
  const quoted = JSON.stringify(key);
  if (value === null || key === "sandbox") return undefined;
  if (key === "secrets") return { message: `${quoted} is ignored here; it belongs in settings.json`, isFatal: false };
  const meant = nearMiss(key, STRICT) ?? key;
  if (!isGuard(meant)) return undefined;
  const restrictsNothing = value === (key === "enabled");
  if (restrictsNothing) return undefined;
  return {
    message: `${quoted} has no effect at the top of the file; write "${meant}" in each server's entry`,
    isFatal: STRICT.includes(meant),
  };
}

/** What is wrong with a key in a map of servers that is no entry, if those servers may not run with it. */
export function strayAmongServers(key: string, value: unknown): string | undefined {
  if (!strayAtTop(key, value)?.isFatal) return undefined;
  return `${JSON.stringify(key)} has no effect beside the servers; write it inside each server's entry`;
}
