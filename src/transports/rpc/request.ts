import type { IncomingHttpHeaders } from "node:http";
import { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import type { ParamHeader } from "../../protocol/param-headers.js";
import { Fault } from "../../util/fault.js";

/** A client, as the messages of a server reach it. */
export interface Client {
  /** Of a request, its client. A client that has none is its own. */
  readonly identity?: object | string;
  readonly capabilities: Json;
  /** The client drops the notifications that it did not ask for. */
  notify(method: string, params: Json): void;
  /** Relays a server request, such as an elicitation. Rejects with a Fault. */
  ask(method: string, params: Json, signal: AbortSignal): Promise<Json>;
}

/** One request of a client. What is sent through it travels with the reply to that request. */
export interface ClientRequest extends Client {
  /** Equal for all requests of one client. */
  readonly identity: object | string;
  /** The client takes `input_required` results. */
  readonly modern: boolean;
  readonly info?: Json | undefined;
  /** The least severe log level that the client asked for. */
  readonly level?: number | undefined;
  readonly headers: IncomingHttpHeaders;
  /** The client takes a task, and fetches the outcome later. */
  readonly isTask?: boolean;
  /** `server` is set for a client of one server as itself. */
  readonly filter?: { readonly server: string | undefined };
}

/** What decides how a server is started and spoken to for a client. */
export type Caller = Pick<ClientRequest, "modern" | "capabilities">;

/** A client's notification for a server. */
export interface ClientNotification {
  readonly method: string;
  readonly params: Json;
  readonly caller: Caller;
  /** Equal for all notifications of one client. */
  readonly sender: object;
  /** Whether requests with this `identity` are surely the sender's. */
  readonly isFrom: (identity: object | string) => boolean;
}

/** A request that its server has been sent. */
export interface SentRequest {
  readonly isOpen: boolean;
  /** Tells the server to stop, unless it has answered. The request is not settled. */
  cancel(reason: string): void;
}

/** A request to a server, in a form that belongs to neither era. Without a caller it is the gateway's own. */
export interface UpstreamRequest {
  readonly method: string;
  readonly params: Json;
  readonly caller?: ClientRequest | undefined;
  readonly paramHeaders?: ParamHeader[] | undefined;
  /** What a modern server is told besides the caller's capabilities, since the gateway does it for the caller. */
  readonly addedCapabilities?: Json | undefined;
  /** Milliseconds without progress before the request is given up. */
  readonly timeout: number;
  /** Called once, unless the request is cancelled first. */
  settle(outcome: Outcome): void;
  /** The server has forgotten its session. Returns false, after settling the request, if it must not go to the new one. */
  mayResend?(): boolean;
  /** If present, called instead of `settle` when the server refused the `Mcp-Param-*` headers and ran nothing. */
  headersRefused?(fault: Fault): void;
  /** Of a `subscriptions/listen`: takes the notifications of its stream, which then go nowhere else. */
  hear?(method: string, params: Json): void;
  /** Gets a result that comes after the request was cancelled or timed out, which may name work to stop. */
  answeredLate?(result: Json): void;
  /** Whether a server's request or notification names the work that this request waits for. It then goes to this caller. */
  claims?(method: string, params: Json): boolean;
  /** Set if it asks a legacy server for a task. Resolves once it has ended, and the task's messages are claimed. */
  readonly taskMade?: Promise<void> | undefined;
}

/**
 * What is kept of a large request once it is cancelled: whose it was, so that its late messages reach no other client.
 * Any string that was cut from its body would keep all of it in memory, where the memory budget no longer counts it.
 */
export function withoutBody(method: string, original: ClientRequest): UpstreamRequest {
  const { identity, modern } = original;
  const caller: ClientRequest = {
    identity: typeof identity === "string" ? structuredClone(identity) : identity === original ? {} : identity,
    modern,
    capabilities: Json.EMPTY,
    headers: {},
    notify: ignore,
    ask: refuse,
  };
  return { method: structuredClone(method), params: Json.EMPTY, caller, timeout: Infinity, settle: ignore };
}

const ignore = () => {};
const refuse = () => Promise.reject(new Fault("cancelled", "the call was cancelled"));
