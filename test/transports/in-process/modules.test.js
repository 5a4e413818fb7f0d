// Entries that name a JavaScript module instead of a server.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { gateway, inRepo, workspace, write } from "../../support/world.js";

const textOf = async (call) => (await call).result?.content[0].text;

describe("a module", () => {
  shareSetup(async () => {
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
    return { bay, client, pid };
  });

  test("runs in a child process that the listing shows", async ({ bay, pid }) => {
    expect(await bay.server("m", "s")).toMatchObject({ transport: "local", pid: Number(pid) });
  });

  test.for([
    ["return { content }", "m__content", {}, "b"],
    ["return { result }", "m__result", {}, "c"],
    ["return a full result", "m__full", {}, "d"],
    ["have a draft-07 schema", "m__typed", { n: 1 }, "ran"],
    ["take 11 MB of arguments", "m__large", { text: "x".repeat(11e6) }, "11000000"],
    ["be one CommonJS tool with getSchema", "one__greet", { who: "Ada" }, "hello Ada"],
    ["be written like examples/tools.mjs", "text__count_words", { text: "a b c" }, "3"],
  ])("may %s", async ([, name, args, text], { client }) => {
    expect(await textOf(client.call(name, args))).toBe(text);
  });

  test.for([
    ["its tool throws", "throws", {}, "no luck"],
    ["its tool returns a number", "odd", {}, "returned 5"],
    ["the arguments do not fit the schema", "typed", { n: "1" }, '"n" must be of type integer'],
  ])("gives an error result if %s", async ([, name, args, words], { client }) => {
    expect((await client.call(`m__${name}`, args)).result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(words) }],
    });
  });

  test("has what it prints kept in the server's log", async ({ bay }) => {
    expect((await bay.api("get", "/api/logs?sessionId=s&server=m")).text).toContain("no line end");
  });
});

describe("a workspace's module", () => {
  async function approvedModule() {
    const here = workspace({ m: { module: "tools.mjs" } });
    const save = (name) =>
      write(join(here, "tools.mjs"), `export default { tools: [{ name: "${name}", execute: () => "${name}" }] }`);
    save("first");
    const bay = await gateway({}, { listTimeout: "25s" });
    const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
    const untrusted = await client.tools();
    await bay.post("trust", { path: here, trusted: true });
    return { bay, client, here, save, untrusted, answer: await textOf(client.call("m__first")) };
  }

  test("is served only after it is approved", async () => {
    const { untrusted, answer } = await approvedModule();
    expect({ untrusted, answer }).toEqual({ untrusted: ["patchbay__status"], answer: "first" });
  });

  test("is loaded again when its file changes", async () => {
    const { client, save } = await approvedModule();
    await client.listen();
    save("second");
    expect(await client.toolsOnceChanged((tools) => tools.includes("m__second"))).toEqual(["m__second"]);
  });

  test("fails with the reason if its export is wrong", async () => {
    const { bay, client, here } = await approvedModule();
    await client.listen();
    write(join(here, "tools.mjs"), "export default 5");
    await expect.poll(async () => (await bay.server("m", "s")).error).toContain("the default export must be");
  });

  test("needs approval again when the entry names another file", async () => {
    const { bay, here } = await approvedModule();
    write(join(here, ".mcp.json"), { m: { module: "other.mjs" } });
    expect((await bay.listing("s")).workspace.skipped[0].code).toBe("untrusted");
  });
});
