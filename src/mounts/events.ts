import type { EventEmitter } from "node:events";
import type { CallEvents } from "./calls/call.js";
import type { SessionEvent } from "./sessions/session.js";

/** What happens in the gateway, for telemetry and `/api/events`. */
export type Events = EventEmitter<
  CallEvents & {
    mounts: [{ sessionId?: string | undefined }];
    session: [SessionEvent];
    /** A server was started after a failure, or restarted by hand. */
    restart: [server: string];
    /** A REST write has ended. */
    write: [{ route: string; ms: number; outcome: string }];
  }
>;
