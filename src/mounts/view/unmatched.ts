import { confirmList, DESTRUCTIVE } from "../../config/file/fields.js";
import { nearest } from "../../config/file/spelling.js";
import { isPlainName } from "../../util/globs.js";
import { overrideKeys } from "../catalog/overrides.js";
import { matcher } from "../policy/globs.js";
import type { Mount } from "../upstreams/mount.js";
import { LONGEST_TEXT, type Problem } from "./problems.js";
import { namesOf } from "./table.js";
import type { View } from "./view.js";

/** For how many globs of an entry the name is looked for that was meant. Each search reads all names. */
const MOST_GUESSED = 10;

function unmatchedGlobs(globs: string[], names: string[]): string[] {
  const known = new Set(names);
  return globs.filter((glob) => !known.has(glob) && (isPlainName(glob) || !names.some(matcher([glob]))));
}

/** What an entry says of tools that its server does not have, and so is probably misspelt. */
export function unmatchedProblems(view: View, { entry, upstream }: Mount): Problem[] {
  const { name: server, group, fields } = entry;
  const list = upstream.lists.list("tools");
  if (!list) return [];
  const names = [...list.items, ...list.leftOut].map(({ name }) => name);
  const confirmed = confirmList(fields.confirm).filter((glob) => glob !== DESTRUCTIVE);
  const spellings = confirmed.length ? names.flatMap((name) => namesOf(view.namingOf(entry), name)) : [];
  const keys = new Set(names.flatMap((name) => overrideKeys(entry, name)));
  const unmatched = Object.entries({
    includeTools: unmatchedGlobs(fields.includeTools ?? [], names),
    confirm: unmatchedGlobs(confirmed, spellings),
    overrides: Object.keys(fields.overrides ?? {}).filter((key) => !keys.has(key)),
  }).flatMap(([field, words]) => words.map((word) => ({ field, word })));
  return unmatched.map(({ field, word }, index) => {
    const [meant] = index < MOST_GUESSED ? nearest(word.slice(0, LONGEST_TEXT), names) : [];
    const advice = meant === undefined ? "" : `; did you mean ${JSON.stringify(meant)}?`;
    const reason = `${JSON.stringify(word)} in its "${field}" matches none of its tools${advice}`;
    return { code: "unmatched", group, server, reason };
  });
}
