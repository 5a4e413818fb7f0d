import { Ajv2020, type ValidateFunction } from "ajv/dist/2020.js";
import { SchemaError } from "../../../util/schema.js";
import { isRecord } from "../../../config/file/fields.js";
import { Json } from "../../../protocol/json/json.js";
import type { Item } from "../../catalog/catalog.js";

const LARGEST = 2 ** 18;
/** Compiling takes up to 10 ms for each KiB of a schema, and checking the product of the two sizes. */
const LARGEST_COMPILED = 2 ** 14;
const LARGEST_PRODUCT = 2 ** 25;
/** A server's patterns could take any time to run, and its references could multiply the work. */
const UNSAFE = /"(?:pattern|patternProperties|\$ref|\$dynamicRef|\$recursiveRef|\$async|uniqueItems)"/;
const PLAIN_KEYWORDS = new Set(["type", "required", "nullable"]);

/** Of a schema that is not safe to run whole, the part that is: which arguments it needs, and their types. */
function safePart(schema: Json): Json {
  if (schema.text.length < LARGEST_COMPILED && !UNSAFE.test(JSON.stringify(schema.value)))
    return schema.with({ $schema: undefined, $id: undefined });
  const plain = (node: Json) => node.map((value, key) => (PLAIN_KEYWORDS.has(key) ? value : undefined));
  return plain(schema).with({ properties: schema.get("properties")?.map(plain) });
}

interface Validator {
  validate: ValidateFunction;
  /** Of its schema. */
  size: number;
}

function compile({ text }: Item): Validator | null {
  const safe = text.length < LARGEST ? safePart(new Json(text).get("inputSchema") ?? Json.EMPTY) : Json.NULL;
  const size = safe.text.length;
  const schema = size < LARGEST_COMPILED && safe.value;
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
    return isRecord(schema) ? { validate: ajv.compile(schema), size } : null;
  } catch {
    // The server itself checks the arguments of a schema that does not compile.
    return null;
  }
}

const validators = new WeakMap<Item, Validator | null>();

/** What is certainly wrong with a tool's arguments. What cannot be checked cheaply is left to its server. */
export function problemsWith(item: Item, given: Json): string[] {
  if (!validators.has(item)) validators.set(item, compile(item));
  const { validate, size = 0 } = validators.get(item) ?? {};
  if (!validate || given.size > Math.min(LARGEST, LARGEST_PRODUCT / size) || validate(given.value)) return [];
  return (validate.errors ?? []).slice(0, 10).map((error) => new SchemaError(error).message);
}
