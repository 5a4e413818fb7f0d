// `/mcp?server=NAME` serves one server as itself.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { protectedServer } from "../fixtures/issuer.js";
import { skillFiles, skillServer } from "../fixtures/skills.js";
import { bridge } from "../support/bridge.js";
import { key, lostState, methodsOf, said } from "../support/client.js";
import { logIn } from "../support/login.js";
import { eventually, shareSetup } from "../support/setup.js";
import { taskClient, taskServer } from "../support/tasks.js";
import {
  CLI,
  daemon,
  ERAS,
  firstLine,
  fixture,
  gateway,
  inRepo,
  journal,
  killDaemon,
  listen,
  namesOf,
  patchbay,
  restartDaemon,
  scratch,
  served,
  start,
  tool,
  workspace,
} from "../support/world.js";

const PAIRS = ERAS.flatMap((client) => ERAS.map((server) => ({ client, server })));
const TOOLS_CHANGED = "notifications/tools/list_changed";
const ACME = { extensions: { "com.acme/jobs": { level: 2 } }, experimental: { acme: {} } };
const one = (bay, era, server, { query, ...options } = {}) =>
  bay.connect(era, { query: { server, ...query }, ...options });
const handshake = (client) => client.firstReply("server/discover");
const infoOf = (result) => result.serverInfo ?? result._meta[key("serverInfo")];
const seenBy = async (client, method) => (await client.ask("seen")).filter((each) => each.method === method);

describe.for(PAIRS)("a $client client of a $server server", ({ client: era, server }) => {
  shareSetup(async () => {
    const extra = {
      tools: [tool("look up.v2", "", { title: "Look up" }), tool("patchbay__status", "")],
      capabilities: ACME,
    };
    // `first` has the same URIs, and keeps them in the merged view.
    const bay = await gateway({ first: fixture({ tag: "first" }), s: fixture({ era: server, tag: "s", extra }) });
    // A client of the merged view shares the session, so both servers are mounted.
    const query = { session: "both" };
    const client = await one(bay, era, "s", { query, capabilities: ACME });
    const merged = await bay.connect(era, { query, capabilities: ACME });
    await merged.request("resources/list");
    return { bay, client, merged };
  });

  test("is told the server's own identity, instructions and capabilities", async ({ client }) => {
    const { result } = await handshake(client);
    expect(infoOf(result)).toEqual({ name: "fixture", version: "1" });
    expect(result).toMatchObject({ instructions: "Use s with care.", capabilities: ACME });
  });

  test("lists and calls tools by their own names, with no built-in tool", async ({ client }) => {
    const { tools } = (await client.request("tools/list")).result;
    expect(tools.slice(-2)).toEqual([tool("look up.v2", "", { title: "Look up" }), tool("patchbay__status", "")]);
    for (const name of ["look up.v2", "patchbay__status"])
      expect(JSON.parse((await client.ask(name)).line).params.name).toBe(name);
    for (const name of ["s__echo", "first__echo", "patchbay__search"])
      expect((await client.call(name)).error.message).toBe(`unknown tool "${name}"; list the tools again`);
  });

  test("keeps the server's prompts and URIs, though another server has them too", async ({ client, merged }) => {
    expect(namesOf((await client.request("prompts/list")).result.prompts)).toEqual(["greet"]);
    expect((await client.request("resources/list")).result.resources).toEqual([{ uri: "note://one", name: "one" }]);
    const read = async (reader, uri) => (await reader.request("resources/read", { uri })).result.contents;
    expect(await read(client, "note://one")).toEqual([{ uri: "note://one", text: "s note://one" }]);
    expect(await read(client, "never://listed")).toEqual([{ uri: "never://listed", text: "s never://listed" }]);
    expect(await read(merged, "note://one")).toMatchObject([{ text: "first note://one" }]);
  });

  test("shares the process with the session's other clients", async ({ client, merged }) => {
    expect((await client.ask("whoami")).pid).toBe((await merged.ask("s__whoami")).pid);
  });

  test("has its extensions declared to its server, and to no other", async ({ client, merged }) => {
    const declared = async (caller, prefix) =>
      (await caller.ask(`${prefix}whoami`)).greeting?.capabilities ??
      JSON.parse((await caller.ask(`${prefix}echo`)).line).params._meta[key("clientCapabilities")];
    expect(await declared(client, "")).toMatchObject(ACME);
    const toOther = await declared(merged, "first__");
    expect(toOther.extensions).toBeUndefined();
    expect(toOther.experimental).toEqual(ACME.experimental);
  });

  test("passes an unknown method with its bytes, and records it", async ({ bay, client, merged }) => {
    const raw = '{"n":9007199254740993,"arguments":1.50,"structuredContent":[1],"resultType":"complete"}';
    const { text } = await client.request(
      "acme/raw",
      { result: raw, arguments: "RAW" },
      { raw: "1.50", answers: false },
    );
    expect(text).toContain(era === "legacy" && server === "modern" ? raw.replace(',"resultType":"complete"', "") : raw);
    expect(await seenBy(client, "acme/raw")).toMatchObject([{ params: { arguments: 1.5 } }]);
    const { calls } = (await bay.api("get", "/api/calls")).body;
    expect(calls.find(({ method }) => method === "acme/raw")).toMatchObject({ server: "s", outcome: "ok", sent: true });
    expect((await merged.request("acme/raw", { result: raw })).error.code).toBe(-32601);
  });

  test("relays an unknown method's progress and errors", async ({ client }) => {
    const { events } = await client.request(
      "acme/progress",
      { steps: 2 },
      { meta: { progressToken: "p" }, answers: false },
    );
    expect(events.map(({ params }) => params)).toMatchObject([{ progressToken: "p", progress: 1 }, { progress: 2 }]);
    const error = { code: 7, message: "no", data: { why: 1 } };
    expect((await client.request("acme/fail", error)).error).toEqual(error);
  });

  test("counts an unknown method as running, and cancels it", async ({ bay, client }) => {
    const abort = new AbortController();
    void client.request("acme/hold", {}, { id: "held", signal: abort.signal }).catch(() => {});
    await client.call("holding", { count: 1 });
    await bay.api("delete", "/api/sessions/both").expect(409);
    if (era === "modern") abort.abort();
    else await client.notify("notifications/cancelled", { requestId: "held" });
    await expect.poll(async () => (await client.ask("seen")).some((each) => "stopped" in each)).toBe(true);
  });

  test("passes unknown notifications both ways", async ({ client }) => {
    await client.notify("notifications/acme/hello", { n: 1 });
    await expect.poll(() => seenBy(client, "notifications/acme/hello")).toMatchObject([{ params: { n: 1 } }]);
    const message = { method: "notifications/acme/list_changed", params: { n: 2 } };
    const call = { name: "run", arguments: { code: `context.send(${JSON.stringify(message)})` } };
    expect((await client.request("tools/call", call, { answers: false })).events).toMatchObject([message]);
  });

  test("passes nothing that a server could take for a known method", async ({ client }) => {
    const methods = [
      "Tools/Call",
      "tools/call/",
      "tools.call",
      "tools_call",
      "TASKS/get",
      "tasks/other",
      "Initialize",
      "notifications/cancelled",
    ];
    for (const method of methods) {
      expect((await client.request(method, { name: "echo", mark: "smuggled" })).error?.code, method).toBe(-32601);
      await client.notify(method, { name: "echo", mark: "smuggled" });
    }
    for (const method of ["tools/call", "tool\u017F/call"])
      await client.notify(method, { name: "echo", mark: "smuggled" });
    expect(JSON.stringify(await client.ask("seen"))).not.toContain("smuggled");
  });
});

test.for(ERAS)("a %s client's handshake and lists start no process, and its call starts only its own", async (era) => {
  const [own, other] = [journal(), journal()];
  const servers = { s: fixture({}, { env: own.env }), other: fixture({}, { env: other.env, eager: true }) };
  const first = await gateway(servers);
  await first.api("get", "/api/tools").expect(200);
  await first.close();
  const bay = await gateway(undefined, { home: first.home });
  const before = [own.starts(), other.starts()];
  const client = await one(bay, era, "s");
  expect(infoOf((await handshake(client)).result).name).toBe("fixture");
  expect(await client.tools()).toContain("echo");
  expect([own.starts(), other.starts()]).toEqual(before);
  await client.ask("echo");
  expect([own.starts(), other.starts()]).toEqual([before[0] + 1, before[1]]);
  expect(await bay.sessions()).toMatchObject([{ servers: ["s"] }]);
});

test("a handshake waits for a server that is slower than a list may be", async () => {
  const bay = await gateway({ s: fixture({ delay: 400 }) }, { listTimeout: 20 });
  expect((await one(bay, "legacy", "s")).greeting.result.instructions).toBe("Use this server with care.");
});

test.for(ERAS)("%s clients of two servers in one session hear only their own", async (era) => {
  const bay = await gateway({ a: fixture(), b: fixture() });
  const [a, b] = await Promise.all(["a", "b"].map((name) => one(bay, era, name, { query: { session: "host" } })));
  for (const client of [a, b]) await client.ask("echo");
  await Promise.all([a.listen(), b.listen(["note://one"])]);
  [a.heard.length, b.heard.length] = [0, 0];
  await Promise.all([a.next(TOOLS_CHANGED), a.call("grow", { item: tool("new", "") })]);
  await Promise.all([b.next("notifications/resources/updated"), b.call("touch", { uri: "note://one" })]);
  expect(methodsOf(b.heard)).toEqual(["notifications/resources/updated"]);
  if (era === "modern") return;
  const message = { method: "notifications/message", params: { level: "info", data: "between calls" } };
  await Promise.all([a.next(message.method), a.call("later", { message })]);
  expect(methodsOf(b.heard)).not.toContain(message.method);
});

test("a shared server's unknown message goes to no client while two may have caused it", async () => {
  const bay = await gateway({ s: fixture({}, { scope: "shared" }) });
  const [a, b] = [await one(bay, "legacy", "s"), await one(bay, "legacy", "s")];
  const held = a.request("acme/hold", {}, { answers: false });
  await b.call("holding", { count: 1 });
  const code = 'context.send({ method: "notifications/acme" }); return context.ask({ method: "acme/question" })';
  expect((await b.ask("run", { code })).error.message).toContain("cannot tell which client");
  await b.call("release");
  await held;
  expect([...a.heard, ...b.heard]).toEqual([]);
});

test("a server's unknown request reaches its legacy client, and an unknown method times out", async () => {
  const bay = await gateway({ s: fixture({}, { timeout: "500ms" }) });
  const client = await one(bay, "legacy", "s", { answer: ({ params }) => ({ got: params }) });
  const code = 'return context.ask({ method: "acme/question", params: { n: 1 } })';
  expect(await client.ask("run", { code }, { answers: false })).toEqual({ got: { n: 1 } });
  expect((await client.request("acme/hold")).error.message).toContain("acme/hold timed out");
});

describe("a server that cannot be served", () => {
  shareSetup(async () => {
    const locked = await listen((_, response) => response.writeHead(401, { "www-authenticate": "Bearer" }).end());
    const bay = await gateway({
      s: fixture(),
      off: fixture(),
      disabled: fixture({}, { disabled: true }),
      broken: fixture({ quirk: "crash-at-start" }),
      locked: { url: locked },
    });
    await bay.post("toggle", { server: "off", enabled: false }).expect(200);
    const { token } = (await bay.post("tokens", { name: "ci", tools: ["s__echo"] })).body;
    return { bay, token, folder: workspace({ mine: fixture() }) };
  });
  const WHY = {
    typo: /no server "typo".*there are: s, off/,
    mine: /mine is not available.*run: patchbay trust/,
    off: /switched off; run: patchbay enable off/,
    disabled: /"disabled": true/,
    broken: /broken is not available.*run: patchbay restart broken/,
    locked: /run: patchbay login locked/,
  };

  test.for(Object.keys(WHY))("gives the cause and the fix: %s", async (name, { bay, folder }) => {
    const [legacy, modern] = await Promise.all(
      ERAS.map((era) => one(bay, era, name, { query: { workspace: folder } })),
    );
    const replies = [
      legacy.greeting,
      await handshake(modern),
      await modern.request("tools/list"),
      await modern.call("echo"),
      await modern.request("acme/echo"),
    ];
    for (const { error } of replies) expect(error?.message).toMatch(WHY[name]);
    expect((await bay.sessions()).filter(({ kind }) => kind === "private")).toEqual([]);
  });

  test("is unknown to a token that does not reach it", async ({ bay, token, folder }) => {
    const told = new Set();
    for (const name of Object.keys(WHY)) {
      const { greeting } = await one(bay, "legacy", name, { token, query: { workspace: folder } });
      told.add(greeting.error.message.replace(name, "NAME"));
    }
    expect([...told]).toEqual(['there is no server "NAME" for this client; run: patchbay token list']);
  });

  test.for(["server=", "server=s&server=off", "server=s&mode=search"])("refuses ?%s", async (query, { bay }) => {
    expect((await bay.connect("legacy", { query })).greeting).toMatchObject({
      status: 400,
      error: { message: expect.stringContaining("?server=") },
    });
  });

  test.for([
    [{ tools: "echo,s__raw" }, ["echo", "raw"]],
    [{ tools: "r*", exclude: "run,s__release" }, ["raw"]],
  ])("a filter such as %j takes both kinds of name", async ([query, tools], { bay }) => {
    expect(await (await one(bay, "modern", "s", { query })).tools()).toEqual(tools);
  });
});

test("a token's glob means the tool that it means in the merged view, also without prefixes", async () => {
  const bay = await gateway({ a: fixture({}, { prefix: "" }), b: fixture({}, { prefix: "" }) });
  await bay.api("get", "/api/tools").expect(200);
  const { token } = (await bay.post("tokens", { name: "ci", tools: ["echo"] })).body;
  expect(await (await one(bay, "legacy", "a", { token })).tools()).toEqual(["echo"]);
  expect((await one(bay, "legacy", "b", { token })).greeting.error.message).toContain('no server "b"');
});

test("a pinned server's client is told what waits for approval, and of no extension", async () => {
  const bay = await gateway({ s: fixture({ extra: { capabilities: ACME } }, { pin: true }) });
  const { result } = (await one(bay, "legacy", "s")).greeting;
  expect(result.instructions).toMatch(/^s: it has \d+ new or changed[^]*patchbay approve s[^\n]*$/);
  expect(JSON.stringify(result.capabilities)).not.toContain("acme");
});

test("a client whose root gives the workspace gets that workspace's server", async () => {
  const bay = await gateway({});
  const folder = workspace({ mine: fixture({ tag: "mine" }) });
  await bay.post("trust", { path: folder, trusted: true }).expect(200);
  const answer = () => ({ roots: [{ uri: `file://${folder}` }] });
  const client = await one(bay, "legacy", "mine", { capabilities: { roots: {} }, answer });
  expect(await client.ask("whoami")).toMatchObject({ tag: "mine" });
});

test.for(ERAS)("a %s client follows an edit, a removal and the entry's return", async (era) => {
  const bay = await gateway({ s: fixture({ tag: "old" }) });
  const client = await one(bay, era, "s");
  await client.listen();
  await client.request("acme/echo", {}, { answers: false });
  bay.configure({ s: fixture({ tag: "new", extra: { tools: [tool("added", "")] } }) });
  await client.toolsOnceChanged((tools) => tools.includes("added"));
  expect(lostState(await client.call("whoami"))).toContain("was replaced");
  bay.configure({});
  await client.toolsOnceChanged((tools) => !tools.length);
  expect((await client.call("echo")).error.message).toContain('no server "s"');
  bay.configure({ s: fixture() });
  await client.toolsOnceChanged((tools) => tools.includes("echo"));
});

test("a host's bridges each hold one server, also across a restart of the daemon", async () => {
  const bay = await daemon({
    a: fixture({ tag: "a" }, { stateless: true }),
    b: fixture({ tag: "b", era: "modern" }, { stateless: true }),
  });
  const cwd = scratch();
  const clients = await Promise.all([
    bridge(bay.home, "legacy", { args: ["--server", "a"], cwd }),
    bridge(bay.home, "modern", { args: ["--server", "b"], cwd }),
  ]);
  const tags = () => Promise.all(clients.map(async (client) => (await client.ask("whoami")).tag));
  expect(await tags()).toEqual(["a", "b"]);
  expect((await clients[1].ask("mirrored", { region: "eu" })).line).toContain("eu");
  clients[1].send({ method: "notifications/acme" });
  await expect.poll(() => seenBy(clients[1], "notifications/acme")).toHaveLength(1);
  const run = (...args) => patchbay(bay.home, args, { cwd });
  expect((await run("sessions")).stdout).toMatch(/SERVERS[^]* a\n/);
  expect((await run("refresh")).stdout).toMatch(/^(?=[^]*\n  a +stdio)(?=[^]*\n  b +stdio)/);
  const merged = await bridge(bay.home, "legacy", { args: ["--without", "a,b"], cwd });
  const { pid } = await clients[0].ask("whoami");
  expect(await run("restart", "a")).toMatchObject({ code: 0 });
  expect((await clients[0].ask("whoami")).pid).not.toBe(pid);
  merged.child.stdin.end();

  await killDaemon(bay);
  const next = await restartDaemon(bay);
  await eventually(async () => expect(await tags()).toEqual(["a", "b"]));
  expect(
    (await next.sessions()).flatMap(({ servers }) => servers ?? []).toSorted((x, y) => x.localeCompare(y)),
  ).toEqual(["a", "b"]);
  expect(JSON.parse((await run("headers", "--server", "a")).stdout)["Patchbay-Query"]).toContain("server=a");
});

test.for(ERAS)("a %s client gets apps and skills under their own names and URIs, beside namesakes", async (era) => {
  const app = (tag) => ({
    command: process.execPath,
    args: [inRepo("test/fixtures/apps.js"), tag, "legacy", "always"],
  });
  const skills = async (mark) => ({ url: await listen((await skillServer(skillFiles("refunds", mark))).handler) });
  const bay = await gateway({ a: app("a"), b: app("b"), x: await skills("x"), y: await skills("y") });
  const query = { session: "both" };
  await (await bay.connect(era, { query })).request("skills/list");

  const host = await one(bay, era, "b", { query, capabilities: { extensions: { [key("ui")]: {} } } });
  const { tools } = (await host.request("tools/list")).result;
  expect(tools.find(({ name }) => name === "show")._meta.ui.resourceUri).toBe("ui://board/main");
  expect(await host.ask("refresh")).toMatchObject({ tag: "b", told: true });
  const plain = await one(bay, era, "b", { query });
  expect(await plain.tools()).not.toContain("refresh");
  expect((await plain.call("refresh")).error.message).toContain("unknown tool");

  const reader = await one(bay, era, "y", { query });
  const uri = "skill://refunds/SKILL.md";
  const skill = { uri, frontmatter: { description: "By y" } };
  expect((await handshake(reader)).result.capabilities.extensions).toHaveProperty([key("skills")]);
  expect((await reader.request("skills/list")).result.skills).toMatchObject([skill]);
  expect((await reader.request("skills/get", { uri })).result.skill).toMatchObject(skill);
  expect((await reader.request("resources/read", { uri })).result.contents).toMatchObject([
    { uri, text: expect.stringContaining("By y") },
  ]);
  expect((await reader.request("Skills/List")).error.message).toBe('unknown method "Skills/List"');
});

test("a project's own `connect --server` entry does not hide the server that it stands for", async () => {
  const bay = await gateway({ s: fixture({ tag: "global" }) });
  const folder = workspace({ s: { command: "patchbay", args: ["connect", "--server", "s"] } });
  const client = await one(bay, "modern", "s", { query: { workspace: folder } });
  expect(await client.ask("whoami")).toMatchObject({ tag: "global" });
});

test("with mount names, a client gets the uppermost of namesakes alone", async () => {
  const bay = await gateway({ s: fixture({ tag: "global" }) }, { toolNames: "{mount}__{tool}" });
  const folder = workspace({ s: fixture({ tag: "mine" }) });
  await bay.post("trust", { path: folder, trusted: true }).expect(200);
  const client = await one(bay, "modern", "s", { query: { workspace: folder } });
  expect((await client.tools()).filter((name) => name === "whoami")).toHaveLength(1);
  expect(await client.ask("whoami")).toMatchObject({ tag: "mine" });
});

test("a client that was refused for want of a login is served after it", async () => {
  const bay = await gateway({ s: { url: (await protectedServer()).url } });
  expect((await one(bay, "legacy", "s")).greeting.error.message).toContain("patchbay login s");
  await logIn(bay);
  expect(await (await one(bay, "legacy", "s")).tools()).not.toEqual([]);
});

test("a shared server's message goes to no client while another's notification may have caused it", async () => {
  const bay = await gateway({ s: fixture({}, { scope: "shared" }) });
  const [a, b] = [await one(bay, "legacy", "s"), await one(bay, "legacy", "s", { answer: () => ({}) })];
  const ask = () => b.ask("run", { code: 'return context.ask({ method: "acme/question" })' }, { answers: false });
  await b.notify("notifications/acme/own");
  expect(await ask()).toEqual({});
  await a.notify("notifications/acme/other");
  await expect.poll(() => seenBy(b, "notifications/acme/other")).toHaveLength(1);
  expect((await ask()).error.message).toContain("cannot tell which client");
});

test.for(["stdio", "http"])("a modern client listens for what only its shared %s server knows", async (via) => {
  const bay = await gateway({ s: await served({ era: "modern", via }, { scope: "shared" }) });
  const hears = async (notifications, query) => {
    const client = await one(bay, "modern", "s", { query, capabilities: ACME });
    const { events } = await client.round(
      "subscriptions/listen",
      { notifications },
      { id: "mine", until: () => true, answers: false },
    );
    return Object.assign(client, { acknowledged: events[0].params.notifications });
  };
  const wanted = { toolsListChanged: true, acmeJobs: [1], ResourceSubscriptions: ["note://one"] };
  const [client, other, narrowed] = [await hears(wanted), await hears({}), await hears(wanted, { tools: "echo" })];
  expect(client.acknowledged).toEqual({ toolsListChanged: true, acmeJobs: [1] });
  expect(narrowed.acknowledged).toEqual({ toolsListChanged: true });
  const passed = (await seenBy(other, "subscriptions/listen")).find(({ params }) => params.notifications.acmeJobs);
  expect(passed.params._meta[key("clientCapabilities")].extensions).toEqual(ACME.extensions);
  const method = "notifications/acme/job";
  const code = `context.broadcast("${method}", {}, (filter) => filter.acmeJobs)`;
  const [heard] = await Promise.all([client.next(method), other.call("run", { code })]);
  expect(heard.params).toEqual({ _meta: { [key("subscriptionId")]: "mine" } });
  expect(methodsOf([...other.heard, ...narrowed.heard])).not.toContain(method);
});

test("a stored session's server is not told of an extension that an earlier release kept", async () => {
  const first = await gateway({ s: fixture() });
  const query = { session: "old" };
  await first.connect("legacy", { query });
  await first.close();
  const folder = join(first.home, "state", "sessions");
  for (const file of readdirSync(folder).map((name) => join(folder, name)))
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), offer: JSON.stringify(ACME) }));
  const bay = await gateway(undefined, { home: first.home });
  const { greeting } = await (await bay.connect("legacy", { query })).ask("s__whoami");
  expect(greeting.capabilities).toEqual({ experimental: ACME.experimental });
});

describe.for(["stdio", "http"])("an SDK server of both eras, over %s,", (via) => {
  const code = inRepo("test/fixtures/notified.js");
  const entry = async ({ env }) =>
    via === "stdio"
      ? { command: process.execPath, args: [code], env }
      : { url: await firstLine(start([code, via], { env }).stdout) };

  test.for(ERAS)("takes a %s client's first notification in the era of its calls", async (era) => {
    const log = journal();
    const bay = await gateway({ s: await entry(log) });
    const client = await one(bay, era, "s", { capabilities: { sampling: {} } });
    await client.tools();
    await client.notify("notifications/acme", { n: 1 });
    // A call that came during the start would choose the era.
    await expect.poll(log.lines).toEqual(["heard"]);
    // Over HTTP it keeps no legacy sessions, so it is spoken to in the modern era.
    const spoken = via === "stdio" ? era : "modern";
    expect(await client.ask("heard")).toEqual({ era: spoken, heard: [{ era: spoken, n: 1 }] });
  });
});

test("a legacy server gets a modern client's notification without the keys of that era", async () => {
  const client = await one(await gateway({ s: fixture() }), "modern", "s", { name: "test" });
  const envelope = {
    [key("protocolVersion")]: "2026-07-28",
    [key("clientCapabilities")]: {},
    [key("clientInfo")]: { name: "test", version: "1" },
  };
  await client.notify("notifications/acme", { _meta: { ...envelope, own: 1 } });
  await expect.poll(() => seenBy(client, "notifications/acme")).toHaveLength(1);
  expect((await seenBy(client, "notifications/acme"))[0].params).toEqual({ _meta: { own: 1 } });
});

test("a modern notification that names no client goes to the process of the only program that can have sent it", async () => {
  const bay = await gateway({ s: fixture() });
  const client = await one(bay, "modern", "s", { name: "host" });
  await client.ask("echo");
  await client.notify("notifications/acme");
  await expect.poll(() => seenBy(client, "notifications/acme")).toHaveLength(1);
  await (await one(bay, "modern", "s", { name: "other" })).tools();
  expect(await client.notify("notifications/acme")).toMatchObject({
    status: 400,
    text: expect.stringContaining("?session="),
  });
});

test("a client that listens again and again does not have a failing server started each time", async () => {
  const log = journal();
  const bay = await gateway({ s: fixture({ quirk: "crash-at-start" }, { env: log.env, scope: "shared" }) });
  const client = await one(bay, "modern", "s");
  const params = { notifications: { acmeJobs: [1] } };
  for (let count = 0; count < 20; count++)
    await client.round("subscriptions/listen", params, { until: () => true, answers: false });
  expect(log.starts()).toBeLessThan(20);
});

test("a handshake before the first root does not show a token that a server beyond it exists", async () => {
  const bay = await gateway({ s: fixture({}, { prefix: "" }) });
  await bay.api("get", "/api/tools").expect(200);
  const { token } = (await bay.post("tokens", { name: "ci", tools: ["other"] })).body;
  const told = async (name) =>
    (await one(bay, "legacy", name, { token, capabilities: { roots: {} } })).greeting.result.capabilities;
  expect(await told("s")).toEqual(await told("typo"));
});

describe.for(ERAS)("the tasks of a %s server", (server) => {
  shareSetup(async () => ({
    bay: await gateway({ s: await taskServer(server, "stdio", { scope: "shared" }), plain: fixture() }),
  }));

  test.for(ERAS)("are advertised and run for a %s client, under the gateway's ids", async (era, { bay }) => {
    const tasksOf = async (client) => {
      const { capabilities } = (await handshake(client)).result;
      return capabilities.tasks ?? capabilities.extensions?.[key("tasks")];
    };
    const { client, create, outcome } = await taskClient(bay, era, true, { query: { server: "s" } });
    expect(await tasksOf(client)).toBeDefined();
    expect(await tasksOf(await one(bay, era, "plain"))).toBeUndefined();
    const taskId = await create("job");
    expect(taskId).not.toContain("own-");
    expect(said(await outcome(taskId))).toEqual({ asTask: true });
    const plain = await taskClient(bay, era, false, { query: { server: "s" } });
    expect(said(await plain.run("job"))).toEqual({ asTask: true });
  });
});

test("the history does not call a server disabled that a session has had no use for", async () => {
  const bay = await gateway({ s: fixture(), other: fixture() });
  await one(bay, "legacy", "s", { query: { session: "narrow" } });
  await bay.post("call", { sessionId: "narrow", name: "other__echo" });
  expect((await bay.api("get", "/api/calls")).body.calls).toMatchObject([{ outcome: "unknown_tool" }]);
});

test.for(["admin", "restricted"])(
  "a silent bridge's session has one server, also after a restart: %s",
  async (kind) => {
    const first = await gateway({ s: fixture(), other: fixture() });
    const { token } = (await first.post("tokens", { name: "ci", tools: ["*"] })).body;
    const env = { HOME: first.home, PATCHBAY_TOKEN: kind === "restricted" ? token : undefined };
    start([CLI, "connect", "--home", first.home, "--no-workspace", "--server", "s"], { env });
    await expect.poll(() => first.sessions()).toMatchObject([{ servers: ["s"] }]);
    await first.close();
    expect(await (await gateway(undefined, { home: first.home })).sessions()).toMatchObject([{ servers: ["s"] }]);
  },
);

test("a listen that was passed on holds off idleTimeout until it ends", async () => {
  const bay = await gateway({
    s: fixture({ era: "modern" }, { scope: "shared", idleTimeout: "50ms" }),
    later: fixture({}, { scope: "shared", idleTimeout: "200ms" }),
  });
  const client = await one(bay, "modern", "s");
  const abort = new AbortController();
  const options = { until: () => true, answers: false, signal: abort.signal };
  await client.round("subscriptions/listen", { notifications: { acmeJobs: [1] } }, options);
  await bay.post("call", { name: "later__echo" }).expect(200);
  await expect.poll(() => bay.server("later")).toMatchObject({ status: "idle" });
  expect(await bay.server("s")).toMatchObject({ status: "ready" });
  abort.abort();
  await expect.poll(() => bay.server("s")).toMatchObject({ status: "idle" });
});
