import { toText } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { shellWord } from "../util/fault.js";
import { table } from "./output.js";
import { isSandboxed, nameOf, needsConfirmation, serverOf } from "./tool-lookup.js";

/** A schema may refer to itself, so these bound what is shown of it. `--json` has the whole. */
const DEEPEST = 4;
const MOST_ROWS = 200;
const MOST_CHOICES = 12;
const HINTS = { readOnlyHint: "read-only", destructiveHint: "destructive", idempotentHint: "idempotent" };
const BOUNDS = ["default", "minimum", "maximum", "minItems", "maxItems", "format", "pattern"];

const written = (value: Json) => toText(value.text);
const requiredBy = (schema: Json) => new Set(schema.get("required")?.items.map(({ string }) => string));

/** Reads one tool's `inputSchema`. */
class InputSchema {
  constructor(private readonly root: Json) {}

  /** One row for each argument and, by dotted names, for the members of those that are objects. */
  *rows(schema = this.root, path = "", outer: string[] = []): Generator<string[]> {
    const own = this.#resolved(schema);
    if (outer.length > 2 * DEEPEST || outer.includes(own.text)) return;
    const inner = [...outer, own.text];
    const required = requiredBy(own);
    for (const [key, member] of own.get("properties")?.entries ?? []) {
      const name = path ? `${path}.${key}` : key;
      yield ["", name, this.typeOf(member), required.has(key) ? "required" : "", this.#about(member)];
      yield* this.rows(member, name, inner);
    }
    const items = own.get("items");
    if (items) yield* this.rows(items, `${path}[]`, inner);
    for (const choice of this.#choices(own)) yield* this.rows(choice, path, inner);
  }

  /** A type as TypeScript would write it, such as `string[]` or `"asc" | "desc"`. */
  typeOf(schema: Json, depth = 0): string {
    const own = this.#resolved(schema);
    const [constant, type, items] = ["const", "type", "items"].map((key) => own.get(key));
    const values = constant ? [constant] : own.get("enum")?.items;
    const named = (type?.isArray ? type.items : [type]).flatMap((each) => each?.string ?? []);
    const spelled = (name: string) => {
      if (name !== "array" || !items || depth === DEEPEST) return name;
      const item = this.typeOf(items, depth + 1);
      return item.includes(" | ") ? `(${item})[]` : `${item}[]`;
    };
    const choices = named.length || depth === DEEPEST ? [] : this.#choices(own);
    const types = values?.map(written) ?? [
      ...named.map(spelled),
      ...choices.map((each) => this.typeOf(each, depth + 1)),
    ];
    const shown = [...new Set(types)];
    return [...shown.slice(0, MOST_CHOICES), ...(shown.length > MOST_CHOICES ? ["…"] : [])].join(" | ") || "any";
  }

  /** The required arguments, as `call` takes them. */
  usage(): string[] {
    const own = this.#resolved(this.root);
    return [...requiredBy(own)].flatMap((key) => {
      const type = this.typeOf(own.get("properties")?.get(key ?? "") ?? Json.EMPTY);
      const value = type.endsWith("[]") || type === "array" ? "'[…]'" : type === "object" ? "'{…}'" : "…";
      return key === undefined ? [] : `${shellWord(key)}=${value}`;
    });
  }

  #choices(schema: Json): Json[] {
    return ["anyOf", "oneOf", "allOf"].flatMap((key) => schema.get(key)?.items ?? []).slice(0, MOST_CHOICES);
  }

  #about(schema: Json): string {
    const own = this.#resolved(schema);
    const bounds = BOUNDS.flatMap((key) => {
      const value = own.get(key);
      return value ? `${key} ${written(value)}` : [];
    });
    const description = (schema.get("description") ?? own.get("description"))?.string?.trim();
    return [description, bounds.length ? `(${bounds.join(", ")})` : ""].filter(Boolean).join(" ");
  }

  /** Follows a `$ref` within the schema. */
  #resolved(schema: Json): Json {
    const [start, ...keys] = schema.get("$ref")?.string?.split("/") ?? [];
    if (start !== "#") return schema;
    const step = (node: Json | undefined, key: string) =>
      node?.isArray ? node.items[Number(key)] : node?.get(key.replaceAll("~1", "/").replaceAll("~0", "~"));
    return keys.reduce(step, this.root) ?? schema;
  }
}

/** What one tool does, its arguments, and how to call it. */
export function toolHelp(tool: Json): string[] {
  const schema = new InputSchema(tool.get("inputSchema") ?? Json.EMPTY);
  const hints = Object.entries(HINTS).flatMap(([key, word]) =>
    tool.get("annotations")?.get(key)?.text === "true" ? word : [],
  );
  const guards = [isSandboxed(tool) ? "sandboxed" : [], needsConfirmation(tool) ? "needs confirmation" : []].flat();
  const rows: string[][] = [];
  for (const row of schema.rows()) if (rows.push(row) > MOST_ROWS) break;
  const description = tool.get("description")?.string?.trim();
  return [
    ...table([[`${nameOf(tool)} (${[`server ${serverOf(tool)}`, ...hints, ...guards].join(", ")})`]]),
    ...(description ? description.split(/\r?\n/).map((line) => `  ${line}`.trimEnd()) : []),
    "",
    ...(rows.length ? ["Arguments:", ...table(rows.slice(0, MOST_ROWS))] : ["It declares no arguments."]),
    ...(rows.length > MOST_ROWS ? ["  … --json shows them all"] : []),
    "",
    ["patchbay call", shellWord(nameOf(tool)), ...schema.usage()].join(" "),
  ];
}
