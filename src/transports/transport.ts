import type { Entry } from "../config/entry.js";
import { type Settings, showLimit } from "../config/settings.js";
import type { Received } from "../protocol/json/incoming.js";
import type { Text } from "../protocol/json/rope.js";
import { Fault } from "../util/fault.js";
import type { ServerLog } from "./server-log.js";

export type TransportKind = Entry["launch"]["transport"];

/** A serialised JSON-RPC message, with what a transport may need to know about it. */
export interface OutgoingMessage {
  text: Text;
  /** Of a request or a notification. */
  method?: string;
  /** Of a request. */
  id?: number;
  /** The request is a client's, not the gateway's own. */
  isCall?: boolean;
  /** Of `notifications/cancelled`: the id of the request that it cancels. */
  cancels?: number | undefined;
  headers?: Record<string, string> | undefined;
}

/** Carries messages to one server. A transport knows framing, and never reads a message's text. */
export interface Transport {
  readonly kind: TransportKind;
  /** Request ids start above this number. */
  readonly firstId?: number;
  readonly pid?: number | undefined;
  /** stdio: the process has written nothing to its stdout. */
  readonly isMute?: boolean;
  /** Streamable HTTP: the `Mcp-Session-Id` that the server issued. */
  readonly session?: string | undefined;
  /** HTTP+SSE: the server has sent its `endpoint` event, so it does speak this transport. */
  readonly confirmed?: boolean;
  /** For how long the server has been read without a pause for lack of room. Earlier silence was not its own. */
  readonly readingMs?: number;
  /** Requests are held back, because the server has asked for a pause. */
  readonly isThrottled?: boolean;
  /** The protocol version in force, which HTTP repeats in a header. */
  version?: string | undefined;
  /**
   * Never throws or rejects: a request that cannot be delivered is reported to the receiver. If the transport does not
   * keep messages in order, the promise resolves once the server has taken the message.
   */
  send(message: OutgoingMessage): void | Promise<void>;
  /** Stops waiting for a request's reply. Only a transport with a channel for each request has this method. */
  abort?(id: number): void;
  /** Opens the channel for messages that answer no request, if that is a separate step. */
  listen?(): Promise<void>;
  /** Resolves when the server's process or session is gone. */
  close(): Promise<void>;
}

/** What a transport reports to. */
export interface Receiver {
  /** How many requests have no reply yet. */
  readonly inFlight: number;
  /** `viaRequest` is the id of the request on whose channel the bytes came. Returns false if they were no message. */
  receive(bytes: Received, viaRequest?: number): boolean;
  /** Whether a request has no reply yet. */
  awaits(id: number): boolean;
  /** A request will get no reply. */
  undelivered(id: number, fault: Fault): void;
  /** The server forgot its session. Resolves once a new one is initialised. */
  renewSession(): Promise<void>;
  /** Whether a request that was made for the forgotten session may be sent in the new one. If not, it is settled. */
  mayResend(id: number): boolean;
  /** Notifications may have been lost. */
  missedNotifications(): void;
  /** The server wants a login. The connection ends after its running calls, unless `loggedIn` is true by then. */
  needsLogin(id: number | undefined, fault: Fault, loggedIn: () => boolean): void;
  /** The transport ended without being closed. */
  lost(fault: Fault): void;
}

/** Loads what a transport needs. Nothing is started until the function that it resolves to is called. */
export type OpenTransport = (
  kind: TransportKind,
  entry: Entry,
  serverLog: ServerLog,
) => Promise<(receiver: Receiver) => Transport>;

export const tooLarge = (settings: Settings): Fault =>
  new Fault("upstream_failed", `the server sent a message larger than ${showLimit(settings, "maxMessage")}`);

export const startTimeout = ({ fields }: Entry, settings: Settings): number =>
  fields.startTimeout ?? settings.startTimeout;
