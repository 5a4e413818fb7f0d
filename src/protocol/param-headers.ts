import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders } from "node:http";
import { Fault } from "../util/fault.js";
import type { Json } from "./json/json.js";
import { TASK_METHODS } from "./tasks.js";

/** A tool argument that modern HTTP repeats in a header, from an `x-mcp-header` annotation. */
export interface ParamHeader {
  header: string;
  path: string[];
}

const ANNOTATION = "x-mcp-header";
const MAX_HEADERS = 1000;
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const PRIMITIVES = new Set(["string", "integer", "boolean"]);
/** Keywords that hold data, and keywords that hold schemas under names of the author's choice. */
const DATA = new Set(["const", "default", "enum", "examples"]);
const NAMED = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);

/** The headers that an input schema declares. Throws if one breaks the rules, which makes the tool invalid. */
export function paramHeadersOf(schema: Json): ParamHeader[] {
  const declared: ParamHeader[] = [];
  const visit = (node: Json, path: string[] | undefined): void => {
    if (!node.text.includes(ANNOTATION)) return;
    for (const item of node.items) visit(item, undefined);
    for (const [key, value] of node.entries) {
      if (key === ANNOTATION) declared.push(readAnnotation(node, value, path, declared));
      else if (NAMED.has(key)) {
        for (const [name, child] of value.entries)
          visit(child, path && key === "properties" ? [...path, name] : undefined);
      } else if (!DATA.has(key)) visit(value, undefined);
    }
  };
  visit(schema, []);
  return declared;
}

function readAnnotation(property: Json, name: Json, path: string[] | undefined, others: ParamHeader[]): ParamHeader {
  const refuse = (why: string) => new Error(`${ANNOTATION} ${name.excerpt} ${why}`);
  const header = `mcp-param-${name.string?.toLowerCase()}`;
  const types = [property.get("type")?.value].flat().filter((type) => type !== "null");
  if (!TOKEN.test(name.string ?? "")) throw refuse("is no HTTP token");
  if (!path?.length) throw refuse("is not on a property reached through `properties` alone");
  if (types.length !== 1 || !PRIMITIVES.has(String(types[0]))) throw refuse("needs a string, integer or boolean");
  if (others.length === MAX_HEADERS) throw refuse(`is one of over ${MAX_HEADERS}`);
  if (others.some((other) => other.header === header)) throw refuse("is used twice");
  return { header, path };
}

const WRAPPED = /^=\?base64\?(.*)\?=$/s;
const HEADER_SAFE = /^(?:[!-~](?:[ -~]*[!-~])?)?$/;

const encode = (value: string) =>
  HEADER_SAFE.test(value) && !WRAPPED.test(value) ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;

/** A header's value; `undefined` if it is malformed. */
function decode(header: string): string | undefined {
  const wrapped = WRAPPED.exec(header)?.[1];
  if (wrapped === undefined) return /[^\t -~]/.test(header) ? undefined : header;
  const bytes = Buffer.from(wrapped, "base64");
  return bytes.toString("base64") === wrapped && isUtf8(bytes) ? bytes.toString() : undefined;
}

function argumentAt(params: Json, { path }: ParamHeader): Json | undefined {
  const value = path.reduce((node, key) => node?.get(key), params.get("arguments"));
  return !value || value.isNull || value.isObject || value.isArray ? undefined : value;
}

function nameOf(method: string, params: Json): Json | undefined {
  if (method === "tools/call" || method === "prompts/get") return params.get("name");
  if (method === "resources/read") return params.get("uri");
  return TASK_METHODS.has(method) ? params.get("taskId") : undefined;
}

/** The headers that repeat a request on modern HTTP. */
export function requestHeaders(method: string, params: Json, declared: ParamHeader[] = []): Record<string, string> {
  const headers: Record<string, string> = { "mcp-method": method };
  const name = nameOf(method, params)?.string;
  if (name !== undefined) headers["mcp-name"] = encode(name);
  for (const param of declared) {
    const value = argumentAt(params, param);
    if (value) headers[param.header] = encode(value.string ?? value.text.replace(/\.0+$/, ""));
  }
  return headers;
}

function mismatch(headers: IncomingHttpHeaders, header: string, expected: Json | undefined): Fault | undefined {
  const given = headers[header];
  if (given === undefined && !expected) return undefined;
  const value = typeof given === "string" ? decode(given) : undefined;
  if (value !== undefined && expected) {
    if (value === (expected.string ?? expected.text)) return undefined;
    if (/^-?\d+(?:\.\d+)?$/.test(value) && Number(value) === expected.number) return undefined;
  }
  const found =
    given === undefined ? "is missing" : value === undefined ? "is malformed" : `is ${JSON.stringify(value)}`;
  return new Fault(
    "header_mismatch",
    `the ${header} header ${found}, but the body has ${expected?.excerpt ?? "no value"}`,
  );
}

/** The fault, if `Mcp-Method` or `Mcp-Name` does not repeat the body. */
export function requestHeaderMismatch(headers: IncomingHttpHeaders, method: string, params: Json): Fault | undefined {
  if (headers["mcp-method"] !== method)
    return new Fault(
      "header_mismatch",
      `the mcp-method header must repeat the body's method, ${JSON.stringify(method)}`,
    );
  const name = nameOf(method, params);
  return name && mismatch(headers, "mcp-name", name);
}

/** The fault, if an `Mcp-Param-*` header does not repeat its argument. */
export const paramHeaderMismatch = (
  headers: IncomingHttpHeaders,
  params: Json,
  declared: ParamHeader[],
): Fault | undefined => declared.map((each) => mismatch(headers, each.header, argumentAt(params, each))).find(Boolean);

/** The `Mcp-Param-*` headers that no annotation declares, which an intermediary passes on. */
export function unknownHeaders(headers: IncomingHttpHeaders, declared: ParamHeader[] = []): Record<string, string> {
  const unknown: Record<string, string> = {};
  for (const name in headers) {
    if (name.startsWith("mcp-param-") && !declared.some(({ header }) => header === name)) {
      unknown[name] = String(headers[name]);
    }
  }
  return unknown;
}
