import type { Json } from "./json.js";

/** Every error code, with the HTTP status and the JSON-RPC code that it becomes at an edge. */
const CODES = {
  parse_error: [400, -32700],
  invalid_request: [400, -32600],
  invalid_params: [400, -32602],
  invalid_config: [400, -32602],
  header_mismatch: [400, -32020],
  missing_capability: [400, -32021],
  unsupported_version: [400, -32022],
  workspace_not_found: [400, -32600],
  workspace_mismatch: [400, -32600],
  unauthorized: [401, -32600],
  forbidden: [403, -32600],
  not_found: [404, -32601],
  unknown_method: [404, -32601],
  unknown_session: [404, -32600],
  unknown_server: [404, -32602],
  unknown_tool: [404, -32602],
  unknown_prompt: [404, -32602],
  unknown_resource: [404, -32002],
  method_not_allowed: [405, -32600],
  not_acceptable: [406, -32600],
  agent_running: [409, -32603],
  cancelled: [409, -32603],
  too_large: [413, -32600],
  unsupported_media_type: [415, -32600],
  limit_reached: [429, -32603],
  internal: [500, -32603],
  upstream_error: [502, -32603],
  upstream_failed: [502, -32603],
  mount_failed: [502, -32603],
  needs_login: [502, -32603],
  unavailable: [503, -32603],
  timeout: [504, -32603],
  storage_failed: [507, -32603],
} as const;

export type FaultCode = keyof typeof CODES;

/** The one error type. `message` says what happened and what to do; it is safe to show. */
export class Fault extends Error {
  /** A peer's own JSON-RPC error object, which is passed on as it arrived. */
  wire?: Json;

  constructor(
    readonly code: FaultCode,
    message: string,
    readonly data?: Record<string, unknown>,
  ) {
    super(message);
  }

  get status(): number {
    return CODES[this.code][0];
  }

  get rpcCode(): number {
    return this.wire?.get("code")?.number ?? CODES[this.code][1];
  }

  static fromWire(error: Json): Fault {
    const message = error.get("message")?.string;
    const fault = new Fault("upstream_error", message ?? `malformed error: ${error.excerpt}`);
    if (message !== undefined && Number.isInteger(error.get("code")?.number)) fault.wire = error;
    return fault;
  }

  static from(error: unknown, code: FaultCode = "internal"): Fault {
    return error instanceof Fault ? error : new Fault(code, reasonOf(error));
  }
}

export const reasonOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a system error, such as ENOENT. */
export const errnoOf = (error: unknown): unknown =>
  error instanceof Error && "code" in error ? error.code : undefined;
