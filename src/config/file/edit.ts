import { createScanner, type Node } from "jsonc-parser";
import { isRecord } from "./fields.js";
import { membersOf, treeOf } from "./parse.js";

/**
 * Edits of JSON with comments. Nothing but the member concerned and its comma changes: the parser's own `modify` drops
 * the comments beside a member that it removes, and lays out its neighbours anew. The text must parse.
 */

const splice = (text: string, from: number, to: number, insert = "") => text.slice(0, from) + insert + text.slice(to);
const endOf = ({ offset, length }: Node) => offset + length;
const memberOf = (node: Node | undefined, key: string) => membersOf(node).findLast(({ name }) => name === key);
const lineStart = (text: string, offset: number) => text.lastIndexOf("\n", offset - 1) + 1;
const indentAt = (text: string, offset: number) => /^[^\S\r\n]*/.exec(text.slice(lineStart(text, offset), offset))![0];

/** Returns the offset of the comma after a value, if it has one. */
function commaAfter(text: string, value: Node): number | undefined {
  const scanner = createScanner(text.replace(/[^\S\r\n]/g, " "), true);
  scanner.setPosition(endOf(value));
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}

/** Sets the value at `path`, in the file's own indentation and line ends. Missing objects are made. */
export function withMember(text: string, path: string[], value: unknown): string {
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const written = (keys: string[], indent: string) => {
    const nested = keys.reduceRight((inner, key) => ({ [key]: inner }), value);
    return JSON.stringify(nested, null, step).replaceAll("\n", newline + indent);
  };

  let node = treeOf(text).root!;
  for (const [depth, key] of path.entries()) {
    if (node.type === "null") return splice(text, node.offset, endOf(node), written(path.slice(depth), ""));
    if (node.type !== "object") throw new Error(`"${path.slice(0, depth).join(".")}" is not an object`);
    const found = memberOf(node, key)?.value;
    if (!found) {
      const outer = indentAt(text, node.offset);
      const member = `${JSON.stringify(key)}: ${written(path.slice(depth + 1), outer + step)}`;
      const close = endOf(node) - 1;
      const lines = newline + outer + step + member + newline + outer;
      const added = splice(text, text.slice(0, close).trimEnd().length, close, lines);
      const last = membersOf(node).at(-1)?.value;
      return last && commaAfter(text, last) === undefined ? splice(added, endOf(last), endOf(last), ",") : added;
    }
    node = found;
  }
  return splice(text, node.offset, endOf(node), written([], indentAt(text, node.offset)));
}

/** Removes the member at `path`, however often it is there. */
export function withoutMember(text: string, path: string[]): string {
  const parent = path.slice(0, -1).reduce((node, key) => memberOf(node, key)?.value, treeOf(text).root);
  const members = membersOf(parent);
  const index = members.findLastIndex(({ name }) => name === path.at(-1));
  if (index < 0) return text;
  const { key, value } = members[index]!;
  const after = commaAfter(text, value);
  const before = after === undefined && index > 0 ? commaAfter(text, members[index - 1]!.value) : undefined;
  let edited = splice(after === undefined ? text : splice(text, after, after + 1), key.offset, endOf(value));
  const start = lineStart(edited, key.offset);
  edited = splice(edited, start, start + (/^[^\S\n]*\n/.exec(edited.slice(start))?.[0].length ?? 0));
  return withoutMember(before === undefined ? edited : splice(edited, before, before + 1), path);
}

/** The value at a path of a parsed file. */
export const valueAt = (root: unknown, path: string[]): unknown =>
  path.reduce((value, key) => (isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined), root);
