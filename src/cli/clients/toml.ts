import { parse, stringify } from "smol-toml";
import { isRecord } from "../../config/file/fields.js";
import type { Written } from "./entries.js";

const STRING_OR_COMMENT = /"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\])*"|'[^']*'|#.*/g;
const commentsIn = (text: string) => (text.match(STRING_OR_COMMENT) ?? []).filter((token) => token.startsWith("#"));

export const parseToml = (text: string): Written => parse(text, { integersAsBigInt: "asNeeded" });

/** Returns the keys that lead down through objects of one member. */
function keysOf(value: unknown): string[] {
  const [first] = isRecord(value) ? Object.entries(value) : [];
  return first ? [first[0], ...keysOf(first[1])] : [];
}

/** Splits a text into headers, assignments, comments and blank lines: the fewest lines that parse by themselves. */
function statementsOf(text: string): { text: string; keys: string[]; isHeader: boolean }[] {
  let pending = "";
  return text.split(/(?<=\n)/).flatMap((line) => {
    pending += line;
    try {
      const statement = { text: pending, keys: keysOf(parseToml(pending)), isHeader: /^\s*\[/.test(pending) };
      pending = "";
      return [statement];
    } catch {
      // The statement goes on in the next line.
      return [];
    }
  });
}

function assignment(key: string, value: unknown): string {
  if (!isRecord(value)) return stringify({ [key]: value }).trim();
  const members = Object.entries(value).map((member) => assignment(...member));
  return `${key} = { ${members.join(", ")} }`;
}

/**
 * Sets keys of a table where they stand, and drops those that are `undefined`; every comment stays. It does not see
 * into inline tables, so the caller must read the result back.
 */
export function patchToml(text: string, path: string[], changes: Written): string {
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const unwritten = new Map(Object.entries(changes).filter(([, value]) => value !== undefined));
  const isInside = (keys: string[]) => path.every((key, depth) => keys[depth] === key);
  let table: string[] = [];
  let header: number | undefined;
  const parts = statementsOf(!text || text.endsWith("\n") ? text : text + newline).map((statement, index) => {
    if (statement.isHeader) table = statement.keys;
    const isOwn = isInside(table) && table.length === path.length;
    if (isOwn) header ??= index;
    const key = [...table, ...statement.keys][path.length] ?? "";
    const isChanged = isInside(table) && Object.hasOwn(changes, key) && !(isOwn && statement.isHeader);
    if (!isChanged || !statement.keys.length) return statement.text;
    const lines = commentsIn(statement.text);
    if (isOwn && unwritten.delete(key)) lines.push([assignment(key, changes[key]), ...lines.splice(-1)].join(" "));
    return lines.map((line) => line + newline).join("");
  });
  const added = [...unwritten].map((member) => assignment(...member) + newline).join("");
  if (header !== undefined) return parts.toSpliced(header + 1, 0, added).join("");
  return `${parts.join("")}${text.trim() ? newline : ""}[${path.join(".")}]${newline}${added}`;
}
