// What /mcp does with requests that are wrong, old or unusual.
import { expect, test } from "vitest";
import { key, said } from "./support/client.js";
import { ERAS, fixture, gateway } from "./support/world.js";

const rpc = (method, params, id = 1) => ({ jsonrpc: "2.0", id, method, params });
const meta = { [key("protocolVersion")]: "2026-07-28", [key("clientCapabilities")]: {} };
const list = (_meta) => rpc("tools/list", { _meta });

async function expectRefusals(client, cases) {
  for (const [body, headers, status, code, words] of cases) {
    const reply = await client.send(body, { headers });
    expect([reply.status, reply.error?.code, reply.error?.message]).toEqual([
      status,
      code,
      expect.stringContaining(words),
    ]);
  }
  expect(await client.tools()).toContain("s__echo");
}

test.for(ERAS)("malformed requests of a %s client", async (era) => {
  const client = await (await gateway({ s: fixture() })).connect(era);
  await expectRefusals(client, [
    ["{", {}, 400, -32700, "end of input"],
    ["", {}, 400, -32700, "end of input"],
    ['{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":"\\q"}}', {}, 400, -32700, "byte 56"],
    [Buffer.from([0x22, 0xff, 0x22]), {}, 400, -32700, "UTF-8"],
    ["7", {}, 400, -32600, "expected an object"],
    ["[]", {}, 400, -32600, "empty"],
    [{ id: 1, method: "ping" }, {}, 400, -32600, '"jsonrpc"'],
    [rpc(5), {}, 400, -32600, '"method"'],
    ...[null, {}, 1.5].map((id) => [rpc("ping", {}, id), {}, 400, -32600, '"id"']),
    [rpc("ping", []), {}, 400, -32600, '"params"'],
    [rpc("ping"), { "content-type": "text/plain" }, 415, -32600, "application/json"],
    [rpc("ping"), { accept: "application/json" }, 406, -32600, "text/event-stream"],
  ]);
  for (const params of [{}, { name: "s__none" }, { name: "s__echo", arguments: [] }])
    expect((await client.request("tools/call", params)).error.code).toBe(-32602);
  expect((await client.request("tools/list", { cursor: "made up" })).error.code).toBe(-32602);
  expect((await client.send(undefined, { method: "PUT" })).status).toBe(405);
});

test("the rules of the legacy era", async () => {
  const bay = await gateway({ s: fixture() });
  const client = await bay.connect("legacy");
  await expectRefusals(client, [
    [rpc("ping"), { "mcp-session-id": undefined }, 400, -32600, "Mcp-Session-Id"],
    [rpc("ping"), { "mcp-session-id": "gone" }, 404, -32600, "initialize again"],
    [rpc("ping"), { "mcp-protocol-version": "1999-01-01" }, 400, -32600, "not supported"],
    [rpc("tasks/list"), {}, 200, -32601, "tasks/list"],
    [rpc("logging/setLevel", { level: "loud" }), {}, 200, -32602, "debug"],
    [[rpc("ping")], {}, 400, -32600, "no batches"],
    [rpc("initialize", {}), {}, 400, -32602, "protocolVersion"],
    [
      rpc("initialize", { protocolVersion: "2025-11-25" }),
      { "mcp-protocol-version": "2026-07-28" },
      400,
      -32020,
      "initialize",
    ],
  ]);
  expect((await client.request("ping", {}, { headers: { "mcp-protocol-version": undefined } })).result).toEqual({});
  expect(
    (await client.send('{"jsonrpc":"2.0","id":9007199254740993,"method":"ping"}', { answers: false })).text,
  ).toContain('"id":9007199254740993');
  expect((await client.notify("notifications/unheard_of")).status).toBe(202);
  for (const version of ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
    expect((await bay.connect("legacy", { version })).greeting.result.protocolVersion).toBe(version);
  expect((await bay.connect("legacy", { version: "2020-01-01" })).greeting.result.protocolVersion).toBe("2025-11-25");
});

test("the rules of the modern era", async () => {
  const client = await (await gateway({ s: fixture() })).connect("modern");
  const headers = { "mcp-method": "tools/list" };
  await expectRefusals(client, [
    [list(undefined), headers, 400, -32602, "protocolVersion"],
    [list({ ...meta, [key("clientCapabilities")]: undefined }), headers, 400, -32602, "clientCapabilities"],
    [list(meta), { ...headers, "mcp-protocol-version": undefined }, 400, -32020, "mcp-protocol-version"],
    [list(meta), {}, 400, -32020, "mcp-method"],
    [
      list({ ...meta, [key("protocolVersion")]: "2099-01-01" }),
      { ...headers, "mcp-protocol-version": "2099-01-01" },
      400,
      -32022,
      "2099",
    ],
    [[list(meta)], headers, 400, -32600, "no batches"],
    ...["initialize", "ping", "logging/setLevel", "resources/subscribe", "other"].map((method) => [
      rpc(method, { _meta: meta }),
      { "mcp-method": method },
      404,
      -32601,
      method,
    ]),
  ]);
  for (const method of ["GET", "DELETE"]) expect((await client.send(undefined, { method })).status).toBe(405);
  const reply = await client.request("tools/list", {}, { headers: { "mcp-session-id": "ignored" } });
  expect([reply.status, reply.headers["mcp-session-id"]]).toEqual([200, undefined]);
});

test("a 2025-03-26 batch gets an array, or events if progress precedes an answer", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy", { version: "2025-03-26" });
  const notice = { jsonrpc: "2.0", method: "notifications/initialized" };
  const { message } = await client.send([
    rpc("tools/call", { name: "s__sleep", arguments: { ms: 1 } }, "a"),
    notice,
    rpc("none", {}, "b"),
    rpc("tools/list", {}, "c"),
  ]);
  expect(Object.fromEntries(message.map(({ id, error }) => [id, error?.code ?? "ok"]))).toEqual({
    a: "ok",
    b: -32601,
    c: "ok",
  });
  expect((await client.send([notice])).status).toBe(202);
  const streamed = await client.send([
    rpc("ping", {}, 1),
    rpc("tools/call", { name: "s__progress", _meta: { progressToken: 1 } }, 2),
  ]);
  expect([streamed.events.length, streamed.message.id]).toEqual([3, 2]);
});

test("blocks that an older client does not know become text", async () => {
  const bay = await gateway({ s: fixture() });
  const content = [
    { type: "audio", data: "AA==", mimeType: "audio/wav" },
    { type: "resource_link", uri: "x://y", name: "y" },
  ];
  const typesFor = async (version) =>
    (
      await (await bay.connect("legacy", { version })).call("s__raw", { result: JSON.stringify({ content }) })
    ).result.content.map(({ type }) => type);
  expect(await typesFor("2024-11-05")).toEqual(["text", "text"]);
  expect(await typesFor("2025-03-26")).toEqual(["audio", "text"]);
  expect(await typesFor("2025-06-18")).toEqual(["audio", "resource_link"]);
});

test("a legacy client's lost connection does not cancel its call", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy");
  const abort = new AbortController();
  const lost = client.call("s__hold", {}, { signal: abort.signal }).catch(() => {});
  await client.ask("s__holding", { count: 1 });
  abort.abort();
  await lost;
  expect(await client.ask("s__holding", { count: 1 })).toBe(1);
  expect(JSON.stringify(await client.ask("s__seen"))).not.toContain("cancelled");
});

test("a silent call's reply turns into an event stream", async () => {
  const bay = await gateway({ s: fixture() });
  const client = await bay.connect("legacy");
  const body = JSON.stringify(rpc("tools/call", { name: "s__hold" }));
  const response = await fetch(client.url, {
    method: "POST",
    headers: { ...client.headers, "content-type": "application/json" },
    body,
  });
  expect([response.headers.get("content-type"), response.headers.get("x-accel-buffering")]).toEqual([
    "text/event-stream",
    "no",
  ]);
  expect(said(await client.call("s__release"))).toBe("released");
  expect(await response.text()).toMatch(/^:\n\nevent: message\ndata: {"jsonrpc":"2.0","id":1,"result"/);
});
