import { isRecord } from "../../config/file/fields.js";
import type { Runtime } from "../../config/runtime.js";
import { PeerError, RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { toBytes, toText } from "../../protocol/json/bytes.js";
import { itemsOf } from "../../protocol/json/steps.js";
import { Json } from "../../protocol/json/json.js";
import { paramHeadersOf } from "../../protocol/param-headers.js";
import type { Connection } from "../../transports/rpc/connection.js";
import { messageOf } from "../../util/fault.js";
import { eachInSteps, inTurns } from "../../util/turns.js";
import {
  isDeclared,
  isResourceKind,
  type Kind,
  KINDS,
  type LeftOut,
  type List,
  ListBuilder,
  NO_ITEMS,
} from "./catalog.js";
import { checkCanBeOpened, outputSchemaFlaw } from "./output-schema.js";

const withoutNulls = (object: Json) => object.map((value) => (value.text === "null" ? undefined : value));

/** An escape, and before it a pair of escaped surrogates. One surrogate alone is captured. */
const ESCAPE = /\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})|\\[^]/gi;

/** Replaces bytes that are not UTF-8, and lone surrogates. Strict clients refuse a whole list for one of them. */
function wellFormed(definition: Json): Json {
  const text = toBytes(toText(definition.text).replace(ESCAPE, (escape, lone) => (lone ? "\uFFFD" : escape)));
  return text === definition.text ? definition : new Json(text);
}

const keepIf = (isValid: (value: Json) => boolean) => (value: Json) => (isValid(value) ? value : undefined);
const keepOneOf = (...words: unknown[]) => keepIf(({ string }) => words.includes(string));

const TIMESTAMP = /^(\d{4}-\d\d-\d\d)T(?:[01]\d|2[0-3])(?::[0-5]\d){2}(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)$/;

function isTimestamp({ string = "" }: Json): boolean {
  const day = TIMESTAMP.exec(string)?.[1];
  return day !== undefined && new Date(day).toJSON()?.startsWith(day);
}

/** Drops the hints that the SDKs would refuse a list for, such as a time without a zone. The item works without them. */
const withoutBadHints = (definition: Json) =>
  definition
    .edit("annotations", (hints) =>
      hints.edit("lastModified", keepIf(isTimestamp)).edit(
        "priority",
        keepIf(({ number = -1 }) => number >= 0 && number <= 1),
      ),
    )
    .edit("icons", (all) => all.map((icon) => icon.edit("theme", keepOneOf("light", "dark"))))
    .edit("execution", (execution) => execution.edit("taskSupport", keepOneOf("required", "optional", "forbidden")))
    .edit("inputSchema", (schema) =>
      schema.edit(
        "$schema",
        keepIf(({ string }) => string !== undefined),
      ),
    );

/** Repairs those common mistakes of servers that have only one meaning. */
function repair(kind: Kind, definition: Json): Json {
  const mended = wellFormed(definition);
  // A server is called by its own name for a tool or a prompt. Clients see a cleaned one.
  const named = mended === definition || isResourceKind(kind) ? mended : mended.with({ name: definition.get("name") });
  const repaired = withoutNulls(withoutBadHints(named))
    .edit("annotations", withoutNulls)
    .edit("arguments", (all) => all.map(withoutNulls))
    .edit("icons", (all) => all.map(withoutNulls));
  if (kind !== "tools") return repaired;
  const schema = (repaired.get("inputSchema") ?? Json.EMPTY).map((value, key) =>
    value.text === "null" && /^(?:type|properties|required)$/.test(key) ? undefined : value,
  );
  return repaired.with({ inputSchema: schema.with({ type: schema.get("type") ?? Json.of("object") }) });
}

const MAX_PAGES = 10_000;
const MAX_LEFT_OUT = 1000;

function checkParamHeaders(schema = Json.EMPTY): void {
  if (schema.text.includes("x-mcp-header")) checkCanBeOpened(schema);
  paramHeadersOf(schema);
}

/** A definition without any of these has nothing for `repair` to mend. Searching for them is ten times as fast. */
const MAY_NEED_REPAIR = /null|\\u|[\x80-\xff]|"(?:annotations|icons|execution|inputSchema|outputSchema)"/;

/** An item's repaired definition, and its name or URI. Throws if clients would refuse it. */
function checked(kind: Kind, written: Json): { definition: Json; name: string } {
  const { key, check } = KINDS[kind];
  const isPlain = kind !== "tools" && !MAY_NEED_REPAIR.test(written.text);
  const definition = isPlain ? written : repair(kind, written);
  const { value } = isPlain ? definition : definition.with({ outputSchema: undefined });
  check(value);
  if (!isPlain) checkParamHeaders(definition.get("inputSchema"));
  return { definition, name: isRecord(value) ? String(value[key]) : "" };
}

/** Reads every page of a list. A malformed item costs that item alone, and `warn` is told why. */
export async function fetchList(
  connection: Connection,
  kind: Kind,
  { settings, clock }: Runtime,
  warn: (message: string) => void,
): Promise<List> {
  const { method, key, normal = String } = KINDS[kind];
  const declared = isDeclared(kind, connection.serverCapabilities);
  // Some servers have tools without declaring so.
  if (!declared && (kind !== "tools" || connection.era === "modern")) return NO_ITEMS;
  const flaws = new Map<string, string>();
  const list = new ListBuilder(kind, flaws);
  const names = new Set<string>();
  const malformed: LeftOut[] = [];
  const checkedOrNoted = (written: Json) => {
    try {
      return checked(kind, written);
    } catch (error) {
      malformed.push({ name: written.get(key)?.string ?? "", reason: messageOf(error) });
      warn(`${method}: left out ${written.get(key)?.excerpt ?? "an item"}: ${messageOf(error)}`);
      return undefined;
    }
  };
  const add = (written: Json) => {
    const { definition, name = "" } = checkedOrNoted(written) ?? {};
    if (!definition || names.has(normal(name))) return;
    names.add(normal(name));
    const schema = kind === "tools" ? definition.get("outputSchema") : undefined;
    const flaw = schema && outputSchemaFlaw(schema);
    if (flaw) flaws.set(name, flaw);
    list.add(definition, name);
  };
  const cursors = new Set<string>();
  let size = 0;
  let ttlMs = Infinity;
  for (let params = Json.EMPTY; ;) {
    const page = await connection.request(method, params).catch((error: unknown) => {
      if (error instanceof PeerError && !cursors.size && (!declared || rpcCodeOf(error) === RpcCode.MethodNotFound))
        return Json.EMPTY;
      throw error;
    });
    // One tool's schemas may take milliseconds to check.
    await inTurns(eachInSteps(itemsOf(page.get(kind) ?? Json.EMPTY), kind === "tools" ? 1 : 32, add), clock);
    if (connection.era === "modern") ttlMs = Math.min(ttlMs, page.get("ttlMs")?.number ?? Infinity);
    const cursor = page.get("nextCursor");
    if (!cursor || cursor.text === "null") break;
    size += page.size;
    if (cursors.has(cursor.text) || cursors.size === MAX_PAGES || size > settings.maxMessage) {
      warn(`${method}: its pages do not end; stopped after ${cursors.size + 1}`);
      break;
    }
    cursors.add(cursor.text);
    params = Json.object({ cursor });
  }
  const ttl = ttlMs === Infinity ? undefined : { ms: ttlMs, endsAt: clock.now() + ttlMs };
  const leftOut = kind === "tools" ? malformed.filter(({ name }) => !names.has(name)).slice(0, MAX_LEFT_OUT) : [];
  for (const [name, reason] of flaws) leftOut.push({ name, reason, schemaOnly: true });
  return { ...list.finish(leftOut), ttl };
}
