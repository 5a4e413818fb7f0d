// What restricted tokens, confirmation, tasks, a sandbox and a long history cost.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { idText } from "../dist/telemetry/history/ids.js";
import { compare, medianMs, printTable, round, turn } from "./measure.js";
import { bareEnv, CLI, here, initialize, patchbay, POST, scratch, TOKENS, UPSTREAM } from "./targets.js";
import { WORKLOADS } from "./workloads.js";

const ECHO = { message: "hello" };

async function api(bay, route, body) {
  const response = await fetch(`${bay.origin}/api/${route}`, {
    method: "POST",
    headers: bay.admin,
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  assert(response.ok && !answer.isError, JSON.stringify(answer));
  return answer;
}

/** An SDK client that accepts every question. With `forSession`, it allows the tool for its session. */
async function accepting(bay, forSession) {
  const client = new Client({ name: "bench", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { session: forSession } }));
  const transport = new StreamableHTTPClientTransport(new URL(bay.url), { requestInit: { headers: bay.anonymous } });
  await client.connect(transport);
  const call = async (name, given = ECHO) => assert(!(await client.callTool({ name, arguments: given })).isError);
  return { client, call, headers: { ...bay.headers, "mcp-session-id": transport.sessionId } };
}

async function guards() {
  const bay = await patchbay({ b: UPSTREAM, c: { ...UPSTREAM, confirm: ["*"] } });
  const tokens = [];
  while (tokens.length < 100)
    tokens.push((await api(bay, "tokens", { name: `t${tokens.length}`, tools: ["b__e*"] })).token);
  const restricted = await initialize(bay.url, { ...POST, authorization: `Bearer ${tokens.at(-1)}` });
  const allowed = await accepting(bay, true);
  await allowed.call("c__echo");
  await turn(bay, WORKLOADS.small, 3);
  const targets = [bay, { ...bay, headers: restricted }, { ...bay, headers: allowed.headers, prefix: "c__" }];
  const [plain, ...guarded] = await compare(targets.map((target) => [target, WORKLOADS.small]));
  const titles = ["a restricted token, one of 100", "a tool that is allowed for the session"];
  printTable("Small calls behind a guard, 32 connections", [
    ["", "calls/s", "÷ no guard"],
    ...guarded.map(({ rate }, index) => [titles[index], round(rate), (rate / plain.rate).toFixed(2)]),
  ]);
  await allowed.client.close();
  await bay.stop();
}

async function waits() {
  const withTasks = (era) => ({ command: process.execPath, args: [here("../test/fixtures/tasks.js"), era, "stdio"] });
  const bay = await patchbay({
    b: UPSTREAM,
    c: { ...UPSTREAM, confirm: ["*"] },
    legacy: withTasks("legacy"),
    modern: withTasks("modern"),
  });
  const { client, call } = await accepting(bay, false);
  const cases = {
    "a plain call": () => call("b__echo"),
    "a call that the client confirms at once": () => call("c__echo"),
    "a task that ends at once, legacy server": () => call("legacy__job", {}),
    "a task that ends at once, modern server": () => call("modern__job", {}),
  };
  const rows = [];
  for (const [title, run] of Object.entries(cases)) rows.push([title, round(await medianMs(31, run))]);
  printTable("One call from an SDK client that has no tasks", [["", "ms"], ...rows]);
  await client.close();
  await bay.stop();
}

async function sandbox() {
  const bay = await patchbay({ plain: UPSTREAM, confined: { ...UPSTREAM, sandboxEnabled: true } });
  const rows = [];
  for (const server of ["plain", "confined"]) {
    const start = () => api(bay, "call", { name: `${server}__echo`, arguments: ECHO });
    const stop = () => api(bay, "disconnect", { server });
    rows.push([server, await medianMs(7, start, stop).then(round, ({ message }) => `not run: ${message}`)]);
  }
  printTable("A server's start, to its first result", [["", "ms"], ...rows]);
  await bay.stop();
}

/** A home whose history has this many MiB of copies of a real record. */
async function homeWithHistory(mebibytes) {
  const home = scratch();
  const bay = await patchbay(undefined, { home });
  await api(bay, "call", { name: "b__echo", arguments: ECHO });
  await bay.stop();
  const folder = join(
    home,
    readdirSync(home, { recursive: true }).find((path) => path.endsWith("history")),
  );
  const file = readdirSync(folder).find((name) => name.endsWith(".jsonl"));
  const [header, line] = readFileSync(join(folder, file), "utf8").split("\n");
  const { id } = JSON.parse(line);
  const inFile = Math.floor(2 ** 19 / (line.length + 1)) - 1;
  for (let first = 1; first < 2 * mebibytes * inFile; first += inFile) {
    const lines = Array.from({ length: inFile }, (_, index) => line.replace(id, idText(first + index)));
    writeFileSync(join(folder, `${idText(first)}.jsonl`), `${header}\n${lines.join("\n")}\n`);
  }
  return home;
}

async function calls() {
  const rows = [];
  for (const mebibytes of [64, 640]) {
    const home = await homeWithHistory(mebibytes);
    const bay = await patchbay(undefined, { home, args: ["--history-size", `${mebibytes}MiB`] });
    const env = bareEnv({ ...TOKENS, PATCHBAY_HOME: home });
    const shows = (count, ...args) =>
      medianMs(3, () => {
        const printed = execFileSync(process.execPath, [CLI, "calls", "--json", ...args], { env });
        assert.equal(JSON.parse(printed).calls.length, count);
      });
    rows.push([`${mebibytes} MiB`, ...[await shows(50), await shows(0, "--failed")].map(round)]);
    await bay.stop();
  }
  printTable("patchbay calls", [["history", "ms for the latest", "ms to search all of it"], ...rows]);
}

const CASES = { guards, waits, sandbox, calls };

export async function features(only = Object.keys(CASES)) {
  for (const name of only) await CASES[name]();
}
