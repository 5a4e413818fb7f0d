import type { IncomingHttpHeaders } from "node:http";
import type { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import type { ParamHeader } from "../../protocol/param-headers.js";

/** A client, as far as a server's own messages need to know it. */
export interface Peer {
  readonly capabilities: Json;
  /** Progress, a log line or any other notice. The peer drops what it did not ask for. */
  notify(method: string, params: Json): void;
  /** Puts a server's question. Rejects with a Fault. */
  ask(method: string, params: Json, signal: AbortSignal): Promise<Json>;
}

/** The client behind one request. */
export interface Caller extends Peer {
  /** Equal for all requests that are one client's. */
  readonly identity: object | string;
  /** Takes `input_required` results. */
  readonly modern: boolean;
  readonly info?: Json | undefined;
  /** The least severe log level that it asked for. */
  readonly level?: number | undefined;
  readonly headers: IncomingHttpHeaders;
}

/** A request for a server, in the one form that is free of eras. Without a caller it is the gateway's own. */
export interface Job {
  readonly method: string;
  readonly params: Json;
  readonly caller?: Caller;
  readonly mirrors?: ParamHeader[] | undefined;
  /** Milliseconds without progress before it is given up. */
  readonly timeout: number;
  /** Called once, unless the job is cancelled first. */
  settle(outcome: Outcome): void;
}
