import type { Steps } from "../util/turns.js";
import { toText } from "./json/bytes.js";
import { type Edits, Json, LongArray } from "./json/json.js";
import { mapParts, quoted, someItem, withItem } from "./json/steps.js";

const TEXT = Json.of("text");
const OBJECT = Json.of("object");

export const textBlock = (text: string): Json => Json.object({ type: TEXT, text: Json.of(text) });

export const textResult = (text: string): Json => Json.object({ content: Json.array([textBlock(text)]) });

/** A tool result that says what went wrong. Many clients hide a protocol error from the model, but show this. */
export const toolError = (text: string): Json => textResult(text).with({ isError: Json.of(true) });

/** A result with each content block of a tool result or a prompt passed through `change`. */
const mapBlocks = (result: Json, change: (block: Json) => Json): Json =>
  result
    .edit("content", (blocks) => (blocks.isArray ? blocks.map(change) : blocks))
    .edit("messages", (messages) => messages.map((message) => message.edit("content", change)));

const LISTS = ["content", "contents", "messages"];
const NO_ITEMS = Json.array([]);

/** Finds JSON that may hold one of these strings, whose letters may be written as escapes. */
const mentioning = (...words: string[]) => new RegExp(String.raw`"(?:${words.join("|")})"|\\u00[5-7]`);
const HAS_URI = mentioning("uri");
const HAS_TEXT = mentioning("text");
const HAS_NEWER_BLOCK = mentioning("resource_link", "audio");

/** The same as `change(result)`, for a change that takes each block by itself, and only those that match `hint`. */
function* changeInSteps(result: Json, hint: RegExp, change: (result: Json) => Json): Steps<Json> {
  const [emptied, changed]: [Edits, Edits] = [{}, {}];
  for (const key of LISTS) {
    const list = result.get(key);
    if (!(list instanceof LongArray)) continue;
    emptied[key] = NO_ITEMS;
    changed[key] = yield* mapParts(list, hint, (part) => change(Json.object({ [key]: part })).get(key)!);
  }
  const rest = result.with(emptied);
  const changedRest = change(rest);
  return (changedRest === rest ? result : changedRest).with(changed);
}

/** `owner` with the string at `key` passed through `change`. */
export const editString = (owner: Json, key: string, change: (text: string) => string): Json =>
  owner.edit(key, (value) => {
    const old = value.string;
    const text = old && change(old);
    return text === old ? value : Json.of(text);
  });

/** A tool or a result with the `ui://` URI of its app passed through `change`. */
export const mapAppUri = (owner: Json, change: (uri: string) => string): Json =>
  owner.edit("_meta", (meta) =>
    editString(meta, "ui/resourceUri", change).edit("ui", (ui) => editString(ui, "resourceUri", change)),
  );

/** A result with every resource URI that it hands out passed through `change`. */
export function mapUris(result: Json, change: (uri: string) => string): Json {
  const located = (owner: Json) => editString(owner, "uri", change);
  const linked = mapBlocks(result, (block) =>
    block.get("type")?.text === '"resource_link"' ? located(block) : block.edit("resource", located),
  );
  return mapAppUri(linked, change).edit("contents", (contents) => contents.map(located));
}

export const mapUrisInSteps = (result: Json, change: (uri: string) => string): Steps<Json> =>
  changeInSteps(result, HAS_URI, (part) => mapUris(part, change));

/** Whether a legacy client, which takes only objects as structured output, needs this schema's values wrapped. */
export const needsWrapping = (outputSchema: Json | undefined): boolean =>
  outputSchema !== undefined && outputSchema.get("type")?.string !== "object";

/** A tool's definition as a legacy client accepts it. */
export function legacyTool(tool: Json): Json {
  const spelledOut = (schema: Json) => schema.edit("properties", (properties) => properties.map(asObject));
  return tool
    .edit("inputSchema", spelledOut)
    .edit("outputSchema", (schema) => spelledOut(needsWrapping(schema) ? wrapSchema(schema) : schema));
}

const asObject = (schema: Json) =>
  schema.text === "true" ? Json.EMPTY : schema.text === "false" ? Json.of({ not: {} }) : schema;

function wrapSchema(schema: Json): Json {
  const result = repoint(schema).with({ $schema: undefined });
  const properties = Json.object({ result });
  return Json.object({ $schema: schema.get("$schema"), type: OBJECT, properties, required: Json.of(["result"]) });
}

/** Moves local references along with their schema. Below an `$id` they are relative to it and stay. */
function repoint(node: Json): Json {
  if (!node.text.includes("$ref") || /^[^#]/.test(node.get("$id")?.string ?? "")) return node;
  const moved = editString(node, "$ref", (ref) => ref.replace(/^#(?=\/|$)/, "#/properties/result"));
  return moved.map((value, key) =>
    /^(?:const|default|enum|examples)$/.test(key) && !value.get("$ref") ? value : repoint(value),
  );
}

const isOld = (version: string) => version < "2025-06-18";

/** False if `legacyResult` would leave a result as it is. */
export const mayNeedLegacyForm = (result: Json, version: string): boolean =>
  isOld(version) || result.get("structuredContent") !== undefined;

/** A result in the forms that a legacy client of this version knows. `wrapped`: its tool's schema was wrapped. */
export function* legacyResult(result: Json, version: string, wrapped: boolean): Steps<Json> {
  const structured = result.get("structuredContent");
  const old = isOld(version);
  if (structured) {
    const blocks = result.get("content") ?? NO_ITEMS;
    // Legacy servers write null for "none".
    const wrap = wrapped || (!structured.isObject && !structured.isNull);
    if (wrap) result = result.with({ structuredContent: Json.object({ result: structured }) });
    else if (!structured.isObject)
      return yield* legacyResult(result.with({ structuredContent: undefined }), version, false);
    if ((wrap || old) && !(yield* someItem(blocks, HAS_TEXT, (block) => block.get("type")?.string === "text")))
      result = result.with({ content: withItem(blocks, Json.object({ type: TEXT, text: yield* quoted(structured) })) });
  }
  if (!old) return result;
  return yield* changeInSteps(result, HAS_NEWER_BLOCK, (part) => mapBlocks(part, (block) => degrade(block, version)));
}

function degrade(block: Json, version: string): Json {
  const type = block.get("type")?.string;
  if (type === "resource_link") return textBlock(`Resource link: ${toText(block.with({ type: undefined }).text)}`);
  if (type !== "audio" || version >= "2025-03-26") return block;
  return textBlock(`Audio (${block.get("mimeType")?.string}) that protocol version ${version} cannot carry`);
}
