import type { Writable } from "node:stream";
import { concat } from "../../protocol/json/bytes.js";
import type { Text } from "../../protocol/json/rope.js";
import { SliceQueue, writeSlices } from "../../protocol/json/slice-queue.js";
import { runningTime } from "../../util/clock.js";

const NEWLINE = concat`\n`;

/** Writes messages to another process's stdin, one a line and a slice at a time. */
export class StdinQueue {
  readonly #queue = new SliceQueue();
  #state: "idle" | "scheduled" | { writingSince: number } = "idle";

  constructor(
    private readonly pipe: Writable,
    private readonly onWritten?: () => void,
  ) {}

  get size(): number {
    return this.#queue.length;
  }

  get stalledMs(): number {
    return typeof this.#state === "object" ? runningTime() - this.#state.writingSince : 0;
  }

  /** Unless `urgent`, the messages of one turn of the event loop leave in one write. A request has an `id`. */
  push(message: Text, urgent: boolean, id?: number): void {
    this.#queue.push(message, true, id);
    this.#queue.push(NEWLINE, false, id);
    if (this.#state !== "idle") return;
    if (urgent) this.#write();
    else this.#schedule();
  }

  /** Removes a request, unless some of it has been written. */
  withdraw(id: number): void {
    this.#queue.withdraw(id);
  }

  /** Writes the rest, and closes the pipe. */
  end(): void {
    if (!this.pipe.writable) return this.#queue.clear();
    writeSlices(this.pipe, this.#queue.take(Infinity));
    this.pipe.end();
  }

  readonly #schedule = (): void => {
    this.#state = this.size ? "scheduled" : "idle";
    if (this.#state === "scheduled") setImmediate(this.#write);
  };

  readonly #write = (): void => {
    const slices = this.#queue.take();
    this.#state = slices.length && this.pipe.writable ? { writingSince: runningTime() } : "idle";
    if (this.#state !== "idle") writeSlices(this.pipe, slices, this.#written);
  };

  readonly #written = (): void => {
    this.#schedule();
    this.onWritten?.();
  };
}
