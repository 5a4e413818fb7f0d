import { findNodeAtLocation, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { messageOf } from "../../util/fault.js";
import { exceededLimit } from "../../util/globs.js";
import { type Fields, hasServer, isGuard, KEYS, readFields } from "./fields.js";
import { SchemaError } from "../../util/schema.js";
import { sandboxRules, strayRule, withFileRules } from "./sandbox.js";
import { nearMiss } from "./spelling.js";
import { mustBeSingle, strayAmongServers, strayAtTop } from "./stray-guards.js";

export interface Note {
  line: number;
  column: number;
  message: string;
}

/** One server as a file declares it: its fields, or why it cannot be used. */
export interface Declared {
  name: string;
  /** The entry as written. */
  written: unknown;
  fields?: Fields;
  problem?: Note;
  /** The position of its name. */
  at?: Note;
}

export interface ConfigFile {
  /** After a syntax error, these are the names that could be read, and none is usable. */
  servers: Declared[];
  /** The servers under `workspaces`, by the folder that they are for. Only the global file's count. */
  workspaces: Map<string, Declared[]>;
  /** The keys that lead to the map of servers. */
  path: string[];
  error?: Note;
  warnings: Note[];
}

export const showNote = (file: string, { line, column, message }: Note): string =>
  `${file}:${line}:${column}: ${message}`;

/** The key of the global file under which servers for single projects are kept. */
export const WORKSPACES = "workspaces";

const SERVER_KEY = /^(?:command|url|serverUrl|httpUrl|module|args|type)$/;

/** Each entry and each warning costs far more than its few bytes. */
const MAX_SERVERS = 5000;
const MAX_WARNINGS = 100;
const LONGEST_NAME = 256;

export const membersOf = (node: Node | undefined) =>
  (node?.type === "object" ? (node.children ?? []) : []).flatMap(({ children: [key, value] = [] }) =>
    key && value ? [{ name: String(key.value), key, value }] : [],
  );

/** Reads the text of a `.mcp.json`, each entry with `read`. Never throws. */
export function parseConfig(text: string, read = readFields): ConfigFile {
  const note = noteMaker(text);
  try {
    return readTree(text, note, read);
  } catch (error) {
    // The parser recurses, so its stack bounds the nesting.
    if (!(error instanceof RangeError)) throw error;
    return { servers: [], workspaces: new Map(), path: [], warnings: [], error: note(0, "it is nested too deeply") };
  }
}

/** Parses JSON with comments into a tree, and finds its first syntax error. */
export function treeOf(text: string): { root: Node | undefined; error: Note | undefined } {
  const errors: ParseError[] = [];
  // Pasted from a web page, indentation is often made of no-break spaces.
  const spaced = text.replace(/^[^\S\r\n]+/gm, (indent) => " ".repeat(indent.length));
  const root = parseTree(spaced, errors, { allowTrailingComma: true });
  const [first] = errors;
  return { root, error: first && noteMaker(text)(first.offset, text.trim() ? explain(first) : "the file is empty") };
}

function readTree(text: string, note: NoteMaker, read: typeof readFields): ConfigFile {
  const { root, error: syntax } = treeOf(text);
  const top = membersOf(root);
  const containers = top.filter(
    ({ name, value }) => name === "mcpServers" || (name === "servers" && !looksLikeServer(value)),
  );
  const misshapen = containers.find(({ value }) => value.type !== "object" && value.type !== "null");
  let error = syntax;
  if (root?.type !== "object") error ??= note(0, "expected an object of servers");
  if (misshapen) error ??= note(misshapen.value.offset, `"${misshapen.name}" must be an object of servers by name`);

  const members = containers.length
    ? containers.flatMap(({ value }) => membersOf(value))
    : top.filter(
        ({ name, value }) => value.type === "object" && (looksLikeServer(value) || isMistypedServer(name, value)),
      );
  const folders = membersOf(top.findLast(({ name, value }) => name === WORKSPACES && !looksLikeServer(value))?.value);
  const count = folders.reduce((sum, { value }) => sum + membersOf(value).length, members.length);
  if (count > MAX_SERVERS) {
    const tooMany = note(0, `it has more than ${MAX_SERVERS} servers`);
    return { servers: [], workspaces: new Map(), path: [], warnings: [], error: error ?? tooMany };
  }
  const warnings: Note[] = [];
  const warnAt = ({ offset }: Node, message: string) => {
    if (warnings.length < MAX_WARNINGS) warnings.push(note(offset, message));
  };
  const warnOfMisspelt = (node: Node | undefined, known: string[], prefix: string) => {
    for (const { name, key } of membersOf(node)) {
      const meant = nearMiss(name, known);
      // A misspelt guard is not ignored: it is the entry's error.
      if (meant && !isGuard(meant))
        warnAt(key, `${prefix}${JSON.stringify(name)} is ignored; did you mean "${meant}"?`);
    }
  };
  if (!members.length) warnOfMisspelt(root, ["mcpServers", "servers"], "");
  const outside = top.filter(({ value }) => containers.length > 0 || !looksLikeServer(value));
  const shared = outside.findLast(({ name }) => name === "sandbox");
  const sharedRules = shared && valueOf(shared.value, text);
  const misspelt = outside.find(({ name }) => nearMiss(name, ["sandbox"]));
  for (const { name, key } of membersOf(shared?.value).flatMap(({ value }) => membersOf(value)))
    if (name.startsWith("allow")) warnAt(key, `"${name}" is ignored here; write it in the "sandbox" of a server`);
  const others = outside.filter(({ value }) => !looksLikeServer(value));
  const strays = others.flatMap(({ name, key, value }) => {
    const stray = strayAtTop(name, valueOf(value, text));
    if (stray) warnAt(key, stray.message);
    return stray ?? [];
  });
  const fatalAtTop = strays.find(({ isFatal }) => isFatal)?.message;
  const looseRule = others.find(({ name }) => strayRule({ [name]: true }));
  const sharedTwice = repeatedIn(
    outside.filter(({ name }) => name === "sandbox"),
    true,
  );
  const withShared = (fields: Fields, stray: string | undefined) => {
    if (stray && hasServer(fields)) throw new Error(stray);
    if (looseRule && sandboxRules(fields))
      throw new Error(
        `the file's ${JSON.stringify(looseRule.name)} is a rule of a sandbox, and belongs inside "sandbox"`,
      );
    if (sharedTwice.length && sandboxRules(fields))
      throw new Error(`at the top of the file, ${twice(sharedTwice[0]!)}`);
    if (misspelt && sandboxRules(fields))
      throw new Error(`the file's ${JSON.stringify(misspelt.name)} is not a field; did you mean "sandbox"?`);
    try {
      return withFileRules(fields, sharedRules);
    } catch (problem) {
      throw new Error(`at the top of the file, ${messageOf(problem)}`, { cause: problem });
    }
  };
  const declare = (list: typeof members): Declared[] => {
    const servers = new Map<string, Declared>();
    const [stray = fatalAtTop] = list.flatMap(({ name, value }) =>
      value.type === "object" ? [] : (strayAmongServers(name, valueOf(value, text)) ?? []),
    );
    for (const { name, key, value } of list) {
      if (value.type !== "object" && /^(?:_|\/\/|\$)/.test(name)) continue;
      const label = `${name.slice(0, LONGEST_NAME)}: `;
      const warn = (message: string) => warnAt(key, label + message);
      if (servers.has(name)) warn("the name is used twice; the last entry counts");
      warnOfMisspelt(value, KEYS, label);
      const guards = membersOf(value).filter((member) => isGuard(member.name));
      for (const each of repeatedIn(
        guards.filter((member) => !mustBeSingle(member.name)),
        false,
      ))
        warnAt(each.key, `${label}"${each.name}" is given twice; only the last counts`);
      const [repeated] = repeatedIn(
        guards.filter((member) => mustBeSingle(member.name)),
        true,
      );
      const entry = { name, written: valueOf(value, text), at: note(key.offset, "") };
      try {
        if (!name.trim()) throw new Error("a server needs a name");
        if (repeated) throw new Error(twice(repeated));
        servers.set(
          name,
          error
            ? { ...entry, problem: error }
            : { ...entry, fields: withShared(withBoundedGlobs(read(entry.written, warn)), stray) },
        );
      } catch (problem) {
        const at = problem instanceof SchemaError ? findNodeAtLocation(value, problem.path.slice(0, 1)) : undefined;
        servers.set(name, { ...entry, problem: note((at ?? key).offset, messageOf(problem)) });
      }
    }
    return [...servers.values()];
  };
  const servers = declare(members);
  const workspaces = new Map(folders.map(({ name, value }) => [name, declare(membersOf(value))]));
  const all = [...servers, ...[...workspaces.values()].flat()];
  if (shared && sharedRules && all.length && all.every(({ fields }) => fields && !sandboxRules(fields)))
    warnAt(shared.key, '"sandbox" has no effect, since no server here has "sandboxEnabled": true');
  const path = containers[0] ? [containers[0].name] : servers.length ? [] : ["mcpServers"];
  return { servers, workspaces, path, error, warnings };
}

type Member = ReturnType<typeof membersOf>[number];

/** The members whose name an earlier one has. With `isDeep`, also those of the objects inside them. */
function repeatedIn(members: Member[], isDeep: boolean): Member[] {
  const seen = new Set<string>();
  return members.flatMap((member) => {
    if (seen.has(member.name)) return [member];
    seen.add(member.name);
    return isDeep ? repeatedIn(membersOf(member.value), true) : [];
  });
}

const twice = ({ name }: Member) => `${JSON.stringify(name)} is given twice, and only one would hold; keep one`;

function withBoundedGlobs(fields: Fields): Fields {
  for (const key of ["includeTools", "excludeTools"] as const) {
    const limit = exceededLimit(fields[key] ?? []);
    if (limit) throw new Error(`"${key}" may have ${limit}`);
  }
  return fields;
}

/** A number that would not print as it was written, such as a long id or "3.10", is kept as its text. */
export function valueOf(node: Node, text: string): unknown {
  if (node.type === "array") return node.children?.map((child) => valueOf(child, text));
  if (node.type === "object")
    return Object.fromEntries(membersOf(node).map(({ name, value }) => [name, valueOf(value, text)]));
  const written = text.slice(node.offset, node.offset + node.length);
  return node.type === "number" && String(node.value) !== written ? written : node.value;
}

const looksLikeServer = (node: Node) =>
  membersOf(node).some(({ name, value }) => SERVER_KEY.test(name) && value.type !== "object");

/** In a bare map, an object of plain values is a server with a mistake in it, unless its name marks it as a comment. */
const isMistypedServer = (name: string, node: Node) =>
  !/^(?:[_$]|\/\/|inputs$)/.test(name) && membersOf(node).some(({ value }) => value.type !== "object");

/** "CommaExpected" becomes "comma expected". */
const explain = ({ error }: ParseError) =>
  printParseErrorCode(error)
    .replace(/(?<=[a-z])(?=[A-Z])/g, " ")
    .toLowerCase()
    .replace("invalid symbol", "$&: this is not JSON; text goes in straight double quotes");

type NoteMaker = (offset: number, message: string) => Note;

function noteMaker(text: string): NoteMaker {
  let starts: number[] | undefined;
  return (offset, message) => {
    starts ??= [0, ...Array.from(text.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)];
    let [low, high] = [0, starts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (starts[middle]! <= offset) low = middle;
      else high = middle;
    }
    return { line: low + 1, column: offset - starts[low]! + 1, message };
  };
}
