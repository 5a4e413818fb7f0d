// Whose question a legacy server's request is, and what becomes of a parked call.
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { ALL_CAPABILITIES, said } from "./support/client.js";
import { ERAS, fixture, gateway, workspace } from "./support/world.js";

const FORM = {
  method: "elicitation/create",
  params: { message: "Sure?", requestedSchema: { type: "object", properties: {} } },
};
const YES = { action: "accept", content: {} };
const capabilities = { elicitation: { form: {}, url: {} } };
const asking = (...questions) => ({ name: "s__ask", arguments: { rounds: [questions] } });

test("a parked call's handle works once, for the same call in the same session", async () => {
  const bay = await gateway({ s: fixture() });
  const [client, other] = [
    await bay.connect("modern", { capabilities }),
    await bay.connect("modern", { capabilities, query: { session: "other" } }),
  ];
  const call = asking(FORM, FORM);
  const { requestState, inputRequests } = (await client.round("tools/call", call)).result;
  const [first, second] = Object.keys(inputRequests);
  const retry = { ...call, requestState, inputResponses: { [first]: YES, extra: YES } };
  expect((await bay.post("refresh")).status).toBe(200);
  const forgeries = [
    [other, retry],
    [client, { ...retry, name: "s__echo" }],
    [client, { ...retry, arguments: {} }],
    [client, { ...retry, requestState: `${requestState}0` }],
    [client, { ...retry, requestState: "x" }],
  ];
  for (const [by, params] of forgeries) expect((await by.round("tools/call", params)).error.code).toBe(-32602);

  const again = (await client.round("tools/call", retry)).result;
  expect(Object.keys(again.inputRequests)).toEqual([second]);
  expect((await client.round("tools/call", retry)).error.code).toBe(-32602);
  const no = { action: "decline" };
  expect(
    said(
      await client.round("tools/call", { ...call, requestState: again.requestState, inputResponses: { [second]: no } }),
    ),
  ).toEqual([[YES, no]]);
  expect((await client.ask("s__seen")).filter(({ params }) => params?.name === "ask")).toHaveLength(1);
});

test("a parked call that nobody returns to expires, and is cancelled upstream", async () => {
  const client = await (
    await gateway({ s: fixture({}, { timeout: "1m" }) }, { callTimeout: "200ms" })
  ).connect("modern", { capabilities });
  const { requestState } = (await client.round("tools/call", asking(FORM))).result;
  await expect
    .poll(async () => (await client.ask("s__seen")).map(({ method }) => method))
    .toContain("notifications/cancelled");
  expect((await client.round("tools/call", { ...asking(FORM), requestState })).error.message).toContain("expired");
});

test.for(ERAS)(
  "while another %s client's call is in flight or just cancelled, a shared server's question goes to nobody",
  async (era) => {
    const bay = await gateway({ s: fixture() });
    const [holder, asker] = [
      await bay.connect(era, { capabilities, answer: () => YES }),
      await bay.connect(era, { capabilities, answer: () => YES }),
    ];
    await asker.setLevel("debug");
    const { cancel } = holder.begin("s__hold");
    await asker.ask("s__holding", { count: 1 });
    for (const step of [() => {}, cancel]) {
      await step();
      expect(said(await asker.request("tools/call", asking(FORM)))[0][0].error.message).toContain('"scope": "session"');
      expect((await asker.call("s__log", { levels: ["error"] })).events).toEqual([]);
    }
    expect((await bay.api("get", "/api/logs?server=s")).text).toContain("a line of error");
  },
);

test("a named session's parallel modern calls are one client's", async () => {
  const client = await (
    await gateway({ s: fixture({}, { scope: "session" }) })
  ).connect("modern", { capabilities, answer: () => YES, query: { session: "me" } });
  client.begin("s__hold");
  await client.ask("s__holding", { count: 1 });
  expect(said(await client.request("tools/call", asking(FORM)))).toEqual([[YES]]);
});

test("what a server says between calls goes to the session's only client, and from a shared server to none", async () => {
  const bay = await gateway({ own: fixture({}, { scope: "session" }), shared: fixture() });
  const client = await bay.connect("legacy");
  await client.listen();
  const line = (data) => ({ message: { method: "notifications/message", params: { level: "info", data } } });
  const heard = client.next("notifications/message");
  await client.ask("shared__later", line("shared"));
  await expect.poll(async () => (await bay.api("get", "/api/logs?server=shared")).text).toContain("shared\\");
  await client.ask("own__later", line("own"));
  expect((await heard).params.data).toBe("own");
});

test("a shared server is offered no roots; a session's is offered its client's, or else the workspace", async () => {
  const here = workspace();
  const bay = await gateway({ s: fixture({}, { scope: "session" }), shared: fixture() });
  const client = await bay.connect("legacy", {
    capabilities: { sampling: { tools: {} }, tasks: { list: {} } },
    query: { workspace: here },
  });
  expect((await client.ask("shared__whoami")).greeting.capabilities).toEqual({
    sampling: {},
    elicitation: { form: {}, url: {} },
  });
  expect((await client.ask("s__whoami")).greeting.capabilities).toEqual({
    sampling: { tools: {} },
    roots: { listChanged: true },
  });
  expect(said(await client.request("tools/call", asking({ method: "roots/list" }, { method: "ping" })))).toEqual([
    [{ roots: [{ uri: pathToFileURL(here).href }] }, {}],
  ]);
  await client.notify("notifications/roots/list_changed");
  const told = async (server) =>
    (await client.ask(`${server}__seen`)).some(({ method }) => method === "notifications/roots/list_changed");
  expect([await told("s"), await told("shared")]).toEqual([true, false]);
});

test("'visit this URL first' is an error for a legacy client and a round for a modern one", async () => {
  const bay = await gateway({ s: fixture() });
  const visit = { mode: "url", url: "https://example.com/in", message: "Sign in" };
  const call = {
    name: "s__fail",
    arguments: { code: -32042, message: "sign in", data: { elicitations: [{ ...visit, elicitationId: "e" }] } },
  };
  const legacy = await bay.connect("legacy", { capabilities });
  await legacy.listen();
  expect((await legacy.request("tools/call", call)).error.code).toBe(-32042);
  const done = legacy.next("notifications/elicitation/complete");
  await legacy.ask("s__later", {
    message: { method: "notifications/elicitation/complete", params: { elicitationId: "e" } },
  });
  expect((await done).params).toEqual({ elicitationId: "e" });

  const modern = await bay.connect("modern", { capabilities, answer: () => ({ action: "decline" }) });
  expect(Object.values((await modern.round("tools/call", call)).result.inputRequests)).toEqual([
    { method: "elicitation/create", params: visit },
  ]);
  expect((await modern.request("tools/call", call)).error.code).toBe(-32603);
  expect((await (await bay.connect("modern")).round("tools/call", call)).error.code).toBe(-32603);
});

test("a legacy client's question is withdrawn with its call, and endless rounds end", async () => {
  const bay = await gateway({ s: fixture({ era: "modern" }) });
  const silent = await bay.connect("legacy", { capabilities });
  await silent.listen();
  const [question, withdrawn] = [silent.next("elicitation/create"), silent.next("notifications/cancelled")];
  const { cancel } = silent.begin("s__ask", { rounds: [[FORM]] });
  const { id } = await question;
  await cancel();
  expect((await withdrawn).params.requestId).toBe(id);
  const patient = await bay.connect("legacy", { capabilities: ALL_CAPABILITIES, answer: () => YES });
  expect((await patient.call("s__ask", { rounds: Array.from({ length: 40 }, () => [FORM]) })).error.message).toContain(
    "32 rounds",
  );
});

test("cancelling one call does not withdraw a question that may be another's", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy", { capabilities });
  const waiting = client.call("s__run", {
    code: `await new Promise((go) => (globalThis.go = go)); return context.ask(${JSON.stringify(FORM)})`,
  });
  await expect.poll(() => client.ask("s__run", { code: "return Boolean(globalThis.go)" })).toBe(true);
  const question = client.next("elicitation/create");
  const { cancel } = client.begin("s__run", { code: "go(); await new Promise(() => {})" });
  const { id } = await question;
  await cancel();
  await client.send({ jsonrpc: "2.0", id, result: YES });
  expect(said(await waiting)).toEqual(YES);
});

test("a client that leaves during a question does not hold its server", async () => {
  const bay = await gateway({ s: fixture() });
  const leaver = await bay.connect("legacy", { capabilities });
  await leaver.request("tools/call", asking(FORM), { until: () => true });
  leaver.hangUp();
  expect((await bay.post("refresh", { wait: 20 })).status).toBe(200);
});

test("a URL that the user must visit is not masked", async () => {
  const url = "https://login.example.com";
  const client = await (await gateway({ s: fixture({}, { env: { BASE: url } }) })).connect("legacy", { capabilities });
  const data = { elicitations: [{ mode: "url", url: `${url}/in`, message: "m", elicitationId: "e" }] };
  expect((await client.call("s__fail", { code: -32042, message: url, data })).error).toEqual({
    code: -32042,
    message: "***",
    data,
  });
});
