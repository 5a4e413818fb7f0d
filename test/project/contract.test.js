// Every feature, for each client era, upstream era and transport. The client checks each message against the schemas.
import { describe, expect, test } from "vitest";
import { ALL_CAPABILITIES, key, methodsOf, said } from "../support/client.js";
import { checkClientMessage } from "../support/schemas.js";
import { shareSetup } from "../support/setup.js";
import { ERAS, gateway, served, tool } from "../support/world.js";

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
  const shared = { fields: { scope: "shared" } };

  async function pair({ fields, extra = {}, ...options } = {}) {
    const bay = await gateway({ s: await served({ era, via, tag: "S", extra }, fields) });
    return { bay, client: await bay.connect(clientEra, options) };
  }

  describe("lists and reads", () => {
    shareSetup(async () => {
      const { bay, client } = await pair();
      const result = async (method, params) => (await client.request(method, params)).result;
      const complete = (ref) => result("completion/complete", { ref, argument: { name: "x", value: "A" } });
      return {
        bay,
        client,
        handshake: client.greeting?.result ?? (await result("server/discover")),
        tools: await client.tools(),
        prompts: await result("prompts/list"),
        prompt: await result("prompts/get", { name: "s__greet", arguments: { who: "Ada" } }),
        resources: await result("resources/list"),
        templates: await result("resources/templates/list"),
        read: await result("resources/read", { uri: "item://7/data" }),
        promptCompletion: await complete({ type: "ref/prompt", name: "s__greet" }),
        templateCompletion: await complete({ type: "ref/resource", uri: "item://{id}/data" }),
      };
    });

    test("the handshake has the server's instructions", ({ handshake }) => {
      expect(handshake.instructions).toBe("# s\n\nUse S with care.");
    });

    test("the handshake offers tasks in the client's form alone", ({ handshake: { capabilities } }) => {
      const offered = { legacy: "tasks" in capabilities, modern: key("tasks") in (capabilities.extensions ?? {}) };
      expect(offered).toEqual({ legacy: !modernClient, modern: modernClient });
    });

    test("the tool list has every page of the server's", ({ tools }) => {
      expect({ count: tools.length, first: tools[0], last: tools.at(-1) }).toEqual({
        count: 17,
        first: "s__echo",
        last: "s__mirrored",
      });
    });

    test("the listing names the transport", async ({ bay }) => {
      expect((await bay.server("s")).transport).toBe(via === "http" ? "streamable-http" : via);
    });

    test("prompts are listed with the server's prefix", ({ prompts }) => {
      expect(prompts.prompts).toEqual([{ name: "s__greet", arguments: [{ name: "who" }] }]);
    });

    test("a prompt is fetched under its own name", ({ prompt }) => {
      expect(prompt.messages[0].content.text).toBe("greet Ada S");
    });

    test("resources are listed", ({ resources }) => {
      expect(resources.resources).toEqual([{ uri: "note://one", name: "one" }]);
    });

    test("resource templates are listed", ({ templates }) => {
      expect(templates.resourceTemplates[0].uriTemplate).toBe("item://{id}/data");
    });

    test("a resource is read in the form of the client's era", ({ read }) => {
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
    });

    test("a prompt's argument is completed", ({ promptCompletion }) => {
      expect(promptCompletion.completion.values).toEqual(["S greet A"]);
    });

    test("a template's argument is completed", ({ templateCompletion }) => {
      expect(templateCompletion.completion.values).toEqual(["S item://{id}/data A"]);
    });

    test("every message to the server fits the schema of its era", async ({ client }) => {
      const sent = (await client.ask("s__seen")).filter(
        ({ method }) => method !== "server/discover" && (era === "legacy" || method !== "initialize"),
      );
      expect(sent.length).toBeGreaterThan(8);
      for (const message of sent) checkClientMessage(era === "modern" ? "2026-07-28" : "2025-11-25", message);
    });
  });

  describe("a call", () => {
    const odd = '{"z":9007199254740993, "a":1.50,"e":1E+2,"s":"é\\u00e9\\ud83d😀","z":[-0]}';
    const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

    shareSetup(() => pair());

    /** The line that the server gets for a call with unusual JSON, an unknown field and a trace header. */
    async function relayedLine(client) {
      const params = { name: "s__echo", arguments: "RAW", novel: [1] };
      return said(await client.request("tools/call", params, { raw: odd, meta: { traceparent } })).line;
    }

    test("keeps the numbers, unknown fields and key order of its request", async ({ client }) => {
      expect(await relayedLine(client)).toContain(`"name":"echo","arguments":${odd},"novel":[1]`);
    });

    test("has the _meta of the server's era", async ({ client }) => {
      const { _meta } = JSON.parse(await relayedLine(client)).params;
      expect(_meta).toEqual({
        traceparent,
        ...(era === "modern" && {
          [key("protocolVersion")]: "2026-07-28",
          [key("clientCapabilities")]: {},
          ...(!modernClient && { [key("clientInfo")]: { name: "test", version: "1" } }),
        }),
      });
    });

    test("keeps the numbers, unknown fields and key order of its result", async ({ client }) => {
      const members = `"novel":${odd},"content":[{"type":"text", "text":"x","novel":1.50}],"structuredContent":${odd}`;
      const reply = await client.call("s__raw", { result: `{${members}}` }, { id: "an id" });
      expect(reply.text).toContain(`{"jsonrpc":"2.0","id":"an id","result":{${members}`);
    });

    test("is answered as plain JSON if nothing precedes its result", async ({ client }) => {
      const reply = await client.call("s__raw", { result: '{"content":[]}' });
      expect(reply.headers["content-type"]).toBe("application/json");
    });

    /** The line that the server gets for a call that has line breaks and hides a second tool name. */
    async function smuggledLine(client) {
      const params = { Name: "run", first: "RAW", name: "s__echo", NAME: "run" };
      return said(await client.request("tools/call", params, { raw: '1,"name":"run","arguments":{\r\n"a":\n"b\\n"}' }))
        .line;
    }

    test("shows the server only the tool name that was checked", async ({ client }) => {
      expect(await smuggledLine(client)).not.toContain("run");
    });

    test("arrives whole although it has line breaks between tokens", async ({ client }) => {
      expect(JSON.parse(await smuggledLine(client)).params).toMatchObject({ name: "echo", arguments: { a: "b\n" } });
    });

    test.for([7, "seven"])("gets its progress under the client's token %j", async (progressToken, { client }) => {
      const reply = await client.call("s__progress", { steps: 2 }, { meta: { progressToken } });
      expect(paramsOf(reply, "progress")).toEqual([1, 2].map((progress) => ({ progressToken, progress, total: 2 })));
      expect(said(reply)).toBe("done");
    });

    test("gets the server's error unchanged", async ({ client }) => {
      const { error } = await client.call("s__fail", { code: 4001, message: "no", data: { why: 1 } });
      expect(error).toEqual({ code: 4001, message: "no", data: { why: 1 } });
    });

    test("gets the server's error for a missing resource with a code that the client knows", async ({ client }) => {
      const missing = await client.request("resources/read", { uri: "item://missing/data" });
      expect(missing.error).toMatchObject({
        code: modernClient || era === "modern" ? -32602 : -32002,
        data: { uri: "item://missing/data" },
      });
    });

    test("for a URI that no server has gets the error code of the client's era", async ({ client }) => {
      expect((await client.request("resources/read", { uri: "other://x" })).error).toMatchObject({
        code: modernClient ? -32602 : -32002,
        data: { uri: "other://x" },
      });
    });

    if (era === "modern") {
      test.for([-32020, -32022])(
        "gets an internal error for the server's protocol error %i",
        async (code, { client }) => {
          expect((await client.call("s__fail", { code, message: "no" })).error.code).toBe(-32603);
        },
      );

      test("that needs a missing client capability fails in the way of the client's era", async ({ client }) => {
        const data = { requiredCapabilities: { sampling: {} } };
        expect(await client.call("s__fail", { code: -32021, message: "no", data })).toMatchObject(
          modernClient
            ? { status: 400, error: { code: -32021 } }
            : { status: 200, error: { code: -32603, message: expect.stringContaining("sampling") } },
        );
      });
    }

    describe("with parameters mirrored in headers", () => {
      const given = { region: "zürich", count: 42 };
      const headers = {
        "mcp-param-region": "=?base64?esO8cmljaA==?=",
        "mcp-param-count": "42.0",
        "mcp-param-other": "kept",
      };
      const received = async (client) =>
        (await client.ask("s__mirrored", given, modernClient ? { headers } : {})).headers;

      if (era === "modern" && via === "http") {
        test("has its headers generated again for the server", async ({ client }) => {
          expect(await received(client)).toMatchObject({
            "mcp-method": "tools/call",
            "mcp-name": "mirrored",
            "mcp-param-region": headers["mcp-param-region"],
            "mcp-param-count": "42",
          });
        });

        test("keeps a parameter header that the schema does not name", async ({ client }) => {
          expect((await received(client))["mcp-param-other"]).toBe(modernClient ? "kept" : undefined);
        });
      }

      test("does not pass on the client's token", async ({ client }) => {
        expect((await received(client))?.authorization).toBeUndefined();
      });

      if (modernClient) {
        test.for([
          ["mcp-param-count", "43"],
          ["mcp-param-region", undefined],
          ["mcp-name", "mirrored"],
          ["mcp-method", "tools/list"],
        ])("is refused if the header %s is %s", async ([name, value], { client }) => {
          const reply = await client.call("s__mirrored", given, { headers: { ...headers, [name]: value } });
          expect(reply).toMatchObject({ status: 400, error: { code: -32020 } });
        });
      }
    });
  });

  test("a cancelled call is cancelled upstream", async () => {
    const { client } = await pair();
    const { reply, cancel } = client.begin("s__hold");
    await client.ask("s__holding", { count: 1 });
    await cancel();
    expect((await reply).result).toBeUndefined();
    await expect.poll(() => client.ask("s__seen")).toContainEqual({ stopped: expect.anything() });
  });

  describe("when the server changes a list", () => {
    shareSetup(async () => {
      const { client } = await pair();
      await client.tools();
      await client.listen();
      return { client };
    });

    test.for([
      ["tools", tool("new")],
      ["prompts", { name: "new" }],
      ["resources", { name: "new", uri: "note://new" }],
    ])("the client is notified and finds the new item among the %s", async ([kind, item], { client }) => {
      const notification = client.next(`notifications/${kind}/list_changed`);
      await client.ask("s__grow", { kind, item });
      expect((await notification).params?._meta).toEqual(
        modernClient ? { [key("subscriptionId")]: "listen" } : undefined,
      );
      await expect.poll(async () => (await client.request(`${kind}/list`)).result[kind].at(-1).name).toMatch(/new$/);
    });
  });

  describe("when two clients subscribe to a shared server's resource and leave in turn", () => {
    const uri = "note://one";
    const UPDATED = "notifications/resources/updated";

    shareSetup(async () => {
      const { bay, client } = await pair(shared);
      const [second, outsider] = [await bay.connect(clientEra), await bay.connect(clientEra)];
      const [stopFirst, stopSecond] = [await client.listen([uri]), await second.listen([uri]), await outsider.listen()];
      const updates = [client, second].map((each) => each.next("notifications/resources/updated"));
      const upstream = await client.ask("s__touch", { uri, part: "/part" });
      const toBoth = await Promise.all(updates);
      await stopFirst();
      const again = second.next("notifications/resources/updated");
      await client.ask("s__touch", { uri });
      const toSecond = await again;
      await stopSecond();
      return { client, outsider, upstream, toBoth, toSecond };
    });

    test("the server has one subscription", ({ upstream }) => {
      expect(upstream).toEqual([uri]);
    });

    test("both get an update", ({ toBoth }) => {
      expect(toBoth.map(({ params }) => params.uri)).toEqual([`${uri}/part`, `${uri}/part`]);
    });

    test("the second still gets updates after the first has left", ({ toSecond }) => {
      expect(toSecond).toMatchObject({ params: { uri } });
    });

    test("the server's subscription ends after the last has left", async ({ client }) => {
      await expect.poll(() => client.ask("s__touch", { uri })).toEqual([]);
    });

    test("a client that did not subscribe gets no update", async ({ client, outsider }) => {
      await client.ask("s__touch", { uri });
      expect(methodsOf(outsider.heard)).not.toContain(UPDATED);
    });
  });

  test("a shared server's log messages are filtered by each client's own level", async () => {
    const { bay, client } = await pair(shared);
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

  describe("server requests over several rounds", () => {
    shareSetup(async () => {
      const { client } = await pair({ capabilities: ALL_CAPABILITIES, answer, fields: { scope: "session" } });
      const reply = await client.call(
        "s__ask",
        { rounds: [[FORM, SAMPLE], [ROOTS]] },
        { meta: { progressToken: "p" } },
      );
      return { reply };
    });

    test("carry elicitation, sampling and roots", ({ reply }) => {
      expect(said(reply)).toEqual([[answer(FORM), answer(SAMPLE)], [answer(ROOTS)]]);
    });

    // Between a modern client and a modern server, each round is a request of its own.
    if (!modernClient || era === "legacy") {
      test("report rising progress", ({ reply }) => {
        expect(paramsOf(reply, "progress").map(({ progress }) => progress)).toEqual([1, 2]);
      });
    }
  });

  describe("a URL elicitation", () => {
    const params = {
      mode: "url",
      message: "Sign in",
      url: "https://example.com/in",
      ...(era === "legacy" && { elicitationId: "e1" }),
    };

    shareSetup(async () => {
      const asked = [];
      const { client } = await pair({
        capabilities: ALL_CAPABILITIES,
        answer: (question) =>
          question.method === "roots/list" ? answer(question) : asked.push(question.params) && { action: "accept" },
      });
      return { asked, answers: await client.ask("s__ask", { rounds: [[{ method: "elicitation/create", params }]] }) };
    });

    test("reaches the client with its URL", ({ asked }) => {
      expect(asked[0].url).toBe(params.url);
    });

    test("brings the client's answer to the server", ({ answers }) => {
      expect(answers).toEqual([[{ action: "accept" }]]);
    });

    test("has an elicitationId only for a legacy client", ({ asked }) => {
      if (modernClient) expect(asked[0]).not.toHaveProperty("elicitationId");
      else expect(asked[0]).toHaveProperty("elicitationId");
    });
  });

  test.skipIf(modernClient && era === "modern")(
    "a client gets no server request for a capability that it did not declare",
    async () => {
      const { client } = await pair({ answer });
      const reply = await client.call("s__ask", { rounds: [[SAMPLE]] });
      expect(reply.events).toEqual([]);
      expect(reply.text).toMatch(/sampling.*did not declare/);
    },
  );

  if (era === "modern") {
    describe("structured output that is not an object", () => {
      const outputSchema = { type: "array", items: { $ref: "#/$defs/n" }, $defs: { n: { type: "number" } } };

      shareSetup(async () => {
        const { client } = await pair({
          extra: { tools: [{ name: "numbers", inputSchema: { type: "object" }, outputSchema }] },
        });
        const listed = (await client.request("tools/list")).result.tools.at(-1).outputSchema;
        const { result } = await client.call("s__numbers", { result: '{"content":[],"structuredContent":[1.50]}' });
        return { listed, result };
      });

      if (modernClient) {
        test("keeps its schema", ({ listed }) => {
          expect(listed).toEqual(outputSchema);
        });

        test("keeps its value", ({ result }) => {
          expect(result.structuredContent).toEqual([1.5]);
        });
      } else {
        test("has its schema wrapped in an object", ({ listed }) => {
          expect(listed).toEqual({
            type: "object",
            required: ["result"],
            properties: { result: { ...outputSchema, items: { $ref: "#/properties/result/$defs/n" } } },
          });
        });

        test("has its value wrapped in an object", ({ result }) => {
          expect(result).toEqual({ content: [{ type: "text", text: "[1.50]" }], structuredContent: { result: [1.5] } });
        });
      }
    });
  }

  describe("twenty clients of a shared server that use the same request id and progress token", () => {
    shareSetup(async () => {
      const { bay } = await pair(shared);
      const clients = await Promise.all(
        Array.from({ length: 20 }, (_, index) =>
          bay.connect(clientEra, {
            capabilities: { elicitation: {} },
            answer: ({ params }) => ({ action: "accept", content: { asked: params.message, by: index } }),
          }),
        ),
      );
      const runs = await Promise.all(
        clients.map(async (client, index) => {
          const same = { id: 1, meta: { progressToken: 1 } };
          const reply = await client.call("s__progress", { message: `for ${index}`, ms: 5 }, same);
          const [[outcome]] = await client.ask(
            "s__ask",
            { rounds: [[{ ...FORM, params: { ...FORM.params, message: `to ${index}` } }]] },
            same,
          );
          return { reply, outcome };
        }),
      );
      return { runs };
    });

    test("each get only their own progress and result", ({ runs }) => {
      for (const [index, { reply }] of runs.entries()) {
        expect([said(reply), ...paramsOf(reply, "progress").map(({ message }) => message)]).toEqual(
          Array(4).fill(`for ${index}`),
        );
      }
    });

    test("are never asked another client's question", ({ runs }) => {
      for (const [index, { outcome }] of runs.entries()) {
        if (outcome.error) expect(outcome.error.message).toContain('"scope": "session"');
        else expect(outcome.content).toEqual({ asked: `to ${index}`, by: index });
      }
    });

    // Only a legacy server's single shared stream can leave it unclear which call caused a server request.
    if (era === "modern" || via === "http") {
      test("are all asked their own question", ({ runs }) => {
        expect(runs.map(({ outcome }) => outcome).filter(({ error }) => error)).toEqual([]);
      });
    }
  });
});
