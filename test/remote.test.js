// Connections to remote servers that break, forget, throttle and redirect.
import { expect, test } from "vitest";
import { inTurn, resultOf, scripted, STREAM } from "./fixtures/scripted.js";
import { gateway, listen } from "./support/world.js";

async function mounted(script, fields) {
  const server = scripted(script);
  const bay = await gateway({ s: { url: `${await listen(server.handler)}/mcp`, ...fields } });
  const client = await bay.connect("legacy");
  await client.tools();
  return { ...server, bay, client, failure: async () => (await client.call("s__work")).error.message };
}

const status = (code, headers, body) => (response) => response.writeHead(code, headers).end(body);
const broken = (events) => (response) => (
  response.writeHead(200, STREAM).write(events, () => response.destroy()),
  true
);
const JSON_TYPE = { "content-type": "application/json" };
const notFound =
  (message) =>
  (response, { id }) =>
    status(404, JSON_TYPE, JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32602, message } }))(response);

test("calls share their connections", async () => {
  const { client, seen } = await mounted();
  for (let round = 0; round < 20; round++) await client.ask("s__work");
  expect(new Set(seen("tools/call").map(({ request }) => request.socket)).size).toBeLessThan(4);
});

test.for([
  ["a closed connection", (response) => response.destroy(), "may have run"],
  ["a stream that breaks without an event id", broken(": wait\n\n"), "may have run"],
  ["a stream that cannot be resumed", broken("id: 1\ndata:\n\n"), "may have run"],
  ["a 404 under the call's id", notFound("customer 7 not found"), "customer 7"],
  ["HTTP 301", status(301, { location: "/done" }), "may have run"],
  ["HTTP 302", status(302, { location: "/done" }), "may have run"],
  ["HTTP 500", status(500), "HTTP 500"],
  ["HTTP 503", status(503, { "retry-after": "0" }), "HTTP 503"],
  ["HTTP 403", status(403, JSON_TYPE, '{"error":"no"}'), "HTTP 403"],
  [
    "an error about some other session",
    (response, { id }) =>
      status(
        400,
        JSON_TYPE,
        JSON.stringify({ id, error: { code: 1, message: "the browser session crashed" } }),
      )(response),
    "session crashed",
  ],
])("after %s a call is not sent again, and the next one works", async ([, fail, words]) => {
  const { client, seen, failure } = await mounted({ "tools/call": inTurn(fail) });
  expect(await failure()).toContain(words);
  expect(seen("tools/call")).toHaveLength(1);
  expect(await client.ask("s__work")).toBe("ok");
});

test("a call's stream is resumed from its last event, through an outage", async () => {
  const { script, client, seen } = await mounted();
  script["tools/call"] = (response, message) => {
    script.GET = inTurn(
      broken("id: b\ndata:\n\n"),
      status(502),
      status(200, STREAM, `data: ${resultOf(message, "late")}\n\n`),
    );
    return broken("id: a\nretry: 10\ndata:\n\n")(response);
  };
  expect(await client.ask("s__work")).toBe("late");
  expect(seen("GET").map(({ request }) => request.headers["last-event-id"])).toEqual([undefined, "a", "b", "b"]);
  expect(seen("tools/call")).toHaveLength(1);
});

test("the stream of notices reopens after a refusal and a break, and renews a session that is gone", async () => {
  let stream;
  const hold = (response) => ((stream = response.writeHead(200, STREAM)).write("id: 7\ndata:\n\n"), true);
  const { client, seen, sessions } = await mounted(
    { GET: inTurn(status(429, { "retry-after": "0.01" }), hold, () => {}, hold) },
    { eager: true },
  );
  await client.listen();
  await expect.poll(() => stream).toBeDefined();
  sessions.clear();
  const first = stream.end();
  await expect.poll(() => stream !== first).toBe(true);
  expect(seen("initialize")).toHaveLength(2);
  expect(seen("GET").map(({ request }) => request.headers["last-event-id"])).toEqual([
    undefined,
    undefined,
    "7",
    undefined,
  ]);
  const notice = client.next("notifications/tools/list_changed");
  stream.write('data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n');
  await notice;
});

test("a session that is refused with 400 is renewed too, and a second refusal is final", async () => {
  const { script, client, seen, failure } = await mounted();
  script["tools/call"] = inTurn(status(400, {}, "Bad Request: No valid session ID provided"));
  expect(await client.ask("s__work")).toBe("ok");
  script["tools/call"] = status(404);
  expect(await failure()).toContain("HTTP 404");
  expect([seen("initialize").length, seen("tools/call").length]).toEqual([3, 4]);
});

test("a renewal that fails is named, and a later call starts over", async () => {
  const { script, sessions, client, failure } = await mounted();
  sessions.clear();
  script.initialize = inTurn((response, { id }) =>
    status(200, JSON_TYPE, JSON.stringify({ id, error: { code: 1, message: "warming up" } }))(response),
  );
  expect(await failure()).toContain("warming up");
  expect(await client.ask("s__work")).toBe("ok");
});

test("a throttled call is sent again once its pause is over, but not for ever", async () => {
  const { script, client, seen, failure } = await mounted();
  let until;
  const throttle = (response) => ((until = Date.now() + 300), status(429, { "retry-after": "0.3" })(response));
  script["tools/call"] = inTurn(throttle, (response) => Date.now() < until && status(500)(response));
  expect(await client.ask("s__work")).toBe("ok");
  script["tools/call"] = status(429, { "retry-after": "0.01" });
  expect(await failure()).toContain("HTTP 429");
  expect(seen("tools/call")).toHaveLength(6);
});

test.for(["120", new Date(Date.now() + 3_600_000).toUTCString()])(
  "a long pause is reported, and holds across a restart of the server",
  async (value) => {
    const { bay, seen, failure } = await mounted({ "tools/call": status(429, { "retry-after": value }) });
    expect(await failure()).toMatch(/try again in \d+ s/);
    await bay.post("restart", { server: "s" });
    expect(await failure()).toMatch(/try again in \d+ s/);
    expect([seen("initialize").length, seen("tools/call").length]).toEqual([1, 1]);
  },
);

test("a call that is cancelled before it is sent again stays unsent", async () => {
  const { script, client, seen } = await mounted();
  const held = new Promise((resolve) => (script["tools/call"] = inTurn((response) => (resolve(response), true))));
  const call = client.begin("s__work");
  const response = await held;
  await call.cancel();
  await expect.poll(() => seen("notifications/cancelled")).toHaveLength(1);
  status(429, { "retry-after": "0.01" })(response);
  script["tools/call"] = inTurn(status(429, { "retry-after": "0.2" }));
  await client.ask("s__work");
  expect(seen("tools/call")).toHaveLength(3);
});

test("a redirect is followed within the origin alone", async () => {
  const other = scripted();
  const elsewhere = await listen(other.handler);
  const { script, client, seen, failure } = await mounted({}, { headers: { "X-Key": "for-one-origin" } });
  script["tools/call"] = inTurn(status(307, { location: "/moved" }), () => {}, status(307, { location: elsewhere }));
  expect(await client.ask("s__work")).toBe("ok");
  expect(seen("tools/call")[1].request).toMatchObject({ url: "/moved", headers: { "x-key": "for-one-origin" } });
  expect(await failure()).toContain("another origin");
  expect(other.seen("tools/call")).toEqual([]);
  script["tools/call"] = status(308, { location: "/mcp" });
  expect(await failure()).toContain("in a loop");
});

test.for(["sse", undefined])("an endpoint event cannot name another origin (type %s)", async (type) => {
  const other = scripted();
  const elsewhere = await listen(other.handler);
  const url = await listen(({ method }, response) =>
    method === "GET"
      ? response.writeHead(200, STREAM).write(`event: endpoint\ndata: ${elsewhere}/messages\n\n`)
      : response.writeHead(405).end(),
  );
  const bay = await gateway({ s: { url, type } });
  await expect.poll(async () => (await bay.server("s")).error).toContain("another origin");
  expect(other.seen("initialize")).toEqual([]);
});

test.for(["sse", undefined])("an HTTP+SSE server can want a login (type %s)", async (type) => {
  const url = await listen(({ method }, response) => response.writeHead(method === "GET" ? 401 : 405).end());
  const bay = await gateway({ s: { url, type } });
  await expect.poll(async () => (await bay.server("s")).status).toBe("needs_login");
});

test("a 404 under the call's id that names the session renews it", async () => {
  const { client, seen } = await mounted({ "tools/call": inTurn(notFound("Session not found")) });
  expect(await client.ask("s__work")).toBe("ok");
  expect(seen("initialize")).toHaveLength(2);
});

test("a renewal that the server leaves hanging ends, and a later call starts over", async () => {
  const { script, sessions, client, failure } = await mounted({}, { startTimeout: "1s" });
  await client.ask("s__work");
  sessions.clear();
  script["notifications/initialized"] = inTurn(() => true);
  expect(await failure()).toContain("startTimeout");
  expect(await client.ask("s__work")).toBe("ok");
});

test.for([":\n\n", "id: 7\ndata:\n\n"])("lists are fetched anew after a gap without replay (%j)", async (events) => {
  let stream;
  const GET = (response, _, { headers }) =>
    headers["last-event-id"] ? status(500)(response) : ((stream = response.writeHead(200, STREAM)).write(events), true);
  const { script, client } = await mounted({ GET }, { eager: true });
  await client.listen();
  await client.ask("s__work");
  const result = { tools: [{ name: "fresh", inputSchema: { type: "object" } }] };
  script["tools/list"] = (response, { id }) => status(200, JSON_TYPE, JSON.stringify({ id, result }))(response);
  stream.end();
  await client.toolsOnceChanged((tools) => tools.includes("s__fresh"));
});
