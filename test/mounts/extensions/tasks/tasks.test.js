import { request } from "node:http";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, test } from "vitest";
import { bridge } from "../../../support/bridge.js";
import { key, said } from "../../../support/client.js";
import { cleanUp, eventually, shareSetup } from "../../../support/setup.js";
import { DECLARED, FORM, taskClient, taskServer } from "../../../support/tasks.js";
import { daemon, ERAS, gateway, gone, listen, official, patchbay } from "../../../support/world.js";

const NEVER = { end: "never" };

describe.for(ERAS)("a %s server's task", (era) => {
  shareSetup(async () => ({
    bay: await gateway({
      s: await taskServer(era),
      strict: await taskServer(era, "stdio", { tasks: "client" }),
      quick: await taskServer(era, "stdio", { timeout: "300ms" }),
      late: await taskServer(era, "stdio", { timeout: "300ms" }),
      asking: await taskServer(era, "stdio", { confirm: ["job"] }),
    }),
  }));
  const inSession = (bay, session, clientEra = "legacy", more) =>
    taskClient(bay, clientEra, true, { query: { session, ...more } });

  test("is unknown to another session, and to a client with other tools", async ({ bay }) => {
    const own = await inSession(bay, "own");
    const taskId = await own.create("s__job");
    for (const other of [await inSession(bay, "other"), await inSession(bay, "own", "legacy", { tools: "s__state" })]) {
      expect((await other.send("get", taskId)).error).toMatchObject({ code: -32602 });
      expect((await other.send("list")).result).toEqual({ tasks: [] });
    }
    expect((await own.send("list")).result.tasks).toMatchObject([{ taskId }]);
  });

  test("counts as running only while a client waits for it, and has one record", async ({ bay }) => {
    const { create, send } = await inSession(bay, "guard");
    const taskId = await create("s__job", NEVER);
    const records = async () => (await bay.api("get", "/api/calls?sessionId=guard")).body.calls;
    const upload = async () => (await bay.upload("guard", { off: { command: "x", disabled: true } })).status;
    expect({ status: await upload(), records: await records() }).toEqual({ status: 200, records: [] });
    const { sessions } = (await bay.api("get", "/api/sessions")).body;
    expect(sessions.find(({ sessionId }) => sessionId === "guard")).toMatchObject({ running: false, tasks: 1 });
    const waiting = send("result", taskId);
    await eventually(async () => expect(await upload()).toBe(409));
    await send("cancel", taskId);
    expect((await waiting).error.message).toContain("cancelled");
    expect(await records()).toMatchObject([{ tool: "job", outcome: "cancelled" }]);
  });

  test("fails when its server forgets it", async ({ bay }) => {
    const { error } = await (await taskClient(bay, "legacy", false)).call("s__job", { end: "forgotten" });
    expect(error).toEqual({ code: -32603, message: "s: the server no longer knows the task" });
  });

  test("is cancelled if the server makes it after the call was given up", async ({ bay }) => {
    const { call, state } = await taskClient(bay, "legacy", false);
    expect((await call("late__job", { ...NEVER, slow: true })).error.message).toContain("timed out");
    await eventually(async () => expect((await state("late")).statuses).toEqual(["cancelled"]));
  });

  test("is cancelled if its client cancels before the server has named it", async ({ bay }) => {
    const { create, send, state } = await inSession(bay, "hasty");
    await send("cancel", await create("s__job", { ...NEVER, delay: 100 }));
    await eventually(async () => expect((await state()).statuses).toEqual(["cancelled"]));
  });

  test("fails when its server dies", async ({ bay }) => {
    const { create, state, outcome } = await inSession(bay, "dies", "modern");
    const taskId = await create("s__job", NEVER);
    process.kill((await state()).pid, "SIGKILL");
    expect(await outcome(taskId)).toMatchObject({ status: "failed", error: { code: -32603 } });
  });

  test("sends a waiting client its status as progress, and times out without any", async ({ bay }) => {
    const { call, state } = await taskClient(bay, "legacy", false);
    const { error, events } = await call("quick__job", NEVER, { meta: { progressToken: "p" } });
    expect(events.map(({ params }) => params)).toEqual([{ progressToken: "p", progress: 0, message: "… begun" }]);
    expect(error.message).toContain("the task timed out");
    expect((await state("quick")).statuses).toEqual(["cancelled"]);
  });

  test('is left to the client with "tasks": "client"', async ({ bay }) => {
    const { error } = await (await taskClient(bay, "modern", false)).call("strict__job");
    expect(error).toMatchObject({ code: -32021, data: { requiredCapabilities: DECLARED.modern } });
    expect(said(await (await inSession(bay, "strict")).run("strict__job"))).toEqual({ asTask: true });
  });

  test("is not made if the user declines the call", async ({ bay }) => {
    const { run, state } = await taskClient(bay, "legacy", true, { answer: () => ({ action: "decline" }) });
    expect((await run("asking__job")).result).toMatchObject({ isError: true });
    expect((await state("asking")).statuses).toEqual([]);
  });

  test.for([false, true])("runs in search mode, for a client with tasks: %s", async (hasTasks, { bay }) => {
    const { run } = await taskClient(bay, "modern", hasTasks, { query: { mode: "search" } });
    expect(said(await run("patchbay__call", { name: "s__job" }))).toEqual({ asTask: true });
  });

  test.for(ERAS)("tells a %s client that listens of its end", async (clientEra, { bay }) => {
    const { client, create, send } = await inSession(bay, `listens-${clientEra}`, clientEra);
    const taskId = await create("s__job", NEVER);
    const notifications = { taskIds: [taskId, "unknown"] };
    if (client.modern) await client.round("subscriptions/listen", { notifications }, { until: () => true });
    else await client.listen();
    await send("cancel", taskId);
    await eventually(() => expect(client.heard.at(-1).params).toMatchObject({ taskId, status: "cancelled" }));
    expect(client.heard[0].params.notifications).toEqual(client.modern ? { taskIds: [taskId] } : undefined);
  });

  test("keeps its server through an edit, until it ends", async () => {
    const bay = await gateway({ s: await taskServer(era, "stdio", { idleTimeout: "1s" }) });
    const { client, create, outcome, state } = await inSession(bay, "edit", "modern");
    const taskId = await create("s__job", { ask: FORM });
    const { pid } = await state();
    bay.configure({});
    await eventually(async () => expect(await client.tools()).not.toContain("s__job"));
    expect(await outcome(taskId)).toMatchObject({ status: "completed" });
    await gone(pid);
  });

  test("is cancelled at a remote server by a shutdown, and is unknown after the restart", async () => {
    const before = await gateway({ s: await taskServer(era, "http") });
    const taskId = await (await inSession(before, "stops", "modern")).create("s__job", NEVER);
    await before.close();
    const after = await gateway(undefined, { home: before.home });
    const { send } = await inSession(after, "stops", "modern");
    expect((await (await inSession(after, "next")).state()).statuses).toEqual(["cancelled"]);
    expect((await send("get", taskId)).error).toMatchObject({ code: -32602 });
  });

  test("is cancelled at a remote server when its session ends, also before its id has come", async () => {
    const bay = await gateway({ s: await taskServer(era, "http", { scope: "session" }) });
    await (await inSession(bay, "ends")).create("s__job", { ...NEVER, delay: 100 });
    await bay.api("delete", "/api/sessions/ends");
    const { state } = await inSession(bay, "next");
    await eventually(async () => expect((await state()).statuses).toEqual(["cancelled"]));
  });

  test("is cancelled when its token is revoked", async () => {
    const bay = await gateway({ s: await taskServer(era, "stdio", { scope: "shared" }) });
    const { token } = (await bay.post("tokens", { name: "ci" })).body;
    const [holder, other] = [await taskClient(bay, "modern", true, { token }), await taskClient(bay, "modern", true)];
    const taskId = await holder.create("s__job", NEVER);
    expect((await other.send("get", taskId)).error).toMatchObject({ code: -32602 });
    await bay.api("delete", "/api/tokens/ci");
    await eventually(async () => expect((await other.state()).statuses).toEqual(["cancelled"]));
  });
});

test.for(ERAS)(
  "a %s server's tasks cross the bridge in both forms, and the CLI gets a plain result",
  async (serverEra) => {
    const { home } = await daemon({ s: await taskServer(serverEra) });
    const [legacy, modern] = await Promise.all(ERAS.map((era) => bridge(home, era)));
    const { task } = (await legacy.request("tools/call", { name: "s__job", task: {} })).result;
    expect(said(await legacy.request("tasks/result", { taskId: task.taskId }))).toEqual({ asTask: true });
    const meta = { [key("clientCapabilities")]: DECLARED.modern };
    const { taskId } = (await modern.call("s__job", {}, { meta })).result;
    await eventually(async () =>
      expect(said((await modern.request("tasks/get", { taskId }, { meta })).result)).toEqual({ asTask: true }),
    );
    expect((await patchbay(home, ["call", "s__job"])).stdout).toContain("asTask");
  },
);

test("the everything server's research tool works from SDK 1.x clients with and without tasks", async () => {
  const bay = await gateway({ everything: official("everything") });
  const params = { name: "everything__simulate-research-query", arguments: { topic: "python", ambiguous: true } };
  const connect = async (more) => {
    const client = new Client({ name: "sdk", version: "1" }, { capabilities: { elicitation: {}, ...more } });
    client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { interpretation: "snake" } }));
    const requestInit = { headers: { authorization: `Bearer ${bay.tokens.agent}` } };
    await client.connect(new StreamableHTTPClientTransport(new URL(`${bay.url}/mcp`), { requestInit }));
    cleanUp(() => client.close());
    await client.listTools();
    return client;
  };
  const [progress, messages] = [[], []];
  const [plain] = await Promise.all([
    connect().then((client) => client.callTool(params, undefined, { onprogress: (each) => progress.push(each) })),
    connect(DECLARED.legacy).then(async (client) => {
      for await (const message of client.experimental.tasks.callToolStream(params)) messages.push(message);
    }),
  ]);
  const report = { content: [{ text: expect.stringContaining("Research Report: python (snake)") }] };
  expect(plain).toMatchObject(report);
  expect(progress).toContainEqual(expect.objectContaining({ message: "Analyzing content..." }));
  expect([messages[0], messages.at(-1)]).toMatchObject([{ type: "taskCreated" }, { type: "result", result: report }]);
}, 60_000);

describe("a shared legacy server", () => {
  shareSetup(async () => ({ bay: await gateway({ s: await taskServer("legacy", "stdio", { scope: "shared" }) }) }));

  test("sends a message of a task that has ended to no other client", async ({ bay }) => {
    await (await taskClient(bay, "legacy", false)).run("s__job");
    const { call } = await taskClient(bay, "legacy", false);
    expect((await call("s__state", { logsFor: "own-task-0" })).events).toEqual([]);
  });

  test("names the arguments that are wrong if it makes no task of a plain call", async ({ bay }) => {
    const { result } = await (await taskClient(bay, "legacy", false)).call("s__job", { end: 5 });
    expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringMatching(/end.*string/) }] });
  });

  test("gives a call that is making a task only the early messages of that task", async ({ bay }) => {
    await (await taskClient(bay, "legacy", false)).run("s__job");
    const { call, state } = await taskClient(bay, "legacy", false);
    const logs = async (logsFor) =>
      (await call("s__job", { logsFor })).events.filter(({ method }) => method === "notifications/message");
    expect(await logs("own-task-0")).toEqual([]);
    expect(await logs(`own-task-${(await state()).statuses.length}`)).toMatchObject([{ params: { data: "late" } }]);
  });

  test("sends a task's elicitation to its own client while another's task runs", async ({ bay }) => {
    const [own, other] = [await taskClient(bay, "legacy", false), await taskClient(bay, "legacy", true)];
    await other.client.listen();
    await other.create("s__job", NEVER);
    expect(said(await own.run("s__job", { ask: FORM })).answer).toMatchObject({ action: "accept" });
    expect(other.client.heard.map(({ method }) => method)).not.toContain(FORM.method);
  });
});

test('an edit of "tasks" is announced, since it changes the definitions', async () => {
  const entry = await taskServer("legacy");
  const bay = await gateway({ s: entry });
  const client = await bay.connect("modern");
  await client.tools();
  await client.listen();
  const changed = client.next("notifications/tools/list_changed");
  bay.configure({ s: { ...entry, tasks: "client" } });
  await changed;
  expect((await client.request("tools/list")).result.tools[0].execution).toEqual({ taskSupport: "required" });
});

test("a remote server of both eras that keeps legacy sessions serves legacy clients in one", async () => {
  const [legacy, modern] = await Promise.all(ERAS.map((era) => taskServer(era, "http")));
  const url = await listen((incoming, response) => {
    const { method, headers } = incoming;
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    const target = headers["mcp-method"] ? modern : legacy;
    incoming.pipe(request(target.url, { method, headers }, relay).on("error", () => response.destroy()));
  });
  const bay = await gateway({ s: { url } });
  const [first, second] = await Promise.all(ERAS.map(async (era) => (await taskClient(bay, era, false)).state()));
  expect(first.pid).not.toBe(second.pid);
});

test("unread results fill twice their limit at most, and a small or awaited one is never dropped", async () => {
  const bay = await gateway({ s: await taskServer("legacy") }, { maxBuffered: "1MiB" });
  const { client, create, send, status } = await taskClient(bay, "legacy", true);
  const ids = [];
  for (const size of [300_000, 300_000, 300_000, 10, 300_000]) ids.push(await create("s__job", { quiet: true, size }));
  const awaited = send("result", ids.at(-1));
  await expect.poll(() => bay.sessions()).toMatchObject([{ running: true }]);
  await client.call("s__state", { finishes: true, notifies: true });
  expect(said(await awaited).padding).toHaveLength(300_000);
  await expect.poll(() => Promise.all(ids.map(status))).not.toContain("working");
  expect(await Promise.all(ids.map(status))).toEqual(["completed", "completed", "failed", "completed", "completed"]);
  expect((await send("result", ids[2])).error.message).toContain("its result was dropped");
});
