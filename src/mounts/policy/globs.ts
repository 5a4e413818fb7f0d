import { isPlainName } from "../../util/globs.js";
import { compileGlobs } from "./automaton.js";

/** How many names a matcher remembers. A filter is asked about the same few at every call. */
const REMEMBERED = 32_768;

/** A test for names that match any of the globs, or are spelled exactly as one. An empty list matches nothing. */
export function matcher(globs: string[]): (name: string) => boolean {
  const patterns = globs.filter((glob) => glob && !isPlainName(glob));
  const spelled = new Set(globs.filter(Boolean));
  if (!patterns.length) return (name) => spelled.has(name);
  const test = compileGlobs(patterns);
  const known = new Map<string, boolean>();
  return (name) => {
    let matches = known.get(name);
    if (matches !== undefined) return matches;
    matches = spelled.has(name) || test(name);
    if (known.size < REMEMBERED && name.length < 256) known.set(name, matches);
    return matches;
  };
}

/** A test for the texts that a name may start with if it is to pass `matcher`. */
export function prefixMatcher(globs: string[]): (prefix: string) => boolean {
  const patterns = globs.filter((glob) => glob && !isPlainName(glob));
  const test = compileGlobs(patterns, "start");
  return (prefix) => globs.some((glob) => glob && glob.startsWith(prefix)) || test(prefix);
}

/** Splits a list at its commas. A comma inside braces is the glob's own. */
export function splitGlobs(list: string): string[] {
  const commas: number[] = [];
  /** For each brace that is open, how many commas came before it. */
  const open: number[] = [];
  for (const { 0: mark, index } of list.matchAll(/\\[^]|[{},]/g)) {
    if (mark === ",") commas.push(index);
    else if (mark === "{") open.push(commas.length);
    else if (mark === "}") commas.length = open.pop() ?? commas.length;
  }
  return [-1, ...commas].map((comma, index) => list.slice(comma + 1, commas[index]).trim()).filter(Boolean);
}
