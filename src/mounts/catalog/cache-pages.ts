// A cached catalog's content, in pages that are each written and read in one short step. Most catalogs are one page.
import type { Mask } from "../../config/secrets/mask.js";
import { type Bytes, listBytes, toBytes, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { digest } from "../../util/hash.js";
import { open, text, type Valid } from "../../util/schema.js";
import { ALL_KINDS, type Catalog, eachKind } from "./catalog.js";

/** `content` is a JSON object with some items of each list. `sum` is its digest, with secrets filled in. */
export const PAGE = open({ content: text, sum: text }, "content", "sum");
export type Page = Valid<typeof PAGE>;

const PAGE_BYTES = { first: 2 ** 18, later: 2 ** 15 };
const ESCAPE = /\\(?:u[\da-f]{4}|.)/gi;
const PLACEHOLDER = /\uF8FE(\d+)\uF8FF/g;

/** The lists of a catalog, cut into objects of a bounded size. There is at least one. */
export function* listPages({ lists }: Catalog): Generator<Json> {
  let page = eachKind((): Bytes[] => []);
  let room = PAGE_BYTES.first;
  const joined = () => Json.object(eachKind((kind) => new Json(listBytes(page[kind]))));
  for (const kind of ALL_KINDS) {
    for (const item of lists[kind].items) {
      if (room <= 0) {
        yield joined();
        [page, room] = [eachKind(() => []), PAGE_BYTES.later];
      }
      page[kind].push(item.text);
      room -= item.text.length;
    }
  }
  yield joined();
}

/** Returns nothing if the page has a secret that cannot be left out. */
export function toPage(json: Json, mask: Mask): Page | undefined {
  const whole = toText(json.text);
  if (mask.fetched.some((secret) => whole.includes(secret))) return undefined;
  // A server may quote its own settings. The key covers them, so they can be put back when the file is read.
  const content = mask.long.reduce((rest, secret, index) => rest.replaceAll(secret, `\uF8FE${index}\uF8FF`), whole);
  // A secret may also be spelled with escapes.
  const decoded = mask.inText.length
    ? content.replace(ESCAPE, (escape) =>
        escape.length > 2 ? String.fromCharCode(parseInt(escape.slice(2), 16)) : escape[1]!,
      )
    : "";
  return mask.text(decoded) === decoded ? { content, sum: digest(whole) } : undefined;
}

/** Throws if the page is damaged. */
export function fromPage({ content, sum }: Page, mask: Mask): Json {
  const whole = content.replace(PLACEHOLDER, (_, index: string) => mask.long[Number(index)] ?? "");
  if (digest(whole) !== sum) throw new Error("its checksum is wrong");
  return new Json(toBytes(whole));
}
