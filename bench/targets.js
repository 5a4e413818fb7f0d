// Starts what is measured. Every program gets an empty environment and a scratch home.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { httpLine, messageOf, stdioLines } from "./load.js";
import { freePort } from "../test/support/port.js";

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));
export const CLI = here("../dist/cli/main.js");
export const UPSTREAM = { command: process.execPath, args: [here("upstream.js")] };
export const TOKENS = { PATCHBAY_TOKEN: `pb_${"a".repeat(48)}`, PATCHBAY_ADMIN_TOKEN: `pba_${"b".repeat(48)}` };
export const POST = { "content-type": "application/json", accept: "application/json, text/event-stream" };

const root = realpathSync(mkdtempSync(join(tmpdir(), "patchbay-bench-")));
export const scratch = () => mkdtempSync(join(root, "x-"));
export const bareEnv = (more) => ({ PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, HOME: scratch(), ...more });

export const onlyLoopback = () =>
  Object.values(networkInterfaces()).every((addresses) => addresses.every(({ internal }) => internal));

/** How long a program may take to start, or to stop. */
const PATIENCE_MS = 30_000;

const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill();
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

export function own(child) {
  const exited = once(child, "exit").then(() => children.delete(child));
  children.add(child);
  function stop() {
    child.kill();
    setTimeout(() => child.kill("SIGKILL"), PATIENCE_MS).unref();
    return exited;
  }
  return { pid: child.pid, stop };
}

async function accepts(port) {
  const socket = connect(port, "127.0.0.1");
  await once(socket, "connect");
  socket.destroy();
}

export const INITIALIZE = {
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } },
};

async function post(url, headers, message) {
  const signal = AbortSignal.timeout(2 * PATIENCE_MS);
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(message), signal });
  if (!response.ok) throw new Error(`status ${response.status}: ${(await response.text()).slice(0, 400)}`);
  return response;
}

/** Opens a legacy session; resolves to the headers that its requests need. */
export async function initialize(url, given, protocolVersion = INITIALIZE.params.protocolVersion) {
  const response = await post(url, given, { ...INITIALIZE, params: { ...INITIALIZE.params, protocolVersion } });
  await response.text();
  const id = response.headers.get("mcp-session-id");
  const headers = { ...given, "mcp-protocol-version": protocolVersion, ...(id && { "mcp-session-id": id }) };
  await (
    await fetch(url, { method: "POST", headers, body: '{"jsonrpc":"2.0","method":"notifications/initialized"}' })
  ).text();
  return headers;
}

/**
 * A target on HTTP. `launchFor(port)` gives its command, and may give its environment, folder, URL, headers, and a file
 * for its stderr. `readyMs` is the time from its start to its answer to `initialize`.
 */
export async function serve(name, launchFor) {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const { command, env, cwd, url = `${origin}/mcp`, headers, errorLog } = launchFor(String(port));
  const stderr = errorLog ? openSync(errorLog, "w") : "ignore";
  const began = performance.now();
  const child = spawn(command[0], command.slice(1), { env: bareEnv(env), cwd, stdio: ["pipe", "ignore", stderr] });
  if (errorLog) closeSync(stderr);
  await once(child, "spawn").catch((cause) => {
    throw new Error(`${name} cannot be started: ${cause.message}`, { cause });
  });
  const owned = own(child);

  /** Repeats `attempt` until it succeeds, the program exits, or it has had its time to start. */
  async function until(goal, attempt) {
    for (;;) {
      try {
        return await attempt();
      } catch (cause) {
        const exit = child.exitCode ?? child.signalCode;
        if (exit !== null || performance.now() - began > PATIENCE_MS) {
          const why = exit === null ? cause.message : `it exited with ${exit}`;
          const said = errorLog ? readFileSync(errorLog, "utf8").slice(-2000) : "";
          throw new Error(`${name} did not ${goal}: ${why}\n${said}`, { cause });
        }
      }
      await sleep(5);
    }
  }

  await until("listen", () => accepts(port));
  const session = await until("answer initialize", () => initialize(url, { ...POST, ...headers }));
  const target = { name, ...owned, origin, url, headers: session, readyMs: performance.now() - began };
  /** Resolves to the time from its start until it lists the upstream's tools. */
  target.listed = async function () {
    const echo = `${this.prefix ?? ""}echo`;
    await until(`list the tool ${echo}`, async () => {
      const response = await post(url, session, { jsonrpc: "2.0", id: 0, method: "tools/list" });
      const { result, error } = messageOf(await response.text());
      const names = result?.tools.map((tool) => tool.name);
      if (!names?.includes(echo)) throw new Error(error?.message ?? `its list starts [${names.slice(0, 3).join()}]`);
    });
    return performance.now() - began;
  };
  target.open = function (more) {
    return httpLine(this.url, { ...this.headers, ...more });
  };
  return target;
}

const serveNode = (name, argsFor, more) =>
  serve(name, (port) => ({ command: [process.execPath, ...argsFor(port)], ...more }));

export async function patchbay(servers = { b: UPSTREAM }, { home = scratch(), args = [], env } = {}) {
  const config = join(home, "mcp.json");
  writeFileSync(config, JSON.stringify(servers));
  const node = process.env.BENCH_NODE_FLAGS?.split(" ") ?? [];
  const argsFor = (port) => [...node, CLI, "serve", "--home", home, "--config", config, "--port", port, ...args];
  const target = await serveNode("Patchbay", argsFor, {
    env: { ...TOKENS, ...env },
    headers: { authorization: `Bearer ${TOKENS.PATCHBAY_TOKEN}` },
  });
  const anonymous = { ...POST, authorization: target.headers.authorization };
  return Object.assign(target, {
    home,
    config,
    prefix: "b__",
    anonymous,
    admin: { ...POST, authorization: `Bearer ${TOKENS.PATCHBAY_ADMIN_TOKEN}` },
  });
}

/** Starts a server that prints its URL. */
export async function httpServer(args) {
  const child = spawn(process.execPath, args, { env: bareEnv() });
  return { ...own(child), url: String((await once(child.stdout, "data"))[0]).trim() };
}

/** Takes OTLP as JSON, and answers a GET with the number of spans so far. */
const COLLECTOR = `let spans = 0;
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    for (let at = -1; (at = body.indexOf('"startTimeUnixNano"', at + 1)) >= 0; ) spans++;
    response.end(request.method === "GET" ? String(spans) : "{}");
  });
  server.listen(0, "127.0.0.1", () => console.log("http://127.0.0.1:" + server.address().port));`;

/** With a span for every call. Its `stop` resolves to the number of spans that reached the collector. */
export async function patchbayTraced() {
  const collector = await httpServer(["-e", COLLECTOR]);
  const target = await patchbay(undefined, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url } });
  async function stop() {
    await target.stop();
    const spans = await (await fetch(collector.url)).json();
    await collector.stop();
    return spans;
  }
  return { ...target, name: "Patchbay, a span for every call", stop };
}

export async function patchbayAudited() {
  const target = await patchbay(undefined, { args: ["--audit-log", join(scratch(), "audit")] });
  return { ...target, name: "Patchbay, audit log" };
}

const withVersion = (name) => `${name} ${JSON.parse(readFileSync(here(`node_modules/${name}/package.json`))).version}`;

export const mcpProxy = () =>
  serveNode(withVersion("mcp-proxy"), (port) => [
    here("node_modules/.bin/mcp-proxy"),
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "--no-eventStore",
    "--",
    UPSTREAM.command,
    ...UPSTREAM.args,
  ]);

/** It listens on every interface, so it may only be started where there is none but loopback. */
export const supergateway = () =>
  serveNode(withVersion("supergateway"), (port) => [
    here("node_modules/.bin/supergateway"),
    "--stdio",
    [UPSTREAM.command, ...UPSTREAM.args].map((word) => JSON.stringify(word)).join(" "),
    ...`--outputTransport streamableHttp --stateful --logLevel none --port ${port}`.split(" "),
  ]);

export const fastifyAlone = () => serveNode("fastify alone", (port) => [here("floor.js"), port]);

export function overStdio(name, args, env) {
  const { child, line } = stdioLines(process.execPath, args, { env: bareEnv(env), cwd: scratch() });
  return { name, ...own(child), open: async () => line };
}

/** CPU time in milliseconds and resident memory in MiB; not a number where there is no /proc. */
export function usageOf(pid) {
  if (process.platform !== "linux") return { cpu: NaN, rss: NaN };
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  return {
    cpu: (Number(fields[11]) + Number(fields[12])) * 10,
    rss: Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024,
  };
}
