import { toBytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { LATE_MESSAGES_MS } from "../../transports/rpc/pending-request.js";
import type { Client, ClientRequest } from "../../transports/rpc/request.js";
import type { Clock } from "../../util/clock.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import type { ClientRecord } from "./files.js";

/** A client that takes notifications between its requests. */
export interface Listener {
  readonly filter: ToolFilter;
  notify(method: string, params: Json): void;
  /** The client has left, its session has ended, or the daemon is stopping. */
  close(reason: string): void;
}

/** A legacy client, which can also be sent server requests between its own. */
export interface ConnectedClient extends Listener, Client {
  /** It has a stream or a request open. */
  readonly reachable: boolean;
  /** It has left the session, or has closed its notification stream. */
  readonly hungUp: boolean;
  readonly info: Json | undefined;
  /** When it initialised, or came back after a restart of the daemon. */
  readonly joinedAt: number;
  readonly lastRequestAt: number;
}

const MAX_PROGRAMS = 8;
const LONGEST_PROGRAM = 80;

/** A client chooses its own name, which is shown in one line of a message. */
const shownName = (name: string) =>
  name
    .slice(0, LONGEST_PROGRAM)
    .replace(/[\p{C}\s]+/gu, " ")
    .trim();

/** The name of a client's program, from its `clientInfo`. */
export const programOf = (info: Json | undefined): string | undefined =>
  shownName(info?.get("name")?.string ?? "") || undefined;

/** The clients of one session. */
export class SessionClients {
  /** Every legacy client that has initialised and not left, by `Mcp-Session-Id`. */
  readonly records = new Map<string, ClientRecord>();
  /** The programs of the latest modern clients, which have no records. */
  readonly modernPrograms = new Set<string>();
  readonly #connected = new Map<string, ConnectedClient>();
  readonly #listeners = new Set<Listener>();
  /** When each legacy client's latest call ended, also of clients that have left. Modern clients count as one. */
  readonly #lastCalls = new Map<ConnectedClient | "modern", number>();

  constructor(private readonly clock: Clock) {}

  /** The names of the clients' programs. */
  get programs(): string[] {
    const legacy = [...this.records.values()].map(({ info }) => programOf(info ? new Json(toBytes(info)) : undefined));
    const names = [...[...this.modernPrograms].map(shownName), ...legacy].filter((name): name is string => !!name);
    return [...new Set(names)].slice(-MAX_PROGRAMS);
  }

  /** Notes a modern client's program. Returns true if it is new. */
  noteProgram(name: string): boolean {
    const { modernPrograms } = this;
    const kept = name.slice(0, LONGEST_PROGRAM);
    if (modernPrograms.has(kept)) return false;
    modernPrograms.add(kept);
    if (modernPrograms.size > MAX_PROGRAMS) modernPrograms.delete(modernPrograms.values().next().value!);
    return true;
  }

  /** A client that was loaded from disk has a record, and is not connected until its next request. */
  connected(id: string): ConnectedClient | undefined {
    return this.#connected.get(id);
  }

  connect(id: string, client: ConnectedClient): void {
    this.#connected.set(id, client);
    this.#listeners.add(client);
    this.#lastCalls.set(client, -Infinity);
    for (const [other, at] of this.#lastCalls) {
      if (other !== "modern" && !this.#listeners.has(other) && !this.#isRecent(at)) this.#lastCalls.delete(other);
    }
  }

  remove(id: string): void {
    const client = this.#connected.get(id);
    this.records.delete(id);
    this.#connected.delete(id);
    if (client && this.#listeners.delete(client)) client.close("the client's session has ended");
  }

  /** Returns the function that removes the listener. */
  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Notifies the clients of this one server, or else those of the merged view. */
  notifyAll(method: string, server: string | undefined): void {
    for (const listener of this.#listeners) if (listener.filter.server === server) listener.notify(method, Json.EMPTY);
  }

  closeAll(reason: string): void {
    for (const listener of this.#listeners) listener.close(reason);
  }

  /** A REST call is not noted, since no later message could be meant for its caller. */
  callEnded({ modern, identity }: ClientRequest): void {
    const lastCalls: Map<unknown, number> = this.#lastCalls;
    if (modern || lastCalls.has(identity)) lastCalls.set(modern ? "modern" : identity, this.clock.now());
  }

  /**
   * The client that a server's message between calls is for: the only legacy client that can be reached, unless another
   * client's call has ended in the last minute. A client of one other server does not count.
   */
  sole(isServer: (name: string) => boolean): Client | undefined {
    const uses = ({ filter: { server } }: ConnectedClient) => server === undefined || isServer(server);
    const connected = [...this.#connected.values()].filter(uses);
    const strangers = this.#connected.size - connected.length;
    const [client, ...others] =
      this.records.size - strangers === 1 ? connected : connected.filter(({ reachable }) => reachable);
    if (!client || others.length) return undefined;
    const hasCalled = this.#lastCalls.get(client) !== -Infinity;
    // A program that was restarted has been silent under its old id ever since.
    const isEarlierRun = (other: ConnectedClient, at: number) =>
      Math.max(at, other.lastRequestAt) <= client.joinedAt &&
      other.info?.text === client.info?.text &&
      (other.hungUp || hasCalled);
    const isRival = ([other, at]: [ConnectedClient | "modern", number]) =>
      other !== client && this.#isRecent(at) && (other === "modern" || (uses(other) && !isEarlierRun(other, at)));
    return [...this.#lastCalls].some(isRival) ? undefined : client;
  }

  #isRecent(time: number): boolean {
    return this.clock.now() - time < LATE_MESSAGES_MS;
  }
}
