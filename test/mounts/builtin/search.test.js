// Search mode: patchbay__search and patchbay__call.
import { describe, expect, test } from "vitest";
import { said } from "../../support/client.js";
import { shareSetup } from "../../support/setup.js";
import { clientOf, ERAS, fixture, namesOf, tool } from "../../support/world.js";

const SHELF = [
  tool("listPullRequests", "Lists the open changes of a repository"),
  tool("remove_file", "Takes a file away", {
    inputSchema: {
      type: "object",
      properties: { path: { type: "string" }, force: { type: "boolean", description: "Ignore permissions" } },
      required: ["path"],
    },
  }),
  tool("tianqi", "查询城市的天气预报"),
  tool("honyaku", "文章を英語に翻訳します"),
  tool("brew", "Prépare un café", {
    inputSchema: {
      type: "object",
      properties: { size: { type: "string", pattern: "^(a+)+$" }, milk: { type: "string", nullable: true } },
    },
  }),
];
const shelfClient = (era) =>
  clientOf({ shelf: fixture({ extra: { tools: SHELF } }) }, era, { query: { mode: "search" } });

describe("search mode", () => {
  shareSetup(async () => ({ client: await shelfClient("legacy") }));

  test("lists only its own two tools", async ({ client }) => {
    expect(await client.tools()).toEqual(["patchbay__search", "patchbay__call"]);
  });

  test("names the servers in the search tool's description", async ({ client }) => {
    const { tools } = (await client.request("tools/list")).result;
    expect(tools[0].description).toContain("Servers: shelf.");
  });

  test.for(
    Object.entries({
      "pull request": "listPullRequests",
      "listing repositories": "listPullRequests",
      permission: "remove_file",
      "delete a document": "remove_file",
      北京天气怎么样: "tianqi",
      翻訳したい: "honyaku",
      cafe: "brew",
      hold: "hold",
      repositry: "listPullRequests",
    }),
  )("answers %j with %s", async ([query, name], { client }) => {
    const { result } = await client.call("patchbay__search", { query, limit: 1 });
    expect(namesOf(result.structuredContent.tools)).toEqual([`shelf__${name}`]);
  });

  test("returns a tool's whole definition", async ({ client }) => {
    expect(said(await client.call("patchbay__search", { query: "remove file" })).tools[0]).toEqual({
      ...SHELF[1],
      name: "shelf__remove_file",
    });
  });

  test("says so if nothing matches", async ({ client }) => {
    expect(said(await client.call("patchbay__search", { query: "zzzz" })).note).toContain("No tool matches");
  });
});

describe("wrong input", () => {
  shareSetup(async () => ({ client: await shelfClient("modern") }));

  test.for([
    ["patchbay__call", { name: "remove_files" }, "The nearest are shelf__remove_file"],
    [
      "patchbay__call",
      { name: "shelf__remove_file", arguments: { force: "yes" } },
      '"path" is required; "force" must be of type boolean. Its inputSchema is {"type"',
    ],
    ["patchbay__call", { name: "shelf__remove_file", arguments: "{}" }, '"arguments" must be an object'],
    ["patchbay__call", {}, '"name" must be'],
    ["patchbay__search", {}, '"query" must be'],
    ["patchbay__search", { query: "x", limit: 0 }, '"limit" must be'],
  ])("to %s (%j) gets an answer that says what is right", async ([name, args, words], { client }) => {
    expect((await client.call(name, args)).result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(words) }],
    });
  });

  test("is not checked against a server's pattern, which could run for hours", async ({ client }) => {
    const args = { size: `${"a".repeat(60)}!`, milk: null };
    const { result } = await client.call("patchbay__call", { name: "shelf__brew", arguments: args });
    expect(result.isError).toBeUndefined();
  });
});

describe.for(ERAS.flatMap((client) => ERAS.map((era) => [client, era])))(
  "patchbay__call from a %s client to a %s server",
  ([clientEra, era]) => {
    const yes = { action: "accept", content: {} };

    async function searchClient() {
      const client = await clientOf({ s: fixture({ era }) }, clientEra, {
        query: { mode: "search" },
        capabilities: { elicitation: {} },
        answer: () => yes,
      });
      const through = (name, args, options) =>
        client.call("patchbay__call", { name: `s__${name}`, arguments: args }, options);
      return { client, through };
    }

    shareSetup(searchClient);

    test("keeps the bytes of the arguments", async ({ through }) => {
      expect(said(await through("echo", "RAW", { raw: '{"n":9007199254740993}' })).line).toContain(
        '"name":"echo","arguments":{"n":9007199254740993}',
      );
    });

    test("relays progress", async ({ through }) => {
      expect((await through("progress", {}, { meta: { progressToken: "p" } })).events).toHaveLength(3);
    });

    test("reaches a tool with mirrored parameters", async ({ through }) => {
      expect(said(await through("mirrored", { region: "x" })).line).toContain("mirrored");
    });

    test("relays elicitation over several rounds", async ({ through }) => {
      const form = {
        method: "elicitation/create",
        params: { message: "?", requestedSchema: { type: "object", properties: {} } },
      };
      expect(said(await through("ask", { rounds: [[form], [form]] }))).toEqual([[yes], [yes]]);
    });

    test("relays cancellation", async () => {
      const { client, through } = await searchClient();
      const { cancel } = client.begin("patchbay__call", { name: "s__hold" });
      await through("holding", { count: 1 });
      await cancel();
      await expect.poll(async () => said(await through("seen"))).toContainEqual({ stopped: expect.anything() });
    });
  },
);
