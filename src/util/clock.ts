import { timerDelay } from "./units.js";

/** Cancels a timer. Does nothing once the timer has fired. */
export type CancelTimer = () => void;

/** Monotonic time and timers. Parts are handed a clock, so that a test can move time by hand. */
export interface Clock {
  /** Milliseconds from an arbitrary origin. Setting the system's date does not change it. */
  now(): number;
  /** A timer never keeps the process alive. */
  after(ms: number, fire: () => void): CancelTimer;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, fire) {
    const timer = setTimeout(fire, timerDelay(ms)).unref();
    return () => clearTimeout(timer);
  },
};

/** Calls `fire` every `ms` until cancelled. */
export function every(clock: Clock, ms: number, fire: () => void): CancelTimer {
  const tick = () => {
    cancel = clock.after(ms, tick);
    fire();
  };
  let cancel = clock.after(ms, tick);
  return () => cancel();
}

/** Converts a clock's time to milliseconds since 1970, for storing or showing it. */
export const toEpoch = (clock: Clock, time: number): number => Math.round(Date.now() - (clock.now() - time));

export const fromEpoch = (clock: Clock, epoch: number): number => clock.now() - (Date.now() - epoch);
