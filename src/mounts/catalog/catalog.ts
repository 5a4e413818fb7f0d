import { createHash } from "node:crypto";
import { mapAppUri, needsWrapping } from "../../protocol/content.js";
import { PeerError, rpcCodeOf } from "../../protocol/errors.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { type ParamHeader, paramHeadersOf } from "../../protocol/param-headers.js";
import type { Connection } from "../../transports/rpc/connection.js";
import type { DetectedEra } from "../../transports/rpc/handshake.js";
import { messageOf } from "../../util/fault.js";
import { anyObject, checker, flag, listOf, mapOf, name, number, oneOf, open, text } from "../../util/schema.js";

const icons = listOf(open({ src: text, mimeType: text, sizes: listOf(text) }, "src"));
const shown = { name: text, title: text, description: text, icons, _meta: anyObject };
const shape = { properties: mapOf({ type: ["object", "boolean"] }), required: listOf(text) };
const hints = { title: text, readOnlyHint: flag, destructiveHint: flag, idempotentHint: flag, openWorldHint: flag };
const stored = {
  ...shown,
  mimeType: text,
  size: number,
  annotations: open({ audience: listOf(oneOf("user", "assistant")), priority: number }),
};

/** The four lists. Each check holds what clients insist on: they refuse a whole list over one item that fails it. */
export const KINDS = {
  tools: {
    method: "tools/list",
    capability: "tools",
    key: "name",
    check: checker(
      open(
        {
          ...shown,
          name,
          inputSchema: open({ ...shape, type: oneOf("object") }),
          outputSchema: open(shape),
          annotations: open(hints),
          execution: anyObject,
        },
        "name",
      ),
    ),
  },
  prompts: {
    method: "prompts/list",
    capability: "prompts",
    key: "name",
    check: checker(open({ ...shown, name, arguments: listOf(open({ ...shown, required: flag }, "name")) }, "name")),
  },
  resources: {
    method: "resources/list",
    capability: "resources",
    key: "uri",
    check: checker(open({ ...stored, uri: name }, "uri", "name")),
  },
  resourceTemplates: {
    method: "resources/templates/list",
    capability: "resources",
    key: "uriTemplate",
    check: checker(open({ ...stored, uriTemplate: name }, "uriTemplate", "name")),
  },
} as const;

export type Kind = keyof typeof KINDS;
export const ALL_KINDS: Kind[] = ["tools", "prompts", "resources", "resourceTemplates"];

export const eachKind = <T>(value: (kind: Kind) => T): Record<Kind, T> => ({
  tools: value("tools"),
  prompts: value("prompts"),
  resources: value("resources"),
  resourceTemplates: value("resourceTemplates"),
});

/** A tool, prompt, resource or template, as its server defines it. */
export interface Item {
  /** Its own name, or its URI. */
  name: string;
  text: Bytes;
  mirrors?: ParamHeader[] | undefined;
  /** Its structured output needs wrapping for legacy clients. */
  wrapped?: boolean;
  readOnly?: boolean;
  /** It names a `ui://` resource. */
  hasApp?: boolean;
}

export interface List {
  items: Item[];
  hash: string;
}

export interface Catalog {
  verdict: DetectedEra;
  capabilities: Json;
  instructions: string | undefined;
  lists: Record<Kind, List>;
  /** A list is still to come. */
  partial?: boolean;
}

export function toList(kind: Kind, definitions: Json[]): List {
  const hash = createHash("sha1");
  const items = definitions.map((definition): Item => {
    hash.update(definition.text, "latin1");
    const item = { name: definition.get(KINDS[kind].key)?.string ?? "", text: definition.text };
    if (kind !== "tools") return item;
    const mirrors = paramHeadersOf(definition.get("inputSchema") ?? Json.EMPTY);
    return {
      ...item,
      mirrors: mirrors.length ? mirrors : undefined,
      wrapped: needsWrapping(definition.get("outputSchema")),
      readOnly: definition.get("annotations")?.get("readOnlyHint")?.text === "true",
      hasApp: mapAppUri(definition, (uri) => `${uri}?`) !== definition,
    };
  });
  return { items, hash: hash.digest("base64") };
}

export const NO_ITEMS = toList("tools", []);

const withoutNulls = (object: Json) => object.map((value) => (value.text === "null" ? undefined : value));

/** Mends what servers commonly get wrong and what has only one meaning. */
function mend(kind: Kind, definition: Json): Json {
  const mended = withoutNulls(definition)
    .edit("annotations", withoutNulls)
    .edit("arguments", (all) => all.map(withoutNulls))
    .edit("icons", (all) => all.map(withoutNulls));
  if (kind !== "tools") return mended;
  const schema = (mended.get("inputSchema") ?? Json.EMPTY).map((value, key) =>
    value.text === "null" && /^(?:type|properties|required)$/.test(key) ? undefined : value,
  );
  return mended.with({ inputSchema: schema.with({ type: schema.get("type") ?? Json.of("object") }) });
}

const MAX_PAGES = 10_000;

/** Reads every page of a list. A malformed item costs that item alone, and `warn` is told why. */
export async function fetchList(connection: Connection, kind: Kind, warn: (message: string) => void): Promise<List> {
  const { method, capability, key, check } = KINDS[kind];
  const declared = connection.greeting.get("capabilities")?.get(capability);
  // Some servers have tools without declaring so.
  if (!declared && (kind !== "tools" || connection.era === "modern")) return NO_ITEMS;
  const definitions = new Map<string | undefined, Json>();
  const cursors = new Set<string>();
  let size = 0;
  for (let params = Json.EMPTY; ;) {
    const page = await connection.request(method, params).catch((error: unknown) => {
      if (error instanceof PeerError && !cursors.size && (!declared || rpcCodeOf(error) === -32601)) return Json.EMPTY;
      throw error;
    });
    for (const written of page.get(kind)?.items ?? []) {
      try {
        const definition = mend(kind, written);
        check(definition.value);
        paramHeadersOf(definition.get("inputSchema") ?? Json.EMPTY);
        const id = definition.get(key)?.string;
        if (!definitions.has(id)) definitions.set(id, definition);
      } catch (error) {
        warn(`${method}: left out ${written.get(key)?.excerpt ?? "an item"}: ${messageOf(error)}`);
      }
    }
    const cursor = page.get("nextCursor");
    if (!cursor || cursor.text === "null") break;
    size += page.text.length;
    if (cursors.has(cursor.text) || cursors.size === MAX_PAGES || size > connection.services.settings.maxMessage) {
      warn(`${method}: its pages do not end; stopped after ${cursors.size + 1}`);
      break;
    }
    cursors.add(cursor.text);
    params = Json.object({ cursor });
  }
  return toList(kind, [...definitions.values()]);
}
