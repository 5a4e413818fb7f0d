import type { Writable } from "node:stream";
import type { Bytes } from "../../protocol/json/bytes.js";

const SLICE = 256 * 1024;

/** What waits for a pipe. It leaves a slice at a time, which shows whether the other end still reads. */
export class StdinQueue {
  size = 0;
  private queue: Bytes[] = [];
  /** When the slice that is being written was begun; infinite if none is. */
  private writingSince = Infinity;
  private scheduled = false;

  constructor(private readonly pipe: Writable) {}

  get stalledMs(): number {
    return performance.now() - this.writingSince;
  }

  /** Unless `urgent`, the texts of one turn of the event loop leave in one write. */
  push(text: Bytes, urgent: boolean): void {
    this.queue.push(text);
    this.size += text.length;
    if (this.scheduled || this.writingSince !== Infinity) return;
    this.scheduled = !urgent;
    if (urgent) this.pump();
    else setImmediate(this.pump);
  }

  /** Hands over the rest, and closes the pipe. */
  end(): void {
    if (this.pipe.writable) this.pipe.end(this.queue.join(""), "latin1");
    this.queue = [];
  }

  private readonly pump = (): void => {
    const { queue } = this;
    let batch = "";
    let taken = 0;
    while (taken < queue.length && batch.length + queue[taken]!.length <= SLICE) batch += queue[taken++];
    if (!taken && queue[0]) [batch, queue[0]] = [queue[0].slice(0, SLICE), queue[0].slice(SLICE)];
    this.queue = queue.slice(taken);
    this.size -= batch.length;
    this.scheduled = false;
    if (!batch || !this.pipe.writable) return;
    this.writingSince = performance.now();
    this.pipe.write(batch, "latin1", this.written);
  };

  private readonly written = (): void => {
    this.writingSince = Infinity;
    this.scheduled = this.queue.length > 0;
    if (this.scheduled) setImmediate(this.pump);
  };
}
