import { drive } from "./load.js";
import { usageOf } from "./targets.js";

export const SECONDS = Number(process.env.BENCH_SECONDS ?? 1);
export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const round = (value) =>
  value >= 100 ? Math.round(value).toLocaleString("en") : value.toPrecision(value >= 10 ? 3 : 2);

/** The median time of `run`. `after` follows each run, and is not timed. */
export async function medianMs(count, run, after) {
  const times = [];
  while (times.length < count) {
    const began = performance.now();
    await run();
    times.push(performance.now() - began);
    await after?.();
  }
  return median(times);
}

export async function turn(target, { connections, forTarget }, seconds = SECONDS) {
  const workload = forTarget(target);
  const lines = await Promise.all(Array.from({ length: connections }, () => target.open(workload.headers)));
  try {
    const before = usageOf(target.pid);
    const result = await drive(lines, workload, seconds);
    const after = usageOf(target.pid);
    return { ...result, cpu: ((after.cpu - before.cpu) * 1000) / (result.calls + 1), rss: after.rss };
  } finally {
    for (const line of lines) line.close();
  }
}

/**
 * The entrants, each a target and a workload, take turns. Resolves to each one's medians, and to the `total` of its
 * requests. An error ends the comparison, unless its target is a `rival`: that one drops out, and has only a `failure`.
 */
export async function compare(entrants) {
  const states = entrants.map(() => ({ turns: [] }));
  for (const seconds of [SECONDS / 2, ...Array(ROUNDS).fill(SECONDS)]) {
    for (const [index, [target, workload]] of entrants.entries()) {
      const state = states[index];
      try {
        if (!state.failure) state.turns.push(await turn(target, workload, seconds));
      } catch (error) {
        if (!target.rival) throw error;
        state.failure = error;
      }
    }
  }
  return states.map(({ turns, failure }) => (failure ? { failure } : summaryOf(turns)));
}

/** The first turn is a warm-up, and counts only towards the total. */
function summaryOf(turns) {
  const medians = Object.keys(turns[0]).map((key) => [key, median(turns.slice(1).map((each) => each[key]))]);
  return { ...Object.fromEntries(medians), total: turns.reduce((sum, { calls }) => sum + calls + 1, 0) };
}

export const COLUMNS = ["calls/s", "p50 ms", "p99 ms", "CPU µs/call", "resident MiB"];
export const cellsOf = ({ rate, p50, p99, cpu, rss }) => [rate, p50, p99, cpu, rss].map(round);

/** A ratio as a table shows it, marked if it misses the goal. It is rounded down, so that a miss never reads as the goal. */
export function ratioCell(ratio, goal) {
  const figure = Number.isNaN(ratio) ? "none" : (Math.floor(ratio * 100) / 100).toFixed(2);
  return figure + (misses(ratio, goal) ? " MISSED" : "");
}

/** As `ratioCell`, but a miss also sets the exit code. */
export function shareCell(share, floor) {
  if (misses(share, floor)) process.exitCode = 1;
  return ratioCell(share, floor);
}

/** A ratio that could not be measured misses any target. */
const misses = (ratio, target) => Boolean(target) && !(ratio >= target);

export function printTable(title, rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const lines = [rows[0], widths.map((width) => "-".repeat(width)), ...rows.slice(1)];
  console.log(`\n### ${title}\n`);
  for (const row of lines)
    console.log(`| ${row.map((cell, column) => String(cell).padEnd(widths[column])).join(" | ")} |`);
}
