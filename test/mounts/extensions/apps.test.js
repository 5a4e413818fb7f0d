import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bridge } from "../../support/bridge.js";
import { key, said } from "../../support/client.js";
import { shareSetup } from "../../support/setup.js";
import { ERAS, gateway, inRepo, namesOf, patchbay, scratch, write } from "../../support/world.js";

const capabilities = { extensions: { [key("ui")]: { mimeTypes: ["text/html;profile=mcp-app"] } } };
const server = (tag, { era = "legacy", when = "always", ...fields } = {}) => ({
  command: process.execPath,
  args: [inRepo("test/fixtures/apps.js"), tag, era, when],
  ...fields,
});
const host = (bay, query, era = "legacy", more = {}) => bay.connect(era, { capabilities, query, ...more });
const toolsOf = async (client) => (await client.request("tools/list")).result.tools;
const listed = async (client) => namesOf(await toolsOf(client));
const read = async (client, uri) =>
  JSON.parse((await client.request("resources/read", { uri })).result.contents[0].text);
const UNKNOWN = { error: { message: expect.stringContaining("unknown tool") } };

describe("a server that offers its app only to clients with apps", () => {
  const cases = ["session", "workspace", "shared"].flatMap((scope) => ERAS.map((era) => ({ scope, era })));
  test.for(cases)("is told once a host comes: $scope, $era", async ({ scope, era }) => {
    const bay = await gateway({ a: server("a", { era, scope, when: "if-told" }) });
    const query = { workspace: scratch(), session: "both" };
    const plain = await bay.connect("legacy", { query });
    expect(await listed(plain)).toEqual(["a__plain", "a__a_plain", "a__show", "a__draw_as_text"]);
    const app = await host(bay, query, era);
    expect(await listed(app)).toEqual(expect.arrayContaining(["a__draw", "a__refresh"]));
    const { pid, told } = said(await app.call("a__show"));
    expect(told).toBe(true);
    expect(await listed(plain)).not.toContain("a__refresh");
    expect(said(await plain.call("a__show"))).toMatchObject({ pid });
  });

  test.for(["workspace", "shared"])("is one process for all sessions as a %s server", async (scope) => {
    const bay = await gateway({ a: server("a", { scope, when: "if-told" }) });
    const workspace = scratch();
    const early = await bay.connect("legacy", { query: { workspace } });
    await listed(early);
    const { pid } = said(await (await host(bay, { workspace })).call("a__draw"));
    const late = await bay.connect("modern", { query: { workspace } });
    for (const client of [early, late]) expect(said(await client.call("a__plain"))).toMatchObject({ pid });
  });

  test("has ended as a shared server before the one that is told starts", async () => {
    const LIVES = join(scratch(), "lives");
    const bay = await gateway({ a: server("a", { scope: "shared", eager: true, when: "if-told", env: { LIVES } }) });
    await listed(await bay.connect("legacy"));
    said(await (await host(bay)).call("a__draw"));
    expect(readFileSync(LIVES, "utf8")).toBe("start\nend\nstart\n");
  });

  test("is started once, and is not told, while no host has come", async () => {
    const LIVES = join(scratch(), "lives");
    const bay = await gateway({ a: server("a", { scope: "shared", when: "if-told", env: { LIVES } }) });
    expect(said(await (await bay.connect("legacy")).call("a__draw_as_text"))).toMatchObject({ told: false });
    expect(readFileSync(LIVES, "utf8")).toBe("start\n");
  });

  test("is not told of a host in another session", async () => {
    const bay = await gateway({ a: server("a", { when: "if-told" }) });
    expect(said(await (await host(bay, { server: "a" })).call("draw"))).toMatchObject({ told: true });
    expect(said(await (await bay.connect("legacy")).call("a__draw_as_text"))).toMatchObject({ told: false });
  });

  test("promises resources to a host of one server whose workspace is not yet known", async () => {
    const bay = await gateway({ a: server("a", { when: "if-told" }) });
    const client = await host(bay, { server: "a" }, "legacy", { capabilities: { ...capabilities, roots: {} } });
    expect(client.greeting.result.capabilities).toHaveProperty("resources");
  });

  test("has a cached catalog for each kind", async () => {
    const first = await gateway({ a: server("a", { when: "if-told" }) });
    await listed(await host(first));
    await first.close();
    const bay = await gateway(undefined, { home: first.home });
    expect(await listed(await bay.connect("modern"))).not.toContain("a__draw");
    expect(await listed(await host(bay))).toContain("a__draw");
  });

  test.for(["session", "shared"])("keeps its state for a late host until it is switched off: %s", async (scope) => {
    const bay = await gateway({ a: server("a", { scope, when: "if-told" }) });
    const query = { session: "both" };
    const { pid } = said(await (await bay.connect("modern", { query })).call("a__plain"));
    const late = await host(bay, query);
    expect(said(await late.call("a__plain"))).toMatchObject({ pid, told: false });
    for (const enabled of [false, true]) await bay.post("toggle", { server: "a", enabled }).expect(200);
    expect(await listed(late)).toContain("a__draw");
  });
});

describe("two servers with the same app", () => {
  shareSetup(async () => ({
    bay: await gateway({ a: server("a", { scope: "shared" }), b: server("b", { scope: "shared" }) }),
  }));

  test.for(ERAS)("an app of a %s host calls a tool by its own name", async (era, { bay }) => {
    const client = await host(bay, {}, era);
    expect(said(await client.call("b_save"))).toMatchObject({ tag: "b", asked: "b_save" });
    expect(said(await client.call("a_plain"))).toMatchObject({ tag: "a" });
  });

  test("a name that both have is refused, with both servers named", async ({ bay }) => {
    expect((await (await host(bay)).call("refresh")).error.message).toContain("several servers with an app (a, b)");
  });

  test("hiding one server's tool does not send its calls to the other", async ({ bay }) => {
    expect(await (await host(bay, { exclude: "a__refresh" })).call("refresh")).toHaveProperty("error");
  });

  test("a server that the client does without makes no name ambiguous", async ({ bay }) => {
    expect(said(await (await host(bay, { without: "a" })).call("refresh"))).toMatchObject({ tag: "b" });
  });

  test("a host of one server gets that server's app under its own names", async ({ bay }) => {
    const client = await host(bay, { server: "b" });
    expect(await toolsOf(client)).toContainEqual(
      expect.objectContaining({ name: "show", _meta: { ui: { resourceUri: "ui://board/main" } } }),
    );
    expect(await read(client, "ui://board/main")).toMatchObject({ tag: "b" });
    expect(said(await client.call("refresh"))).toMatchObject({ tag: "b" });
    expect(await listed(await bay.connect("legacy", { query: { server: "b" } }))).not.toContain("refresh");
  });

  test("an own name is unknown without apps, in patchbay__call, and for a model-only tool", async ({ bay }) => {
    const client = await host(bay, { mode: "search" });
    expect(await (await bay.connect("legacy")).call("a_plain")).toMatchObject(UNKNOWN);
    expect((await client.call("patchbay__call", { name: "a_plain" })).result.isError).toBe(true);
    expect(await client.call("a_think")).toMatchObject(UNKNOWN);
  });

  test("an own name is no way round direct", async ({ bay }) => {
    const { result } = await (await host(bay, { mode: "search", direct: "a__a_plain" })).call("a_plain");
    expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("by that name") }] });
  });

  test("an app-only tool is refused while only another server's app is open", async ({ bay }) => {
    const client = await host(bay);
    await client.call("a__show");
    for (const name of ["b_save", "b__b_save"])
      expect((await client.call(name)).error.message).toContain("only for the app of b");
    await client.call("b__show");
    expect(said(await client.call("b_save"))).toMatchObject({ tag: "b" });
  });

  test("app-only tools are hidden from a client without apps, and from REST", async ({ bay }) => {
    const plain = await bay.connect("legacy");
    expect(await listed(plain)).not.toContain("a__refresh");
    expect(await plain.call("a__refresh")).toMatchObject(UNKNOWN);
    expect(namesOf((await bay.api("get", "/api/tools")).body.tools)).not.toContain("a__refresh");
    expect((await bay.server("a")).withheld).toContainEqual(
      expect.objectContaining({ name: "refresh", code: "app_only" }),
    );
  });

  test("the CLI says why an app-only tool cannot be called, and doctor finds no fault in it", async ({ bay }) => {
    const run = (...args) => patchbay(bay.home, args, { cwd: scratch() });
    const [call, doctor, named] = await Promise.all([
      run("call", "a__refresh"),
      run("doctor"),
      run("doctor", "a_save"),
    ]);
    expect(call.stderr).toContain("offers it only to its own app");
    expect(named.stdout).toMatch(/^warning: a: a_save: its server offers it only to its own app\nNo tool/);
    expect(doctor.stdout).toContain("0 findings");
  });

  test.for(ERAS)("an app calls its tool through the %s bridge", async (era, { bay }) => {
    const client = await bridge(bay.home, era, { args: ["--no-workspace"], capabilities });
    expect(said(await client.call("b_save"))).toMatchObject({ tag: "b", told: true });
  });

  test("search mode lists a host's app tools, and keeps app-only ones from the model", async ({ bay }) => {
    const client = await host(bay, { mode: "search", without: "b" });
    const builtin = ["patchbay__search", "patchbay__call"];
    expect(await listed(client)).toEqual([...builtin, "a__show", "a__refresh", "a__a_save"]);
    expect(await listed(await bay.connect("legacy", { query: { mode: "search", without: "b" } }))).toEqual(builtin);
    const replies = [
      await client.call("patchbay__search", { query: "refresh" }),
      await client.call("patchbay__call", { name: "a__refres" }),
    ];
    expect(JSON.stringify(replies)).not.toContain("a__refresh");
    expect((await client.call("patchbay__call", { name: "a__refresh" })).result.isError).toBe(true);
  });

  test("each unlisted app is read from its own server, with its _meta", async ({ bay }) => {
    const client = await host(bay);
    const uris = (await toolsOf(client)).flatMap(({ _meta }) => _meta?.ui.resourceUri ?? []);
    for (const [index, uri] of uris.entries()) {
      const [content] = (await client.request("resources/read", { uri })).result.contents;
      expect(content).toMatchObject({ uri, _meta: { ui: { csp: { connectDomains: ["https://board.example"] } } } });
      expect(JSON.parse(content.text)).toMatchObject({ tag: "ab"[index], asked: "ui://board/main" });
    }
    expect(uris).toHaveLength(2);
  });

  test("an app is read before any list", async ({ bay }) => {
    expect(await read(await host(bay), "ui://board/main")).toMatchObject({ tag: "a" });
  });

  test("an app's own reads go to its server, and are refused once two apps may mean them", async ({ bay }) => {
    const client = await host(bay);
    await client.call("b__show");
    for (const uri of ["ui://board/style", "ui://board/unlisted", "video://1"])
      expect(await read(client, uri)).toMatchObject({ tag: "b", asked: uri });
    await client.call("a__show");
    expect((await client.request("resources/read", { uri: "video://2" })).error.message).toContain("(a, b)");
  });
});

describe("an app that is on screen goes on working", () => {
  const servers = { a: server("a", { stateless: true }), b: server("b", { stateless: true }) };
  const query = { session: "host" };

  test("after a restart of the daemon, and after its session was ended", async () => {
    const first = await gateway(servers);
    await (await host(first, query, "modern")).call("b__show");
    await first.close();
    const bay = await gateway(undefined, { home: first.home });
    const client = await host(bay, query, "modern");
    expect(await read(client, "video://1")).toMatchObject({ tag: "b" });
    await bay.api("delete", "/api/sessions/host").expect(200);
    await client.call("a__show");
    expect(said(await client.call("b_save"))).toMatchObject({ tag: "b" });
  });

  test("in a new session, once another app is opened", async () => {
    const client = await host(await gateway(servers));
    for (const name of ["b_save", "a_save", "a__show"]) said(await client.call(name));
    expect(said(await client.call("b_save"))).toMatchObject({ tag: "b" });
  });
});

describe("what is meant for another server does not reach an app's", () => {
  test.for([
    { what: "the name of a server that is off", TOOL: "b__plain", b: server("b", { disabled: true }) },
    { what: "the name of a server that fails", TOOL: "b__plain", b: { command: "no-such-program" } },
    {
      what: "a name that a failed server with no prefix may have",
      TOOL: "drop",
      b: { command: "no-such-program", prefix: "" },
    },
  ])("$what", async ({ TOOL, b }) => {
    const client = await host(await gateway({ a: server("a", { scope: "shared", env: { TOOL } }), b }));
    expect(await listed(client)).toContain(`a__${TOOL}`);
    expect(await client.call(TOOL)).toMatchObject(UNKNOWN);
    await client.call("a__show");
    expect(said(await client.call("refresh"))).toMatchObject({ tag: "a" });
  });

  test("a resource that is newer than its server's list", async () => {
    const LISTED = join(scratch(), "listed");
    const client = await host(await gateway({ a: server("a"), b: server("b", { env: { LISTED } }) }));
    await client.call("b__plain");
    await client.call("a__show");
    write(LISTED, "notes://today");
    expect(await read(client, "notes://today")).toMatchObject({ tag: "b" });
  });
});

describe("guards hold for an own name", () => {
  shareSetup(async () => ({
    bay: await gateway({ a: server("a", { scope: "shared", excludeTools: ["draw"], confirm: ["a_plain"] }) }),
  }));

  test("a filter, and the history says so", async ({ bay }) => {
    expect(await (await host(bay)).call("draw")).toMatchObject(UNKNOWN);
    const { calls } = (await bay.api("get", "/api/calls")).body;
    expect(calls).toContainEqual(expect.objectContaining({ server: "a", outcome: "hidden" }));
  });

  test("a switch", async ({ bay }) => {
    await bay.post("toggle", { server: "a", tool: "a_save", enabled: false });
    expect(await (await host(bay)).call("a_save")).toMatchObject(UNKNOWN);
  });

  test("a restricted token", async ({ bay }) => {
    const { token } = (await bay.post("tokens", { name: "few", tools: ["a__show", "a__plain"] })).body;
    const client = await host(bay, {}, "legacy", { token });
    expect(said(await client.call("plain"))).toMatchObject({ tag: "a" });
    expect(await client.call("refresh")).toMatchObject(UNKNOWN);
  });

  test("a confirmation", async ({ bay }) => {
    const asks = { capabilities: { ...capabilities, elicitation: {} }, answer: () => ({ action: "decline" }) };
    const { result } = await (await host(bay, {}, "legacy", asks)).call("a_plain");
    expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("declined") }] });
  });
});
