import type { Readable, Writable } from "node:stream";
import type { Bytes } from "../../protocol/json/bytes.js";
import { StdinQueue } from "../../transports/stdio/stdin-queue.js";
import { type Deferred, deferred } from "../../util/async.js";
import { type CancelTimer, systemClock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";

const MiB = 2 ** 20;
/** Past this many bytes that wait for the daemon, or for the client, the bridge slows the other side down. */
const BACKLOG = 32 * MiB;
/** Past this many bytes that wait for the daemon, large requests are refused. */
const MAX_UNSENT = 512 * MiB;
/** The input pauses for no longer, since a cancellation or an answer that the daemon waits for may be next in it. */
const INPUT_PAUSE_MS = 2000;
/** Three reads bring less than one write takes, so the backlog falls, and the daemon still sees a client that reads. */
const READS_FOR_A_WRITE = 3;

/** The bridge's client, on a pair of streams. Whichever of it and the daemon is faster waits for the other. */
export class StdioClient {
  readonly #queue: StdinQueue;
  /** The daemon's responses that have had to wait, oldest first. */
  readonly #paced = new Set<Readable>();
  #readsLeft = 0;
  #behindAt = -Infinity;
  #unsent = 0;
  #cancelResume: CancelTimer | undefined;
  #flushed: Deferred | undefined;

  constructor(
    private readonly input: Readable,
    private readonly output: Writable,
    private readonly clock = systemClock,
  ) {
    this.#queue = new StdinQueue(output, () => this.#written());
  }

  /** How long ago the client was last so far behind that responses had to wait. */
  get caughtUpMs(): number {
    return this.#isBehind ? 0 : this.clock.now() - this.#behindAt;
  }

  get #isBehind(): boolean {
    return this.#queue.size > BACKLOG;
  }

  /** Why a large request cannot be taken, if it cannot. */
  get refusal(): Fault | undefined {
    if (this.#unsent <= MAX_UNSENT) return undefined;
    const reason = `${MAX_UNSENT / MiB} MiB of earlier requests wait for room in the daemon's --max-buffered`;
    return new Fault("limit_reached", `the request was not sent: ${reason}`);
  }

  readonly write = (message: Bytes): void => this.#queue.push(message, true);

  /** Reads a response of the daemon no faster than the client reads. */
  pace(response: Readable): void {
    response.on("data", () => {
      if (!this.#isBehind || --this.#readsLeft > 0) return;
      if (!this.#paced.has(response)) response.once("close", () => this.#paced.delete(response));
      this.#paced.add(response.pause());
    });
  }

  /** Counts a message of the client's until the daemon has `taken` it. */
  holdUntil(size: number, taken: Promise<unknown>): void {
    this.#addUnsent(size);
    void taken.then(() => this.#addUnsent(-size));
  }

  /** Resolves once the client has been sent everything. */
  async flushed(): Promise<void> {
    while (this.#queue.size && this.output.writable) await (this.#flushed = deferred()).promise;
    await new Promise((resolve) => this.output.write("", resolve));
  }

  #addUnsent(bytes: number): void {
    this.#cancelResume?.();
    if ((this.#unsent += bytes) <= BACKLOG) return void this.input.resume();
    this.input.pause();
    this.#cancelResume = this.clock.after(INPUT_PAUSE_MS, () => this.input.resume());
  }

  #written(): void {
    this.#flushed?.resolve();
    this.#readsLeft = READS_FOR_A_WRITE;
    // The daemon notices reads only by the megabyte, so they all go to one response.
    for (const response of this.#paced) {
      const wasPaused = response.isPaused();
      response.resume();
      if (wasPaused) this.#behindAt = this.clock.now();
      if (wasPaused && this.#isBehind) return;
    }
  }
}
