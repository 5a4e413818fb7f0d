import { Fault, type FaultCode, statusOf } from "../util/fault.js";
import { Json } from "./json/json.js";

/** The error codes of JSON-RPC and of MCP. */
export const RpcCode = {
  ParseError: -32700,
  InvalidRequest: -32600,
  MethodNotFound: -32601,
  InvalidParams: -32602,
  InternalError: -32603,
  ResourceNotFound: -32002,
  HeaderMismatch: -32020,
  MissingClientCapability: -32021,
  UnsupportedProtocolVersion: -32022,
  UrlElicitationRequired: -32042,
} as const;

/** The faults whose JSON-RPC code does not follow from their HTTP status. */
const RPC_CODES: Partial<Record<FaultCode, number>> = {
  parse_error: RpcCode.ParseError,
  invalid_params: RpcCode.InvalidParams,
  invalid_config: RpcCode.InvalidParams,
  header_mismatch: RpcCode.HeaderMismatch,
  missing_capability: RpcCode.MissingClientCapability,
  unsupported_version: RpcCode.UnsupportedProtocolVersion,
  not_found: RpcCode.MethodNotFound,
  unknown_method: RpcCode.MethodNotFound,
  unknown_server: RpcCode.InvalidParams,
  unknown_tool: RpcCode.InvalidParams,
  unknown_prompt: RpcCode.InvalidParams,
  unknown_resource: RpcCode.ResourceNotFound,
  agent_running: RpcCode.InternalError,
  cancelled: RpcCode.InternalError,
  limit_reached: RpcCode.InternalError,
};

/** A JSON-RPC error that a server or a client sent. Its `error` object is passed on as it arrived. */
export class PeerError extends Fault {
  constructor(readonly error: Json) {
    super("upstream_error", error.get("message")?.string ?? "");
  }
}

/** Reads the `error` of a response. */
export function readError(error: Json): Fault {
  const message = error.get("message")?.string;
  if (message !== undefined && Number.isInteger(error.get("code")?.number)) return new PeerError(error);
  return new Fault("upstream_error", message ?? `malformed error: ${error.excerpt}`);
}

export function rpcCodeOf(fault: Fault): number {
  if (fault instanceof PeerError) return fault.error.get("code")!.number!;
  return RPC_CODES[fault.code] ?? (statusOf(fault.code) < 500 ? RpcCode.InvalidRequest : RpcCode.InternalError);
}

/** The `error` object that reports a fault. */
export const errorOf = (fault: Fault): Json =>
  fault instanceof PeerError
    ? fault.error
    : Json.of({ code: rpcCodeOf(fault), message: fault.message, data: fault.details.data });

/** One member of the `data` that a peer sent with its error. */
export const errorData = (fault: Fault, key: string): Json | undefined =>
  fault instanceof PeerError ? fault.error.get("data")?.get(key) : undefined;

/** The same error under another JSON-RPC code. */
export const recode = (fault: Fault, code: number, message = fault.message): Fault =>
  new PeerError(errorOf(fault).with({ code: Json.of(code), message: Json.of(message) }));

/** The legacy codes that a modern client must not get. */
const REPLACED_CODES: Record<number, number> = {
  [RpcCode.ResourceNotFound]: RpcCode.InvalidParams,
  [RpcCode.UrlElicitationRequired]: RpcCode.InternalError,
};

/** An error under the code that a modern client must get. */
export function modernFault(fault: Fault): Fault {
  const replaced = REPLACED_CODES[rpcCodeOf(fault)];
  return replaced ? recode(fault, replaced) : fault;
}
