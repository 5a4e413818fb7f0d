// Every feature, over client era × upstream era × transport. The client checks each message against the schemas.
import { describe, expect, test } from "vitest";
import { ALL_CAPABILITIES, key, said } from "./support/client.js";
import { checkClientMessage } from "./support/schemas.js";
import { ERAS, gateway, served } from "./support/world.js";

const UPSTREAMS = [
  ["legacy", "stdio"],
  ["legacy", "http"],
  ["legacy", "sse"],
  ["modern", "stdio"],
  ["modern", "http"],
];
const PAIRINGS = ERAS.flatMap((client) => UPSTREAMS.map(([era, via]) => ({ client, era, via })));

const FORM = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: {} } },
};
const SAMPLE = { method: "sampling/createMessage", params: { messages: [], maxTokens: 5 } };
const ROOTS = { method: "roots/list" };
const ANSWERS = {
  "elicitation/create": { action: "accept", content: { name: "Ada" } },
  "sampling/createMessage": { role: "assistant", model: "m", content: { type: "text", text: "hi" } },
  "roots/list": { roots: [{ uri: "file:///nowhere" }] },
};
const answer = ({ method }) => ANSWERS[method];
const paramsOf = (reply, method) =>
  reply.events.filter((event) => event.method === `notifications/${method}`).map(({ params }) => params);

describe.for(PAIRINGS)("$client client, $era server over $via", ({ client: clientEra, era, via }) => {
  const modernClient = clientEra === "modern";

  async function pair({ fields, extra = {}, ...options } = {}) {
    const bay = await gateway({ s: await served({ era, via, tag: "S", extra }, fields) });
    return { bay, client: await bay.connect(clientEra, options) };
  }

  test("greets, lists every page, and serves prompts, resources and completion", async () => {
    const { bay, client } = await pair();
    const { result: greeting } = client.greeting ?? (await client.request("server/discover"));
    expect(greeting.instructions).toBe("# s\n\nUse S with care.");
    expect(greeting.capabilities).not.toHaveProperty("tasks");
    const tools = await client.tools();
    expect([tools.length, tools[0], tools.at(-1)]).toEqual([17, "s__echo", "s__mirrored"]);
    expect((await bay.server("s")).transport).toBe(via === "http" ? "streamable-http" : via);

    const result = async (method, params) => (await client.request(method, params)).result;
    expect((await result("prompts/list")).prompts).toEqual([{ name: "s__greet", arguments: [{ name: "who" }] }]);
    expect(
      (await result("prompts/get", { name: "s__greet", arguments: { who: "Ada" } })).messages[0].content.text,
    ).toBe("greet Ada S");
    expect((await result("resources/list")).resources).toEqual([{ uri: "note://one", name: "one" }]);
    expect((await result("resources/templates/list")).resourceTemplates[0].uriTemplate).toBe("item://{id}/data");
    const read = await result("resources/read", { uri: "item://7/data" });
    const hints = era === "modern" ? { ttlMs: 5, cacheScope: "public" } : { ttlMs: 0, cacheScope: "private" };
    const stamps = {
      resultType: "complete",
      ...hints,
      _meta: { [key("serverInfo")]: { name: "patchbay", version: expect.any(String) } },
    };
    expect(read).toEqual({
      contents: [{ uri: "item://7/data", text: "S item://7/data" }],
      ...(modernClient && stamps),
    });
    const complete = async (ref) =>
      (await result("completion/complete", { ref, argument: { name: "x", value: "A" } })).completion.values;
    expect(await complete({ type: "ref/prompt", name: "s__greet" })).toEqual(["S greet A"]);
    expect(await complete({ type: "ref/resource", uri: "item://{id}/data" })).toEqual(["S item://{id}/data A"]);

    const sent = (await client.ask("s__seen")).filter(
      ({ method }) => method !== "server/discover" && (era === "legacy" || method !== "initialize"),
    );
    expect(sent.length).toBeGreaterThan(8);
    for (const message of sent) checkClientMessage(era === "modern" ? "2026-07-28" : "2025-11-25", message);
  });

  test("carries numbers, unknown fields and key order unchanged, both ways", async () => {
    const { client } = await pair();
    const odd = '{"z":9007199254740993, "a":1.50,"e":1E+2,"s":"é\\u00e9\\ud83d😀","z":[-0]}';
    const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const { line } = said(
      await client.request(
        "tools/call",
        { name: "s__echo", arguments: "RAW", novel: [1] },
        { raw: odd, meta: { traceparent } },
      ),
    );
    expect(line).toContain(`"name":"echo","arguments":${odd},"novel":[1]`);
    const { _meta } = JSON.parse(line).params;
    expect(_meta).toEqual({
      traceparent,
      ...(era === "modern" && {
        [key("protocolVersion")]: "2026-07-28",
        [key("clientCapabilities")]: {},
        ...(!modernClient && { [key("clientInfo")]: { name: "test", version: "1" } }),
      }),
    });

    const members = `"novel":${odd},"content":[{"type":"text", "text":"x","novel":1.50}],"structuredContent":${odd}`;
    const reply = await client.call("s__raw", { result: `{${members}}` }, { id: "an id" });
    expect(reply.text).toContain(`{"jsonrpc":"2.0","id":"an id","result":{${members}`);
    expect(reply.headers["content-type"]).toBe("application/json");
  });

  test("blanks line breaks between tokens, and shows the server only the name that was checked", async () => {
    const { client } = await pair();
    const { line } = said(
      await client.request(
        "tools/call",
        { Name: "run", first: "RAW", name: "s__echo", NAME: "run" },
        { raw: '1,"name":"run","arguments":{\r\n"a":\n"b\\n"}' },
      ),
    );
    expect(line).not.toContain("run");
    expect(JSON.parse(line).params).toMatchObject({ name: "echo", arguments: { a: "b\n" } });
  });

  test("passes progress under the client's own token", async () => {
    const { client } = await pair();
    for (const progressToken of [7, "seven"]) {
      const reply = await client.call("s__progress", { steps: 2 }, { meta: { progressToken } });
      expect(paramsOf(reply, "progress")).toEqual([1, 2].map((progress) => ({ progressToken, progress, total: 2 })));
      expect(said(reply)).toBe("done");
    }
  });

  test("cancels upstream", async () => {
    const { client } = await pair();
    const { reply, cancel } = client.begin("s__hold");
    await client.ask("s__holding", { count: 1 });
    await cancel();
    expect((await reply).result).toBeUndefined();
    await expect.poll(async () => (await client.ask("s__seen")).some((entry) => "stopped" in entry)).toBe(true);
  });

  test("passes on list changes, and has the new list ready", async () => {
    const { client } = await pair();
    await client.tools();
    await client.listen();
    const items = {
      tools: { name: "new", inputSchema: { type: "object" } },
      prompts: { name: "new" },
      resources: { name: "new", uri: "note://new" },
    };
    for (const [kind, item] of Object.entries(items)) {
      const notice = client.next(`notifications/${kind}/list_changed`);
      await client.ask("s__grow", { kind, item });
      expect((await notice).params?._meta).toEqual(modernClient ? { [key("subscriptionId")]: "listen" } : undefined);
      await expect.poll(async () => (await client.request(`${kind}/list`)).result[kind].at(-1).name).toMatch(/new$/);
    }
  });

  test("counts subscriptions, and sends updates to subscribers alone", async () => {
    const { bay, client } = await pair();
    const [second, outsider] = [await bay.connect(clientEra), await bay.connect(clientEra)];
    const uri = "note://one";
    const [stopFirst, stopSecond] = [await client.listen([uri]), await second.listen([uri]), await outsider.listen()];
    const updates = [client, second].map((each) => each.next("notifications/resources/updated"));
    expect(await client.ask("s__touch", { uri, part: "/part" })).toEqual([uri]);
    for (const update of updates) expect((await update).params.uri).toBe(`${uri}/part`);
    await stopFirst();
    const again = second.next("notifications/resources/updated");
    await client.ask("s__touch", { uri });
    await again;
    await stopSecond();
    await expect.poll(() => client.ask("s__touch", { uri })).toEqual([]);
    expect(outsider.heard.map(({ method }) => method)).not.toContain("notifications/resources/updated");
  });

  test("filters log lines by each client's own level", async () => {
    const { bay, client } = await pair();
    const verbose = await bay.connect(clientEra);
    const levelsOf = async (each) =>
      paramsOf(await each.call("s__log", { levels: ["debug", "warning", "error"] }), "message").map(
        ({ level }) => level,
      );
    if (modernClient) expect(await levelsOf(client)).toEqual([]);
    await client.setLevel("error");
    await verbose.setLevel("debug");
    expect(await levelsOf(verbose)).toEqual(["debug", "warning", "error"]);
    expect(await levelsOf(client)).toEqual(["error"]);
  });

  test("carries elicitation, sampling and roots, over several rounds, with rising progress", async () => {
    const { client } = await pair({ capabilities: ALL_CAPABILITIES, answer, fields: { scope: "session" } });
    const reply = await client.call("s__ask", { rounds: [[FORM, SAMPLE], [ROOTS]] }, { meta: { progressToken: "p" } });
    expect(said(reply)).toEqual([[answer(FORM), answer(SAMPLE)], [answer(ROOTS)]]);
    // Between modern peers each round is a request of its own.
    if (!modernClient || era === "legacy")
      expect(paramsOf(reply, "progress").map(({ progress }) => progress)).toEqual([1, 2]);
  });

  test("carries a URL elicitation, with an id only in the legacy era", async () => {
    const asked = [];
    const { client } = await pair({
      capabilities: ALL_CAPABILITIES,
      answer: (question) =>
        question.method === "roots/list" ? answer(question) : asked.push(question.params) && { action: "accept" },
    });
    const params = {
      mode: "url",
      message: "Sign in",
      url: "https://example.com/in",
      ...(era === "legacy" && { elicitationId: "e1" }),
    };
    expect(await client.ask("s__ask", { rounds: [[{ method: "elicitation/create", params }]] })).toEqual([
      [{ action: "accept" }],
    ]);
    expect(asked[0].url).toBe(params.url);
    expect("elicitationId" in asked[0]).toBe(!modernClient);
  });

  test.skipIf(modernClient && era === "modern")("asks no client what it did not declare", async () => {
    const { client } = await pair({ answer });
    const reply = await client.call("s__ask", { rounds: [[SAMPLE]] });
    expect(reply.events).toEqual([]);
    expect(reply.text).toMatch(/sampling.*did not declare/);
  });

  test("translates errors", async () => {
    const { client } = await pair();
    const fail = (code, data) => client.call("s__fail", { code, message: "no", data });
    expect((await fail(4001, { why: 1 })).error).toEqual({ code: 4001, message: "no", data: { why: 1 } });
    const missing = await client.request("resources/read", { uri: "item://missing/data" });
    expect(missing.error).toMatchObject({
      code: modernClient || era === "modern" ? -32602 : -32002,
      data: { uri: "item://missing/data" },
    });
    expect((await client.request("resources/read", { uri: "other://x" })).error).toMatchObject({
      code: modernClient ? -32602 : -32002,
      data: { uri: "other://x" },
    });
    if (era === "legacy") return;
    for (const code of [-32020, -32022]) expect((await fail(code)).error.code).toBe(-32603);
    const lacking = await fail(-32021, { requiredCapabilities: { sampling: {} } });
    expect([lacking.status, lacking.error.code]).toEqual(modernClient ? [400, -32021] : [200, -32603]);
    if (!modernClient) expect(lacking.error.message).toContain("sampling");
  });

  test("checks and regenerates mirrored headers", async () => {
    const { client } = await pair();
    const given = { region: "zürich", count: 42 };
    const headers = {
      "mcp-param-region": "=?base64?esO8cmljaA==?=",
      "mcp-param-count": "42.0",
      "mcp-param-other": "kept",
    };
    const got = (await client.ask("s__mirrored", given, modernClient ? { headers } : {})).headers;
    if (era === "modern" && via === "http") {
      expect(got).toMatchObject({
        "mcp-method": "tools/call",
        "mcp-name": "mirrored",
        "mcp-param-region": headers["mcp-param-region"],
        "mcp-param-count": "42",
      });
      expect(got["mcp-param-other"]).toBe(modernClient ? "kept" : undefined);
    }
    expect(got?.authorization).toBeUndefined();
    for (const wrong of modernClient
      ? [
          { "mcp-param-count": "43" },
          { "mcp-param-region": undefined },
          { "mcp-name": "mirrored" },
          { "mcp-method": "tools/list" },
        ]
      : []) {
      const reply = await client.call("s__mirrored", given, { headers: { ...headers, ...wrong } });
      expect([reply.status, reply.error.code]).toEqual([400, -32020]);
    }
  });

  test.runIf(era === "modern")("wraps non-object structured output for legacy clients", async () => {
    const outputSchema = { type: "array", items: { $ref: "#/$defs/n" }, $defs: { n: { type: "number" } } };
    const { client } = await pair({
      extra: { tools: [{ name: "numbers", inputSchema: { type: "object" }, outputSchema }] },
    });
    const listed = (await client.request("tools/list")).result.tools.at(-1).outputSchema;
    const { result } = await client.call("s__numbers", { result: '{"content":[],"structuredContent":[1.50]}' });
    if (modernClient) return expect([listed, result.structuredContent]).toEqual([outputSchema, [1.5]]);
    expect(listed).toEqual({
      type: "object",
      required: ["result"],
      properties: { result: { ...outputSchema, items: { $ref: "#/properties/result/$defs/n" } } },
    });
    expect(result).toEqual({ content: [{ type: "text", text: "[1.50]" }], structuredContent: { result: [1.5] } });
  });

  test("gives twenty clients with the same ids and tokens only what is theirs", async () => {
    const { bay } = await pair();
    const clients = await Promise.all(
      Array.from({ length: 20 }, (_, index) =>
        bay.connect(clientEra, {
          capabilities: { elicitation: {} },
          answer: ({ params }) => ({ action: "accept", content: { asked: params.message, by: index } }),
        }),
      ),
    );
    const outcomes = await Promise.all(
      clients.map(async (client, index) => {
        const same = { id: 1, meta: { progressToken: 1 } };
        const reply = await client.call("s__progress", { message: `for ${index}`, ms: 5 }, same);
        expect([said(reply), ...paramsOf(reply, "progress").map(({ message }) => message)]).toEqual(
          Array(4).fill(`for ${index}`),
        );
        const [[outcome]] = await client.ask(
          "s__ask",
          { rounds: [[{ ...FORM, params: { ...FORM.params, message: `to ${index}` } }]] },
          same,
        );
        if (outcome.error) expect(outcome.error.message).toContain('"scope": "session"');
        else expect(outcome.content).toEqual({ asked: `to ${index}`, by: index });
        return outcome;
      }),
    );
    // Only on one shared legacy stream can a question's cause be unclear.
    if (era === "modern" || via === "http") expect(outcomes.filter(({ error }) => error)).toEqual([]);
  });
});
