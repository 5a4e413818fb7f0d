import { isDeepStrictEqual } from "node:util";
import { findNodeAtLocation } from "jsonc-parser";
import { stringify, TomlError } from "smol-toml";
import { valueAt, withMember, withoutMember } from "../../config/file/edit.js";
import { isRecord } from "../../config/file/fields.js";
import { showNote, treeOf, valueOf } from "../../config/file/parse.js";
import { readText } from "../../config/file/reader.js";
import { Fault } from "../../util/fault.js";
import { localSettings } from "../invocation.js";
import type { Written } from "./entries.js";
import { parseToml, patchToml } from "./toml.js";

/** A client's file of JSON with comments, or of TOML. */
export interface Document {
  file: string;
  /** Returns the object at this path, or an empty one. */
  at(...path: string[]): Record<string, unknown>;
  /** Returns the text with these keys set in the object at `path`. A key whose value is `undefined` is removed. */
  with(path: string[], changes: Written): string;
}

const isToml = (file: string) => file.endsWith(".toml");

/** Writes an object in the format of this file. */
export const serialize = (file: string, value: object): string =>
  isToml(file) ? stringify(value).trimEnd() : JSON.stringify(value, null, 2);

/** Throws for a file that does not parse. A missing one is empty. */
export function openDocument(file: string): Document {
  // Claude Code keeps its history in its config file, which may be of any size.
  const found = readText(file, { ...localSettings(), maxConfig: Infinity }) ?? "";
  const text = found.trim() || isToml(file) ? found : "{}\n";
  const root = isToml(file) ? readToml(file, text) : readJson(file, text);
  return {
    file,
    at(...path) {
      const value = valueAt(root, path);
      return isRecord(value) ? value : {};
    },
    with: (path, changes) =>
      isToml(file)
        ? withTable(file, text, path, changes)
        : Object.entries(changes).reduce((edited, [key, value]) => withValue(edited, [...path, key], value), text),
  };
}

function readJson(file: string, text: string): unknown {
  const { root, error } = treeOf(text);
  if (error || root?.type !== "object")
    throw new Fault("invalid_config", showNote(file, error ?? { line: 1, column: 1, message: "expected an object" }));
  return valueOf(root, text);
}

function readToml(file: string, text: string): Record<string, unknown> {
  try {
    return parseToml(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of its message quotes the file, which may hold secrets.
    const message = error.message.split("\n")[0]!;
    throw new Fault("invalid_config", showNote(file, { line: error.line, column: error.column, message }));
  }
}

/** The comments inside the old value move in front of its key. */
function withValue(text: string, path: string[], value: unknown): string {
  const { offset = 0, length = 0 } = findNodeAtLocation(treeOf(text).root!, path)?.parent ?? {};
  const tokens = text.slice(offset, offset + length).match(/"(?:\\.|[^"\\])*"|\/\/.*|\/\*[^]*?\*\//g) ?? [];
  const before = text.slice(0, offset);
  const gap = (text.includes("\r\n") ? "\r\n" : "\n") + /^[ \t]*/.exec(before.slice(before.lastIndexOf("\n") + 1))![0];
  const comments = tokens.flatMap((token) => (token.startsWith("/") ? [token + gap] : []));
  const moved = before + comments.join("") + text.slice(offset);
  return value === undefined ? withoutMember(moved, path) : withMember(moved, path, value);
}

/** The edit goes by lines, so the result is read back, and refused unless exactly these keys changed. */
function withTable(file: string, text: string, path: string[], changes: Written): string {
  const edited = patchToml(text, path, changes);
  const expected = structuredClone(parseToml(text));
  const table = path.reduce((outer, key) => {
    const inner = outer[key];
    return (outer[key] = isRecord(inner) ? inner : {});
  }, expected);
  for (const [key, value] of Object.entries(changes)) {
    if (value === undefined) delete table[key];
    else table[key] = value;
  }
  try {
    if (isDeepStrictEqual(structuredClone(parseToml(edited)), expected)) return edited;
  } catch {
    // An inline table cannot be extended; reported below.
  }
  throw new Fault(
    "invalid_config",
    `${file} writes ${path[0]} in a form that cannot be edited safely; paste the entry in by hand`,
  );
}
