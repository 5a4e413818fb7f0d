import { Fault } from "../util/fault.js";
import { errorOf, readError } from "./errors.js";
import { asBytes, type Bytes, concat } from "./json/bytes.js";
import { Json } from "./json/json.js";
import { Rope, type Text } from "./json/rope.js";

/** A JSON-RPC message: a request (method and id), a notification (method) or a response (outcome). */
export interface Message {
  id: Json | undefined;
  method: string | undefined;
  params: Json;
  outcome: Outcome | undefined;
}

export type Outcome = Json | Fault;

const present = (value: Json | undefined) => (value?.isNull ? undefined : value);

/** Reads what a server sent, tolerating a missing version and null members. */
export function readMessage(json: Json): Message {
  const id = present(json.get("id"));
  const method = json.get("method")?.string;
  const params = json.get("params");
  return {
    id,
    method,
    params: params?.isObject ? params : Json.EMPTY,
    outcome: method === undefined ? readOutcome(json) : undefined,
  };
}

function readOutcome(json: Json): Outcome | undefined {
  const error = present(json.get("error"));
  if (error) return readError(error);
  const result = json.get("result");
  if (!result || result.isObject) return result;
  return present(result) ? new Fault("upstream_error", `the result is no object: ${result.excerpt}`) : Json.EMPTY;
}

const ID = /^(?:"|-?\d+$)/;

/** The id of what may be a malformed message, if a reply can carry it. */
export function idOf(json: Json): Json | undefined {
  const id = json.get("id");
  return id && ID.test(id.text) ? id : undefined;
}

/** Reads what a client sent, and throws unless it is well-formed. */
export function checkMessage(json: Json): Message {
  const message = readMessage(json);
  const problem = problemOf(json, message);
  if (problem) throw new Fault("invalid_request", `not a JSON-RPC message: ${problem}`);
  const { params } = message;
  return params.get("_meta")?.isObject === false ? { ...message, params: params.with({ _meta: undefined }) } : message;
}

function problemOf(json: Json, { id, method, params, outcome }: Message): string | undefined {
  if (!json.isObject) return "expected an object";
  if (json.get("jsonrpc")?.text !== '"2.0"') return '"jsonrpc" must be "2.0"';
  if (method === undefined)
    return json.get("method")
      ? '"method" must be a string'
      : outcome
        ? undefined
        : 'it has no "method", "result" or "error"';
  if (id ? !ID.test(id.text) : json.get("id")) return '"id" must be a string or an integer';
  if (params === Json.EMPTY) return isBlank(json.get("params")) ? undefined : '"params" must be an object';
  const meta = params.get("_meta");
  return !meta || meta.isObject || isBlank(meta) ? undefined : '"params._meta" must be an object';
}

/** Whether a member that should be an object is missing. Some languages write that as `null`, and an empty map as `[]`. */
export const isBlank = (value: Json | undefined): boolean =>
  !value || (!value.isObject && /^(?:null|\[\s*\])$/.test(value.text));

/** A string member of `params` that the method cannot do without. */
export function required(params: Json | undefined, key: string): string {
  const value = params?.get(key)?.string;
  if (value === undefined) throw new Fault("invalid_params", `"${key}" must be a string`);
  return value;
}

const call = (method: string, params: Json) =>
  params === Json.EMPTY
    ? asBytes(`"method":${Json.of(method).text}}`)
    : asBytes(`"method":${Json.of(method).text},"params":${params.text}}`);

export const request = (id: Bytes | number, method: string, params: Json): Bytes =>
  asBytes(`{"jsonrpc":"2.0","id":${id},${call(method, params)}`);

/** The same, without a copy of large params. */
export const relayedRequest = (id: number, method: string, params: Json): Text =>
  typeof params.source === "string"
    ? request(id, method, params)
    : Rope.join([
        concat`{"jsonrpc":"2.0","id":${id},"method":${Json.of(method).text},"params":`,
        params.source,
        concat`}`,
      ]);

export const notification = (method: string, params = Json.EMPTY): Bytes =>
  asBytes(`{"jsonrpc":"2.0",${call(method, params)}`);

/** A response up to its result, which a closing brace follows. */
export const resultHead = (id: Json): Bytes => asBytes(`{"jsonrpc":"2.0","id":${id.text},"result":`);

export const response = (id: Json, outcome: Outcome): Bytes =>
  outcome instanceof Fault
    ? asBytes(`{"jsonrpc":"2.0","id":${id.text},"error":${errorOf(outcome).text}}`)
    : asBytes(`${resultHead(id)}${outcome.text}}`);

const LEADING_ID = /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*"(?:jsonrpc|result|error)"/;
const RESPONSE_START = /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"/;
const TRAILING_ID = /,\s*"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;

/** The id of a response that cannot be read whole, where one of its two ends shows it. */
export function salvageId(text: Bytes): number | undefined {
  const head = text.slice(0, 100);
  const found = LEADING_ID.exec(head) ?? (RESPONSE_START.test(head) ? TRAILING_ID.exec(text.slice(-100)) : null);
  return found ? Number(found[1]) : undefined;
}

/** The number of a request of the gateway's, from an id or a progress token. Some servers send it back as a string. */
export const requestIdOf = (id: Json | undefined): number => id?.number ?? Number(id?.string);
