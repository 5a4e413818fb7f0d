import type { Runtime } from "../../config/runtime.js";
import type { Connection } from "../../transports/rpc/connection.js";
import { sleep, withTimeout } from "../../util/async.js";
import { Fault, messageOf } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import {
  ALL_KINDS,
  type Catalog,
  eachKind,
  isResourceKind,
  type Kind,
  KINDS,
  type List,
  NO_ITEMS,
} from "../catalog/catalog.js";
import { fetchList } from "../catalog/fetch-list.js";
import { Announcements } from "./announcements.js";

/** How long a start waits for the lists other than tools. They may follow later. */
const OTHER_LISTS_MS = 3000;
/** The same for resources after the tools have come, if only tool calls wait and the lists are known from before. */
const BEFORE_CALL_MS = 50;

/** The running server, as its lists reach it. */
export interface ListHost {
  readonly catalog: Catalog | undefined;
  /** The least time between two fetches that notifications cause. */
  readonly refetchDelay: number;
  /** Calls wait for the start, and all of them are tool calls. */
  readonly isForToolCalls: boolean;
  warn(message: string): void;
  listFetched(kind: Kind, list: List): void;
  /** A list that the server announced has indeed changed. */
  announcedChange(kind: Kind): void;
  ownRequestFailed(fault: Fault): void;
}

/** Fetches a running server's lists: first at its start, and then whenever they may have changed. */
export class ListFetcher {
  readonly announcements: Announcements;
  readonly #outdated = new Set<Kind>();
  #refetching: Promise<void> | undefined;
  /** The first lists that did not come in time for the start, each with the end of a client's wait for it. */
  readonly #late = new Map<Kind, Promise<unknown>>();

  /** `ready` resolves to the connection once the server has started. */
  constructor(
    private readonly host: ListHost,
    private readonly ready: Promise<Connection>,
    private readonly runtime: Runtime,
  ) {
    this.announcements = new Announcements((kinds) => this.#fetchAnnounced(kinds), runtime.clock);
  }

  /** The latest fetch, while it is queued or under way. */
  get refetching(): Promise<void> | undefined {
    return this.#refetching;
  }

  /** The lists that the server has yet to send for the first time. */
  get missing(): Kind[] {
    return [...this.#late.keys()];
  }

  /** Rejects if the tools cannot be listed. Any other list that fails or is late stays as it was known before. */
  async fetchFirst(connection: Connection): Promise<Catalog["lists"]> {
    const { clock } = this.runtime;
    const known = this.host.catalog?.lists;
    const lists = eachKind((kind) => known?.[kind] ?? NO_ITEMS);
    const tools = this.#fetch(connection, "tools");
    const fetchOne = async (kind: Kind) => {
      if (kind === "tools") return tools;
      const fetched = this.#tryFetch(connection, kind).then((list) => list ?? lists[kind]);
      const awaited = withTimeout(fetched, OTHER_LISTS_MS, clock);
      await tools;
      const soon = await withTimeout(awaited, BEFORE_CALL_MS, clock);
      const list = known && isResourceKind(kind) && this.host.isForToolCalls ? soon : await awaited;
      if (!list) this.#awaitLate(kind, fetched, awaited);
      return list ?? lists[kind];
    };
    await Promise.all(ALL_KINDS.map(async (kind) => (lists[kind] = await fetchOne(kind))));
    return lists;
  }

  /** What a client that wants this list should wait for, if the start has gone on without it. */
  late(kind: Kind): Promise<unknown> | undefined {
    return this.#late.get(kind);
  }

  /** Never rejects. Notifications that come during a fetch are all covered by one more fetch. */
  refetch(kinds: Kind[]): Promise<void> {
    const queued = this.#outdated.size > 0;
    for (const kind of kinds) this.#outdated.add(kind);
    if (queued && this.#refetching) return this.#refetching;
    const turn = this.#refetching?.then(() => sleep(this.host.refetchDelay, this.runtime.clock));
    const refetching = Promise.all([this.ready, turn])
      .then(([connection]) => this.#fetchOutdated(connection))
      .catch(logFailure(this.runtime.log, "lists were not fetched again"))
      .then(() => {
        if (this.#refetching === refetching) this.#refetching = undefined;
      });
    return (this.#refetching = refetching);
  }

  async #fetchAnnounced(kinds: Kind[]): Promise<boolean> {
    const { host } = this;
    const before = host.catalog?.lists;
    await this.refetch(kinds);
    const changed = kinds.filter((kind) => before && before[kind].hash !== host.catalog?.lists[kind].hash);
    for (const kind of changed) host.announcedChange(kind);
    return changed.length > 0;
  }

  #awaitLate(kind: Kind, fetched: Promise<List>, awaited: Promise<List | undefined>): void {
    const published = Promise.all([fetched, Promise.allSettled([this.ready])]).then(([list]) => {
      if (this.#late.delete(kind)) this.host.listFetched(kind, list);
    });
    const listed = awaited.then((list) => list && published);
    this.#late.set(kind, listed);
  }

  async #fetchOutdated(connection: Connection): Promise<void> {
    const kinds = [...this.#outdated];
    this.#outdated.clear();
    const fetchOne = async (kind: Kind) => {
      const list = await this.#tryFetch(connection, kind);
      if (!list) return;
      // A first list that is still to come may be older than this one.
      this.#late.delete(kind);
      this.host.listFetched(kind, list);
    };
    await Promise.all(kinds.map(fetchOne));
  }

  #fetch(connection: Connection, kind: Kind): Promise<List> {
    const warn = (message: string) => this.host.warn(message);
    return this.announcements.during(() => fetchList(connection, kind, this.runtime, warn));
  }

  #tryFetch(connection: Connection, kind: Kind): Promise<List | undefined> {
    return this.#fetch(connection, kind).catch((error: unknown) => {
      if (!connection.fault) this.host.warn(`${KINDS[kind].method} failed: ${messageOf(error)}`);
      this.host.ownRequestFailed(Fault.from(error));
      return undefined;
    });
  }
}
