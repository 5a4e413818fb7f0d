const UNITS = {
  duration: { "": 1000, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 },
  size: { "": 1, b: 1, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 },
  count: { "": 1 },
} satisfies Record<string, Record<string, number>>;

export type Unit = keyof typeof UNITS;

export const EXAMPLES: Record<Unit, string> = {
  duration: 'a duration such as "90s" or "5m"',
  size: 'a size such as "256KiB" or "32MiB"',
  count: "a whole number",
};

/** Milliseconds, bytes or a count; `undefined` unless it is positive and in a known unit. A bare duration is seconds. */
export function readAmount(text: string | number, unit: Unit): number | undefined {
  const [, digits, suffix = ""] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(String(text).trim().toLowerCase()) ?? [];
  const factor = Object.entries(UNITS[unit]).find(([name]) => name === suffix)?.[1] ?? Number.NaN;
  const amount = Math.round(Number(digits) * factor);
  return amount > 0 ? amount : undefined;
}

/** An amount in the largest unit that divides it. */
export function showAmount(amount: number, unit: Unit): string {
  const [suffix, factor] = Object.entries(UNITS[unit]).findLast(([, size]) => amount % size === 0) ?? ["", 1];
  return `${amount / factor} ${suffix.replace(/^(.)ib$/, (_, prefix: string) => `${prefix.toUpperCase()}iB`).replace(/^b$/, "bytes")}`.trim();
}

/** Node fires a longer timer at once, and warns of a negative one. */
export const timerDelay = (ms: number): number => Math.min(Math.max(ms, 0), 2 ** 31 - 1);
