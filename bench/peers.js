// Patchbay beside other gateways on the same upstream, and beside the limits that HTTP and the upstream set.
import { setTimeout as sleep } from "node:timers/promises";
import { contenders } from "./contenders.js";
import { cellsOf, COLUMNS, compare, median, printTable, ratioCell, round, shareCell, turn } from "./measure.js";
import {
  fastifyAlone,
  mcpProxy,
  onlyLoopback,
  overStdio,
  patchbay,
  patchbayAudited,
  patchbayTraced,
  scratch,
  supergateway,
  UPSTREAM,
  usageOf,
} from "./targets.js";
import { WORKLOADS } from "./workloads.js";

/** Each workload's limit, and its floor: a multiple of the faster Node proxy's calls a second, or of the limit's. */
const RACES = {
  small: { limit: "fastify", floor: 8, of: "proxy" },
  single: { limit: "fastify", floor: 2.5, of: "proxy" },
  list: { limit: "fastify", floor: 0.85, of: "limit" },
  records: { limit: "upstream", floor: 3, of: "proxy" },
  image: { limit: "upstream", floor: 8, of: "proxy" },
  arguments: { limit: "upstream", of: "proxy" },
};
/** The multiple of the fastest other gateway that the daemon aims at. A miss does not set the exit code. */
const GOAL = 2;
/** The least share of its calls a second that the daemon should keep with a span for every call. */
const SPAN_FLOOR = 0.7;

const warmUp = (target) => turn(target, WORKLOADS.small, 3);
const fastestOf = (results) => results.filter(({ failure }) => !failure).toSorted((a, b) => b.rate - a.rate)[0];

function nodeProxies() {
  if (onlyLoopback()) return [mcpProxy, supergateway];
  console.log("\nsupergateway is left out: it listens on every interface, and there are others here than loopback.");
  return [mcpProxy];
}

function printResults(title, results) {
  const rowOf = ({ name, failure, ...figures }) =>
    failure
      ? [name, "failed", ...COLUMNS.map(() => "")]
      : [name, ...cellsOf(figures), ratioCell(results[0].rate / figures.rate)];
  printTable(title, [["", ...COLUMNS, "Patchbay ÷ it"], ...results.map(rowOf)]);
  for (const { name, failure } of results)
    if (failure) console.log(`\n${name} failed: ${JSON.stringify(failure.message.slice(0, 300))}`);
}

async function resultsOf(targets, workload) {
  const results = await compare(targets.map((target) => [target, workload]));
  return results.map((result, index) => ({ ...result, name: targets[index].name }));
}

async function race(bay, names, further) {
  const proxies = nodeProxies();
  const rivals = [];
  for (const start of [...proxies, ...further]) {
    const rival = { ...(await start(scratch())), rival: true };
    await rival.listed();
    // A rival that cannot do small calls is reported by that workload's race.
    await warmUp(rival).catch(() => {});
    rivals.push(rival);
  }
  const limits = { fastify: await fastifyAlone(), upstream: overStdio("upstream, direct", UPSTREAM.args) };
  await warmUp(limits.fastify);

  const [floors, goals] = [[], []];
  for (const name of names) {
    const [workload, { limit, floor, of }] = [WORKLOADS[name], RACES[name]];
    const results = await resultsOf([bay, ...rivals, limits[limit]], workload);
    printResults(workload.title, results);
    const [{ rate }, ...others] = results.slice(0, -1);
    const base = of === "limit" ? results.at(-1) : fastestOf(others.slice(0, proxies.length));
    floors.push([workload.title, base?.name ?? "", floor ?? "", shareCell(rate / base?.rate, floor)]);
    const fastest = fastestOf(others);
    goals.push([workload.title, fastest?.name ?? "", GOAL, ratioCell(rate / fastest?.rate, GOAL)]);
  }
  printTable("Floors", [["workload", "against", "floor", "Patchbay ÷ it"], ...floors]);
  printTable("Against the fastest other gateway", [["workload", "fastest", "goal", "Patchbay ÷ it"], ...goals]);
  await Promise.all([...rivals, ...Object.values(limits)].map((target) => target.stop()));
}

/** What the optional telemetry costs. */
async function spans(bay) {
  const [traced, audited] = [await patchbayTraced(), await patchbayAudited()];
  const warm = await warmUp(traced);
  await warmUp(audited);
  const results = await resultsOf([bay, traced, audited], WORKLOADS.small);
  const rows = results.map((result, index) => {
    const floor = index === 1 ? SPAN_FLOOR : undefined;
    return [result.name, ...cellsOf(result), floor ?? "", shareCell(result.rate / results[0].rate, floor)];
  });
  printTable(`Telemetry: ${WORKLOADS.small.title}`, [["", ...COLUMNS, "floor", "÷ as shipped"], ...rows]);
  const [arrived] = await Promise.all([traced.stop(), audited.stop()]);
  console.log(`\nThe collector got ${round(arrived)} spans for ${round(warm.calls + 1 + results[1].total)} calls.`);
}

export async function peers(only = [...Object.keys(RACES), "spans"]) {
  const names = only.filter((name) => name !== "spans");
  const unknown = names.find((name) => !Object.hasOwn(RACES, name));
  if (unknown !== undefined)
    throw new Error(`peers has no case ${unknown}; there are ${Object.keys(RACES).join(", ")}, spans`);
  const further = contenders();
  const bay = await patchbay();
  await warmUp(bay);
  if (only.includes("spans")) await spans(bay);
  if (names.length) await race(bay, names, further);
  await bay.stop();
}

/** Each gateway keeps its home from one start to the next, so the medians are of starts with what it has stored. */
export async function startup() {
  const rows = [];
  for (const start of [(home) => patchbay(undefined, { home }), ...nodeProxies(), ...contenders()]) {
    const [home, runs] = [scratch(), []];
    for (let count = 0; count < 5; count++) {
      const target = await start(home);
      const listedMs = await target.listed();
      await sleep(1000);
      runs.push({ ...target, listedMs, ...usageOf(target.pid) });
      await target.stop();
    }
    const medianOf = (key) => round(median(runs.map((run) => run[key])));
    rows.push([runs[0].name, ...["readyMs", "listedMs", "rss"].map(medianOf)]);
  }
  printTable("Start and idle", [
    ["", "ms to answer initialize", "ms to list the tools", "resident MiB a second later"],
    ...rows,
  ]);
}
