import { isDeepStrictEqual } from "node:util";
import { parse, stringify, TomlError } from "smol-toml";
import { valueAt, withMember } from "../../config/edit.js";
import { isRecord } from "../../config/fields.js";
import { showNote, treeOf, valueOf } from "../../config/file.js";
import { readText } from "../../config/source.js";
import type { Common } from "../daemon.js";
import { localSettings } from "../files.js";

/** A client's file of JSON with comments, or of TOML. */
export interface Document {
  file: string;
  /** The object at this path; an empty one if there is none. */
  at(...path: string[]): Record<string, unknown>;
  /** Its text with one value set, and the rest as it is. */
  with(path: string[], value: unknown): string;
}

const isToml = (file: string) => file.endsWith(".toml");

/** How a file of this kind would spell an object. */
export const spell = (file: string, value: object): string =>
  isToml(file) ? stringify(value).trimEnd() : JSON.stringify(value, null, 2);

/** Throws for a file that does not parse. A missing one is empty. */
export function openDocument(flags: Common, file: string): Document {
  // Claude Code keeps its history in its config file, which may be of any size.
  const found = readText(file, { ...localSettings(flags), maxConfig: Infinity }) ?? "";
  const text = found.trim() || isToml(file) ? found : "{}\n";
  const root = isToml(file) ? readToml(file, text) : readJson(file, text);
  return {
    file,
    at(...path) {
      const value = valueAt(root, path);
      return isRecord(value) ? value : {};
    },
    with: (path, value) => (isToml(file) ? withTable(file, text, path, value) : withMember(text, path, value)),
  };
}

function readJson(file: string, text: string): unknown {
  const { root, error } = treeOf(text);
  if (error || root?.type !== "object")
    throw new Error(showNote(file, error ?? { line: 1, column: 1, message: "expected an object" }));
  return valueOf(root, text);
}

function readToml(file: string, text: string): Record<string, unknown> {
  try {
    return parse(text, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of its message quotes the file, which may hold secrets.
    const message = error.message.split("\n")[0]!;
    throw new Error(showNote(file, { line: error.line, column: error.column, message }), { cause: error });
  }
}

/**
 * Drops the lines of a table and of those below it, but for comments, and appends the new one. That goes by lines, so
 * the result is read back, and refused unless nothing else changed.
 */
function withTable(file: string, text: string, path: string[], value: unknown): string {
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  let inside = false;
  const kept = text.split(/(?<=\n)/).filter((line) => {
    const header = /^\s*\[+([^\]]+)\]+\s*(?:#.*)?\s*$/.exec(line)?.[1];
    if (header) inside = `${header.replace(/["'\s]/g, "")}.`.startsWith(`${path.join(".")}.`);
    return !inside || /^\s*#/.test(line);
  });
  const table = stringify(path.reduceRight((inner, key) => ({ [key]: inner }), value));
  const edited = `${kept.join("").trimEnd()}${newline}${newline}${table.trimEnd().replaceAll("\n", newline)}`;
  const others = (source: string) => {
    const { [path[0]!]: servers, ...rest } = readToml(file, source);
    return [rest, Object.entries(isRecord(servers) ? servers : {}).filter(([name]) => name !== path[1])];
  };
  try {
    if (isDeepStrictEqual(others(edited), others(text))) return edited.trimStart() + newline;
  } catch {
    // An inline table cannot be extended; reported below.
  }
  throw new Error(`${file} writes ${path[0]} in a form that cannot be edited safely; paste the entry in by hand`);
}
