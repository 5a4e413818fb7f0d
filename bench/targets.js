// Starts what is measured. Every program gets an empty environment and a scratch home.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { httpLine, stdioLines } from "./load.js";
import { freePort } from "../test/support/port.js";

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));
export const CLI = here("../dist/cli/main.js");
export const UPSTREAM = { command: process.execPath, args: [here("upstream.js")] };
export const TOKENS = { PATCHBAY_TOKEN: `pb_${"a".repeat(48)}`, PATCHBAY_ADMIN_TOKEN: `pba_${"b".repeat(48)}` };
export const POST = { "content-type": "application/json", accept: "application/json, text/event-stream" };

const root = realpathSync(mkdtempSync(join(tmpdir(), "patchbay-bench-")));
export const scratch = () => mkdtempSync(join(root, "x-"));
export const bareEnv = (more) => ({ PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, HOME: scratch(), ...more });

const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill();
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

export function own(child) {
  const exited = once(child, "exit").then(() => children.delete(child));
  children.add(child);
  return { pid: child.pid, stop: () => (child.kill(), exited) };
}

const accepts = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(socket.destroy())).on("error", () => resolve(false));
  });

export const INITIALIZE = {
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } },
};

/** Opens a legacy session; resolves to the headers that its requests need. */
export async function initialize(url, given, protocolVersion = INITIALIZE.params.protocolVersion) {
  const body = JSON.stringify({ ...INITIALIZE, params: { ...INITIALIZE.params, protocolVersion } });
  const response = await fetch(url, { method: "POST", headers: given, body });
  if (!response.ok) throw new Error(await response.text());
  await response.text();
  const id = response.headers.get("mcp-session-id");
  const headers = { ...given, "mcp-protocol-version": protocolVersion, ...(id && { "mcp-session-id": id }) };
  await (
    await fetch(url, { method: "POST", headers, body: '{"jsonrpc":"2.0","method":"notifications/initialized"}' })
  ).text();
  return headers;
}

/** A target on HTTP. `readyMs` is the time from its start to its answer to `initialize`. */
async function serve(name, argsFor, { env, headers: given } = {}) {
  const port = await freePort();
  const began = performance.now();
  const child = spawn(process.execPath, argsFor(String(port)), {
    env: bareEnv(env),
    stdio: ["pipe", "ignore", "ignore"],
  });
  const owned = own(child);
  while (!(await accepts(port))) {
    if (child.exitCode !== null) throw new Error(`${name} exited with code ${child.exitCode}`);
    await sleep(5);
  }
  const origin = `http://127.0.0.1:${port}`;
  const target = {
    name,
    ...owned,
    origin,
    url: `${origin}/mcp`,
    headers: await initialize(`${origin}/mcp`, { ...POST, ...given }),
  };
  target.readyMs = performance.now() - began;
  target.open = function (more) {
    return httpLine(this.url, { ...this.headers, ...more });
  };
  return target;
}

export async function patchbay(servers = { b: UPSTREAM }, { home = scratch(), args = [], env } = {}) {
  const config = join(home, "mcp.json");
  writeFileSync(config, JSON.stringify(servers));
  const node = process.env.BENCH_NODE_FLAGS?.split(" ") ?? [];
  const argsFor = (port) => [...node, CLI, "serve", "--home", home, "--config", config, "--port", port, ...args];
  const target = await serve("Patchbay", argsFor, {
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

const COLLECTOR = `const server = http.createServer((request, response) => request.resume().on("end", () => response.end("{}")));
  server.listen(0, "127.0.0.1", () => console.log("http://127.0.0.1:" + server.address().port));`;

/** With what is optional on as well: the audit log, and with `traced` a span for every call. */
export async function patchbayObserved(traced) {
  const collector = traced ? await httpServer(["-e", COLLECTOR]) : undefined;
  const env = collector && { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url };
  const target = await patchbay(undefined, { args: ["--audit-log", join(scratch(), "audit")], env });
  const stop = () => target.stop().then(collector?.stop);
  return { ...target, name: traced ? "Patchbay, audit and traces" : "Patchbay, audit log", stop };
}

export const mcpProxy = () =>
  serve("mcp-proxy", (port) => [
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
  serve("supergateway", (port) => [
    here("node_modules/.bin/supergateway"),
    "--stdio",
    [UPSTREAM.command, ...UPSTREAM.args].map((word) => JSON.stringify(word)).join(" "),
    ...`--outputTransport streamableHttp --stateful --logLevel none --port ${port}`.split(" "),
  ]);

export const fastifyAlone = () => serve("fastify alone", (port) => [here("floor.js"), port]);

export function overStdio(name, args, env) {
  const { child, line } = stdioLines(process.execPath, args, { env: bareEnv(env), cwd: scratch() });
  return { name, ...own(child), open: async () => line };
}

/** CPU time in milliseconds and resident memory in MiB; not a number where there is no /proc. */
export function usageOf(pid) {
  if (process.platform !== "linux") return { cpu: NaN, rss: NaN };
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return {
    cpu: (Number(fields[11]) + Number(fields[12])) * 10,
    rss: Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024,
  };
}
