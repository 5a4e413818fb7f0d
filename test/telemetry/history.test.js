// What the history records, by every road.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bridge } from "../support/bridge.js";
import { answerQueued } from "../support/confirmations.js";
import { capabilities } from "../support/elicitation.js";
import { eventually, shareSetup } from "../support/setup.js";
import { ERAS, fixture, gateway, modeOf, readText, scratch, workspace } from "../support/world.js";

const SECRET = "long-s3cret-value";
const FETCHED = "fr0m-a-command";
const callsOf = async (bay, query = "") => (await bay.api("get", `/api/calls?${query}`)).body.calls;
const toolError = (text) => ({ result: JSON.stringify({ content: [{ type: "text", text }], isError: true }) });
const filesOf = ({ home }) => readdirSync(join(home, "state/history")).map((name) => join(home, "state/history", name));

describe("a running gateway", () => {
  shareSetup(async () => {
    const shared = { scope: "shared", env: { KEY: SECRET } };
    const extra = { resources: [{ uri: "own://s", name: "own" }] };
    const bay = await gateway(
      {
        s: fixture({ extra }, { ...shared, excludeTools: ["seen"] }),
        hasty: fixture({}, { ...shared, timeout: "50ms" }),
        vault: fixture(
          {},
          { scope: "shared", env: { KEY: "${FETCHED}", MORE: `${SECRET}-and-its-tail` }, confirm: ["raw"] },
        ),
        off: fixture({}, { disabled: true }),
      },
      { secrets: { FETCHED: ["echo", FETCHED] } },
    );
    let sessions = 0;
    /** The records of what `act` does as a new client in a session of its own, once there are any. */
    async function recordsOf(era, act, query, options) {
      const session = `t${++sessions}`;
      await act(await bay.connect(era, { query: { session, ...query }, name: "agent-x", ...options }), session);
      return eventually(async () => {
        const calls = await callsOf(bay, `sessionId=${session}`);
        expect(calls).not.toEqual([]);
        return calls;
      });
    }
    return { bay, recordsOf };
  });

  test.for(ERAS)("records who called what in the %s era, and no arguments", async (era, { recordsOf }) => {
    const here = workspace();
    expect(await recordsOf(era, (client) => client.call("s__echo", { a: "private" }), { workspace: here })).toEqual([
      {
        id: expect.stringMatching(/^\w{10}$/),
        time: expect.stringMatching(/Z$/),
        sessionId: expect.any(String),
        client: "agent-x",
        workspace: here,
        token: "agent",
        server: "s",
        method: "tools/call",
        tool: "echo",
        sent: true,
        ms: expect.any(Number),
        requestBytes: expect.toSatisfy((bytes) => bytes > 40),
        resultBytes: expect.toSatisfy((bytes) => bytes > 100),
        outcome: "ok",
      },
    ]);
  });

  const refused = (outcome, more) => ({ outcome, sent: false, ...more });
  const hidden = refused("hidden", { server: "s", tool: "seen", error: expect.stringContaining("excludeTools") });
  const OUTCOMES = [
    ["a tool error", "s__raw", toolError("no such row"), { outcome: "tool_error", error: "no such row", sent: true }],
    ["a server's error", "s__fail", { code: 1, message: "broken" }, { outcome: "upstream_error", error: "broken" }],
    ["a hidden tool", "s__seen", {}, hidden],
    ["a tool of a server that is off", "off__echo", {}, refused("hidden", { server: "off", tool: "off__echo" })],
    ["an unknown tool", "s__none", {}, refused("unknown_tool", { server: "s", tool: "s__none" })],
    ["the status tool", "patchbay__status", {}, { outcome: "ok", tool: "patchbay__status" }],
  ];

  describe.for([
    ...ERAS.map((era) => [era, era, (client, name, given) => client.call(name, given)]),
    ["search mode", "modern", (client, name, given) => client.call("patchbay__call", { name, arguments: given })],
    ["REST", "modern", (_, name, given, bay, sessionId) => bay.post("call", { sessionId, name, arguments: given })],
  ])("by the road %s", ([, era, call]) => {
    test.for(OUTCOMES)("records %s once", async ([, name, given, record], { bay, recordsOf }) => {
      const act = async (client, session) => {
        await client.tools();
        await call(client, name, given, bay, session);
      };
      expect(await recordsOf(era, act)).toMatchObject([record]);
    });
  });

  test.for([
    ["prompts/get", { name: "s__greet" }, { server: "s", name: "greet", outcome: "ok" }],
    ["prompts/get", { name: "none" }, { name: "none", outcome: "unknown_prompt" }],
    ["resources/read", { uri: "own://s" }, { server: "s", name: "own://s", outcome: "ok" }],
    ["resources/read", { uri: `x://y/${SECRET}` }, { name: "x://y/***", outcome: "unknown_resource" }],
    ["tools/call", { name: 5 }, { outcome: "invalid_params" }],
    ["tools/call", { name: "s__echo", arguments: "text" }, refused("invalid_params", { tool: "echo" })],
    [
      "tools/call",
      { name: "patchbay__call", arguments: { name: "s__echo", arguments: 1 } },
      refused("invalid_params", { tool: "echo", viaSearch: true }),
    ],
    ["tools/call", { name: "hasty__hold" }, { outcome: "timeout", sent: true }],
  ])("records %s with %j", async ([method, params, record], { recordsOf }) => {
    expect(await recordsOf("legacy", (client) => client.request(method, params))).toMatchObject([
      { method, ...record },
    ]);
  });

  test.for(ERAS)("records a call that a %s client cancels", async (era, { bay, recordsOf }) => {
    const act = async (client) => {
      const call = client.begin("s__hold");
      await bay.post("call", { name: "s__holding", arguments: { count: 1 } });
      await call.cancel();
    };
    expect(await recordsOf(era, act)).toMatchObject([{ tool: "hold", outcome: "cancelled", sent: true }]);
  });

  test("has a call that failed with large arguments as soon as its client has the error", async ({ bay }) => {
    const client = await bay.connect("modern", { query: { session: "large" } });
    await client.call("s__nothing", { rows: Array(300_000).fill({ city: "Paris" }) });
    expect(await callsOf(bay, "sessionId=large")).toMatchObject([{ outcome: "unknown_tool" }]);
  });

  test("records a call through the bridge", async ({ bay }) => {
    const cwd = scratch();
    await (await bridge(bay.home, "legacy", { cwd })).call("s__echo");
    expect((await callsOf(bay)).filter((call) => call.workspace === cwd)).toMatchObject([
      { client: "t", tool: "echo" },
    ]);
  });

  test.for([
    ["an entry's secret at the cut", { text: `${"x".repeat(290)}${SECRET} and more text` }, /^x{290}\*\*\* and m…$/],
    ["another entry's secret", { text: `cat: ${SECRET}-and-its-tail` }, /^cat: \*\*\*$/],
    ["a token of the gateway", { text: `sh: pbr_${"0f".repeat(24)} not found` }, /^sh: \*\*\* not found$/],
    ["a bearer token", { text: "sent Bearer abc.def" }, /^sent Bearer \*\*\*$/],
    ["an echoed password", { text: "hunter2 is wrong for bob", password: "hunter2" }, /^\*\*\* is wrong for bob$/],
    [
      "a password among large arguments",
      { text: "hunter2 is wrong", before: "x".repeat(1e6), password: "hunter2", after: "x".repeat(1e6) },
      /^\*\*\* is wrong$/,
    ],
    ["a secret in a long text", { text: `"${SECRET}"${"\n".repeat(600_000)}` }, /^"\*\*\*"\n{294}…$/],
    ["a long echoed key", { text: `bad: ${"k9".repeat(4000)}`, apiKey: "k9".repeat(4000) }, /^bad: \*\*\*$/],
  ])("masks %s in an error", async ([, { text, ...more }, expected], { recordsOf }) => {
    const [{ error }] = await recordsOf("modern", (client) => client.call("s__raw", { ...toolError(text), ...more }));
    expect(error).toMatch(expected);
  });

  test.for(["vault", "s"])("masks a command's secret in an error of the server %s", async (server, { recordsOf }) => {
    const act = async (client) => {
      await client.call("vault__echo");
      await client.call(`${server}__fail`, { code: 1, message: `bad ${FETCHED}` });
    };
    expect((await recordsOf("modern", act)).at(-1)).toMatchObject({ error: "bad ***" });
  });

  test.for([
    [true, { outcome: "ok", sent: true }],
    [false, refused("denied")],
  ])("records a queued call once, when `allow` is %s", async ([allow, record], { bay, recordsOf }) => {
    const act = (client) =>
      Promise.all([client.call("vault__raw", { result: '{"content":[]}' }), answerQueued(bay, { allow })]);
    expect(await recordsOf("modern", act)).toMatchObject([{ tool: "raw", ...record }]);
  });

  describe.for(ERAS)("in the %s era", (era) => {
    test.for([
      ["accept", { outcome: "ok", sent: true }],
      ["decline", refused("denied")],
      ["cancel", refused("unconfirmed")],
    ])("records a call once whose user answers %s", async ([action, record], { recordsOf }) => {
      const act = (client) => client.call("vault__raw", { result: '{"content":[]}' });
      expect(await recordsOf(era, act, {}, { capabilities, answer: () => ({ action }) })).toMatchObject([record]);
    });

    test("records a restricted token's name, and what it hides", async ({ bay }) => {
      const name = `ci-${era}`;
      const { token } = (await bay.post("tokens", { name, tools: ["s__echo"] })).body;
      const client = await bay.connect(era, { token });
      await client.call("s__echo");
      await client.call("s__whoami");
      expect((await callsOf(bay, "limit=1000")).filter((call) => call.token === name)).toMatchObject([
        { tool: "echo", outcome: "ok" },
        refused("hidden", { tool: "whoami", error: expect.stringContaining("token") }),
      ]);
    });
  });

  test("shows the history to no token but the admin's", async ({ bay }) => {
    const { token } = (await bay.post("tokens", { name: "reader" })).body;
    const asked = ["/api/calls", "/api/calls/0000000001", "/api/usage"].flatMap((path) =>
      [token, bay.tokens.agent].map((each) => bay.api("get", path).auth(each, { type: "bearer" })),
    );
    for (const { status } of await Promise.all(asked)) expect(status).toBeOneOf([401, 403]);
  });

  test("bounds a name of any length", async ({ recordsOf }) => {
    const [record] = await recordsOf("legacy", (client) => client.call("n\n".repeat(100_000)));
    expect(JSON.stringify(record).length).toBeLessThan(1200);
  });

  test("counts no unknown or refused call in the metrics", async ({ bay, recordsOf }) => {
    const counts = async () => (await bay.api("get", "/metrics")).text.match(/^patchbay_call(?:s|_errors)_total.*/gm);
    const before = await counts();
    await recordsOf("modern", (client) => Promise.all([client.call("s__seen"), client.call("none")]));
    expect(await counts()).toEqual(before);
  });

  test("gives a valid cursor before the first possible id", async ({ bay }) => {
    const { body } = await bay.api("get", "/api/calls?before=0000000000");
    expect(body).toMatchObject({ calls: [], cursor: "0000000000" });
  });

  test.for([
    ["/api/calls?since=yesterday", 400],
    ["/api/calls?limit=0", 400],
    ["/api/calls?after=x", 400],
    ["/api/calls/0000000001", 404],
    ["/api/calls/..%2Fusage", 404],
  ])("refuses %s", async ([path, status], { bay }) => {
    expect(await bay.api("get", path)).toMatchObject({ status });
  });
});

describe("after a restart", () => {
  shareSetup(async () => {
    const first = await gateway({ s: fixture({}, { scope: "shared" }) }, { drainTimeout: "20ms" });
    await first.post("call", { name: "s__echo", arguments: { a: "private" } });
    await first.post("call", { name: "s__fail", arguments: { code: 1, message: "no" } });
    const before = await callsOf(first);
    const client = await first.connect("legacy", { query: { session: "late" } });
    await client.tools();
    const held = client.call("s__hold").catch(() => {});
    await client.ask("s__holding", { count: 1 });
    await first.close();
    await held;
    return { bay: await gateway(undefined, { home: first.home }), before };
  });

  test("the records are as they were", async ({ bay, before }) => {
    expect((await callsOf(bay)).slice(0, 2)).toEqual(before);
  });

  test("an id leads to its record", async ({ bay, before }) => {
    expect((await bay.api("get", `/api/calls/${before[1].id}`)).body).toEqual(before[1]);
  });

  test.for([
    ["failed=true", ["fail", "hold"]],
    ["failed=false&server=s&since=1h", ["echo", "holding"]],
    ["sessionId=late&limit=1", ["hold"]],
    ["server=other", []],
    ["since=2999-01-01", []],
  ])("%s finds %j", async ([query, tools], { bay }) => {
    expect((await callsOf(bay, query)).map(({ tool }) => tool)).toEqual(tools);
  });

  test("the files are private, have a format version, and hold no arguments", ({ bay }) => {
    expect(filesOf(bay).map((file) => ({ mode: modeOf(file), text: readText(file) }))).toEqual(
      Array.from({ length: 2 }, () => ({ mode: "600", text: expect.stringMatching(/^\{"version":1(?![^]*private)/) })),
    );
  });
});

test("arguments and results are kept when asked for: masked, with their digits, and bounded", async () => {
  const bay = await gateway(
    { s: fixture({}, { env: { KEY: SECRET } }) },
    { historyArguments: true, historyResults: true },
  );
  await bay.api("post", "/api/call").type("json").send(`{"name":"s__echo","arguments":{"n":\n1.50,"é":"${SECRET}"}}`);
  await bay.post("call", { name: "s__echo", arguments: { text: SECRET.repeat(10_000) } });
  const { text, body } = await bay.api("get", "/api/calls");
  expect(body.calls).toMatchObject([
    { arguments: { é: "***" }, result: { content: [{ type: "text" }] } },
    { arguments: expect.stringMatching(/^\{"text":"\*{4086}…$/) },
  ]);
  expect(text).toContain("1.50");
  expect(text).not.toContain("s3cret");
});

test("with the history off nothing is stored, and the audit log goes on", async () => {
  const auditLog = join(scratch(), "audit");
  const bay = await gateway({ s: fixture() }, { history: false, auditLog });
  await bay.post("call", { name: "s__echo" });
  const { body } = await bay.api("get", "/api/calls");
  await bay.close();
  expect(body).toMatchObject({ calls: [], warnings: [expect.stringContaining("off")] });
  expect(readdirSync(join(bay.home, "state"))).not.toContain("history");
  expect(JSON.parse(readText(auditLog))).toMatchObject({ type: "call", tool: "echo" });
});
