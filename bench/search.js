// Search mode. BENCH_CATALOGS may name real tool definitions, as `{server: [tool]}`, and BENCH_QUERIES labelled queries,
// as `{tools: {name: description}, queries: [{query, tool}]}`.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { httpLine } from "./load.js";
import { printTable, round } from "./measure.js";
import { tools } from "./payloads.js";
import { initialize, patchbay, scratch, UPSTREAM } from "./targets.js";

const read = (variable) => process.env[variable] && JSON.parse(readFileSync(process.env[variable], "utf8"));

async function mount(catalogs, fields) {
  const home = scratch();
  const entryOf = (own, index) => {
    writeFileSync(join(home, `${index}.json`), JSON.stringify(own));
    return { ...UPSTREAM, args: [...UPSTREAM.args, "--tools", join(home, `${index}.json`)], ...fields };
  };
  const bay = await patchbay(
    Object.fromEntries(Object.entries(catalogs).map(([name, own], index) => [name, entryOf(own, index)])),
    { home },
  );
  const ask = (line, method, params) =>
    new Promise((resolve) =>
      line.send(
        Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })).toString("latin1"),
        true,
        ({ parts }) => resolve(Buffer.concat(parts)),
      ),
    );
  const plain = await bay.open();
  while ((await (await fetch(`${bay.origin}/api/mounts`, { headers: bay.admin })).json()).state !== "loaded")
    await sleep(100);
  const url = `${bay.url}?mode=search`;
  const line = await httpLine(url, await initialize(url, bay.anonymous));
  const [full, short] = [await ask(plain, "tools/list"), await ask(line, "tools/list")];
  const search = async (query) => {
    const began = performance.now();
    const bytes = await ask(line, "tools/call", { name: "patchbay__search", arguments: { query } });
    return {
      ms: performance.now() - began,
      names: JSON.parse(bytes).result.structuredContent.tools.map(({ name }) => name),
    };
  };
  return {
    search,
    stop: bay.stop,
    count: JSON.parse(full).result.tools.length,
    share: (100 * short.length) / full.length,
  };
}

export async function search() {
  const catalogs = read("BENCH_CATALOGS") || { made: tools(527) };
  const labelled = read("BENCH_QUERIES");
  const queries =
    labelled?.queries.map(({ query }) => query) ??
    Object.values(catalogs)
      .flat()
      .map(({ description = "x" }) => description.slice(0, 80));
  const rows = [];
  for (const copies of [1, 10]) {
    const copy = (own) =>
      Array.from({ length: copies }, (_, index) =>
        own.map((tool) => ({ ...tool, name: tool.name + (index || "") })),
      ).flat();
    const bay = await mount(Object.fromEntries(Object.entries(catalogs).map(([name, own]) => [name, copy(own)])));
    const first = await bay.search(queries[0]);
    assert(first.names.length);
    const times = [];
    for (const query of queries) times.push((await bay.search(query)).ms);
    times.sort((a, b) => a - b);
    rows.push([
      bay.count,
      `${round(bay.share)}%`,
      ...[times[times.length >> 1], times[Math.floor(times.length * 0.99)], first.ms].map(round),
    ]);
    await bay.stop();
  }
  printTable(`Search over ${process.env.BENCH_CATALOGS ? "real" : "made-up"} tools`, [
    ["tools", "list ÷ full list", "p50 ms", "p99 ms", "first search ms"],
    ...rows,
  ]);
  if (!labelled) return console.log("\nThe quality of search is not measured: BENCH_QUERIES is not set.");

  const own = Object.entries(labelled.tools).map(([name, description]) => ({
    name,
    description,
    inputSchema: { type: "object" },
  }));
  const bay = await mount({ s: own }, { prefix: "" });
  let hits = 0;
  for (const { query, tool } of labelled.queries)
    hits += (await bay.search(query)).names.includes(tool.replace(/[^\w-]+/g, "_"));
  console.log(
    `\nThe labelled tool is in the first five for ${round((100 * hits) / queries.length)}% of ${queries.length} queries over ${bay.count} tools.`,
  );
  await bay.stop();
}
