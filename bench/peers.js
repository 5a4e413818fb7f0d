// Patchbay beside other gateways on the same upstream, and beside the two limits.
import { networkInterfaces } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { cellsOf, COLUMNS, compare, median, printTable, round, turn } from "./measure.js";
import {
  fastifyAlone,
  mcpProxy,
  overStdio,
  patchbay,
  patchbayObserved,
  scratch,
  supergateway,
  UPSTREAM,
  usageOf,
} from "./targets.js";
import { WORKLOADS } from "./workloads.js";

const FLOORS = { small: 8, single: 2.5, list: 50, records: 3, image: 8 };

function peerStarters() {
  if (Object.values(networkInterfaces()).every((addresses) => addresses.every(({ internal }) => internal)))
    return [mcpProxy, supergateway];
  console.log("\nsupergateway is left out: it listens on every interface, and there are others here than loopback.");
  return [mcpProxy];
}

export async function peers(only = Object.keys(FLOORS)) {
  const targets = [];
  for (const start of [
    patchbay,
    () => patchbayObserved(false),
    () => patchbayObserved(true),
    ...peerStarters(),
    fastifyAlone,
    () => overStdio("upstream, direct", UPSTREAM.args),
  ])
    targets.push(await start());
  for (const target of targets) await turn(target, WORKLOADS.small, 5);
  const ratios = [];
  for (const name of only) {
    const workload = WORKLOADS[name];
    const results = await compare(targets.map((target) => [target, workload]));
    const faster = Math.max(...results.slice(3, -2).map(({ rate }) => rate));
    const rows = results.map((result, index) => [targets[index].name, ...cellsOf(result), round(result.rate / faster)]);
    printTable(workload.title, [["", ...COLUMNS, "÷ faster peer"], ...rows]);
    if (results[0].rate / faster < FLOORS[name]) process.exitCode = 1;
    const cellOf = ({ rate }) => round(rate / faster) + (rate / faster < FLOORS[name] ? " MISSED" : "");
    ratios.push([workload.title, FLOORS[name], ...results.slice(0, 3).map(cellOf)]);
  }
  printTable("Patchbay ÷ the faster peer", [
    ["workload", "floor", "as shipped", "audit log", "audit and traces"],
    ...ratios,
  ]);
  await Promise.all(targets.map((target) => target.stop()));
}

export async function startup() {
  const home = scratch();
  const rows = [];
  for (const start of [() => patchbay(undefined, { home }), ...peerStarters()]) {
    const runs = [];
    for (let count = 0; count < 5; count++) {
      const target = await start();
      await sleep(1000);
      runs.push({ ...target, ...usageOf(target.pid) });
      await target.stop();
    }
    rows.push([
      runs[0].name,
      round(median(runs.map(({ readyMs }) => readyMs))),
      round(median(runs.map(({ rss }) => rss))),
    ]);
  }
  printTable("Start and idle", [["", "ms to answer initialize", "resident MiB a second later"], ...rows]);
}
