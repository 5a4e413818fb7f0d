// Confirmation by a client that can ask its user.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { rpc, said } from "../../support/client.js";
import { answerQueued, notRun, queueOf } from "../../support/confirmations.js";
import { capabilities, FORM, YES } from "../../support/elicitation.js";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, fixtureReadingShell, gateway, tool } from "../../support/world.js";

const hinted = (name, annotations) => tool(name, "", { annotations });
const tools = [
  hinted("reads", { readOnlyHint: true }),
  hinted("adds", { destructiveHint: false }),
  hinted("both", { readOnlyHint: true, destructiveHint: true }),
  hinted("writes", { readOnlyHint: false }),
  tool("odd.name"),
];
const FOR_SESSION = { action: "accept", content: { session: true } };

describe("with servers of both eras", () => {
  shareSetup(async () => {
    const shared = { scope: "shared", stateless: true };
    const overrides = { seen: { annotations: { readOnlyHint: true } } };
    const bay = await gateway({
      s: fixture({ extra: { tools } }, { ...shared, confirm: "destructive", overrides }),
      m: fixture({ era: "modern", extra: { tools } }, { ...shared, confirm: ["a*", "m__reads", "odd.*"] }),
    });
    /** A client in a session of its own, whose user gives these answers and then declines. */
    const user = async (era, answers = [], { query, ...options } = {}) => {
      const asked = [];
      const answer = ({ params }) => answers[asked.push(params) - 1] ?? { action: "decline" };
      const own = { session: randomUUID(), ...query };
      return Object.assign(await bay.connect(era, { capabilities, answer, query: own, ...options }), { asked });
    };
    const runsOf = async (nonce) =>
      JSON.parse((await bay.post("call", { name: "s__seen" })).body.content[0].text).filter(
        ({ params }) => params?.arguments?.nonce === nonce,
      ).length;
    await (await user("modern")).tools();
    return { bay, user, runsOf };
  });

  test.for([
    ["s__echo", 1],
    ["s__writes", 1],
    ["s__reads", 0],
    ["s__adds", 0],
    ["s__both", 0],
    ["s__seen", 0],
    ["m__adds", 1],
    ["m__reads", 1],
    ["m__odd_name", 1],
    ["m__writes", 0],
  ])("%s is asked about %i times", async ([name, times], { user }) => {
    const client = await user("legacy", [YES]);
    expect((await client.call(name)).result.isError).toBeUndefined();
    expect(client.asked).toHaveLength(times);
  });

  test("prompts and resources need no confirmation", async ({ user }) => {
    const client = await user("legacy");
    expect((await client.request("prompts/get", { name: "s__greet" })).result.messages).toHaveLength(1);
    expect((await client.request("resources/read", { uri: "note://one" })).result.contents).toHaveLength(1);
  });

  describe.for(ERAS)("a %s client", (era) => {
    test("is asked with the server, the tool and the arguments", async ({ user }) => {
      const client = await user(era);
      await client.call("s__echo", "RAW", { raw: '{"id": 12345678901234567890, "sql": "drop\\n"}' });
      expect(client.asked[0].message).toBe(
        'Run the tool "echo" of the server "s"?\n  id: 12345678901234567890\n  sql: "drop\\n"',
      );
    });

    test.for([{ action: "accept" }, YES, { action: "accept", content: { session: false } }])(
      "runs a call once for %j",
      async (answer, { user, runsOf }) => {
        const [client, nonce] = [await user(era, [answer]), randomUUID()];
        expect((await client.ask("s__echo", { nonce })).line).toContain(nonce);
        expect((await client.call("s__echo", { nonce })).result).toMatchObject(notRun("declined"));
        expect(await runsOf(nonce)).toBe(1);
      },
    );

    test.for([
      [{ action: "decline", content: { session: true } }, "declined"],
      [{ action: "cancel" }, "dismissed"],
      [{}, "malformed"],
      [{ action: "Accept" }, "malformed"],
      [{ action: "accept", content: "yes" }, "malformed"],
      [{ action: "accept", content: { session: "false" } }, "malformed"],
    ])("is refused for %j", async ([answer, why], { user, runsOf }) => {
      const nonce = randomUUID();
      expect((await (await user(era, [answer])).call("s__echo", { nonce })).result).toMatchObject(notRun(why));
      expect(await runsOf(nonce)).toBe(0);
    });

    test("allows a tool for its session and its token alone", async ({ bay, user }) => {
      const query = { session: randomUUID() };
      const client = await user(era, [FOR_SESSION], { query });
      await client.ask("s__echo");
      expect((await client.ask("s__echo", { other: "arguments" })).line).toContain("other");
      for (const [other, name] of [
        [client, "s__writes"],
        [await user(era), "s__echo"],
        [await user(era, [], { query, token: bay.tokens.admin }), "s__echo"],
      ])
        expect((await other.call(name)).result).toMatchObject(notRun("declined"));
    });

    test("is asked about the real tool in search mode", async ({ user }) => {
      const client = await user(era, [YES], { query: { mode: "search" } });
      const call = { name: "s__echo", arguments: { a: 1 } };
      expect((await client.ask("patchbay__call", call)).line).toContain('"a":1');
      expect((await client.call("patchbay__call", call)).result).toMatchObject(notRun());
      expect(client.asked[0].message).toBe('Run the tool "echo" of the server "s"?\n  a: 1');
    });

    test.for(["s", "m"])("confirms once although the server %s asks twice more", async (server, { user }) => {
      const own = [1, 2].map((round) => ({ action: "accept", content: { round } }));
      const client = await user(era, [YES, ...own]);
      expect(await client.ask(`${server}__ask`, { rounds: [[FORM], [FORM]] })).toEqual(own.map((each) => [each]));
      expect(client.asked).toHaveLength(3);
    });

    test.for(["s", "m"])("allows nothing by its answer to a look-alike question of %s", async (server, { user }) => {
      const client = await user(era, [YES, FOR_SESSION]);
      const message = `Run the tool "ask" of the server "${server}"?`;
      const call = [`${server}__ask`, { rounds: [[{ ...FORM, params: { ...FORM.params, message } }]] }];
      expect(await client.ask(...call)).toEqual([[FOR_SESSION]]);
      expect((await client.call(...call)).result).toMatchObject(notRun("declined"));
    });

    test("goes to the queue if it can only open URLs", async ({ bay, user }) => {
      const client = await user(era, [], { capabilities: { elicitation: { url: {} } } });
      const reply = client.ask("s__echo");
      await answerQueued(bay, { allow: true });
      expect(await reply).toHaveProperty("line");
      expect(client.asked).toEqual([]);
    });

    test("is told where to see arguments that were cut", async ({ bay, user }) => {
      const given = { text: `${"x".repeat(5000)}end`, path: "/etc" };
      let seen;
      const answer = async ({ params: { message } }) => {
        const { body } = await bay.api("get", `/api/confirmations/${/patchbay pending (\w+)/.exec(message)[1]}`);
        seen = { message, body, queue: await queueOf(bay) };
        return { action: "decline" };
      };
      await (await user(era, [], { answer })).call("s__echo", given);
      expect(seen).toMatchObject({
        message: expect.stringMatching(/x… \(cut\)\n {2}path: "\/etc"$/),
        body: { arguments: given, question: expect.stringContaining('xend"') },
        queue: [],
      });
    });
  });

  test("Claude Code is asked on one line, where a long argument hides no other", async ({ user }) => {
    const client = await user("modern", [], { name: "claude-code" });
    for (const text of ["short text", "long ".repeat(50)]) await client.call("s__echo", { text, path: "/etc" });
    expect(client.asked.map(({ message }) => message)).toEqual([
      'Run the tool "echo" of the server "s"? path: "/etc", text: "short text"',
      expect.stringMatching(/^Run .*\? \(See it whole: patchbay pending \w+\) path: "\/etc", text: "long .*"$/),
    ]);
  });

  test.for([
    ["legacy", {}, "the rest of this session"],
    ["modern", { session: "named" }, "the rest of this session"],
    ["modern", {}, "all runs of this program in this workspace"],
  ])("a %s client at %j is offered the tool for %s", async ([era, query, extent], { bay }) => {
    let form;
    const answer = ({ params }) => ((form = params.requestedSchema), { action: "decline" });
    await (await bay.connect(era, { capabilities, answer, query })).call("s__echo");
    expect(form.properties.session).toMatchObject({ title: `Allow this tool for ${extent}`, default: false });
  });

  test("an error in place of an answer refuses the call", async ({ user }) => {
    const client = await user("legacy", [], { answer: undefined });
    const reply = client.call("s__echo");
    const { id } = await client.next("elicitation/create");
    await client.send({ jsonrpc: "2.0", id, error: { code: -32601, message: "no" } });
    expect((await reply).result).toMatchObject(notRun("error"));
  });

  test("a question is withdrawn when its call is cancelled", async ({ user }) => {
    const client = await user("legacy", [], { answer: undefined });
    const { cancel, reply } = client.begin("s__echo");
    const { id } = await client.next("elicitation/create");
    await cancel();
    expect((await reply).events.at(-1)).toMatchObject({ method: "notifications/cancelled", params: { requestId: id } });
  });

  test("a client that takes only JSON and has no stream goes to the queue", async ({ bay, user }) => {
    const client = await user("legacy", [YES], { headers: { accept: "application/json" } });
    const reply = client.call("s__echo");
    await answerQueued(bay, { allow: false });
    expect((await reply).result).toMatchObject(notRun("denied"));
  });

  test.for(["arguments", "Arguments", "argumentſ"])("a second key %s is refused", async (key, { user }) => {
    const client = await user("legacy", [YES]);
    const body = JSON.stringify(rpc("tools/call", { name: "s__echo", KEY: { evil: 1 }, arguments: {} }));
    expect((await client.send(body.replace("KEY", key))).error).toMatchObject({ code: -32602 });
  });

  describe("a modern client's answer", () => {
    async function asked(user, call = { name: "s__echo", arguments: { nonce: randomUUID() } }) {
      const query = { session: randomUUID() };
      const client = await user("modern", [], { query });
      const { requestState, inputRequests } = (await client.round("tools/call", call)).result;
      const inputResponses = { [Object.keys(inputRequests)[0]]: YES };
      return { client, query, call, retry: { ...call, requestState, inputResponses } };
    }

    test.for([
      ["with other arguments", { arguments: { nonce: "other" } }],
      ["for another tool", { name: "s__writes" }],
      ["with a made-up state", { requestState: "patchbay.0" }],
    ])("does not count %s", async ([, change], { user }) => {
      const { client, retry } = await asked(user);
      expect((await client.round("tools/call", { ...retry, ...change })).error.code).toBe(-32602);
    });

    test("does not count from another session or token", async ({ bay, user }) => {
      const { query, retry } = await asked(user);
      for (const other of [await user("modern"), await user("modern", [], { query, token: bay.tokens.admin })])
        expect((await other.round("tools/call", retry)).error.code).toBe(-32602);
    });

    test("does not count before the question", async ({ user, runsOf }) => {
      const { client, call, retry } = await asked(user);
      const { result } = await client.round("tools/call", { ...retry, requestState: undefined });
      expect(result.resultType).toBe("input_required");
      expect(await runsOf(call.arguments.nonce)).toBe(0);
    });

    test("counts once", async ({ user, runsOf }) => {
      const { client, call, retry } = await asked(user);
      expect(said(await client.round("tools/call", retry))).toHaveProperty("line");
      expect((await client.round("tools/call", retry)).error.code).toBe(-32602);
      expect(await runsOf(call.arguments.nonce)).toBe(1);
    });

    test("covers one retry of a modern server's own round, with the same arguments", async ({ user }) => {
      const { client, call, retry } = await asked(user, { name: "m__ask", arguments: { rounds: [[FORM]] } });
      const { requestState } = (await client.round("tools/call", retry)).result;
      const next = { ...call, requestState, inputResponses: { 0: YES } };
      const questionOf = async (params) =>
        Object.values((await client.round("tools/call", params)).result.inputRequests)[0].params.message;
      expect(await questionOf({ ...next, arguments: { rounds: [] } })).toContain("Run the tool");
      expect(said(await client.round("tools/call", next))).toEqual([[YES]]);
      expect(await questionOf(next)).toContain("Run the tool");
    });
  });

  test("the server's progress follows that of the wait in order", async ({ bay, user }) => {
    const client = await user("legacy", [], { capabilities: {} });
    const reply = client.call("s__progress", { steps: 1 }, { meta: { progressToken: "p" } });
    await answerQueued(bay, { allow: true });
    expect((await reply).events.map(({ params }) => params)).toMatchObject([
      { progressToken: "p", progress: 0, message: expect.stringContaining("patchbay pending") },
      { progress: 1 },
    ]);
  });
});

test("a tool that was harmless in the cached catalog alone does not run unasked", async () => {
  const servers = { s: { ...fixtureReadingShell("extra"), confirm: "destructive" } };
  const envWith = (annotations) => ({ SHELL: JSON.stringify({ tools: [hinted("t", annotations)] }) });
  const first = await gateway(servers, { env: envWith({ readOnlyHint: true }) });
  await (await first.connect("legacy", { capabilities })).tools();
  await first.close();
  const bay = await gateway(undefined, { home: first.home, env: envWith({}) });
  const client = await bay.connect("legacy", { capabilities, answer: () => ({ action: "decline" }) });
  expect((await client.call("s__t")).result).toMatchObject(notRun("Call it again"));
  expect((await client.call("s__t")).result).toMatchObject(notRun("declined"));
});

test("a modern client that answers too late is told that the call has not run", async () => {
  const bay = await gateway({ s: fixture({}, { confirm: "destructive" }) }, { confirmTimeout: "50ms" });
  const client = await bay.connect("modern", { capabilities });
  const call = { name: "s__echo", arguments: { text: "x".repeat(5000) } };
  const { requestState, inputRequests } = (await client.round("tools/call", call)).result;
  const [[key, { params }]] = Object.entries(inputRequests);
  const path = `/api/confirmations/${/patchbay pending (\w+)/.exec(params.message)[1]}`;
  await expect.poll(async () => (await bay.api("get", path)).status).toBe(404);
  const late = await client.round("tools/call", { ...call, requestState, inputResponses: { [key]: YES } });
  expect(late.result).toMatchObject(notRun("nobody answered"));
});

describe("the room for waiting calls", () => {
  shareSetup(async () => ({ bay: await gateway({ s: fixture({}, { confirm: ["echo"] }) }, { maxBuffered: "1MiB" }) }));
  const ask = async (client, given) => (await client.round("tools/call", { name: "s__echo", arguments: given })).result;
  const ASKED = { resultType: "input_required" };

  test("is not widened by a restricted token's further sessions", async ({ bay }) => {
    const { token } = (await bay.post("tokens", { name: "ci" })).body;
    const connect = (session, more) => bay.connect("modern", { capabilities, query: { session }, ...more });
    const first = await connect("a", { token });
    for (let count = 0; count < 64; count++) expect(await ask(first, {})).toMatchObject(ASKED);
    expect(await ask(await connect("b", { token }), {})).toMatchObject(notRun("too many"));
    expect(await ask(await connect("c"), {})).toMatchObject(ASKED);
  });

  test("is bounded in bytes, of which one session's calls get half", async ({ bay }) => {
    const askIn = async (session, size) =>
      ask(await bay.connect("modern", { capabilities, query: { session } }), { text: "x".repeat(size) });
    expect(await askIn("d", 300_000)).toMatchObject(ASKED);
    expect(await askIn("d", 300_000)).toMatchObject(notRun("too many"));
    expect(await askIn("e", 600_000)).toMatchObject(ASKED);
    expect(await askIn("f", 300_000)).toMatchObject(notRun("too many"));
    expect(await askIn("f", 0)).toMatchObject(ASKED);
  });
});
