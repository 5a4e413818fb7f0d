import { createHash } from "node:crypto";
import { TOOL_HINTS } from "../../config/file/fields.js";
import { appUriOf, isVisibleTo } from "../../protocol/apps.js";
import { needsWrapping } from "../../protocol/content.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { type ParamHeader, paramHeadersOf } from "../../protocol/param-headers.js";
import { checkSkill, moveSkill, normalUri, skillSettings } from "../../protocol/skills.js";
import type { DetectedEra } from "../../transports/rpc/handshake.js";
import { anyObject, checker, flag, listOf, mapOf, name, number, oneOf, open, text } from "../../util/schema.js";
import { idsOf, type SchemaIds } from "./output-schema.js";

const icons = listOf(open({ src: text, mimeType: text, sizes: listOf(text) }, "src"));
const shown = { name: text, title: text, description: text, icons, _meta: anyObject };
const shape = { properties: mapOf({ type: ["object", "boolean"] }), required: listOf(text) };
const stored = {
  ...shown,
  mimeType: text,
  size: number,
  annotations: open({ audience: listOf(oneOf("user", "assistant")), priority: number }),
};

export type Kind = "tools" | "prompts" | "resources" | "resourceTemplates" | "skills";

/** How one of a server's lists is fetched and checked. */
interface ListKind {
  method: string;
  /** The capability whose `list_changed` notification covers the list. */
  capability: string;
  /** The member that names an item. */
  key: string;
  /** Holds what clients insist on: they refuse a whole list if one item fails it. */
  check: (definition: unknown) => unknown;
  /** A server's declaration of the list, where that is not `capability`. */
  declaration?: (capabilities: Json) => Json | undefined;
  /** The form in which clients compare two names, where they may be spelled differently. */
  normal?: (name: string) => string;
  /** Gives an item another name, where more than its `key` must change. */
  rename?: (definition: Json, name: string) => Json;
  /** The list may change without a notification, whatever its server declares. */
  changesSilently?: boolean;
  /** Clients get the list in pages of about this size. Without it they get one page. */
  pageBytes?: number;
}

export const KINDS: Readonly<Record<Kind, ListKind>> = {
  tools: {
    method: "tools/list",
    capability: "tools",
    key: "name",
    check: checker(
      open(
        {
          ...shown,
          // The specification asks for 128 at most. Every glob of every client reads a name.
          name: { ...name, maxLength: 512 },
          inputSchema: open({ ...shape, type: oneOf("object") }),
          annotations: open(TOOL_HINTS),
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
  skills: {
    method: "skills/list",
    capability: "resources",
    key: "uri",
    check: checkSkill,
    declaration: skillSettings,
    normal: normalUri,
    rename: moveSkill,
    changesSilently: true,
    // An entry names every file of its skill, and the SDK takes 10 MiB in one message over stdio.
    pageBytes: 4 * 2 ** 20,
  },
};

export const ALL_KINDS: Kind[] = ["tools", "prompts", "resources", "resourceTemplates", "skills"];

export const isResourceKind = (kind: Kind): boolean => KINDS[kind].capability === "resources";

export const RESOURCE_KINDS = ALL_KINDS.filter(isResourceKind);

export function isDeclared(kind: Kind, capabilities = Json.EMPTY): boolean {
  const { declaration, capability } = KINDS[kind];
  return (declaration ? declaration(capabilities) : capabilities.get(capability)) !== undefined;
}

export const eachKind = <T>(value: (kind: Kind) => T): Record<Kind, T> => ({
  tools: value("tools"),
  prompts: value("prompts"),
  resources: value("resources"),
  resourceTemplates: value("resourceTemplates"),
  skills: value("skills"),
});

/** A tool, prompt, resource, template or skill, as its server defines it. */
export interface Item {
  /** The server's own name for it, or its URI. */
  name: string;
  text: Bytes;
  paramHeaders?: ParamHeader[] | undefined;
  /** The tool's structured output needs wrapping for legacy clients. */
  wrapped?: boolean;
  /** Why clients get the tool without its `outputSchema`. */
  schemaFlaw?: string | undefined;
  schemaIds?: SchemaIds | undefined;
  readOnly?: boolean;
  destructive?: boolean;
  /** The tool names a `ui://` resource. */
  hasApp?: boolean;
  /** The tool is for its server's app, and not for the model. */
  appOnly?: boolean;
  /** The tool tells clients to ask their user before every call. */
  asksUser?: boolean;
}

/** An item that is not listed, since its definition is malformed. `name` is empty if it has none. */
export interface LeftOut {
  name: string;
  reason: string;
  /** The tool is listed, and only its `outputSchema` is left out. */
  schemaOnly?: boolean;
}

export interface List {
  items: Item[];
  leftOut: LeftOut[];
  hash: string;
  namesHash: string;
  /** A modern server's `ttlMs`, and the time on the runtime's clock at which that runs out. */
  ttl?: { ms: number; endsAt: number } | undefined;
}

export const isWithinTtl = (list: List | undefined, now: number): boolean => now < (list?.ttl?.endsAt ?? -Infinity);

export interface Catalog {
  detected: DetectedEra;
  capabilities: Json;
  instructions: string | undefined;
  serverInfo?: Json | undefined;
  /** Of a server that ran in place of `npx`: its package, as `name@version`. */
  package?: string | undefined;
  lists: Record<Kind, List>;
  /** The server has yet to send a list that no cached one can stand in for. */
  partial?: boolean;
}

/** What a tool's annotations say, with the specification's defaults: it writes, and it destroys. */
export function hintsOf(definition: Json): Pick<Item, "readOnly" | "destructive"> {
  const hints = definition.get("annotations");
  const readOnly = hints?.get("readOnlyHint")?.text === "true";
  return { readOnly, destructive: !readOnly && hints?.get("destructiveHint")?.text !== "false" };
}

function toolItem(name: string, definition: Json, schemaFlaw: string | undefined): Item {
  const paramHeaders = paramHeadersOf(definition.get("inputSchema") ?? Json.EMPTY);
  const outputSchema = schemaFlaw === undefined ? definition.get("outputSchema") : undefined;
  return {
    name,
    text: definition.text,
    paramHeaders: paramHeaders.length ? paramHeaders : undefined,
    wrapped: needsWrapping(outputSchema),
    schemaFlaw,
    schemaIds: outputSchema && idsOf(outputSchema),
    ...hintsOf(definition),
    hasApp: appUriOf(definition) !== undefined,
    appOnly: !isVisibleTo("model", definition),
    asksUser: definition.get("_meta")?.get("anthropic/requiresUserInteraction")?.text === "true",
  };
}

/** Makes a list one item at a time, so that a long one needs no long pause. */
export class ListBuilder {
  readonly #items: Item[] = [];
  readonly #hash = createHash("sha1");
  readonly #namesHash = createHash("sha1");

  /** `flaws` says, by a tool's name, why clients get it without its `outputSchema`. */
  constructor(
    private readonly kind: Kind,
    private readonly flaws?: ReadonlyMap<string, string>,
  ) {}

  add(definition: Json, name = this.#nameOf(definition)): void {
    const { text } = definition;
    this.#hash.update(text, "latin1");
    this.#namesHash.update(`${name.length} ${name}`);
    this.#items.push(this.kind === "tools" ? toolItem(name, definition, this.flaws?.get(name)) : { name, text });
  }

  finish(leftOut: LeftOut[] = []): List {
    if (leftOut.length) this.#hash.update(JSON.stringify(leftOut));
    const [hash, namesHash] = [this.#hash.digest("base64"), this.#namesHash.digest("base64")];
    return { items: this.#items, leftOut, hash, namesHash };
  }

  #nameOf(definition: Json): string {
    return definition.get(KINDS[this.kind].key)?.string ?? "";
  }
}

export const NO_ITEMS = new ListBuilder("tools").finish();
