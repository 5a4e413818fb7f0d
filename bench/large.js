// The same bytes as a call's arguments, and as its result.
import { bulkCall, bulkGateway } from "./bulk-calls.js";
import { PAYLOADS } from "./bulk.js";
import { median, printTable, round, ROUNDS, SECONDS, shareCell } from "./measure.js";
import { usageOf } from "./targets.js";

/** The least share of the results' bytes a second that arguments should reach. */
const FLOOR = 0.5;
const CONNECTIONS = 2;

/** Resolves to the MiB a second, and to how busy the gateway, the server and this load client were. */
async function turn(calls, size, pids, seconds) {
  const before = pids.map((pid) => usageOf(pid).cpu);
  const began = performance.now();
  let count = 0;
  const repeat = async ({ send }) => {
    for (; performance.now() - began < seconds * 1000; count++) await send();
  };
  await Promise.all(calls.map(repeat));
  const ms = performance.now() - began;
  const busy = pids.map((pid, index) => (100 * (usageOf(pid).cpu - before[index])) / ms);
  return [(count * size) / 2 ** 20 / (ms / 1000), ...busy];
}

async function serverPid({ origin, admin }) {
  const get = async (path) => (await fetch(`${origin}/api/${path}`, { headers: admin })).json();
  const { sessions } = await get("sessions");
  const { global } = await get(`mounts?sessionId=${sessions[0].sessionId}`);
  return global.servers.find(({ name }) => name === "stdio").pid;
}

export async function large(only = Object.keys(PAYLOADS)) {
  const target = await bulkGateway();
  const rows = [];
  for (const name of only) {
    const payload = JSON.stringify(PAYLOADS[name].make());
    const open = (...call) =>
      Promise.all(Array.from({ length: CONNECTIONS }, () => bulkCall(target, "legacy", ...call)));
    const directions = [await open("stdio__take", payload), await open(`stdio__${name}`)];
    for (const calls of directions) await turn(calls, payload.length, [], SECONDS / 2);
    const pids = [target.pid, await serverPid(target), process.pid];
    const turns = [[], []];
    for (let count = 0; count < ROUNDS; count++)
      for (const [index, calls] of directions.entries())
        turns[index].push(await turn(calls, payload.length, pids, SECONDS));
    const [sent, got] = turns.map((all) => all[0].map((_, column) => median(all.map((each) => each[column]))));
    rows.push(
      [PAYLOADS[name].title, "arguments", ...sent.map(round), shareCell(sent[0] / got[0], FLOOR)],
      ["", "result", ...got.map(round), ""],
    );
    for (const call of directions.flat()) call.close();
  }
  const columns = ["payload", "as", "MiB/s", "gateway CPU %", "server CPU %", "client CPU %", "arguments ÷ result"];
  printTable("Large arguments against large results", [columns, ...rows]);
  await target.stop();
}
