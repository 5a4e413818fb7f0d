// A record's id is its number in base 36. Numbers rise by one within a daemon's run, and each run begins above the last.

const LENGTH = 10;
const ID = new RegExp(`^[0-9a-z]{${LENGTH}}$`);

/** More calls than this do not end in a millisecond. */
const PER_MS = 500;
/** Leaves room for the records of a daemon whose date is far in the future. */
const HIGHEST_START = Math.floor(36 ** LENGTH * 0.9);

const DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz";
let latest = { high: -1, text: "" };

/** Converting a number is slow, and an id mostly differs from the one before only in its last digit. */
export function idText(number: number): string {
  const high = Math.floor(number / 36);
  if (high !== latest.high) latest = { high, text: high.toString(36).padStart(LENGTH - 1, "0") };
  return latest.text + DIGITS[number - high * 36];
}

export const numberOfId = (id: string | undefined): number | undefined =>
  id !== undefined && ID.test(id) ? Number.parseInt(id, 36) : undefined;

/**
 * The first number of a run. Going by the date keeps an id from being given twice when files were lost, and `ceiling`
 * does so when the date was set back.
 */
export const firstNumber = (ceiling: number): number =>
  Math.max(Math.min(Date.now() * PER_MS, HIGHEST_START), ceiling, 1);
