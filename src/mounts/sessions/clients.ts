import { Json } from "../../protocol/json/json.js";
import { AFTERMATH_MS } from "../../transports/rpc/pending-request.js";
import type { Client } from "../../transports/rpc/request.js";
import type { Clock } from "../../util/clock.js";
import type { ClientRecord } from "./files.js";

/** A client that takes notifications between its requests. */
export interface Listener {
  notify(method: string, params: Json): void;
  /** The session has ended, or the daemon is stopping. */
  close(): void;
}

/** A legacy client, which can also be sent server requests between its own. */
export interface ConnectedClient extends Listener, Client {
  /** It has a stream or a request open. */
  readonly reachable: boolean;
}

/** The clients of one session. */
export class SessionClients {
  /** Every legacy client that has initialised and not left, by `Mcp-Session-Id`. */
  readonly records = new Map<string, ClientRecord>();
  readonly #connected = new Map<string, ConnectedClient>();
  readonly #listeners = new Set<Listener>();
  /** The last two clients that made calls, the latest first. */
  #callers: { identity: unknown; at: number }[] = [];

  constructor(private readonly clock: Clock) {}

  /** A legacy client's object is made at its first request after each start of the daemon. */
  connected(id: string): ConnectedClient | undefined {
    return this.#connected.get(id);
  }

  connect(id: string, client: ConnectedClient): void {
    this.#connected.set(id, client);
    this.#listeners.add(client);
  }

  /** A new client may be an earlier one that was restarted, so the calls made before it joined no longer count. */
  add(id: string, record: ClientRecord): void {
    this.records.set(id, record);
    this.#callers = [];
  }

  remove(id: string): void {
    const client = this.#connected.get(id);
    this.records.delete(id);
    this.#connected.delete(id);
    this.#callers = this.#callers.filter(({ identity }) => identity !== client);
    if (client && this.#listeners.delete(client)) client.close();
  }

  /** Returns the function that removes the listener. */
  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  notifyAll(method: string): void {
    for (const listener of this.#listeners) listener.notify(method, Json.EMPTY);
  }

  closeAll(): void {
    for (const listener of this.#listeners) listener.close();
  }

  /** Notes an MCP client's call. A REST call is not noted: no later message could reach its caller. */
  called(identity: unknown): void {
    const [latest, other] = this.#callers;
    const previous = latest?.identity === identity ? other : latest;
    const caller = { identity, at: this.clock.now() };
    this.#callers = previous ? [caller, previous] : [caller];
  }

  /**
   * The client that a server's message between calls is for: the only legacy client that can be reached, unless another
   * client has made a call in the last minute.
   */
  sole(): Client | undefined {
    const connected = [...this.#connected.values()];
    const [client, ...others] = this.records.size === 1 ? connected : connected.filter(({ reachable }) => reachable);
    const hasRival = this.#callers.some(
      ({ identity, at }) => identity !== client && this.clock.now() - at < AFTERMATH_MS,
    );
    return others.length || hasRival ? undefined : client;
  }
}
