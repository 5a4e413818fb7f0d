import { backoff } from "../util/backoff.js";
import type { Fault } from "../util/fault.js";

/** How often a server that fails is started again without being asked. */
const MAX_RETRIES = 5;
/** A server that lived this long was not crashing in a loop. */
const STABLE_MS = 30_000;

/** A run of failures, and the pauses that it earns. */
export class Health {
  /** The last failure, until a success or `forgive`. */
  fault: Fault | undefined;
  private failures = 0;
  private failedAt = 0;
  private startedAt = Infinity;

  /** Whether it is worth trying again unasked. A missing login does not come by itself. */
  get retriable(): boolean {
    return this.failures <= MAX_RETRIES && this.fault?.code !== "needs_login";
  }

  /** Whether a list should have it tried once more, however often it has failed. */
  get due(): boolean {
    return this.fault !== undefined && this.fault.code !== "needs_login" && this.pause(2) <= 0;
  }

  /** Milliseconds until the next start is due. `patience` adds as many doublings, for a start that nobody waits for. */
  pause(patience = 0): number {
    return this.fault ? this.failedAt + backoff(this.failures + patience) - Date.now() : 0;
  }

  /** A start alone proves little: the count stands until it answers a call, or lives long enough. */
  started(): void {
    this.fault = undefined;
    this.startedAt = Date.now();
  }

  failed(fault: Fault): void {
    this.failures = Date.now() - this.startedAt > STABLE_MS ? 1 : this.failures + 1;
    this.fault = fault;
    this.failedAt = Date.now();
    this.startedAt = Infinity;
  }

  forgive(): void {
    this.fault = undefined;
    this.failures = 0;
  }
}
