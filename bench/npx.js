// Real servers that are started by `npx`: one alone, and a box of ten agents with eight each.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { createParser } from "eventsource-parser";
import { startRegistry } from "../test/support/registry.js";
import { median, printTable, round, ROUNDS, shareCell } from "./measure.js";
import { bareEnv, CLI, here, INITIALIZE, own, patchbay, scratch, TOKENS } from "./targets.js";

const AGENTS = 10;
/** How many times as fast as `npx` a start through Patchbay must be, and how many times less memory its server must use. */
const FLOORS = { speed: 2.5, memory: 2 };
/** Memory is read this long after the last result, when a server that only listed its tools has stopped. */
const SETTLE_MS = 3000;

const THOUGHT = { thought: "One", nextThoughtNeeded: false, thoughtNumber: 1, totalThoughts: 1 };
/** Each server's words after `npx -y`, and a call that needs no network. */
const SERVERS = {
  memory: { words: ["@modelcontextprotocol/server-memory"], tool: "read_graph" },
  files: { words: ["@modelcontextprotocol/server-filesystem", "."], tool: "list_allowed_directories" },
  everything: { words: ["@modelcontextprotocol/server-everything"], tool: "echo", args: () => ({ message: "hi" }) },
  thinking: {
    words: ["@modelcontextprotocol/server-sequential-thinking"],
    tool: "sequentialthinking",
    args: () => THOUGHT,
  },
  pdf: { words: ["@modelcontextprotocol/server-pdf", "--stdio"], tool: "list_pdfs" },
  eslint: {
    words: ["@eslint/mcp@latest"],
    tool: "lint-files",
    args: (folder) => ({ filePaths: [join(folder, "a.js")] }),
  },
  monitor: { words: ["@modelcontextprotocol/server-system-monitor", "--stdio"], tool: "get-system-info" },
  clock: { words: ["@modelcontextprotocol/server-basic-vanillajs", "--stdio"], tool: "get-time" },
};
const NAMES = Object.keys(SERVERS);
const entryOf = (name) => ({ command: "npx", args: ["-y", ...SERVERS[name].words] });

let registry;

/** The environment of a user whose npm has an empty cache, and a registry on loopback with what `npm ci` has fetched. */
async function newUser() {
  if (!registry) {
    registry = await startRegistry();
    const { packages } = JSON.parse(readFileSync(here("servers/package-lock.json"), "utf8"));
    const folders = Object.keys(packages).flatMap((path) => (path ? here(`servers/${path}`) : []));
    assert(folders.some(existsSync), "run: npm ci --prefix bench/servers");
    for (const folder of folders.filter(existsSync)) await registry.publish(folder);
  }
  const env = bareEnv();
  writeFileSync(join(env.HOME, ".npmrc"), `registry=${registry.url}\naudit=false\nupdate-notifier=false\n`);
  return env;
}

function project() {
  const folder = scratch();
  writeFileSync(join(folder, "eslint.config.mjs"), "export default [{}];\n");
  writeFileSync(join(folder, "a.js"), "export const a = 1;\n");
  return folder;
}

/** An agent's side of a connection, with its project as its root. `open(receive)` returns the function that sends. */
function agentOn(folder, open) {
  const waiting = new Map();
  let lastId = 0;
  const send = open((message) => {
    const { id, method } = message;
    if (method === "roots/list") void send({ id, result: { roots: [{ uri: pathToFileURL(folder).href }] } });
    else if (!method) for (const each of id === undefined ? waiting.keys() : [id]) waiting.get(each)(message);
  });
  async function request(method, params) {
    const id = ++lastId;
    const { result, error } = await new Promise((done) => (waiting.set(id, done), void send({ id, method, params })));
    assert(result && !result.isError, `${method} ${params?.name}: ${JSON.stringify(error ?? result)}`);
    return result;
  }
  return {
    async initialize() {
      await request("initialize", { ...INITIALIZE.params, capabilities: { roots: { listChanged: true } } });
      await send({ method: "notifications/initialized" });
    },
    tools: async () => (await request("tools/list")).tools.map(({ name }) => name),
    call: (server, prefix = "") =>
      request("tools/call", { name: prefix + SERVERS[server].tool, arguments: SERVERS[server].args?.(folder) ?? {} }),
  };
}

const textOf = (message) => JSON.stringify({ jsonrpc: "2.0", ...message });

function overStdio({ command, args }, folder, env) {
  const child = spawn(command, args, { cwd: folder, env, stdio: ["pipe", "pipe", "ignore"] });
  const { pid, stop } = own(child);
  const agent = agentOn(folder, (receive) => {
    createInterface({ input: child.stdout }).on("line", (line) => receive(JSON.parse(line)));
    child.on("close", (code) => receive({ error: `${args.join(" ")} exited with ${code}` }));
    return (message) => child.stdin.write(`${textOf(message)}\n`);
  });
  // A signal to npx does not reach the server behind its shell, but the end of its input does.
  return { ...agent, pid, stop: () => (child.stdin.end(), stop()) };
}

function overHttp(bay, folder) {
  const url = `${bay.url}?workspace=${folder}`;
  const headers = { ...bay.anonymous };
  const agent = agentOn(folder, (receive) => async (message) => {
    const response = await fetch(url, { method: "POST", headers, body: textOf(message) });
    headers["mcp-session-id"] ??= response.headers.get("mcp-session-id");
    if (response.status === 202) return;
    if (response.headers.get("content-type") !== "text/event-stream") return receive(await response.json());
    const parser = createParser({ onEvent: ({ data }) => data && receive(JSON.parse(data)) });
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) parser.feed(text);
  });
  return { ...agent, stop: () => fetch(url, { method: "DELETE", headers }) };
}

/** The bridge, with the arguments that `patchbay setup claude-code` writes. */
const overBridge = (bay, folder, env) =>
  overStdio(
    { command: process.execPath, args: [CLI, "connect", "--home", bay.home, "--client", "claude-code"] },
    folder,
    { ...env, ...TOKENS },
  );

const childrenOf = (pid) =>
  readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );
const withDescendants = (pids) => pids.flatMap((pid) => [pid, ...withDescendants(childrenOf(pid))]);

/** These processes and their descendants: how many they are, and the MiB of the pages that each alone has. */
function privateMemory(pids) {
  const all = withDescendants(pids);
  const sizes = all.flatMap((pid) => [
    ...readFileSync(`/proc/${pid}/smaps_rollup`, "utf8").matchAll(/^Private_(?:Clean|Dirty):\s*(\d+)/gm),
  ]);
  return { processes: all.length, mib: sizes.reduce((sum, [, kib]) => sum + Number(kib), 0) / 1024 };
}

async function timed(action) {
  const began = performance.now();
  await action();
  return performance.now() - began;
}

const gatewayOf = (names, env, folders, home, flags = []) =>
  patchbay(Object.fromEntries(names.map((name) => [name, entryOf(name)])), {
    home,
    env,
    args: [...flags, ...folders.flatMap((folder) => ["--trust", folder])],
  });

/** From the moment that an agent wants the memory server to its first result. */
export async function npx() {
  if (process.platform !== "linux") return console.log("\nThe part npx reads /proc, so it needs Linux.");
  const [env, folder] = [await newUser(), project()];
  const started = (entry) => async () => {
    let server;
    const ms = await timed(async () => {
      server = overStdio(entry, folder, env);
      await server.initialize();
      await server.tools();
      await server.call("memory");
    });
    const memory = privateMemory([server.pid]);
    await server.stop();
    return { ms, ...memory };
  };
  const through = async (bay, workspace) => {
    const agent = overHttp(bay, workspace);
    const ms = await timed(async () => {
      await agent.initialize();
      await agent.tools();
      await agent.call("memory", "memory__");
    });
    const memory = privateMemory(childrenOf(bay.pid));
    await agent.stop();
    while (childrenOf(bay.pid).length) await sleep(20);
    return { ms, ...memory };
  };
  const program = here("servers/node_modules/.bin/mcp-server-memory");
  await started(entryOf("memory"))();
  const bay = await gatewayOf(["memory"], env, [folder]);
  /** npm is asked once for each project that has the entry, and its catalog is not cached. */
  const newProject = () => {
    const workspace = mkdtempSync(join(folder, "x-"));
    writeFileSync(join(workspace, ".mcp.json"), JSON.stringify({ memory: entryOf("memory") }));
    return workspace;
  };
  const entrants = {
    "npx -y": started(entryOf("memory")),
    "its program alone": started({ command: program, args: [] }),
    Patchbay: () => through(bay, folder),
    "Patchbay, a first start": () => through(bay, newProject()),
  };
  await through(bay, folder);
  const turns = Object.keys(entrants).map(() => []);
  for (let count = 0; count < 2 * ROUNDS + 1; count++)
    for (const [index, run] of Object.values(entrants).entries()) turns[index].push(await run());
  await bay.stop();
  const results = turns.map((all) => ["ms", "mib", "processes"].map((key) => median(all.map((each) => each[key]))));
  const [[npxMs, npxMib]] = results;
  printTable("The memory server, from the start to the first result", [
    ["", "ms", "times as fast as npx", "server's private MiB", "times less", "processes"],
    ...Object.keys(entrants).map((name, index) => {
      const [ms, mib, processes] = results[index];
      const floors = name === "Patchbay" ? FLOORS : {};
      const [speed, memory] = [shareCell(npxMs / ms, floors.speed), shareCell(npxMib / mib, floors.memory)];
      return [name, round(ms), speed, round(mib), memory, processes];
    }),
  ]);
}

/** Every agent starts at once. When all have their tools, each calls two servers, one after the other. */
async function work(folders, connect, pidsOf) {
  let agents;
  const toolsMs = await timed(async () => (agents = await Promise.all(folders.map(connect))));
  const firstCalls = await Promise.all(
    agents.map(async (agent, index) => {
      const ms = await timed(() => agent.call(NAMES[index % NAMES.length]));
      await agent.call(NAMES[(index + 3) % NAMES.length]);
      return ms;
    }),
  );
  await sleep(SETTLE_MS);
  const memory = privateMemory(pidsOf(agents));
  await Promise.all(agents.map((agent) => agent.stop()));
  return { toolsMs, firstCalls, ...memory };
}

function eachItsOwn(env, folders) {
  async function connect(folder) {
    const servers = Object.fromEntries(NAMES.map((name) => [name, overStdio(entryOf(name), folder, env)]));
    const all = Object.values(servers);
    await Promise.all(
      Object.entries(servers).map(async ([name, server]) => {
        await server.initialize();
        assert((await server.tools()).includes(SERVERS[name].tool));
      }),
    );
    return {
      pids: all.map(({ pid }) => pid),
      call: (name) => servers[name].call(name),
      stop: () => Promise.all(all.map(({ stop }) => stop())),
    };
  }
  return work(folders, connect, (agents) => agents.flatMap(({ pids }) => pids));
}

/** A daemon that has just started serves the agents. Its own start, at whose end it begins to fetch missing catalogs, is not counted. */
async function behindPatchbay(over, env, folders, home, flags) {
  const bay = await gatewayOf(NAMES, env, folders, home, flags);
  async function connect(folder) {
    const agent = over(bay, folder, env);
    await agent.initialize();
    const isComplete = (tools) => NAMES.every((name) => tools.includes(`${name}__${SERVERS[name].tool}`));
    // A list waits only so long for a server that is being installed.
    for (const began = performance.now(); !isComplete(await agent.tools()); await sleep(100))
      assert(performance.now() - began < 120_000, "a server did not list its tools");
    return { ...agent, call: (name) => agent.call(name, `${name}__`) };
  }
  const result = await work(folders, connect, (agents) => [bay.pid, ...agents.flatMap(({ pid }) => pid ?? [])]);
  await bay.stop();
  return result;
}

export async function devbox(only = ["first", "bridge", "http", "shared", "own"]) {
  if (process.platform !== "linux") return console.log("\nThe part devbox reads /proc, so it needs Linux.");
  const [env, home] = [await newUser(), scratch()];
  const projects = () => Array.from({ length: AGENTS }, project);
  const rows = [["Patchbay, bridges, nothing installed", await behindPatchbay(overBridge, env, projects(), home)]];
  const cases = {
    first: ["Patchbay, bridges, its first run", () => behindPatchbay(overBridge, env, projects(), scratch())],
    bridge: ["Patchbay, bridges", () => behindPatchbay(overBridge, env, projects(), home)],
    http: ["Patchbay, HTTP", () => behindPatchbay(overHttp, env, projects(), home)],
    shared: [
      "Patchbay, bridges, --global-scope shared",
      () => behindPatchbay(overBridge, env, projects(), home, ["--global-scope", "shared"]),
    ],
    own: ["each agent its own servers", () => eachItsOwn(env, projects())],
  };
  for (const [title, run] of only.map((name) => cases[name])) rows.push([title, await run()]);
  const [, alone] = rows.find(([title]) => title === cases.own[0]) ?? [];
  printTable(`${AGENTS} agents in their own projects, with ${NAMES.length} npx servers, of which each calls two`, [
    [
      "",
      "ms until all have their tools",
      "sooner",
      "first call, median ms",
      "slowest",
      "private MiB",
      "less",
      "processes",
    ],
    ...rows.map(([title, { toolsMs, firstCalls, mib, processes }]) => [
      title,
      round(toolsMs),
      alone ? `${round(alone.toolsMs / toolsMs)}x` : "",
      round(median(firstCalls)),
      round(Math.max(...firstCalls)),
      round(mib),
      alone ? `${round(alone.mib / mib)}x` : "",
      processes,
    ]),
  ]);
}
