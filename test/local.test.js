// Tools without a server: modules, and the library.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { expect, test } from "vitest";
import { ERAS, fixture, gateway, inRepo, served, workspace, write } from "./support/world.js";

const textOf = async (call) => (await call).result?.content[0].text;

test("a module's tools run in a child process, in every form of result, with checked arguments", async () => {
  const here = workspace({
    m: { module: "./tools.mjs" },
    one: { module: "one.cjs" },
    text: { module: inRepo("examples/tools.mjs") },
  });
  write(
    join(here, "tools.mjs"),
    `process.stdout.write("no line end");
    const giving = (name, execute, inputSchema) => ({ name, execute, inputSchema });
    export default { tools: [
      giving("text", () => (console.log('{"jsonrpc":"2.0","id":1,"result":{}}'), String(process.pid))),
      giving("content", async () => ((await import("fs")).writeSync(1, "half a line"), { content: "b" })),
      giving("result", async () => ({ result: "c" })),
      giving("full", () => ({ content: [{ type: "text", text: "d" }], structuredContent: { n: 1 } })),
      giving("throws", () => { throw new Error("no luck"); }),
      giving("odd", () => 5),
      giving("typed", () => "ran", { $schema: "http://json-schema.org/draft-07/schema#", properties: { n: { type: "integer" } }, required: ["n"] }),
      giving("large", ({ text }) => String(text.length)),
    ] };`,
  );
  write(
    join(here, "one.cjs"),
    `module.exports = { word: "hello", getSchema: () => ({ name: "greet", parameters: { type: "object" } }), execute({ toolCall }) { return this.word + " " + toolCall.arguments.who; } };`,
  );
  const bay = await gateway({}, { workspace: here, listTimeout: "25s" });
  const client = await bay.connect("legacy", { query: { session: "s" } });
  const pid = await textOf(client.call("m__text"));
  expect(await bay.server("m", "s")).toMatchObject({ transport: "local", pid: Number(pid) });
  const calls = [
    ["m__content"],
    ["m__result"],
    ["m__full"],
    ["m__typed", { n: 1 }],
    ["m__large", { text: "x".repeat(11e6) }],
    ["one__greet", { who: "Ada" }],
    ["text__count_words", { text: "a b c" }],
  ];
  expect(await Promise.all(calls.map((call) => textOf(client.call(...call))))).toEqual([
    "b",
    "c",
    "d",
    "ran",
    "11000000",
    "hello Ada",
    "3",
  ]);
  for (const [name, args, words] of [
    ["throws", {}, "no luck"],
    ["odd", {}, "returned 5"],
    ["typed", { n: "1" }, '"n" must be of type integer'],
  ]) {
    expect((await client.call(`m__${name}`, args)).result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(words) }],
    });
  }
  expect((await bay.api("get", "/api/logs?sessionId=s&server=m")).text).toContain("no line end");
});

test("a module needs trust, reloads when its file changes, and says what is wrong with it", async () => {
  const here = workspace({ m: { module: "tools.mjs" } });
  const save = (name) =>
    write(join(here, "tools.mjs"), `export default { tools: [{ name: "${name}", execute: () => "${name}" }] }`);
  save("first");
  const bay = await gateway({}, { listTimeout: "25s" });
  const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
  expect(await client.tools()).toEqual(["patchbay__status"]);
  await bay.post("trust", { path: here, trusted: true });
  expect(await textOf(client.call("m__first"))).toBe("first");
  await client.listen();
  save("second");
  expect(await client.toolsOnceChanged((tools) => tools.includes("m__second"))).toEqual(["m__second"]);
  write(join(here, "tools.mjs"), "export default 5");
  await expect.poll(async () => (await bay.server("m", "s")).error).toContain("the default export must be");
  write(join(here, ".mcp.json"), { m: { module: "other.mjs" } });
  expect((await bay.listing("s")).workspace.skipped[0].code).toBe("untrusted");
});

/** A tool that runs until its signal aborts, and then answers all the same. */
function patientTool(word) {
  const signals = [];
  const execute = ({ quick }, { signal }) =>
    quick ? word : (signals.push(signal), once(signal, "abort").then(() => word));
  return { tools: [{ name: "t", execute }], signals };
}

test.for(ERAS)(
  "a registered tool's signal aborts on cancel, switch-off, disposal and time-out (%s client)",
  async (era) => {
    const bay = await gateway({});
    const client = await bay.connect(era, { query: { session: "s" } });
    await client.listen();
    const { tools, signals } = patientTool("first");
    const registered = bay.own.register({ id: "id", name: "r", description: "mine", tools });
    expect(await client.toolsOnceChanged((names) => names.includes("r__t"))).toEqual(["r__t"]);
    expect(await bay.server("r")).toMatchObject({
      transport: "local",
      status: "ready",
      description: "mine",
      tools: ["t"],
    });
    await bay.api("put", "/api/sessions/s/running", { running: true });
    const toggle = (enabled) => bay.post("toggle", { server: "r", enabled });
    const endings = [
      (cancel) => cancel(),
      () => toggle(false).then(() => toggle(true)),
      () => (registered.dispose(), bay.own.register({ id: "id", name: "r", timeout: "100ms", ...later })),
    ];
    const later = patientTool("later");
    for (const [index, end] of endings.entries()) {
      const { reply, cancel } = client.begin("r__t");
      await expect.poll(() => signals.length).toBe(index + 1);
      await end(cancel);
      await expect.poll(() => signals[index].aborted).toBe(true);
      expect((await reply).result).toBeUndefined();
    }
    expect(later.signals).toEqual([]);
    await bay.api("put", "/api/sessions/s/running", { running: false });
    registered.dispose();
    expect(await textOf(client.call("r__t", { quick: true }))).toBe("later");
    expect((await client.call("r__t")).error.message).toContain("timed out");
    await expect.poll(() => later.signals[0].aborted).toBe(true);
  },
);

test("a registered transport is served, survives a switch, and is closed with its registration", async () => {
  const server = new McpServer({ name: "own", version: "1" });
  server.registerTool("hello", {}, () => ({ content: [{ type: "text", text: "hi" }] }));
  const [transport, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  const bay = await gateway({});
  const registered = bay.own.register({ id: "own", transport });
  const client = await bay.connect("modern");
  expect(await textOf(client.call("own__hello"))).toBe("hi");
  for (const enabled of [false, true]) await bay.post("toggle", { server: "own", enabled });
  expect(await textOf(client.call("own__hello"))).toBe("hi");
  registered[Symbol.dispose]();
  await expect.poll(() => server.isConnected()).toBe(false);
  expect(await client.tools()).toEqual(["patchbay__status"]);
});

test("a registered HTTP transport is initialised once, and closed with the gateway", async () => {
  const transport = new StreamableHTTPClientTransport(new URL((await served({ via: "http" })).url));
  const bay = await gateway({});
  bay.own.register({ id: "own", transport });
  const client = await bay.connect("modern");
  await client.ask("own__echo");
  for (const enabled of [false, true]) await bay.post("toggle", { server: "own", enabled });
  expect((await client.ask("own__seen")).filter(({ method }) => method === "initialize")).toHaveLength(1);
  await bay.close();
  await expect(transport.send({ jsonrpc: "2.0", id: 1, method: "ping" })).rejects.toThrow("aborted");
});

test("what cannot be registered is refused", async () => {
  const { own } = await gateway({ file: fixture() });
  own.register({ id: "a", tools: [] });
  for (const [registration, words] of [
    [{ id: "a", name: "other", tools: [] }, "already registered"],
    [{ id: "file", tools: [] }, "already a global server"],
    [{ id: "b" }, "either"],
    [{ id: "b", tools: [{ name: "t" }] }, "execute"],
    [{ id: "b", tools: [], timeout: "soon" }, "duration"],
  ]) {
    expect(() => own.register(registration)).toThrow(words);
  }
});

test("the library example runs and ends, and its types stand alone", async () => {
  const run = promisify(execFile);
  expect((await run(process.execPath, [inRepo("examples/library.mjs")])).stdout).toBe("waited 10 ms\n");
  const program = write(
    join(workspace(), "program.mts"),
    `import { createGateway } from ${JSON.stringify(inRepo("dist/index.js"))};
    import { InMemoryTransport } from ${JSON.stringify(inRepo("node_modules/@modelcontextprotocol/server/dist/index.mjs"))};
    const gateway = await createGateway({ port: 0 });
    gateway.register({ id: "a", tools: [{ name: "t", execute: (args: { n: number }, { signal }) => String(args.n) + signal.aborted }] }).dispose();
    gateway.register({ id: "b", transport: InMemoryTransport.createLinkedPair()[0] });
    gateway.register({ id: "d", tools: [{ getSchema: () => ({ name: "t" }), execute: ({ toolCall }) => toolCall.name }] });
    // @ts-expect-error
    gateway.register({ id: "c" });`,
  );
  const flags = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--listFiles",
  ];
  const { stdout } = await run(inRepo("node_modules/.bin/tsc"), [...flags, program], { cwd: inRepo("") }).catch(
    (error) => error,
  );
  expect(stdout).not.toMatch(/error TS|typebox/);
});
