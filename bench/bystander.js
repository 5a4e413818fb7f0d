// How long one agent's small calls wait while a load goes on.
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { printTable, round } from "./measure.js";
import { here, initialize } from "./targets.js";

/** The p99 that small calls must stay under, in milliseconds. */
const FLOOR_MS = 50;

/**
 * Starts an agent with a session of its own, which calls the target's `echo` at a fixed pace from another thread. The
 * load may therefore block this thread. Only calls that fall due within a `during` count, each from its due time.
 */
export async function bystander({ url, anonymous, prefix }) {
  const workerData = { url, headers: await initialize(url, anonymous), tool: `${prefix}echo` };
  const worker = new Worker(here("paced-calls.js"), { workerData });
  await once(worker, "message");
  const loads = [];
  return {
    /** Runs a load, and resolves to its result. It may be called many times, and the waits add up. */
    async during(load) {
      const from = process.hrtime.bigint();
      const result = await load();
      loads.push({ from, to: process.hrtime.bigint() });
      return result;
    },
    /** Stops the agent, and resolves to its waits and the mean duration of a load. */
    async finish() {
      worker.postMessage("stop");
      const [calls] = await once(worker, "message");
      await worker.terminate();
      const counted = calls.filter(({ due }) => loads.some(({ from, to }) => due >= from && due <= to));
      if (!counted.length) throw new Error("the load ended before any call was due; run it more often");
      const waits = Float64Array.from(counted, ({ waitMs }) => waitMs).sort();
      const at = (share) => waits[Math.ceil(waits.length * share) - 1];
      const loadMs = loads.reduce((sum, { from, to }) => sum + Number(to - from) / 1e6, 0) / loads.length;
      return { calls: waits.length, p50: at(0.5), p99: at(0.99), longest: at(1), loadMs };
    },
  };
}

/** Prints rows of a load's title and what `finish` gave. A p99 that misses the floor sets the exit code. */
export function printWaits(title, rows) {
  const cells = rows.map(([load, { calls, p50, p99, longest, loadMs }]) => {
    if (p99 >= FLOOR_MS) process.exitCode = 1;
    const verdict = p99 < FLOOR_MS ? "met" : "MISSED";
    return [load, round(loadMs), calls, ...[p50, p99, longest].map(round), verdict];
  });
  const columns = ["load", "takes ms", "small calls", "p50 ms", "p99 ms", "longest ms", `p99 under ${FLOOR_MS} ms`];
  printTable(title, [columns, ...cells]);
}
