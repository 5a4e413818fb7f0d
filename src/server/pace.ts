import { availableParallelism } from "node:os";

/** Requests this close together come from a program in a loop, never from an agent. */
const BURST_MS = 0.5;

/**
 * Keeps the event loop from sleeping during a burst. Waking a sleeping core takes about as long as a call, and would
 * happen twice in each. It costs nothing outside a burst, and is off where the peers need the only core.
 */
export class Pace {
  private readonly possible = availableParallelism() > 1;
  private last = -Infinity;
  private awake = false;

  request(): void {
    const now = performance.now();
    if (now - this.last < BURST_MS && !this.awake && this.possible) this.turn(true);
    this.last = now;
  }

  private readonly turn = (begin = false): void => {
    this.awake = begin || performance.now() - this.last < BURST_MS;
    if (this.awake) setImmediate(this.turn);
  };
}
