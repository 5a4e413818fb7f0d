import { Ajv2020, type ValidateFunction } from "ajv/dist/2020.js";
import { SchemaError } from "../../../util/schema.js";
import { isRecord } from "../../../config/file/fields.js";
import { Json } from "../../../protocol/json/json.js";
import type { Item } from "../../catalog/catalog.js";

const LARGEST = 2 ** 18;
/** A server's patterns could take any time to run, and its references could multiply the work. */
const UNSAFE = /"(?:pattern|patternProperties|\$ref|\$dynamicRef|\$recursiveRef|\$async|uniqueItems)"/;
const PLAIN_KEYWORDS = new Set(["type", "required", "nullable"]);

/** Of a schema that is not safe to run whole, the part that is: which arguments it needs, and their types. */
function safePart(schema: Json): Json {
  if (!UNSAFE.test(JSON.stringify(schema.value))) return schema.with({ $schema: undefined, $id: undefined });
  const plain = (node: Json) => node.map((value, key) => (PLAIN_KEYWORDS.has(key) ? value : undefined));
  return plain(schema).with({ properties: schema.get("properties")?.map(plain) });
}

function compile({ text }: Item): ValidateFunction | null {
  const schema = text.length < LARGEST && safePart(new Json(text).get("inputSchema") ?? Json.EMPTY).value;
  try {
    const ajv = new Ajv2020({
      strict: false,
      allErrors: true,
      multipleOfPrecision: 6,
      validateFormats: false,
      validateSchema: false,
      meta: false,
      logger: false,
    });
    return isRecord(schema) ? ajv.compile(schema) : null;
  } catch {
    // The server itself checks the arguments of a schema that does not compile.
    return null;
  }
}

const validators = new WeakMap<Item, ValidateFunction | null>();

/** What is certainly wrong with a tool's arguments. What cannot be checked cheaply is left to its server. */
export function problemsWith(item: Item, given: Json): string[] {
  if (!validators.has(item)) validators.set(item, compile(item));
  const validate = validators.get(item);
  if (!validate || given.text.length > LARGEST || validate(given.value)) return [];
  return (validate.errors ?? []).slice(0, 10).map((error) => new SchemaError(error).message);
}
