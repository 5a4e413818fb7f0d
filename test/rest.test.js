import { join } from "node:path";
import supertest from "supertest";
import { expect, test } from "vitest";
import { ROUTES } from "../dist/routes/all.js";
import { said } from "./support/client.js";
import { fixture, gateway, gone, scratch, workspace, write } from "./support/world.js";

const content = JSON.stringify({ up: fixture() });
const outcome = ({ status, body }) => [status, body.code];
const names = (group) => group.servers.map(({ name }) => name);

/** A gateway with the sessions `a` and `b` in one workspace. */
async function twoSessions(options) {
  const here = workspace({ w: fixture() });
  const bay = await gateway({ g: fixture() }, { trust: [here], ...options });
  for (const sessionId of ["a", "b"]) await bay.post("mount", { workspace: here, sessionId });
  const client = await bay.connect("legacy", { query: { session: "a" } });
  const hold = async (server) => {
    const reply = client.call(`${server}__hold`);
    await client.ask(`${server}__holding`, { count: 1 });
    return { reply };
  };
  const mark = (id, running, more) => bay.api("put", `/api/sessions/${id}/running`, { running, ...more });
  return {
    bay,
    here,
    client,
    hold,
    mark,
    add: (sessionId, more) => bay.post("add", { sessionId, name: "up.json", content, ...more }),
  };
}

test("mount opens a session and gives its listing and URL", async () => {
  const here = workspace({ w: fixture({ tag: "${FROM}" }, { description: "mine", includeTools: ["whoami"] }) });
  const bay = await gateway({ g: fixture({}, { disabled: true }) }, { trust: [here] });
  const { status, body } = await bay.post("mount", {
    workspace: here,
    env: { FROM: "session", PATH: "/from/session" },
    start: true,
  });
  expect(status).toBe(200);
  expect(body).toEqual({
    sessionId: expect.any(String),
    url: `${bay.url}/mcp?workspace=${encodeURIComponent(here)}&session=${body.sessionId}`,
    state: "loaded",
    global: {
      file: bay.file,
      servers: [{ name: "g", mountName: "g", transport: "stdio", scope: "shared", status: "disabled", tools: [] }],
      skipped: [],
    },
    workspace: {
      file: join(here, ".mcp.json"),
      servers: [
        {
          name: "w",
          mountName: expect.stringMatching(/^w_[\da-f]{12}$/),
          transport: "stdio",
          scope: "session",
          status: "ready",
          tools: ["whoami"],
          withheld: expect.arrayContaining([expect.objectContaining({ name: "echo", code: "excluded" })]),
          description: "mine",
          pid: expect.any(Number),
        },
      ],
      skipped: [],
    },
    manual: { servers: [], skipped: [] },
  });
  const client = await bay.connect("modern", { query: { session: body.sessionId }, capabilities: { elicitation: {} } });
  expect(await client.ask("w__whoami")).toMatchObject({
    tag: "session",
    pid: body.workspace.servers[0].pid,
    env: { PATH: "/from/session" },
  });
  expect((await bay.listing()).workspace.servers).toEqual([]);

  bay.configure({ g: { command: "no-such-program" } });
  const failed = await bay.post("mount", { start: true });
  expect([...outcome(failed), failed.body.error]).toEqual([
    502,
    "mount_failed",
    expect.stringContaining("g: command not found"),
  ]);
  expect(outcome(await bay.post("mount", { workspace: join(here, "none") }))).toEqual([400, "workspace_not_found"]);
  expect(outcome(await bay.post("mount", { workspace: scratch(), sessionId: body.sessionId }))).toEqual([
    400,
    "workspace_mismatch",
  ]);
});

test("uploads add up and replace; unload and refresh drop and restore", async () => {
  const { bay, add, client } = await twoSessions();
  await add("a");
  const second = await add("a", {
    content: `\uFEFF// more\n${JSON.stringify({ servers: { other: fixture(), up: fixture({ tag: "new" }), bad: {} } })}`,
  });
  expect([names(second.body.manual), second.body.manual.skipped[0].code]).toEqual([["up", "other"], "invalid"]);
  expect(second.body.manual.servers[1].tools).toContain("echo");
  expect((await client.ask("up__whoami")).tag).toBe("new");
  expect(names((await bay.listing("b")).manual)).toEqual([]);

  const [own, shared] = [await client.ask("w__whoami"), await client.ask("g__whoami")];
  expect(names((await bay.post("unload", { sessionId: "a", group: "workspace" })).body.workspace)).toEqual([]);
  await gone(own.pid);
  expect(names((await bay.post("unload", { sessionId: "a", group: "manual" })).body.manual)).toEqual([]);
  const { body } = await bay.post("refresh", { sessionId: "a" });
  expect([names(body.workspace), names(body.manual), body.global.servers[0].pid]).toEqual([["w"], [], shared.pid]);
});

test("refresh retries what failed", async () => {
  const script = join(scratch(), "late.js");
  const bay = await gateway({ late: { command: process.execPath, args: ["-e", `import(${JSON.stringify(script)})`] } });
  await expect.poll(async () => (await bay.server("late")).status).toBe("failed");
  write(script, `import(${JSON.stringify(fixture().args[0])})`);
  await expect.poll(async () => (await bay.post("refresh")).body.global.servers[0].tools).toContain("echo");
});

test("bad input is named, changes nothing, and comes before the guard", async () => {
  const { bay, add, mark } = await twoSessions();
  await mark("a", true);
  const cases = [
    [add("a", { content: "{" }), 400, "invalid_config", "up.json:1:2"],
    [add("a", { content: "{}" }), 400, "invalid_config", "no servers"],
    [add("a", { content: content.padEnd(256 * 1024 + 1) }), 413, "too_large", "256 KiB"],
    [add("a", { content: " ".repeat(3_000_000) }), 413, "too_large", "256 KiB"],
    [add("a", { content: content.padEnd(256 * 1024) }), 409, "agent_running", "a"],
    [add("a", { content: undefined }), 400, "invalid_request", '"content" is required'],
    [add("a", { wait: "long" }), 400, "invalid_request", '"wait"'],
    [bay.post("refresh", { sessionID: "a" }), 400, "invalid_request", '"sessionID" is not a known field'],
    [bay.post("unload", { sessionId: "a", group: "global" }), 400, "invalid_request", "global"],
    [bay.post("unload", { sessionId: "a", group: "all" }), 400, "invalid_request", "workspace, manual"],
    [bay.post("restart", { server: "none" }), 404, "unknown_server", "none"],
    [bay.api("post", "/api/refresh").type("json").send("{"), 400, "parse_error", "end of input"],
    [bay.api("post", "/api/refresh").type("form").send("a=1"), 415, "unsupported_media_type", "application/json"],
    [bay.api("get", "/api/nothing"), 404, "not_found", "/api/nothing"],
    [bay.api("delete", "/api/sessions/%zz"), 400, "invalid_request", "%zz"],
    [mark("a", "yes"), 400, "invalid_request", '"running"'],
    ...[
      add("x"),
      mark("x", true),
      bay.api("delete", "/api/sessions/x"),
      bay.post("refresh", { sessionId: "x" }),
      bay.post("unload", { sessionId: "x", group: "manual" }),
      bay.post("call", { sessionId: "x", name: "t" }),
    ]
      .concat(["mounts", "tools", "logs"].map((path) => bay.api("get", `/api/${path}?sessionId=x`)))
      .map((request) => [request, 404, "unknown_session", '"x"']),
  ];
  for (const [request, status, code, words] of cases) {
    const response = await request;
    expect([...outcome(response), response.body.error]).toEqual([status, code, expect.stringContaining(words)]);
  }
  expect(names((await bay.listing("a")).manual)).toEqual([]);
});

test.for(ROUTES.map(({ method, url, open }) => ({ method, url, open })))(
  "$method $url checks its token and its host",
  async ({ method, url, open }) => {
    const bay = await gateway({});
    const send = () => supertest(bay.url)[method.toLowerCase()](url);
    expect((await send()).status).toBeOneOf(open ? [200, 400] : [401]);
    expect((await send().auth(bay.tokens.agent, { type: "bearer" })).status).toBeOneOf(open ? [200, 400] : [403]);
    expect(outcome(await send().auth(bay.tokens.admin, { type: "bearer" }).set("host", "evil.example"))).toEqual([
      403,
      "forbidden",
    ]);
  },
);

test("a call in flight in any session blocks refresh, add and unload; wait holds the write until it ends", async () => {
  const { bay, add, hold, client } = await twoSessions();
  await client.listen();
  const { reply } = await hold("w");
  for (const response of [
    await add("b"),
    await bay.post("refresh"),
    await bay.post("unload", { sessionId: "b", group: "workspace" }),
    await add("b", { wait: 0.05 }),
  ]) {
    expect([...outcome(response), response.body.running]).toEqual([
      409,
      "agent_running",
      [{ sessionId: "a", tool: "w__hold", since: expect.any(String) }],
    ]);
  }
  expect((await bay.api("get", "/api/sessions")).body.sessions.map(({ running }) => running)).toEqual([true, false]);
  const waiting = add("b", { wait: 20 }).then((response) => response);
  expect(names((await bay.listing("b")).manual)).toEqual([]);
  await client.ask("w__release");
  expect([names((await waiting).body.manual), (await reply).status]).toEqual([["up"], 200]);
});

test("with --guard affected only the sessions that a write changes count", async () => {
  const { bay, add, hold } = await twoSessions({ guard: "affected" });
  (await hold("w")).reply.catch(() => {});
  const statuses = [];
  for (const request of [
    add("b"),
    add("a"),
    bay.post("refresh", { sessionId: "b" }),
    bay.post("refresh"),
    bay.post("restart", { server: "w", sessionId: "b" }),
    bay.post("restart", { server: "g", sessionId: "b" }),
    bay.api("delete", "/api/sessions/b"),
    bay.api("delete", "/api/sessions/a"),
  ]) {
    statuses.push((await request).status);
  }
  expect(statuses).toEqual([200, 409, 200, 409, 200, 409, 200, 409]);
  expect((await bay.api("delete", "/api/sessions/a?force=true")).status).toBe(200);
});

test("force cancels only the calls on servers that stop", async () => {
  const { bay, hold, client } = await twoSessions();
  const [own, shared] = [await hold("w"), await hold("g")];
  expect((await bay.post("unload", { sessionId: "a", group: "workspace", force: true })).status).toBe(200);
  expect((await own.reply).error.message).toContain("forced");
  await client.ask("g__release");
  expect(said(await shared.reply).pid).toBeTypeOf("number");
});

test("a mark blocks writes and defers file changes until it ends or lapses", async () => {
  const { bay, here, client, mark, add } = await twoSessions();
  expect((await mark("a", true)).body.running).toBe(true);
  expect((await add("b")).body.running).toEqual([{ sessionId: "a", since: expect.any(String) }]);
  write(join(here, ".mcp.json"), { next: fixture() });
  expect((await bay.listing("a")).workspace.servers.map(({ name, pending }) => [name, pending])).toEqual([
    ["next", true],
    ["w", true],
  ]);
  expect(names((await bay.listing("b")).workspace)).toEqual(["next"]);
  expect(await client.tools()).toContain("w__echo");
  await mark("a", true, { ttlSeconds: 0.05 });
  expect((await add("b", { wait: 20 })).status).toBe(200);
  expect((await client.tools()).filter((name) => name.endsWith("echo"))).toEqual(["g__echo", "next__echo"]);
});

test("connect, disconnect and restart", async () => {
  const { bay, client } = await twoSessions();
  const steer = async (action, server = "w") =>
    (await bay.post(action, { server, sessionId: "a" })).body.workspace.servers[0];
  const first = await steer("connect");
  expect([first.status, (await client.ask("w__whoami")).pid]).toEqual(["ready", first.pid]);
  const second = await steer("restart", first.mountName);
  expect([second.status, second.pid === first.pid]).toEqual(["ready", false]);
  expect(await steer("disconnect")).toMatchObject({ status: "idle", tools: first.tools });
  await gone(second.pid);
  expect((await client.call("w__echo")).result).toBeDefined();
});

test("lists, calls and reads take an agent's path", async () => {
  const { bay } = await twoSessions();
  const get = async (path) => (await bay.api("get", `/api/${path}`)).body;
  expect((await get("tools?sessionId=a&server=w")).tools[0]).toEqual({
    name: "w__echo",
    inputSchema: { type: "object" },
    server: "w",
  });
  expect((await get("prompts")).prompts.map(({ name }) => name)).toEqual(["g__greet"]);
  expect(await get("resources")).toMatchObject({
    resources: [{ uri: "note://one" }],
    resourceTemplates: [{ server: "g" }],
  });
  const echoed = await bay
    .api("post", "/api/call")
    .type("json")
    .send('{"name":"w__echo","sessionId":"a","arguments":{"n":9007199254740993}}');
  expect(echoed.body.content[0].text).toContain("9007199254740993");
  expect((await bay.post("call", { name: "g__raw", arguments: { result: '{"content":[],"n":1.50}' } })).text).toBe(
    '{"content":[],"n":1.50}',
  );
  expect((await bay.post("read", { uri: "note://one" })).body.contents[0].uri).toBe("note://one");
  expect(outcome(await bay.post("call", { name: "w__echo" }))).toEqual([404, "unknown_tool"]);
  expect(outcome(await bay.post("read", { uri: "x://y" }))).toEqual([404, "unknown_resource"]);
  expect((await bay.post("call", { name: "g__fail", arguments: { code: 5, message: "no" } })).body).toEqual({
    error: "no",
    code: "upstream_error",
    upstream: { code: 5, message: "no" },
  });
});

test("events tell of sessions, mounts and calls", async () => {
  const bay = await gateway({ g: fixture() });
  const response = await fetch(`${bay.url}/api/events`, { headers: { authorization: `Bearer ${bay.tokens.admin}` } });
  await bay.post("mount", { sessionId: "s" });
  await bay.post("call", { sessionId: "s", name: "g__echo", arguments: { secret: "hidden" } });
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream()))
    if ((text += chunk).includes("outcome")) break;
  expect(text).toContain('event: session\ndata: {"type":"session","sessionId":"s","state":"opened"}');
  expect(text).toContain('event: mounts\ndata: {"type":"mounts","sessionId":"s"}');
  expect(text).toMatch(
    /event: call\ndata: {"type":"call","sessionId":"s","server":"g","method":"tools\/call","tool":"echo","ms":[\d.]+,"outcome":"ok"}/,
  );
});
