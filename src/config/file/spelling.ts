/** Keys that mean a field but are spelled differently, and other clients' keys that only look like a misspelling. */
const MEANT = new Map([
  ["cmd", "command"],
  ["arguments", "args"],
  ["environment", "env"],
  ["include", "includeTools"],
  ["allowedtools", "includeTools"],
  ["exclude", "excludeTools"],
  ["blockedtools", "excludeTools"],
  ["deniedtools", "excludeTools"],
  ["denytools", "excludeTools"],
  ["disallowedtools", "excludeTools"],
  ["confirmation", "confirm"],
  ["confirmtools", "confirm"],
  ["requireconfirmation", "confirm"],
  ["tooloverrides", "overrides"],
  ["pinned", "pin"],
  ["sandboxed", "sandboxEnabled"],
  ["enablesandbox", "sandboxEnabled"],
  ["usesandbox", "sandboxEnabled"],
  ["auth", undefined],
  ["scopes", undefined],
]);

const plain = (word: string) => word.toLowerCase().replace(/[\s_-]/g, "");

/** Whether two words differ by at most one added, dropped or changed letter, or by two swapped ones. */
function isNear(a: string, b: string): boolean {
  if (Math.abs(a.length - b.length) > 1) return false;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const [x, y] = [a.slice(at), b.slice(at)];
  const swapped = x.charAt(1) + x.charAt(0) + x.slice(2);
  return x.slice(1) === y.slice(1) || x.slice(1) === y || x === y.slice(1) || swapped === y;
}

const plainKeys = new WeakMap<string[], string[]>();

/** The known key that an unknown one was probably meant to be. A key that starts like a comment is left alone. */
export function nearMiss(key: string, known: string[]): string | undefined {
  if (known.includes(key) || /^[_$/#]/.test(key)) return undefined;
  const word = plain(key);
  if (MEANT.has(word)) return known.find((each) => each === MEANT.get(word));
  if (!plainKeys.has(known)) plainKeys.set(known, known.map(plain));
  return known[plainKeys.get(known)!.findIndex((each) => isNear(word, each))];
}

const LEAST_LIKENESS = 0.5;
/** A name that is less alike than the best by more than this is no second guess. */
const CLOSE_BEHIND = 0.08;
const MOST_GUESSES = 3;

const pairsOf = (word: string) => new Set(Array.from({ length: word.length - 1 }, (_, at) => word.slice(at, at + 2)));

/** From 0 to 1: the share of pairs of letters that two words have in common, or more for a single slip. */
function likeness(a: string, b: string): number {
  if (a === b) return 1;
  const [ours, theirs] = [pairsOf(a), pairsOf(b)];
  const shared = (2 * [...ours].filter((pair) => theirs.has(pair)).length) / (ours.size + theirs.size || 1);
  return Math.max(0.9 * shared, a.length > 2 && isNear(a, b) ? 0.9 : 0);
}

/** A name's server and the rest, as in `memory__read_graph`. All tools of a server have the first in common. */
function partsOf(name: string): { whole: string; server?: string; own: string } {
  const [own = "", server] = name.split("__").toReversed();
  return { whole: plain(name), server: server && plain(server), own: plain(own) };
}

/** The known names of tools or servers that a mistyped one was most probably meant to be, best first. */
export function nearest(name: string, known: string[]): string[] {
  const asked = partsOf(name);
  const scoreOf = ({ whole, server = "", own }: typeof asked) => {
    if (asked.server !== undefined) return likeness(asked.own, own) * (0.8 + 0.2 * likeness(asked.server, server));
    const rest = server && asked.whole.startsWith(server) ? asked.whole.slice(server.length) : undefined;
    return Math.max(likeness(asked.own, own), rest ? likeness(rest, own) : 0, isNear(asked.whole, whole) ? 0.9 : 0);
  };
  const scored = [...new Set(known)].map((each) => ({ each, score: scoreOf(partsOf(each)) }));
  const ranked = scored.filter(({ score }) => score >= LEAST_LIKENESS).toSorted((a, b) => b.score - a.score);
  return ranked
    .slice(0, MOST_GUESSES)
    .flatMap(({ each, score }) => (ranked[0]!.score - score > CLOSE_BEHIND ? [] : each));
}
