// The official servers and the official SDK's clients.
import { join } from "node:path";
import * as v2 from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CallToolResultSchema,
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, test } from "vitest";
import { cleanUp, shareSetup } from "../support/setup.js";
import { ERAS, gateway, inRepo, namesOf, official, scratch, workspace, write } from "../support/world.js";

const info = { name: "test", version: "1" };
const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };
const HANDLERS = [
  [CreateMessageRequestSchema, () => ({ role: "assistant", model: "m", content: { type: "text", text: "sampled" } })],
  [ElicitRequestSchema, () => ({ action: "decline" })],
  [ListRootsRequestSchema, () => ({ roots: [] })],
];

async function sdkClient(era, transport, asks = true) {
  const options = { capabilities: asks ? capabilities : {} };
  const client =
    era === "modern"
      ? new v2.Client(info, { ...options, versionNegotiation: { mode: { pin: "2026-07-28" } } })
      : new LegacyClient(info, options);
  for (const [schema, handler] of asks ? HANDLERS : [])
    client.setRequestHandler(era === "modern" ? schema.shape.method.value : schema, handler);
  cleanUp(() => client.close());
  await client.connect(transport);
  return client;
}

function through(era, bay, query, asks) {
  const Transport = era === "modern" ? v2.StreamableHTTPClientTransport : StreamableHTTPClientTransport;
  const requestInit = { headers: { authorization: `Bearer ${bay.tokens.agent}` } };
  return sdkClient(
    era,
    new Transport(new URL(`${bay.url}/mcp?${new URLSearchParams(query).toString()}`), { requestInit }),
    asks,
  );
}

describe("the memory, filesystem and everything servers", () => {
  shareSetup(async () => {
    const here = workspace({ files: official("filesystem", "."), everything: official("everything") });
    write(join(here, "note.txt"), "héllo");
    const bay = await gateway(
      { memory: { ...official("memory"), env: { MEMORY_FILE_PATH: join(scratch(), "memory.jsonl") } } },
      { trust: [here], listTimeout: "25s" },
    );
    const [legacy, modern] = await Promise.all(ERAS.map((era) => through(era, bay, { workspace: here }, false)));
    await legacy.callTool({
      name: "memory__create_entities",
      arguments: { entities: [{ name: "Ada", entityType: "person", observations: [] }] },
    });
    const clients = { legacy, modern };
    const call = async (era, name, args) => (await clients[era].callTool({ name, arguments: args })).content[0].text;
    return { here, clients, call };
  });

  describe.for(ERAS)("through the %s SDK", (era) => {
    test("are listed", async ({ clients }) => {
      expect(namesOf((await clients[era].listTools()).tools)).toEqual(
        expect.arrayContaining(["memory__read_graph", "files__read_text_file", "everything__echo"]),
      );
    });

    test("share one memory graph", async ({ call }) => {
      expect(await call(era, "memory__read_graph", {})).toContain("Ada");
    });

    test("read a file of the workspace", async ({ here, call }) => {
      expect(await call(era, "files__read_text_file", { path: join(here, "note.txt") })).toBe("héllo");
    });

    test("add two numbers", async ({ call }) => {
      expect(await call(era, "everything__get-sum", { a: 1, b: 2 })).toContain("3");
    });
  });
});

test("a filesystem server without a folder in its entry has its roots before its first call", async () => {
  const here = workspace({ files: official("filesystem") });
  const bay = await gateway({}, { trust: [here], listTimeout: "25s" });
  await (await through("modern", bay, { workspace: here, session: "warm" }, false)).listTools();
  const client = await through("modern", bay, { workspace: here, session: "lazy" }, false);
  expect((await client.callTool({ name: "files__list_allowed_directories", arguments: {} })).content[0].text).toContain(
    here,
  );
});

const ARGUMENTS = {
  echo: { message: "é 😀" },
  "get-annotated-message": { messageType: "error", includeImage: true },
  "get-structured-content": { location: "Chicago" },
  "get-sum": { a: 1, b: 2.5 },
  "gzip-file-as-resource": { name: "x.gz", data: "data:text/plain;base64,aGk=" },
  "trigger-long-running-operation": { duration: 0.02, steps: 2 },
  "trigger-sampling-request": { prompt: "hi" },
  "trigger-url-elicitation": { url: "https://example.com/in", elicitationId: "e" },
  "simulate-research-query": { topic: "x" },
  "args-prompt": { city: "Oslo" },
  "completable-prompt": { department: "Engineering", name: "Alice" },
  "resource-prompt": { resourceType: "Text", resourceId: "1" },
};

/** An answer without era stamps, and without the time of day that some texts hold. */
function comparable(answer) {
  const { resultType: _, ttlMs: _ttl, cacheScope: _scope, _meta, ...rest } = answer;
  const text = JSON.stringify(rest, (name, value) =>
    name === "blob" ? Buffer.from(value, "base64").toString("latin1") : value,
  );
  return JSON.parse(text.replace(/\d+:\d\d:\d\d(?:\W[AP]M)?/g, "TIME"));
}

describe.for(ERAS)("for a %s client, the everything server gives the same answers as directly", (era) => {
  shareSetup(async () => {
    const env = { PATH: process.env.PATH };
    const entry = official("everything");
    const bay = await gateway(
      { e: { ...entry, scope: "session", prefix: "", cwd: inRepo("") } },
      { env, listTimeout: "25s" },
    );
    const unset = { HOME: undefined, LOGNAME: undefined, SHELL: undefined, TERM: undefined, USER: undefined };
    const clients = await Promise.all([
      sdkClient("legacy", new StdioClientTransport({ ...entry, env: { ...unset, ...env }, stderr: "ignore" })),
      through(era, bay, {}),
    ]);
    /** Asks directly and through the gateway, checks that the answers are equal, and returns one. */
    const both = async (ask) => {
      const [direct, relayed] = await Promise.all(clients.map((client) => ask(client).then(comparable)));
      expect(relayed).toEqual(direct);
      return direct;
    };
    // The modern SDK drops `execution`, and the legacy SDK refuses to send a call of a task-only tool. So the list is
    // compared without that field, and calls are sent as plain requests.
    const listTools = async (client) => ({
      tools: (await client.listTools()).tools.map(({ execution: _, ...tool }) => tool),
    });
    const callTool = (name) => (client) => {
      const params = { name, arguments: ARGUMENTS[name] ?? {} };
      return client instanceof v2.Client
        ? client.request({ method: "tools/call", params })
        : client.request({ method: "tools/call", params }, CallToolResultSchema);
    };
    return { both, listTools, callTool };
  });

  test("for its tool list", async ({ both, listTools }) => {
    const { tools } = await both(listTools);
    expect(tools.length).toBeGreaterThan(14);
  });

  test("for every tool and the resources that their results link to", async ({ both, listTools, callTool }) => {
    const links = [];
    for (const { name } of (await both(listTools)).tools) {
      // Directly, a plain call of this tool fails. Through the gateway it runs, as the tests of tasks show.
      if (name === "simulate-research-query") continue;
      const { content } = await both(callTool(name));
      links.push(...content.filter(({ type }) => type === "resource_link"));
    }
    expect(links.length).toBeGreaterThan(2);
    // Some tools add a resource, so the list is compared again.
    const { resources } = await both((client) => client.listResources());
    for (const { uri } of [...resources, ...links]) await both((client) => client.readResource({ uri }));
  });

  test("for every prompt", async ({ both }) => {
    for (const { name } of (await both((client) => client.listPrompts())).prompts)
      await both((client) => client.getPrompt({ name, arguments: ARGUMENTS[name] }));
  });

  test("for its resource templates", async ({ both }) => {
    await both((client) => client.listResourceTemplates());
  });

  test("for every resource", async ({ both }) => {
    const { resources } = await both((client) => client.listResources());
    expect(resources.length).toBeGreaterThan(5);
    for (const { uri } of resources) await both((client) => client.readResource({ uri }));
  });

  test("for completion", async ({ both }) => {
    await both((client) =>
      client.complete({
        ref: { type: "ref/prompt", name: "completable-prompt" },
        argument: { name: "department", value: "E" },
      }),
    );
  });
});

describe.for(ERAS)("for a %s client, a filesystem server", (era) => {
  const allowed = async (client, server) =>
    (await client.call(`${server}__list_allowed_directories`)).result.content[0].text.split("\n").slice(1);

  shareSetup(async () => {
    const here = workspace({ own: official("filesystem", "./pub"), rooted: official("filesystem") });
    write(join(here, "pub/a"), "");
    const bay = await gateway({}, { trust: [here], listTimeout: "25s" });
    return { bay, query: { workspace: here }, pub: join(here, "pub") };
  });

  test("with a folder in its entry gets only that folder", async ({ bay, query, pub }) => {
    expect(await allowed(await bay.connect(era, { query }), "own")).toEqual([pub]);
  });

  test("without one gets only the client's root", async ({ bay, query, pub }) => {
    const answer = () => ({ roots: [{ uri: `file://${pub}` }] });
    const rooted = await bay.connect(era, { query: { ...query, session: "r" }, capabilities: { roots: {} }, answer });
    await rooted.tools();
    await expect.poll(() => allowed(rooted, "rooted")).toEqual([pub]);
  });
});
