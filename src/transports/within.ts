import { timerDelay } from "../config/units.js";
import { Fault } from "../protocol/fault.js";

/** What the promise gives, or `undefined` if it takes longer than `ms`. */
export async function within<T>(promise: Promise<T>, ms: number): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  try {
    return await Promise.race([
      promise,
      new Promise<undefined>((resolve) => (timer = setTimeout(resolve, timerDelay(ms), undefined))),
    ]);
  } finally {
    clearTimeout(timer);
  }
}

/** Fails with `late` if the work takes longer than `ms`. The work goes on. */
export async function inTime(work: Promise<void>, ms: number, late: string): Promise<void> {
  const done = work.then(() => true);
  if (!(await within(done, ms))) throw new Fault("timeout", late);
}

/** The pause after this many failures in a row: none after the first, then 250 ms, doubling up to 30 s. */
export const backoff = (failures: number): number => (failures < 2 ? 0 : Math.min(250 * 2 ** (failures - 2), 30_000));
