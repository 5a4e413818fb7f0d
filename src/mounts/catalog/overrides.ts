import type { Entry } from "../../config/entry.js";
import type { Fields } from "../../config/file/fields.js";
import { Json } from "../../protocol/json/json.js";
import { digest } from "../../util/hash.js";
import { hintsOf, type Item, type List } from "./catalog.js";

type Overrides = NonNullable<Fields["overrides"]>;

/** The corrected lists, by the entry's overrides and then by the server's list. Every reader gets the same items. */
const corrected = new WeakMap<Overrides, WeakMap<List, List>>();

/** The keys of `overrides` that stand for a tool: its own name, and that name with its server's prefix. */
export const overrideKeys = ({ name, fields }: Entry, tool: string): string[] => [
  tool,
  `${fields.prefix || name}__${tool}`,
];

function overridden(item: Item, { description, annotations }: Overrides[string]): Item {
  const written = new Json(item.text);
  // `destructiveHint` means nothing on a read-only tool, so whoever sets it also denies that hint.
  const implied = annotations?.destructiveHint && item.readOnly ? { readOnlyHint: false } : {};
  const hints = Object.fromEntries(Json.of({ ...implied, ...annotations }).entries);
  const definition = written.with({
    description: description === undefined ? written.get("description") : Json.of(description),
    annotations: annotations ? (written.get("annotations") ?? Json.EMPTY).with(hints) : written.get("annotations"),
  });
  return { ...item, text: definition.text, ...hintsOf(definition) };
}

/** A copy of a server's tools with an entry's `overrides`. The catalog, which other entries may share, stays as it is. */
export function withOverrides(list: List, entry: Entry): List {
  const { overrides } = entry.fields;
  if (!overrides) return list;
  if (!corrected.has(overrides)) corrected.set(overrides, new WeakMap());
  const known = corrected.get(overrides)!;
  if (!known.has(list)) {
    const byKey = new Map(Object.entries(overrides));
    const items = list.items.map((item) =>
      overrideKeys(entry, item.name)
        .flatMap((key) => byKey.get(key) ?? [])
        .reduceRight(overridden, item),
    );
    known.set(list, { ...list, items, hash: digest([list.hash, overrides, overrideKeys(entry, "")]) });
  }
  return known.get(list)!;
}
