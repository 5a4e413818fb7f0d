import type { LookupFunction } from "node:net";
import type { Logger } from "pino";
import type { Entry } from "../config/entry.js";
import { type Settings, showLimit } from "../config/settings.js";
import type { Bytes } from "../protocol/bytes.js";
import { Fault } from "../protocol/fault.js";
import type { Logins } from "./oauth/logins.js";
import type { Processes } from "./processes.js";

/** Carries messages to one server. It knows framing, and nothing of what the messages mean. */
export interface Transport {
  readonly kind: "stdio" | "streamable-http" | "sse" | "local";
  /** The number that request ids start from. */
  readonly firstId?: number;
  readonly pid?: number;
  /** The protocol version in force, which HTTP repeats in a header. */
  version?: string;
  /**
   * Never throws or rejects: a request (one with an `id`) that cannot be delivered is reported to the receiver. Where
   * order is not a given, the promise settles once the server has taken the message.
   */
  send(text: Bytes, id?: number, headers?: Record<string, string>): void | Promise<void>;
  /** Stops waiting for a request's reply, where each has a channel of its own. */
  abort?(id: number): void;
  /** Opens the channel for messages that answer no request, where that takes a step. */
  listen?(): Promise<void>;
  /** Resolves when nothing of the server is left. */
  close(): Promise<void>;
}

export interface Receiver {
  /** How many requests lack their reply. */
  readonly inFlight: number;
  /** `carrier`: the request on whose own channel the bytes came. False if they were no message. */
  receive(bytes: Buffer, carrier?: number): boolean;
  /** Whether a request still lacks its reply. */
  awaits(id: number): boolean;
  /** A request will get no reply. `status`: the HTTP status that refused it. */
  undelivered(id: number, fault: Fault, status?: number): void;
  /** The server forgot its session; resolves once there is a new one. */
  renew(): Promise<void>;
  /** Notices may have been lost. */
  missed(): void;
  /** The server wants a login. The connection ends once its running calls have, unless that is `mended` by then. */
  lockedOut(id: number | undefined, fault: Fault, mended: () => boolean): void;
  /** The transport ended by itself. */
  lost(fault: Fault): void;
}

/** What the daemon lends to every transport. */
export interface Services {
  settings: Settings;
  log: Logger;
  processes: Processes;
  logins: Logins;
  /** By an entry's key: until when its server asked to be left alone. It outlasts a connection. */
  pauses: Map<string, number>;
  lookup?: LookupFunction;
}

export const tooLarge = ({ settings }: Services): Fault =>
  new Fault("upstream_failed", `the server sent a message larger than ${showLimit(settings, "maxMessage")}`);

export const startTimeout = ({ fields }: Entry, { settings }: Services): number =>
  fields.startTimeout ?? settings.startTimeout;
