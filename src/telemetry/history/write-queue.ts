import type { Runtime } from "../../config/runtime.js";
import type { CancelTimer } from "../../util/clock.js";
import { messageOf } from "../../util/fault.js";
import type { Chunk } from "./query.js";
import type { Segments } from "./segments.js";

const WRITE_MS = 100;
const RETRY_MS = 2000;
/** How much waits in memory for a disk that is full or slow. Beyond it, the oldest records are lost. */
const MAX_UNWRITTEN = 8 * 2 ** 20;

const FIRST_ROOM = 4096;
/** One batch fills while another is written. */
const MAX_SPARE = 2;
/** The most bytes that UTF-8 takes for one UTF-16 unit. */
const WIDEST = 3;

/**
 * Records that follow each other, and are written together. They are held as bytes: as strings, the garbage collector
 * would copy each of them while it waits.
 */
class Batch {
  count = 0;
  size = 0;

  constructor(
    readonly first: number,
    public room: Buffer = Buffer.allocUnsafe(FIRST_ROOM),
  ) {}

  get bytes(): Buffer {
    return this.room.subarray(0, this.size);
  }

  add(line: string): void {
    const needed = this.size + line.length * WIDEST;
    if (needed > this.room.length) {
      const larger = Buffer.allocUnsafe(Math.max(needed, this.room.length * 2));
      this.bytes.copy(larger);
      this.room = larger;
    }
    this.size += this.room.write(line, this.size);
    this.count++;
  }
}

type Writing = { is: "idle" | "closed" } | { is: "due"; cancel: CancelTimer } | { is: "writing"; done: Promise<void> };

/** The lines that are not on the disk yet. They are written in batches, and no failure reaches a call. */
export class WriteQueue {
  /** Oldest first. */
  #unwritten: Batch[] = [];
  /** The last of `#unwritten`, while it takes further lines. */
  #open: Batch | undefined;
  /** The buffers of written batches. Without their reuse, a busy daemon has several times as many full collections. */
  readonly #spare: Buffer[] = [];
  #writing: Writing = { is: "idle" };
  /** Why the latest write failed. */
  #failure: string | undefined;
  #lost = 0;

  constructor(
    private readonly segments: Segments,
    private readonly runtime: Runtime,
  ) {}

  get isClosed(): boolean {
    return this.#writing.is === "closed";
  }

  /** What waits now, oldest first. A batch that is being written is still among it. */
  get chunks(): Chunk[] {
    return this.#unwritten.map(({ first, count, bytes }) => {
      // The buffer may hold another batch by the time that a query comes to it.
      const text = bytes.toString();
      return { first, end: first + count, latest: Infinity, read: () => text };
    });
  }

  get warnings(): string[] {
    return [
      this.#failure && `the latest records are only in memory: ${this.#failure}`,
      this.#lost && `${this.#lost} records were lost since the daemon started, because they could not be written`,
    ].filter((warning) => typeof warning === "string");
  }

  /** Each line's number must follow that of the one before. */
  add(number: number, line: string): void {
    const open = this.#open;
    const batch = open && open.size + line.length <= this.segments.batchSize ? open : this.#beginBatch(number);
    batch.add(line);
    if (this.#writing.is === "idle") this.#writeIn(WRITE_MS);
  }

  /** Writes what is left. What cannot be written now is lost. */
  async close(): Promise<void> {
    while (this.#writing.is === "writing") await this.#writing.done;
    if (this.#writing.is === "due") this.#writing.cancel();
    this.#writing = { is: "closed" };
    await this.#write();
  }

  #beginBatch(first: number): Batch {
    const unwritten = this.#unwritten;
    // The first batch may be on its way to the disk.
    const oldest = this.#writing.is === "writing" ? 1 : 0;
    let excess = unwritten.reduce((sum, { size }) => sum + size, -MAX_UNWRITTEN);
    while (excess > 0 && unwritten.length > oldest) {
      const { size, count } = unwritten.splice(oldest, 1)[0]!;
      if (!this.#lost) this.runtime.log.error("records of the call history were lost, since they cannot be written");
      this.#lost += count;
      excess -= size;
    }
    unwritten.push((this.#open = new Batch(first, this.#spare.pop())));
    return this.#open;
  }

  #writeIn(ms: number): void {
    const write = async () => {
      await this.#write();
      this.#writing = { is: "idle" };
      if (this.#unwritten.length) this.#writeIn(this.#failure ? RETRY_MS : WRITE_MS);
    };
    const cancel = this.runtime.clock.after(ms, () => (this.#writing = { is: "writing", done: write() }));
    this.#writing = { is: "due", cancel };
  }

  /** Writes the batches that there are now. Never rejects: one that fails stays, with those after it. */
  async #write(): Promise<void> {
    const last = this.#unwritten.at(-1)?.first ?? 0;
    try {
      for (let batch; (batch = this.#unwritten[0]) && batch.first <= last; this.#unwritten.shift()) {
        if (batch === this.#open) this.#open = undefined;
        await this.segments.append(batch.first, batch.count, batch.bytes);
        this.segments.prune();
        if (this.#spare.length < MAX_SPARE) this.#spare.push(batch.room);
      }
      this.#failure = undefined;
    } catch (error) {
      if (!this.#failure) this.runtime.log.warn({ error: messageOf(error) }, "the call history cannot be written");
      this.#failure = messageOf(error);
    }
  }
}
