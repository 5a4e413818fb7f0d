import type { ServerResponse } from "node:http";
import type { Settings } from "../config/settings.js";
import type { Bytes } from "../protocol/json/bytes.js";

/** A reply longer than this leaves in slices of this size, with other work in between. */
const SLICE = 256 * 1024;
/** How long a client may read nothing of a finished reply: normally, and while unread replies are over their budget. */
const STALL_MS = 30_000;
const OVER_BUDGET_STALL_MS = 500;

/** Writes finished replies, and cuts off the clients that stop reading theirs. */
export class ResponseWriter {
  readonly maxBacklog: number;
  readonly #budget: number;
  readonly #unsent = new Map<ServerResponse, { size: number; movedAt: number }>();
  #total = 0;
  #sweeper: NodeJS.Timeout | undefined;

  constructor({ maxBacklog, maxMessage }: Settings) {
    this.maxBacklog = maxBacklog;
    this.#budget = 2 * maxMessage;
  }

  /** Ends a response with these bytes. */
  end(response: ServerResponse, pieces: Bytes[]): void {
    const size = pieces.reduce((sum, { length }) => sum + length, 0);
    if (size <= SLICE) return this.watch(response.end(pieces.join(""), "latin1"));
    const held = this.#hold(response, size);
    let index = 0;
    let at = 0;
    const pump = () => {
      held.movedAt = performance.now();
      response.cork();
      for (let room = SLICE; index < pieces.length; index++, at = 0) {
        const slice = pieces[index]!.slice(at, at + room);
        at += slice.length;
        room -= slice.length;
        if (!room) {
          response.write(slice, "latin1", (error) => error ?? setImmediate(pump));
          return response.uncork();
        }
        response.write(slice, "latin1");
      }
      response.end();
    };
    pump();
  }

  /** Watches a response that was ended in one write. */
  watch(response: ServerResponse): void {
    if (response.writableLength) this.#hold(response, response.writableLength);
  }

  /** Resolves when every reply that is on its way has left. */
  flushed(): Promise<unknown> {
    return Promise.all(
      [...this.#unsent.keys()].map((response) => new Promise((resolve) => response.once("close", resolve))),
    );
  }

  #hold(response: ServerResponse, size: number) {
    const held = { size, movedAt: performance.now() };
    if (response.destroyed) return held;
    this.#unsent.set(response, held);
    this.#total += size;
    response.once("close", () => this.#release(response));
    this.#sweeper ??= setInterval(() => this.#sweep(), OVER_BUDGET_STALL_MS).unref();
    if (this.#total > this.#budget) this.#sweep();
    return held;
  }

  #release(response: ServerResponse): void {
    this.#total -= this.#unsent.get(response)?.size ?? 0;
    this.#unsent.delete(response);
  }

  #sweep(): void {
    for (const [response, { movedAt }] of this.#unsent) {
      if (performance.now() - movedAt < (this.#total > this.#budget ? OVER_BUDGET_STALL_MS : STALL_MS)) continue;
      this.#release(response.destroy());
    }
    if (this.#unsent.size) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
  }
}
