// Servers that do not follow the book.
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { fixture, gateway, journal, listen, served } from "./support/world.js";

const methodsSeen = async (client) => (await client.ask("s__seen")).map(({ method }) => method);

test.for(["ignore-probe", "exit-on-probe"])(
  "a legacy server that would %s works, and is not probed again",
  async (quirk) => {
    const { env, starts } = journal();
    const bay = await gateway({ s: fixture({ quirk }, { env }) });
    expect(await (await bay.connect("modern")).tools()).toContain("s__echo");
    await bay.close();
    const before = starts();
    expect((await methodsSeen(await (await gateway(undefined, { home: bay.home })).connect("modern")))[0]).toBe(
      "initialize",
    );
    expect(starts()).toBe(before + 1);
  },
);

test.for(["legacy", "modern"])("a %s server that starts slowly is found to be so", async (era) => {
  const client = await (await gateway({ s: fixture({ era, delay: 2300 }) })).connect("modern");
  const { line } = await client.ask("s__echo");
  expect(line.includes("protocolVersion")).toBe(era === "modern");
});

test("a cached verdict that no longer holds is made anew", async () => {
  const entry = {
    command: process.execPath,
    args: ["-e", `process.argv.push("x", "--era", process.env.SHELL); import(${JSON.stringify(fixture().args[0])})`],
  };
  const bay = await gateway({ s: entry }, { env: { SHELL: "legacy" } });
  await (await bay.connect("modern")).tools();
  await bay.close();
  const client = await (await gateway(undefined, { home: bay.home, env: { SHELL: "modern" } })).connect("legacy");
  expect((await methodsSeen(client))[0]).toBe("server/discover");
});

test("a pinned era is not probed for", async () => {
  const bay = await gateway({ s: fixture({}, { era: "legacy" }), wrong: fixture({}, { era: "modern" }) });
  expect(await methodsSeen(await bay.connect("modern"))).not.toContain("server/discover");
  await expect.poll(async () => (await bay.server("wrong")).status).toBe("failed");
});

test.for(["banner", "null-cursor", "looping-cursor"])("a %s costs nothing", async (quirk) => {
  expect(await (await (await gateway({ s: fixture({ quirk }) })).connect("legacy")).tools()).toHaveLength(17);
});

test("a malformed tool costs at most that tool, with a logged reason", async () => {
  const inputSchema = { type: "object" };
  const tools = [
    {
      name: "null",
      description: null,
      inputSchema: { type: "object", required: null },
      annotations: { title: null },
      outputSchema: null,
    },
    { name: "bare" },
    { name: "untyped", inputSchema: { properties: { any: true } } },
    { name: "bad-description", description: 5, inputSchema },
    { name: "bad-schema", inputSchema: { type: "string" } },
    { name: "bad-header", inputSchema: { type: "object", properties: { n: { type: "number", "x-mcp-header": "N" } } } },
    { name: "echo", inputSchema },
    { inputSchema },
    null,
  ];
  const bay = await gateway({ s: fixture({ extra: { tools } }) });
  expect((await (await bay.connect("legacy")).tools()).slice(17)).toEqual(["s__null", "s__bare", "s__untyped"]);
  const { lines } = (await bay.api("get", "/api/logs")).body.servers[0];
  expect(lines).toHaveLength(5);
  expect(lines[0]).toContain('left out "bad-description": "description" must be of type string');
});

test("an unreadable reply fails its own call at once", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy");
  for (const [result, words] of [
    ['{"a":NaN}', "unreadable"],
    ["[1]", "no object"],
    [`{"a":${"[".repeat(600)}${"]".repeat(600)}}`, "--max-depth"],
  ]) {
    expect((await client.call("s__raw", { result })).error.message).toContain(words);
  }
  expect((await client.call("s__echo")).result).toBeDefined();
});

test("an HTTP server that forgot its session gets one new one, and the refused calls go through", async () => {
  const client = await (await gateway({ s: await served({ via: "http" }) })).connect("legacy");
  await client.listen(["note://one"]);
  await client.ask("s__run", { code: "context.wire.sessions.clear()" });
  await Promise.all(Array.from({ length: 10 }, () => client.ask("s__echo")));
  const count = async (wanted) => (await methodsSeen(client)).filter((method) => method === wanted).length;
  expect(await count("initialize")).toBe(2);
  await expect.poll(() => count("resources/subscribe")).toBe(2);
});

test.for([
  [200, "text/html", "a web page"],
  [404, "text/plain", "HTTP 404"],
  [503, "text/plain", "HTTP 503"],
])("a URL that answers %i %s is explained", async ([status, type, words]) => {
  const bay = await gateway({
    s: { url: await listen((_, response) => response.writeHead(status, { "content-type": type }).end("no")) },
  });
  await expect.poll(async () => (await bay.server("s")).error).toContain(words);
});

test("a 400 under the call's own id is its answer, whatever it says of sessions", async () => {
  let calls = 0;
  const results = {
    initialize: { protocolVersion: "2025-11-25", capabilities: {} },
    "tools/list": { tools: [{ name: "t" }] },
  };
  const url = await listen(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = await json(request);
    calls += method === "tools/call";
    const outcome = results[method]
      ? { result: results[method] }
      : { error: { code: 1, message: "No valid session ID for the browser" } };
    response
      .writeHead(outcome.result ? 200 : 400, { "content-type": "application/json", "mcp-session-id": "s" })
      .end(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
  });
  const client = await (await gateway({ s: { url, era: "legacy" } })).connect("legacy");
  expect([(await client.call("s__t")).error.code, calls]).toEqual([1, 1]);
});
