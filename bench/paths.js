// Patchbay's other paths.
import { execFileSync } from "node:child_process";
import { cellsOf, COLUMNS, compare, median, printTable, round, shareCell, turn } from "./measure.js";
import { bareEnv, CLI, httpServer, INITIALIZE, overStdio, patchbay, scratch, TOKENS, UPSTREAM } from "./targets.js";
import { REST_CALL, WORKLOADS } from "./workloads.js";

/** The least share of the small calls a second of a legacy client on a stdio server that a path should reach. */
const FLOORS = { "HTTP upstream": 0.55, REST: 0.75 };

export async function paths(only) {
  const remote = await httpServer([...UPSTREAM.args, "--http"]);
  const { url } = remote;
  const legacy = { ...(await patchbay({ b: UPSTREAM, h: { url } })), name: "legacy client" };
  const modern = { ...legacy, name: "modern client", modern: true, headers: legacy.anonymous };
  const http = { ...legacy, name: "HTTP upstream", prefix: "h__" };
  const rest = { ...legacy, name: "REST", url: `${legacy.origin}/api/call`, headers: legacy.admin };
  const env = { ...TOKENS, PATCHBAY_HOME: legacy.home };
  const openBridge = async () => {
    const began = performance.now();
    const target = { ...overStdio("stdio bridge", [CLI, "connect"], env), prefix: "b__" };
    const line = await target.open();
    await new Promise((resolve) => line.send(JSON.stringify(INITIALIZE), false, resolve));
    return { ...target, readyMs: performance.now() - began };
  };
  const bridge = await openBridge();
  const { small, single, records, image } = WORKLOADS;
  const groups = {
    small: [
      [legacy, small],
      [modern, small],
      [http, small],
      [rest, REST_CALL],
    ],
    single: [legacy, modern, http, bridge].map((target) => [target, single]),
    records: [legacy, modern, http, bridge].map((target) => [target, { ...records, connections: 1 }]),
    image: [legacy, modern, http, bridge].map((target) => [target, { ...image, connections: 1 }]),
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
        shareCell(
          result.rate / results[0].rate,
          entrants === groups.small ? FLOORS[entrants[index][0].name] : undefined,
        ),
      ]),
    );
  }
  printTable("Other paths", [["workload", "path", ...COLUMNS, "÷ the first"], ...rows]);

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

  const command =
    (...args) =>
    () => {
      const began = performance.now();
      execFileSync(process.execPath, [CLI, ...args], { env: bareEnv(env), cwd: scratch(), maxBuffer: 2 ** 26 });
      return performance.now() - began;
    };
  const commands = {
    "connect, until it answers initialize": () => openBridge().then(({ stop, readyMs }) => stop().then(() => readyMs)),
    "call, small": command("call", "b__echo", '{"message":"hello"}'),
    "call --json, 4 MiB image": command("call", "b__image", "--json"),
    "tools, 1,000 tools": command("tools"),
  };
  const timings = [];
  for (const [title, run] of only ? [] : Object.entries(commands)) {
    const times = [];
    while (times.length < 7) times.push(await run());
    timings.push([title, round(median(times))]);
  }
  if (!only) printTable("Commands, with the daemon running", [["patchbay …", "ms"], ...timings]);
  await bridge.stop();
  await Promise.all([legacy.stop(), remote.stop()]);
}

/** The least share of the calls a second without the history that the daemon should reach with it. */
const HISTORY_FLOOR = 0.9;

export async function history(only = ["small", "single", "read"]) {
  const pair = [await patchbay(), await patchbay(undefined, { args: ["--no-history"] })];
  const modern = pair.map((target) => ({ ...target, modern: true, headers: target.anonymous }));
  for (const target of [...pair, ...modern]) await turn(target, WORKLOADS.small, 3);
  const rows = [];
  for (const name of only) {
    for (const [era, targets] of Object.entries({ legacy: pair, modern })) {
      const [on, off] = await compare(targets.map((target) => [target, WORKLOADS[name]]));
      const figures = [on.rate, off.rate, on.cpu, off.cpu].map(round);
      rows.push([WORKLOADS[name].title, era, ...figures, shareCell(on.rate / off.rate, HISTORY_FLOOR)]);
    }
  }
  printTable("With the call history, and without", [
    ["workload", "client", "calls/s on", "calls/s off", "CPU µs/call on", "CPU µs/call off", "on ÷ off"],
    ...rows,
  ]);
  await Promise.all(pair.map((target) => target.stop()));
}
