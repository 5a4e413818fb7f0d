import { EventEmitter } from "node:events";
import type { Clock } from "../../util/clock.js";

/**
 * Aborts one HTTP request: undici takes an emitter for a signal. An AbortController in its place measured 12% fewer
 * small calls a second through an HTTP upstream.
 */
export class RequestSignal extends EventEmitter {
  #state: "active" | "cancelled" | "aborted" = "active";

  get active(): boolean {
    return this.#state === "active";
  }

  get aborted(): boolean {
    return this.#state === "aborted";
  }

  /** Keeps the request from being sent again. A reply that is under way is still read. */
  cancel(): void {
    if (this.active) this.#state = "cancelled";
  }

  abort(): void {
    this.#state = "aborted";
    this.emit("abort");
  }

  /** Resolves after `ms`, or when the request is aborted. */
  sleep(ms: number, clock: Clock): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        cancelTimer();
        this.off("abort", wake);
        resolve();
      };
      const cancelTimer = clock.after(this.aborted ? 0 : ms, wake);
      this.on("abort", wake);
    });
  }
}
