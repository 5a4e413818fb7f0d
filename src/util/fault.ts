/** Every fault code, with its HTTP status. `protocol/errors.ts` has the JSON-RPC codes. */
const STATUS = {
  parse_error: 400,
  invalid_request: 400,
  invalid_params: 400,
  invalid_config: 400,
  header_mismatch: 400,
  missing_capability: 400,
  unsupported_version: 400,
  workspace_not_found: 400,
  workspace_mismatch: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_method: 404,
  unknown_session: 404,
  unknown_server: 404,
  unknown_tool: 404,
  unknown_prompt: 404,
  unknown_resource: 404,
  method_not_allowed: 405,
  not_acceptable: 406,
  request_timeout: 408,
  agent_running: 409,
  already_exists: 409,
  cancelled: 409,
  too_large: 413,
  unsupported_media_type: 415,
  limit_reached: 429,
  internal: 500,
  upstream_error: 502,
  upstream_failed: 502,
  mount_failed: 502,
  needs_login: 502,
  unavailable: 503,
  timeout: 504,
  storage_failed: 507,
} as const;

export type FaultCode = keyof typeof STATUS;

export const statusOf = (code: FaultCode): number => STATUS[code];

interface FaultDetails {
  /** Sent to the client with the error. */
  data?: Record<string, unknown> | undefined;
  fix?: Fix | undefined;
  /** The status with which a remote server refused a request. */
  httpStatus?: number | undefined;
  /** The end of a failed server's stderr. It is for the user, and never reaches `/mcp`. */
  stderr?: string | undefined;
}

/** The one error type. `reason` says what happened, and `message` adds the fix. Both are safe to show. */
export class Fault extends Error {
  constructor(
    readonly code: FaultCode,
    readonly reason: string,
    readonly details: FaultDetails = {},
  ) {
    super(withFix(reason, details.fix));
  }

  static from(error: unknown, code: FaultCode = "internal"): Fault {
    return error instanceof Fault ? error : new Fault(code, messageOf(error));
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a system error, such as ENOENT. */
export const errnoOf = (error: unknown): unknown =>
  error instanceof Error && "code" in error ? error.code : undefined;

/** The `patchbay` command that fixes a problem. */
export interface Fix {
  args: string[];
  /** The id of the session that the command must be run in. */
  session?: string | undefined;
}

/** Quotes one word of a command that the user is told to run. */
export const shellWord = (word: string): string =>
  /^[\w@%+=:,./\\-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export const showFix = ({ args, session }: Fix): string =>
  ["patchbay", ...args, ...(session === undefined ? [] : ["--session", session])].map(shellWord).join(" ");

/** A message as the user sees it, with what the server last wrote. */
export const withStderr = (message: string, stderr: string | undefined): string =>
  stderr ? `${message}; its stderr ends:\n${stderr}` : message;

/** A problem and its fix as one message. */
export const withFix = (reason: string, fix: Fix | undefined): string =>
  fix ? `${reason}; run: ${showFix(fix)}` : reason;
