// Patchbay's other paths.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cellsOf, COLUMNS, compare, printTable, round, turn } from "./measure.js";
import { own, patchbay, UPSTREAM } from "./targets.js";
import { REST_CALL, WORKLOADS } from "./workloads.js";

export async function paths(only) {
  const server = spawn(UPSTREAM.command, [...UPSTREAM.args, "--http"]);
  const remote = own(server);
  const url = String((await once(server.stdout, "data"))[0]).trim();
  const legacy = { ...(await patchbay({ b: UPSTREAM, h: { url } })), name: "legacy client" };
  const modern = { ...legacy, name: "modern client", modern: true, headers: legacy.anonymous };
  const http = { ...legacy, name: "HTTP upstream", prefix: "h__" };
  const rest = { ...legacy, name: "REST", url: `${legacy.origin}/api/call`, headers: legacy.admin };
  const { small, single, records, image } = WORKLOADS;
  const groups = {
    small: [
      [legacy, small],
      [modern, small],
      [http, small],
      [rest, REST_CALL],
    ],
    single: [legacy, modern, http].map((target) => [target, single]),
    records: [legacy, modern, http].map((target) => [target, records]),
    image: [legacy, modern, http].map((target) => [target, image]),
    ...Object.fromEntries(
      ["huge", "arguments", "hugeArguments", "read", "progress"].map((name) => [
        name,
        [legacy, modern].map((target) => [target, WORKLOADS[name]]),
      ]),
    ),
  };
  await turn(legacy, small, 3);
  const rows = [];
  for (const entrants of (only ?? Object.keys(groups)).map((name) => groups[name])) {
    const results = await compare(entrants);
    rows.push(
      ...results.map((result, index) => [
        index ? "" : entrants[0][1].title,
        entrants[index][0].name,
        ...cellsOf(result),
      ]),
    );
  }
  printTable("Other paths", [["workload", "path", ...COLUMNS], ...rows]);

  const beside = [];
  for (const large of only ? [] : [image, WORKLOADS.huge]) {
    // The small calls go to another server: one pipe carries one message at a time, with or without a gateway.
    const [{ p50, p99 }] = await Promise.all([turn(http, single), turn(legacy, { ...large, connections: 1 })]);
    beside.push([large.title, round(p50), round(p99)]);
  }
  if (!only)
    printTable("Small calls while another agent gets large results without pause", [
      ["the other's results", "p50 ms", "p99 ms"],
      ...beside,
    ]);
  await Promise.all([legacy.stop(), remote.stop()]);
}
