import { type Clock, every } from "./clock.js";

/** A message up to this size needs no share. A message that has come this much further has moved. */
export const SMALL_MESSAGE = 64 * 1024;
/** How long a message may stand still while others wait for room. */
export const STALL_MS = 10_000;
const SWEEP_MS = 500;

/** Requests and replies have separate room, since a request is kept until its reply has come. */
type Direction = "request" | "reply";

/** Why a message is given up: its sender or reader has stopped, or it has waited too long for room. */
export type GiveUpReason = "stalled" | "no room";

/** Whoever holds a large message in memory. */
export interface Holder {
  readonly direction: Direction;
  /** Who sends the message, or reads a reply that is leaving. A sender gets at most half of the room. */
  readonly owner?: string | object;
  /** Where the message comes from. Each wait for room pauses it once, and resumes it once. */
  readonly source?: { pause(): unknown; resume(): unknown };
  /** How long the message may stand still while nobody waits for room. */
  readonly patience: number;
  /** The same while others do. It is `STALL_MS` unless given. */
  readonly stallMs?: number | undefined;
  /** The holder must drop the message. Its share is released afterwards. */
  giveUp(reason: GiveUpReason): void;
}

/** One message's part of the budget. After `release`, nothing has any effect. */
export interface Share {
  /** `size` bytes have come, of at most `most`. Pauses the source if there is no room for more. */
  arriving(size: number, most: number): void;
  /** The whole message has come, and is kept for as long as its call takes. */
  keep(size: number): void;
  /** `size` bytes are held for a reader. */
  leaving(size: number): void;
  /** The reader has taken some. That speaks for its other replies too, since it may read them one by one. */
  moved(): void;
  release(): void;
  readonly isWaiting: boolean;
  readonly isStalled: boolean;
}

/**
 * A message begins `growing`, in room that all unfinished messages have in common. When that is full, the message goes
 * on only once room for all of it is `reserved`, so that some can always finish. One that then stands still is `slow`,
 * and keeps only the room that it has filled.
 */
type State = "growing" | "waiting" | "reserved" | "slow" | "kept" | "leaving";

interface Entry {
  readonly holder: Holder;
  /** The messages of its owner, and the room that they take. */
  readonly owned: { messages: number; used: number; hasRead: boolean };
  state: State;
  size: number;
  most: number;
  /** The room in which it is counted, and with how many bytes. */
  room: Direction | "common";
  counted: number;
  sizeWhenMoved: number;
  /** These times are counted in sweeps, so that a daemon that was frozen blames nobody. */
  stillMs: number;
  waitedMs: number;
}

const AWAITS_ROOM = new Set<State>(["growing", "waiting"]);

/** Bounds the memory that large requests and replies take together, by pausing their senders. */
export class MemoryBudget {
  readonly #entries = new Set<Entry>();
  readonly #waiting = new Set<Entry>();
  readonly #capacity: Record<Entry["room"], number>;
  readonly #used = { request: 0, reply: 0, common: 0 };
  readonly #owners = new Map<Holder["owner"], Entry["owned"]>();
  readonly #margin: number;
  #stopSweeps: (() => void) | undefined;

  /** A message that is larger than the `limit` allows passes alone. One that waits `longestWait` ms is given up. */
  constructor(
    limit: number,
    private readonly longestWait: number,
    private readonly clock: Clock,
  ) {
    this.#capacity = { request: 0.4 * limit, reply: 0.4 * limit, common: 0.2 * limit };
    this.#margin = limit / 50;
  }

  /** The bytes that are held or reserved. */
  get used(): number {
    return this.#used.request + this.#used.reply + this.#used.common;
  }

  share(holder: Holder): Share {
    const owned = this.#owners.get(holder.owner) ?? { messages: 0, used: 0, hasRead: false };
    if (holder.owner !== undefined) this.#owners.set(holder.owner, owned);
    owned.messages++;
    const entry: Entry = {
      holder,
      owned,
      state: "growing",
      size: 0,
      most: 0,
      room: "common",
      counted: 0,
      sizeWhenMoved: 0,
      stillMs: 0,
      waitedMs: 0,
    };
    this.#entries.add(entry);
    this.#stopSweeps ??= every(this.clock, SWEEP_MS, () => this.#sweep());
    return {
      arriving: (size, most) => this.#arriving(entry, size, most),
      keep: (size) => this.#hold(entry, "kept", size),
      leaving: (size) => this.#hold(entry, "leaving", size),
      moved: () => {
        entry.stillMs = 0;
        owned.hasRead = true;
      },
      release: () => this.#release(entry),
      get isWaiting() {
        return entry.state === "waiting";
      },
      get isStalled() {
        return entry.stillMs >= (holder.stallMs ?? STALL_MS);
      },
    };
  }

  /** Counts a whole message while it is worked on. */
  keep(direction: Direction, size: number): Share {
    const share = this.share({ direction, patience: Infinity, giveUp() {} });
    share.keep(size);
    return share;
  }

  #arriving(entry: Entry, size: number, most: number): void {
    if (!this.#entries.has(entry)) return;
    entry.size = size;
    entry.most = most;
    // The size falls when one read ends a message and begins the next.
    if (Math.abs(size - entry.sizeWhenMoved) >= SMALL_MESSAGE) [entry.sizeWhenMoved, entry.stillMs] = [size, 0];
    if (entry.state === "reserved" || this.#admit(entry)) return;
    // Its last read is not counted, or many waiting messages would fill the room that was left for smaller ones.
    this.#enter(entry, "waiting", entry.room, entry.counted);
    this.#admitWaiting();
  }

  #hold(entry: Entry, state: State, size: number): void {
    if (!this.#entries.has(entry)) return;
    const frees = size < entry.counted || entry.room === "common";
    this.#enter(entry, state, entry.holder.direction, size);
    if (frees) this.#admitWaiting();
  }

  #release(entry: Entry): void {
    if (!this.#entries.delete(entry)) return;
    this.#enter(entry, "growing", "common", 0);
    if (!--entry.owned.messages) this.#owners.delete(entry.holder.owner);
    this.#admitWaiting();
  }

  /** The only place where a state changes. */
  #enter(entry: Entry, state: State, room: Entry["room"], bytes: number): void {
    this.#count(entry, -entry.counted);
    entry.state = state;
    entry.room = room;
    entry.counted = bytes;
    this.#count(entry, bytes);
    if (state !== "waiting") {
      if (this.#waiting.delete(entry)) entry.holder.source?.resume();
    } else if (!this.#waiting.has(entry)) {
      this.#waiting.add(entry);
      entry.holder.source?.pause();
    }
  }

  #count({ room, owned }: Entry, bytes: number): void {
    this.#used[room] += bytes;
    owned.used += bytes;
  }

  #admit(entry: Entry): boolean {
    const { direction } = entry.holder;
    if (entry.room === "common" && this.#mayGrow(entry) && this.#fits(entry, entry.size))
      this.#enter(entry, "growing", "common", entry.size);
    else if (this.#fits(entry, entry.most)) this.#enter(entry, "reserved", direction, entry.most);
    else return false;
    return true;
  }

  /** Nobody can tell yet which messages will be huge, so half of the common room is given out only in small parts. */
  #mayGrow({ holder, owned, size, counted }: Entry): boolean {
    // Growing requests are all kept once they end, however much their owner has by then.
    if (holder.direction === "request" && owned.used - counted > this.#margin) return false;
    const { common } = this.#capacity;
    const free = common - this.#used.common + counted;
    return 4 * size <= (size <= common / 100 ? free : free - common / 2);
  }

  /** A message leaves a margin for smaller ones. The more its owner has already, the more it leaves for other owners. */
  #fits({ holder: { direction }, owned, room, counted }: Entry, size: number): boolean {
    const capacity = this.#capacity[direction];
    const free = capacity - this.#used[direction] + (room === "common" ? 0 : counted);
    return size + Math.min(size, this.#margin) + Math.min(4 * (owned.used - counted), capacity / 2) <= free;
  }

  #admitWaiting(): void {
    if (!this.#waiting.size) return;
    for (const entry of this.#waiting) this.#admit(entry);
    // If nothing will make room worth waiting for, the message that has come furthest goes on regardless.
    const next: Partial<Record<Direction, Entry>> = {};
    for (const entry of this.#waiting)
      if (entry.size > (next[entry.holder.direction]?.size ?? -1)) next[entry.holder.direction] = entry;
    const passing = { request: 0, reply: 0 };
    for (const { state, holder, counted } of this.#entries)
      if (!AWAITS_ROOM.has(state)) passing[holder.direction] += counted;
    for (const entry of Object.values(next)) {
      const { direction } = entry.holder;
      if (passing[direction] <= this.#margin) this.#enter(entry, "reserved", direction, entry.most);
    }
  }

  #sweep(): void {
    const wanted = new Set([...this.#waiting].map(({ holder }) => holder.direction));
    const givenUp: [Entry, GiveUpReason][] = [];
    for (const entry of this.#entries) {
      const { direction, patience, stallMs = STALL_MS } = entry.holder;
      if (entry.state === "kept") continue;
      if (entry.state === "waiting") {
        if ((entry.waitedMs += SWEEP_MS) > this.longestWait) givenUp.push([entry, "no room"]);
        continue;
      }
      if (entry.owned.hasRead) entry.stillMs = 0;
      const isInTheWay = entry.counted && (wanted.has(direction) || this.#used[direction] > this.#capacity[direction]);
      if (entry.stillMs >= (isInTheWay ? stallMs : patience)) givenUp.push([entry, "stalled"]);
      else if (entry.state === "reserved" && entry.stillMs) this.#enter(entry, "slow", direction, entry.size);
      entry.stillMs += SWEEP_MS;
    }
    for (const { owned } of this.#entries) owned.hasRead = false;
    for (const [entry, reason] of givenUp) {
      if (!this.#entries.has(entry)) continue;
      entry.holder.giveUp(reason);
      this.#release(entry);
    }
    this.#admitWaiting();
    if (this.#entries.size) return;
    this.#stopSweeps?.();
    this.#stopSweeps = undefined;
  }
}
