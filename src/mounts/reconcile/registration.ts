import type { Channel } from "../../config/channel.js";
import type { AnyTool } from "../../transports/in-process/types.js";

interface Common {
  /** No two registrations may have the same. */
  id: string;
  /** The server's name in the listing and in exposed names; the id by default. */
  name?: string;
  description?: string;
  /** How long a call may go without progress: seconds, or a duration such as "5m". 60 s by default. */
  timeout?: number | string;
}

/** `transport`: the client's end of one of the MCP SDK's transports, not yet started. */
export type Registration = Common & ({ tools: AnyTool[]; transport?: never } | { transport: Channel; tools?: never });

export interface Registered {
  /** Unmounts the server, and cancels its calls. */
  dispose(): void;
  [Symbol.dispose](): void;
}
