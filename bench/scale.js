// Many agents and tools.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cellsOf, COLUMNS, compare, median, printTable, round } from "./measure.js";
import { tools } from "./payloads.js";
import { here, initialize, patchbay, scratch, UPSTREAM, usageOf } from "./targets.js";
import { listOf, WORKLOADS } from "./workloads.js";

const timed = async (action) => {
  const began = performance.now();
  return [await action(), performance.now() - began];
};
const list = async (url, headers) =>
  (await (await fetch(url, { method: "POST", headers, body: '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' })).json())
    .result.tools;
const childrenOf = (pid) =>
  execFileSync("ps", ["-A", "-o", "ppid="], { encoding: "utf8" })
    .split("\n")
    .filter((parent) => Number(parent) === pid).length;

/** Six official servers in a workspace. */
function officialWorkspace() {
  const folder = scratch();
  const entry = (name, ...args) => ({
    command: process.execPath,
    args: [here(`../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
  });
  const servers = [1, 2].flatMap((copy) =>
    [entry("memory"), entry("filesystem", "."), entry("everything")].map((each) => ({ ...each, env: { COPY: copy } })),
  );
  writeFileSync(
    join(folder, ".mcp.json"),
    JSON.stringify(Object.fromEntries(servers.map((server, index) => [`s${index}`, server]))),
  );
  return folder;
}

async function agents() {
  const [home, workspace] = [scratch(), officialWorkspace()];
  const rows = [];
  let complete;
  for (const cache of ["cold", "warm"]) {
    const bay = await patchbay({}, { home, args: ["--trust", workspace] });
    const url = `${bay.url}?workspace=${workspace}`;
    const waits = [];
    for (let agent = 0; agent < (cache === "cold" ? 1 : 40); agent++) {
      const [found, ms] = await timed(async () => list(url, await initialize(url, bay.anonymous)));
      assert(!found.some(({ name }) => name === "patchbay__status"));
      assert.deepEqual(found, (complete ??= found));
      waits.push(ms);
    }
    rows.push([
      cache,
      waits.length,
      complete.length,
      round(median(waits)),
      round(Math.max(...waits)),
      childrenOf(bay.pid),
      round(usageOf(bay.pid).rss),
    ]);
    await bay.stop();
  }
  printTable("Agents in a workspace of 6 official servers: from initialize to the first list", [
    ["cache", "agents", "tools", "median ms", "slowest ms", "server processes", "resident MiB"],
    ...rows,
  ]);
}

/** BENCH_CATALOGS may name a JSON file of real tool definitions, as `{server: [tool]}`. */
export function definitions() {
  return process.env.BENCH_CATALOGS
    ? Object.values(JSON.parse(readFileSync(process.env.BENCH_CATALOGS, "utf8"))).flat()
    : tools(500);
}

async function manyTools() {
  const [home, all] = [scratch(), definitions()];
  const servers = Object.fromEntries(
    Array.from({ length: 100 }, (_, server) => {
      const file = join(home, `${server}.json`);
      const own = Array.from({ length: 50 }, (_, index) => ({
        ...all[(server * 50 + index) % all.length],
        name: index ? `tool_${index}` : "echo",
      }));
      writeFileSync(file, JSON.stringify(own));
      return [server ? `s${server}` : "b", { ...UPSTREAM, args: [...UPSTREAM.args, "--tools", file] }];
    }),
  );
  const start = () =>
    timed(async () => {
      const bay = await patchbay(servers, { home });
      while ((await list(bay.url, bay.headers)).length !== 5000) await sleep(100);
      return bay;
    });
  const [cold, coldMs] = await start();
  await cold.stop();
  const [bay, warmMs] = await start();
  const workloads = [listOf(5000), WORKLOADS.small];
  const results = await compare(workloads.map((workload) => [bay, workload]));
  printTable(`5,000 ${process.env.BENCH_CATALOGS ? "real" : "made-up"} tools over 100 servers`, [
    ["", ...COLUMNS],
    ...results.map((result, index) => [workloads[index].title, ...cellsOf(result)]),
  ]);
  console.log(
    `\nFrom the daemon's start to a complete list: ${round(coldMs)} ms on a cold cache, ${round(warmMs)} ms on a warm one.`,
  );
  await bay.stop();
}

export async function scale(only = ["agents", "tools"]) {
  if (only.includes("agents")) await agents();
  if (only.includes("tools")) await manyTools();
}
