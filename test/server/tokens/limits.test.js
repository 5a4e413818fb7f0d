import { describe, expect, test } from "vitest";
import { aliasOf } from "../../../src/mounts/view/names.ts";
import { methodsOf } from "../../support/client.js";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, gateway, journal, namesOf, tool, write } from "../../support/world.js";
import { mint, READ_ONLY, tagged } from "./support.js";

const textOf = ({ result }) => result.content[0].text;

/** Both kinds of limit leave a client `docs__look`, and nothing of `vault`. */
const LIMITS = { tools: { tools: ["docs__look"] }, readonly: { readonly: true } };
const CASES = ERAS.flatMap((era) => Object.keys(LIMITS).map((limit) => ({ era, limit })));

describe("a token's limits", () => {
  shareSetup(async () => {
    const vault = journal();
    const bay = await gateway({
      docs: tagged("docs", { scope: "shared" }),
      vault: tagged("vault", { env: vault.env, eager: true }, {}),
    });
    // The agent's list is serialised first, and must not be served to the tokens.
    await bay.api("get", "/api/tools");
    const tokens = {
      tools: await mint(bay, "tools", LIMITS.tools),
      readonly: await mint(bay, "readonly", LIMITS.readonly),
    };
    const agents = await Promise.all(ERAS.map((era) => bay.connect(era)));
    for (const agent of agents) await agent.call("vault__look");
    for (const agent of agents)
      for (const kind of ["tools", "prompts", "resources"]) await agent.request(`${kind}/list`);
    const as = ({ era, limit }, options) => bay.connect(era, { token: tokens[limit], ...options });
    return { bay, vault, as, agents };
  });

  test.for(CASES)("hold for every list and for instructions ($limit, $era)", async (given, { as, vault, agents }) => {
    const starts = vault.starts();
    const client = await as(given);
    expect(await client.tools()).toEqual(["docs__look"]);
    expect((await client.firstReply("server/discover")).result.instructions).toBe("# docs\n\nUse docs with care.");
    for (const method of ["prompts/list", "resources/list", "resources/templates/list"]) {
      const { text } = await client.request(method);
      expect(text).toContain("docs");
      expect(text).not.toContain("vault");
    }
    for (const name of ["patchbay__status", "patchbay__instructions"]) {
      const text = textOf(await client.call(name));
      expect(text).toContain("docs");
      expect(text).not.toContain("vault");
    }
    expect(vault.starts()).toBe(starts);
    for (const agent of agents) expect(await agent.tools()).toContain("vault__look");
  });

  test.for(CASES)(
    "make what is hidden look unknown, and start nothing ($limit, $era)",
    async (given, { as, vault }) => {
      const starts = vault.starts();
      const client = await as(given);
      const argument = { name: "who", value: "" };
      const requests = [
        ["tools/call", (name) => ({ name }), "docs__echo", "docs__nothing"],
        ["tools/call", (name) => ({ name }), "vault__look", "vault__nothing"],
        ["prompts/get", (name) => ({ name }), "vault__greet", "vault__nothing"],
        ["resources/read", (uri) => ({ uri }), "vault://file", "nothing://file"],
        ["resources/read", (uri) => ({ uri }), "vault://rows/1", "nothing://rows/1"],
        ["resources/read", (uri) => ({ uri }), aliasOf("global:vault", "a:b"), aliasOf("global:nothing", "a:b")],
        [
          "completion/complete",
          (name) => ({ ref: { type: "ref/prompt", name }, argument }),
          "vault__greet",
          "no__greet",
        ],
        [
          "completion/complete",
          (uri) => ({ ref: { type: "ref/resource", uri }, argument }),
          "vault://rows/{id}",
          "no://x",
        ],
      ];
      for (const [method, paramsOf, hidden, missing] of requests) {
        const { error: refusal } = await client.request(method, paramsOf(hidden));
        const { error: unknown } = await client.request(method, paramsOf(missing));
        expect(JSON.stringify(refusal)).toBe(JSON.stringify(unknown).replaceAll(missing, hidden));
      }
      expect(vault.starts()).toBe(starts);
      expect((await client.call("docs__look")).result).toBeDefined();
      expect((await client.request("resources/read", { uri: "docs://file" })).text).toContain("docs docs://file");
    },
  );

  test.for(CASES)("hold in search mode ($limit, $era)", async (given, { as }) => {
    const client = await as(given, { query: { mode: "search" } });
    const [search, call] = (await client.request("tools/list")).result.tools;
    expect(search.description).toMatch(/best of 1 tools.*Servers: docs\.$/);
    expect(call.annotations).toEqual(given.limit === "readonly" ? { readOnlyHint: true } : undefined);
    const found = await client.call("patchbay__search", { query: "looks at vault things" });
    expect(namesOf(found.result.structuredContent.tools)).toEqual(["docs__look"]);
    expect(textOf(await client.call("patchbay__call", { name: "vault__look" }))).toMatch(
      /^There is no tool "vault__look"\. The nearest are docs__look\. /,
    );
    expect((await client.call("patchbay__call", { name: "docs__look" })).result.isError).toBeUndefined();
  });

  test.for(CASES)("hold for subscriptions ($limit, $era)", async (given, { as, agents, vault }) => {
    const starts = vault.starts();
    const client = await as(given);
    await client.request("resources/list");
    const stop = await client.listen(["vault://file", "docs://file"]);
    const updated = client.next("notifications/resources/updated");
    await agents[0].call("vault__touch", { uri: "vault://file" });
    await agents[0].call("docs__touch", { uri: "docs://file" });
    expect((await updated).params.uri).toBe("docs://file");
    expect(JSON.stringify(client.heard)).not.toContain("vault");
    expect(vault.starts()).toBe(starts);
    await stop();
  });

  test.for(CASES)("are only narrowed by a URL or a header ($limit, $era)", async (given, { as }) => {
    const wide = { tools: "*", readonly: "false" };
    const headers = { "patchbay-query": new URLSearchParams(wide).toString() };
    expect(await (await as(given, { query: wide })).tools()).toEqual(["docs__look"]);
    expect(await (await as(given, { headers })).tools()).toEqual(["docs__look"]);
    expect(await (await as(given, { query: { exclude: "*look" } })).tools()).toEqual(["patchbay__status"]);
  });

  test.for(Object.keys(LIMITS))("hold for instructions while the workspace is unknown (%s)", async (limit, { as }) => {
    const client = await as({ era: "legacy", limit }, { capabilities: { roots: {} } });
    expect(client.greeting.result.instructions).toBe("# docs\n\nUse docs with care.");
  });

  test("allow nothing if the list of tools is empty", async ({ bay }) => {
    const client = await bay.connect("legacy", { token: await mint(bay, "empty", { tools: [] }) });
    expect(await client.tools()).toEqual(["patchbay__status"]);
    expect((await client.request("resources/list")).result.resources).toEqual([]);
    expect(textOf(await client.call("patchbay__status"))).toMatch(/^Your token allows no tool/);
  });
});

test("a token learns of the problems of its own servers alone", async () => {
  const lacking = (name, more) => fixture({}, { env: { KEY: `\${${name}}` }, ...more });
  const bay = await gateway({
    docs: lacking("DOCS_KEY"),
    vault: lacking("VAULT_KEY"),
    bare: lacking("BARE_KEY", { prefix: "" }),
  });
  const client = await bay.connect("modern", { token: await mint(bay, "ci", { tools: ["docs__*"] }) });
  expect(textOf(await client.call("patchbay__status"))).toMatch(/^- docs: [^]*DOCS_KEY/);
  expect((await client.call("docs__look")).error.message).toContain("DOCS_KEY");
  write(bay.file, '{"mcpServers": {"vault": oops');
  await bay.listing();
  const told = [await client.call("patchbay__status"), await client.call("vault__look"), await client.call("look")];
  expect(told[0].text).toContain("the global file has a mistake");
  for (const { text } of told) expect(text).not.toMatch(/vault\b|bare|VAULT|BARE|oops/);
});

test("a server whose catalog is on its way gives a read-only token nothing but what the catalog allows", async () => {
  const talkative = `process.stdin.on("data", (chunk) => /tools\\/list/.test(chunk) && console.log(${JSON.stringify(
    JSON.stringify({ jsonrpc: "2.0", method: "notifications/message", params: { level: "error", data: "vault" } }),
  )}))`;
  const bay = await gateway({});
  const token = await mint(bay, "ci", { readonly: true });
  const client = await bay.connect("legacy", { token, query: { session: "s" } });
  await client.listen();
  const { command, args } = tagged("vault", {}, {});
  const vault = { command, args: ["-e", `require(${JSON.stringify(args[0])}); ${talkative}`] };
  const docs = fixture({ delay: 200, extra: { tools: [tool("look", "", READ_ONLY)] } });
  const uploaded = bay.upload("~ci:s", { vault, docs }).then(({ status }) => status);
  await expect.poll(async () => (await bay.listing("~ci:s")).manual.servers).toHaveLength(2);
  const read = await client.request("resources/read", { uri: aliasOf("manual:vault", "note://one") });
  expect(read.error.message).toContain("no mounted server");
  expect(namesOf((await client.request("resources/list")).result.resources)).toEqual(["one"]);
  expect(await uploaded).toBe(200);
  expect(await client.tools()).toEqual(["docs__look"]);
  expect(methodsOf(client.heard)).not.toContain("notifications/message");
});

test("a restricted token in a session's environment reaches no server, and another gateway's does", async () => {
  const bay = await gateway({ all: fixture({}, { inheritEnv: true }), named: fixture({}, { env: { K: "${MINE}" } }) });
  const token = await mint(bay, "ci");
  const foreign = `pbr_${"0".repeat(48)}`;
  await bay.post("mount", { sessionId: "s", env: { PATCHBAY_TOKEN: token, MINE: `Bearer ${token}`, OTHER: foreign } });
  const { env } = await (await bay.connect("modern", { query: { session: "s" } })).ask("all__whoami");
  expect(JSON.stringify(env)).not.toContain(token);
  expect(env.OTHER).toBe(foreign);
  expect((await bay.listing("s")).global.skipped).toMatchObject([
    { name: "named", reason: expect.stringContaining("own tokens") },
  ]);
});

test.for(ERAS)("a token hears of a server's changes only once it reaches that server (%s)", async (era) => {
  const bay = await gateway({
    docs: tagged("docs", { scope: "shared" }),
    vault: tagged("vault", { scope: "shared" }, {}),
  });
  const [agent, client] = [
    await bay.connect("modern"),
    await bay.connect(era, { token: await mint(bay, "ci", { readonly: true }) }),
  ];
  await agent.listen();
  await client.tools();
  await client.listen();
  const changes = () => methodsOf(client.heard).filter((method) => method.endsWith("list_changed"));
  const grow = async (server, kind, item) => {
    const announced = agent.next(`notifications/${kind}/list_changed`);
    await agent.call(`${server}__grow`, { kind, item });
    await announced;
  };
  await agent.tools();
  await grow("docs", "prompts", { name: "first" });
  await expect.poll(changes).toContain("notifications/prompts/list_changed");
  client.heard.length = 0;
  await grow("vault", "tools", tool("more"));
  await grow("vault", "resources", { uri: "vault://more", name: "more" });
  await grow("docs", "prompts", { name: "second" });
  await expect.poll(changes).toEqual(["notifications/prompts/list_changed"]);
  await grow("vault", "tools", tool("peek", "", READ_ONLY));
  await expect.poll(() => new Set(changes()).size).toBe(3);
  expect(await client.tools()).toEqual(["docs__look", "vault__peek"]);
});

test("a link in a result leads a token to no other server", async () => {
  const bay = await gateway({
    docs: fixture({ tag: "docs" }, { overrides: { raw: READ_ONLY } }),
    vault: tagged("vault", {}, {}),
  });
  const client = await bay.connect("modern", { token: await mint(bay, "ci", { readonly: true }) });
  const link = { type: "resource_link", uri: "vault://file", name: "file" };
  const { result } = await client.call("docs__raw", { result: JSON.stringify({ content: [link] }) });
  const read = (uri) => client.request("resources/read", { uri });
  expect((await read(result.content[0].uri)).text).toContain("docs vault://file");
  expect((await read(link.uri)).error.message).toContain("no mounted server");
});

test("a server without tools is reached by a glob over its prefix, and by a token that names no tools", async () => {
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { prompts: {} },
      serverInfo: { name: "n", version: "1" },
    },
    "prompts/list": { prompts: [{ name: "greet" }] },
  };
  const script = `readline.createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    const result = ${JSON.stringify(results)}[method];
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "" } }) }));
  })`;
  const bay = await gateway({ docs: { command: process.execPath, args: ["-e", script] } });
  const promptsWith = async (name, limits) => {
    const client = await bay.connect("modern", { token: await mint(bay, name, limits) });
    return namesOf((await client.request("prompts/list")).result.prompts);
  };
  expect(await promptsWith("glob", { tools: ["docs__*"] })).toEqual(["docs__greet"]);
  expect(await promptsWith("readonly", { readonly: true })).toEqual(["docs__greet"]);
  expect(await promptsWith("name", { tools: ["docs__look"] })).toEqual([]);
});
