import { drive } from "./load.js";
import { usageOf } from "./targets.js";

export const SECONDS = Number(process.env.BENCH_SECONDS ?? 1);
export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const round = (value) =>
  value >= 100 ? Math.round(value).toLocaleString("en") : value.toPrecision(value >= 10 ? 3 : 2);

export async function turn(target, { connections, forTarget }, seconds = SECONDS) {
  const workload = forTarget(target);
  const lines = await Promise.all(Array.from({ length: connections }, () => target.open(workload.headers)));
  const before = usageOf(target.pid);
  const result = await drive(lines, workload, seconds);
  const after = usageOf(target.pid);
  for (const line of lines) line.close();
  return { ...result, cpu: ((after.cpu - before.cpu) * 1000) / (result.calls + 1), rss: after.rss };
}

/** The entrants, each a target and a workload, take turns. Resolves to each one's medians. */
export async function compare(entrants) {
  const turns = entrants.map(() => []);
  for (const [target, workload] of entrants) await turn(target, workload, SECONDS / 2);
  for (let count = 0; count < ROUNDS; count++) {
    for (const [index, [target, workload]] of entrants.entries()) turns[index].push(await turn(target, workload));
  }
  return turns.map((all) =>
    Object.fromEntries(Object.keys(all[0]).map((key) => [key, median(all.map((each) => each[key]))])),
  );
}

export const COLUMNS = ["calls/s", "p50 ms", "p99 ms", "CPU µs/call", "resident MiB"];
export const cellsOf = ({ rate, p50, p99, cpu, rss }) => [rate, p50, p99, cpu, rss].map(round);

export function printTable(title, rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const lines = [rows[0], widths.map((width) => "-".repeat(width)), ...rows.slice(1)];
  console.log(`\n### ${title}\n`);
  for (const row of lines)
    console.log(`| ${row.map((cell, column) => String(cell).padEnd(widths[column])).join(" | ")} |`);
}
