// Tools and transports that a program registers with the library.
import { once } from "node:events";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, gateway, served } from "../../support/world.js";

const textOf = async (call) => (await call).result?.content[0].text;

/** A tool that runs until its signal aborts, and then answers all the same. */
function patientTool(word) {
  const signals = [];
  const execute = ({ quick }, { signal }) =>
    quick ? word : (signals.push(signal), once(signal, "abort").then(() => word));
  return { tools: [{ name: "t", execute }], signals };
}

describe.for(ERAS)("for a %s client, a registered tool", (era) => {
  async function registeredTool() {
    const bay = await gateway({});
    const client = await bay.connect(era, { query: { session: "s" } });
    await client.listen();
    const { tools, signals } = patientTool("first");
    const registered = bay.own.register({ id: "id", name: "r", description: "mine", tools });
    const listed = await client.toolsOnceChanged((names) => names.includes("r__t"));
    return { bay, client, signals, registered, listed };
  }

  /** Starts a call in a session that is marked as running, and checks that `end` aborts it without a result. */
  async function expectAbort({ bay, client, signals }, end) {
    await bay.mark("s", true);
    const { reply, cancel } = client.begin("r__t");
    await expect.poll(() => signals).toHaveLength(1);
    await end(cancel);
    await expect.poll(() => signals[0]).toMatchObject({ aborted: true });
    expect((await reply).result).toBeUndefined();
  }

  test("is announced to the client", async () => {
    expect((await registeredTool()).listed).toEqual(["r__t"]);
  });

  test("is shown in the listing", async () => {
    const { bay } = await registeredTool();
    expect(await bay.server("r")).toMatchObject({
      transport: "local",
      status: "ready",
      description: "mine",
      tools: ["t"],
    });
  });

  test("has its signal aborted when the call is cancelled", async () => {
    await expectAbort(await registeredTool(), (cancel) => cancel());
  });

  test("has its signal aborted when it is switched off", async () => {
    const world = await registeredTool();
    const toggle = (enabled) => world.bay.post("toggle", { server: "r", enabled });
    await expectAbort(world, () => toggle(false).then(() => toggle(true)));
    expect(await textOf(world.client.call("r__t", { quick: true }))).toBe("first");
  });

  describe("that is disposed of and registered again", () => {
    async function replaced() {
      const world = await registeredTool();
      const { bay, registered } = world;
      const later = patientTool("later");
      await expectAbort(world, () => {
        registered.dispose();
        bay.own.register({ id: "id", name: "r", timeout: "100ms", ...later });
      });
      await bay.mark("s", false);
      return { ...world, later };
    }

    test("has its call aborted instead of passed to the new tool", async () => {
      const { later } = await replaced();
      expect(later.signals).toEqual([]);
    });

    test("keeps the new tool if the old one is disposed of twice", async () => {
      const { client, registered } = await replaced();
      registered.dispose();
      expect(await textOf(client.call("r__t", { quick: true }))).toBe("later");
    });

    test("has the new tool's signal aborted at its timeout", async () => {
      const { client, later } = await replaced();
      expect((await client.call("r__t")).error.message).toContain("timed out");
      await expect.poll(() => later.signals[0]).toMatchObject({ aborted: true });
    });
  });
});

describe("a registered transport", () => {
  async function registeredTransport() {
    const server = new McpServer({ name: "own", version: "1" });
    server.registerTool("hello", {}, () => ({ content: [{ type: "text", text: "hi" }] }));
    const [transport, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    const bay = await gateway({});
    const registered = bay.own.register({ id: "own", transport });
    const client = await bay.connect("modern");
    return { server, bay, registered, client, answer: await textOf(client.call("own__hello")) };
  }

  test("is served", async () => {
    expect((await registeredTransport()).answer).toBe("hi");
  });

  test("is served again after it is switched off and on", async () => {
    const { bay, client } = await registeredTransport();
    for (const enabled of [false, true]) await bay.post("toggle", { server: "own", enabled });
    expect(await textOf(client.call("own__hello"))).toBe("hi");
  });

  test("is closed when its registration is disposed of", async () => {
    const { server, registered, client } = await registeredTransport();
    registered[Symbol.dispose]();
    await expect.poll(() => server.isConnected(), { message: "the server is connected" }).toBe(false);
    expect(await client.tools()).toEqual(["patchbay__status"]);
  });
});

describe("a registered HTTP transport", () => {
  async function registeredHttp() {
    const transport = new StreamableHTTPClientTransport(new URL((await served({ via: "http" })).url));
    const bay = await gateway({});
    bay.own.register({ id: "own", transport });
    const client = await bay.connect("modern");
    await client.ask("own__echo");
    for (const enabled of [false, true]) await bay.post("toggle", { server: "own", enabled });
    return { bay, client, transport };
  }

  test("is not initialized again after it is switched off and on", async () => {
    const { client } = await registeredHttp();
    expect((await client.ask("own__seen")).filter(({ method }) => method === "initialize")).toHaveLength(1);
  });

  test("is closed with the gateway", async () => {
    const { bay, client, transport } = await registeredHttp();
    await client.ask("own__echo");
    await bay.close();
    await expect(transport.send({ jsonrpc: "2.0", id: 1, method: "ping" })).rejects.toThrow("aborted");
  });
});

describe("register", () => {
  shareSetup(async () => {
    const { own } = await gateway({ file: fixture() });
    own.register({ id: "a", tools: [] });
    return { own };
  });

  test.for([
    ["an id that is taken", { id: "a", name: "other", tools: [] }, "already registered"],
    ["the name of a global server", { id: "file", tools: [] }, "already a global server"],
    ["a registration without tools or transport", { id: "b" }, "either"],
    ["a tool without execute", { id: "b", tools: [{ name: "t" }] }, "execute"],
    ["a timeout that is not a duration", { id: "b", tools: [], timeout: "soon" }, "duration"],
  ])("refuses %s", ([, registration, words], { own }) => {
    expect(() => own.register(registration)).toThrow(words);
  });
});
