import type { EventEmitter } from "node:events";

export interface CallEvent {
  sessionId: string;
  server: string;
  method: string;
  /** The server's own name for the tool or prompt, or the URI. */
  name: string;
  ms: number;
  /** `ok`, `tool_error`, or the code of what went wrong. */
  outcome: string;
}

/** What happens in the gateway, for those who watch it. */
export type Events = EventEmitter<{
  mounts: [{ sessionId?: string }];
  session: [{ sessionId: string; state: "opened" | "idle" | "resumed" | "ended" }];
  call: [CallEvent];
  /** An admin asked the daemon to stop. */
  stop: [];
  start: [server: string, afterFailure: boolean];
}>;
