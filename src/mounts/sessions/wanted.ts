import { union } from "../../protocol/capabilities.js";
import { toBytes, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { flag, listOf, open, text, type Valid } from "../../util/schema.js";

/** `only`: the session mounts no other server. `offer`: the client capabilities that this server alone is told of. */
export const WANTED = open(
  { only: flag, servers: listOf(open({ name: text, offer: text }, "name", "offer")) },
  "only",
  "servers",
);

/** A session's client capabilities stop growing at this size. */
export const MAX_CAPABILITIES = 65_536;
const MAX_SERVERS = 256;

/**
 * The servers that a session's clients have asked for with `?server=`. While it has had no other client, it mounts
 * those alone. They only grow, so that clients taking turns stop no server.
 */
export class WantedServers {
  #only: boolean;
  readonly #offers = new Map<string, Json>();

  constructor(record: Valid<typeof WANTED> | undefined) {
    this.#only = record?.only ?? false;
    for (const { name, offer } of record?.servers ?? [])
      this.#offers.set(name, Json.parse(toBytes(offer), Infinity, true));
  }

  get names(): string[] {
    return [...this.#offers.keys()];
  }

  /** `undefined` if the session mounts every server. */
  get only(): string[] | undefined {
    return this.#only ? this.names : undefined;
  }

  offerTo(server: string): Json | undefined {
    return this.#offers.get(server);
  }

  /**
   * Notes a client of one server. `isFirst`: nobody has used the session before. A name that `isEntry` denies is forgotten
   * if room is needed. Returns true if anything changed.
   */
  add(server: string, offer: Json, isFirst: boolean, isEntry: (name: string) => boolean): boolean {
    const held = this.#offers.get(server);
    const all = held ? union(held, offer) : offer;
    if (isFirst) this.#only = true;
    if (held && (all.text === held.text || all.text.length > MAX_CAPABILITIES)) return false;
    if (!held && this.#offers.size >= MAX_SERVERS)
      for (const name of this.names) if (!isEntry(name)) this.#offers.delete(name);
    this.#offers.set(server, all.text.length > MAX_CAPABILITIES ? Json.EMPTY : all);
    return true;
  }

  /** Notes a client of every server. Returns true if anything changed. */
  addAll(): boolean {
    const wasNarrow = this.#only;
    this.#only = false;
    return wasNarrow;
  }

  toRecord(): Valid<typeof WANTED> | undefined {
    const servers = [...this.#offers].map(([name, offer]) => ({ name, offer: toText(offer.text) }));
    return servers.length ? { only: this.#only, servers } : undefined;
  }
}
