import type { Clock } from "./clock.js";

const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 30_000;

/** Counts failures in a row. The delay is none after the first failure, then 250 ms, doubling up to 30 s. */
export class Backoff {
  #failures = 0;
  #failedAt = 0;
  #startedAt = Infinity;

  /** A failure that comes `stableMs` after `started` is not part of a loop, and counts as the first. */
  constructor(
    private readonly clock: Clock,
    private readonly stableMs = Infinity,
  ) {}

  get failures(): number {
    return this.#failures;
  }

  /** Milliseconds until the next attempt is due. `doublings` lengthens the delay, for an attempt nobody waits for. */
  delay(doublings = 0): number {
    const step = this.#failures + doublings - 2;
    if (!this.#failures || step < 0) return 0;
    return Math.max(this.#failedAt + Math.min(FIRST_DELAY_MS * 2 ** step, LONGEST_DELAY_MS) - this.clock.now(), 0);
  }

  /** An attempt has succeeded for now. The count stands unless it lasts `stableMs`. */
  started(): void {
    this.#startedAt = this.clock.now();
  }

  failed(): void {
    this.#failedAt = this.clock.now();
    this.#failures = this.#failedAt - this.#startedAt > this.stableMs ? 1 : this.#failures + 1;
    this.#startedAt = Infinity;
  }

  reset(): void {
    this.#failures = 0;
  }
}
