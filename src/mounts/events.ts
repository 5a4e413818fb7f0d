import type { EventEmitter } from "node:events";
import type { Call } from "./call.js";

export interface CallEvent {
  sessionId: string;
  server: string;
  method: string;
  /** The server's own name for the tool. */
  tool: string | undefined;
  /** The same for a prompt, or the URI. */
  name: string | undefined;
  ms: number;
  /** `ok`, `tool_error`, or the code of what went wrong. */
  outcome: string;
}

/** What happens in the gateway, for those who watch it. */
export type Events = EventEmitter<{
  mounts: [{ sessionId?: string }];
  session: [{ sessionId: string; state: "opened" | "idle" | "resumed" | "ended" }];
  /** A call is about to be sent; a listener may still change its `params`. */
  begin: [Call];
  call: [CallEvent, Call];
  write: [{ route: string; ms: number; outcome: string; sessionId?: unknown }];
  /** An admin asked the daemon to stop. */
  stop: [];
  restart: [server: string];
}>;
