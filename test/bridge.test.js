// `patchbay connect`, as stdio clients of both eras see it.
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { findDaemon } from "../dist/state/lock.js";
import { key, said } from "./support/client.js";
import { CLI, daemon, ERAS, fixture, gateway, gone, journal, listen } from "./support/world.js";
import { patchbay, scratch, start, workspace, write } from "./support/world.js";

async function bridge(home, era, { args = [], cwd = scratch(), env, capabilities = {} } = {}) {
  const child = start([CLI, "connect", "--home", home, ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: home, PATCHBAY_PORT: "0", ...env },
  });
  const events = new EventEmitter();
  const heard = [];
  createInterface({ input: child.stdout }).on("line", (text) => {
    const message = { ...JSON.parse(text), text };
    heard.push(message);
    events.emit(message.method ?? `answer ${message.id}`, message);
  });
  const next = async (name) => (await once(events, name))[0];
  const send = (message, raw) =>
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message }).replace('"RAW"', raw)}\r\n`);
  const envelope = era === "modern" && { [key("protocolVersion")]: "2026-07-28", [key("clientCapabilities")]: {} };
  let last = 0;
  const request = (method, params, { id = ++last, raw, meta } = {}) => {
    send({ id, method, params: { ...params, _meta: { ...envelope, ...meta } } }, raw);
    return next(`answer ${id}`);
  };
  const call = (name, given = {}, options) => request("tools/call", { name, arguments: given }, options);
  if (era === "modern") {
    void request("subscriptions/listen", { notifications: { toolsListChanged: true } }, { id: "listen" });
    await next("notifications/subscriptions/acknowledged");
  } else {
    await request("initialize", {
      protocolVersion: "2025-11-25",
      capabilities,
      clientInfo: { name: "t", version: "1" },
    });
    send({ method: "notifications/initialized" });
  }
  return { child, heard, next, send, request, call, ask: async (...all) => said(await call(...all)) };
}

const sessionsOf = async (bay) => (await bay.api("get", "/api/sessions")).body.sessions;

test.for(ERAS)("a %s client's bytes, progress, notices and cancellation cross the bridge", async (era) => {
  const bay = await gateway({ s: fixture() });
  const client = await bridge(bay.home, era);
  const raw = '{"n":9007199254740993,"b":1.50,"a":"é 文"}';
  expect((await client.ask("s__echo", "RAW", { raw })).line).toContain(raw);
  const result = `{"content":[],"structuredContent":${raw}}`;
  expect((await client.call("s__raw", { result })).text).toContain(raw);
  expect((await client.ask("s__mirrored", { region: "zürich", count: 3 })).line).toContain("zürich");
  const calls = (await client.ask("s__seen")).filter(({ params }) => params?.name === "mirrored");
  expect(calls).toHaveLength(1);

  await client.call("s__progress", { steps: 2 }, { meta: { progressToken: "p" } });
  expect(client.heard.filter(({ params }) => params?.progressToken === "p")).toHaveLength(2);
  const changed = client.next("notifications/tools/list_changed");
  await client.call("s__grow", { item: { name: "more", inputSchema: { type: "object" } } });
  await changed;

  void client.call("s__hold", {}, { id: "held" });
  await client.call("s__holding", { count: 1 });
  client.send({ method: "notifications/cancelled", params: { requestId: "held" } });
  await expect.poll(async () => (await client.ask("s__seen")).some(({ stopped }) => stopped)).toBe(true);
  expect(client.heard.filter(({ id }) => id === "held")).toEqual([]);

  client.child.stdin.write("{oops\n");
  expect((await client.next("answer null")).error.code).toBe(-32700);
  expect((await client.call("nope")).error.message).toContain("unknown tool");
  client.child.stdin.end();
  expect((await client.child.exited)[0]).toBe(0);
  await expect.poll(() => sessionsOf(bay)).toEqual([]);
});

test("a server's question reaches a legacy client, which outlives its session; a killed bridge leaves none", async () => {
  const bay = await gateway({ s: fixture() });
  const client = await bridge(bay.home, "legacy", { capabilities: { sampling: {} } });
  const rounds = [[{ method: "sampling/createMessage", params: { messages: [], maxTokens: 1 } }]];
  const answers = client.ask("s__ask", { rounds });
  client.send({ id: (await client.next("sampling/createMessage")).id, result: { model: "m" } });
  expect(await answers).toEqual([[{ model: "m" }]]);

  await bay.api("delete", `/api/sessions/${(await sessionsOf(bay))[0].sessionId}`);
  expect((await client.ask("s__whoami")).pid).toBeGreaterThan(0);
  client.child.kill("SIGKILL");
  await expect.poll(() => sessionsOf(bay)).toEqual([]);
});

test.for([
  ["legacy", "SIGKILL"],
  ["modern", "SIGTERM"],
])(
  "a %s client rides out %s with its environment, and a call that may have run is not repeated",
  async ([era, signal]) => {
    const cwd = workspace({ w: fixture({}, { env: { DB: "${DB}" } }) });
    const options = { home: scratch(), args: ["--trust", cwd, "--drain-timeout", "50ms"], env: { DB: "the daemon's" } };
    const first = await daemon({}, options);
    const client = await bridge(first.home, era, { cwd, env: { DB: "mine" } });
    const held = client.call("w__hold");
    await client.call("w__holding", { count: 1 });
    first.child.kill(signal);
    expect((await held).error.message).toMatch(signal === "SIGKILL" ? /may have run/ : /./);
    await first.child.exited;

    const changed = client.next("notifications/tools/list_changed");
    await daemon({}, options);
    await changed;
    expect((await client.ask("w__whoami")).env.DB).toBe("mine");
    expect((await client.ask("w__seen")).filter(({ params }) => params?.name === "hold")).toEqual([]);
    expect(client.heard.filter(({ id }) => id === "listen")).toEqual([]);
  },
);

test("bridges that race start one daemon, which gets no workspace's variables; each has its own session", async () => {
  const home = scratch();
  const { env, starts } = journal();
  write(join(home, "config", ".mcp.json"), { g: fixture({}, { env: { ...env, NAMED: "${NAMED}" }, eager: true }) });
  onTestFinished(async () => {
    const { pid } = findDaemon(join(home, "state"));
    process.kill(pid);
    await gone(pid);
  });
  const clients = await Promise.all(
    ["legacy", "modern", "legacy"].map((era) => bridge(home, era, { env: { NAMED: "yes", PRIVATE: "no" } })),
  );
  const answers = await Promise.all(clients.map((client) => client.ask("g__whoami")));
  expect([new Set(answers.map(({ pid }) => pid)).size, starts(), answers[0].env.NAMED]).toEqual([1, 1, "yes"]);
  expect(readFileSync(join(home, "state", "daemon.log"), "utf8")).not.toContain("is held by");

  const other = workspace({ w: { command: "${PRIVATE}" } });
  await patchbay(home, ["trust", other]);
  expect((await patchbay(home, ["status", other])).stdout).toContain("PRIVATE is not set");
});

test("a server's error that looks like the daemon's refusal does not repeat the call", async () => {
  const client = await bridge((await gateway({ s: fixture() })).home, "modern");
  for (const code of ["unavailable", "unknown_session"]) {
    const { error } = await client.call("s__run", {
      code: `throw { code: -32601, message: "no", data: { code: "${code}" } }`,
    });
    expect(error).toMatchObject({ code: -32601, data: { code } });
  }
  expect((await client.ask("s__seen")).filter(({ params }) => params?.name === "run")).toHaveLength(2);
});

test("a ping before initialize is answered, and a piped call that outlasts the wait fails aloud", async () => {
  const { home } = await gateway({ s: fixture() });
  const input = [
    { method: "ping" },
    { method: "initialize", params: { protocolVersion: "2025-11-25" } },
    { method: "tools/call", params: { name: "s__hold" } },
  ]
    .map((message, id) => JSON.stringify({ jsonrpc: "2.0", id, ...message }))
    .join("\n");
  const { code, stdout } = await patchbay(home, ["connect", "--wait", "0.1"], { cwd: home, input });
  const answers = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([code, answers[0].result, answers.find(({ id }) => id === 2).error.message]).toEqual([
    1,
    {},
    expect.stringContaining("may have run"),
  ]);
});

test("after a restart, a session that nobody holds again lapses once it is idle, unless it was to be kept", async () => {
  const first = await gateway({});
  const attach = ({ url, tokens }, body) =>
    fetch(`${url}/api/attach`, {
      method: "POST",
      headers: { authorization: `Bearer ${tokens.admin}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const held = [await attach(first, { sessionId: "kept", keep: true }), await attach(first, { sessionId: "left" })];
  await first.close();
  await Promise.allSettled(held.map((response) => response.text()));
  const second = await gateway({}, { home: first.home, sessionIdle: "50ms" });
  await expect.poll(async () => (await sessionsOf(second)).map(({ sessionId }) => sessionId)).toEqual(["kept"]);
});

test("a global file that cannot be read does not keep the daemon from starting", async () => {
  const home = scratch();
  write(join(home, "config", ".mcp.json"), Buffer.from("\uFEFF{}", "utf16le"));
  const { stdout } = await patchbay(home, ["doctor"], { cwd: home, env: { PATCHBAY_PORT: "0" } });
  await patchbay(home, ["stop"]);
  expect(stdout).toContain("save it as UTF-8");
});

test("a daemon that cannot start says why", async () => {
  const { port } = new URL(await listen(() => {}));
  expect(await patchbay(scratch(), ["connect"], { env: { PATCHBAY_PORT: port } })).toMatchObject({
    code: 3,
    stdout: "",
    stderr: expect.stringContaining(`port ${port} on 127.0.0.1 is already in use`),
  });
});

test("the flags that narrow the tools go on the URL, and piped requests are answered before the end", async () => {
  const urls = [];
  const url = await listen((request, response) => {
    urls.push(new URL(request.url, url));
    if (request.url === "/api/attach") response.flushHeaders();
    else response.end('{"jsonrpc":"2.0","id":1,"result":{}}');
  });
  const args = ["connect", "--session", "mine", "--tools", "a__*,b&c", "--readonly", "--mode", "search"];
  const cwd = scratch();
  const env = { PATCHBAY_URL: url, PATCHBAY_ADMIN_TOKEN: "t" };
  const { stdout } = await patchbay(cwd, args, { cwd, env, input: '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' });
  expect([JSON.parse(stdout).id, Object.fromEntries(urls[1].searchParams)]).toEqual([
    1,
    { workspace: cwd, session: "mine", tools: "a__*,b&c", readonly: "true", mode: "search" },
  ]);
});
