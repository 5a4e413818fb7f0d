import { describe, expect, test } from "vitest";
import { eventually } from "../../support/setup.js";
import { fixture, gateway } from "../../support/world.js";

const MESSAGE = { method: "notifications/message", params: { level: "error", data: "between calls" } };

describe("a session server's message between calls", () => {
  async function setUp() {
    const bay = await gateway({ s: fixture({}, { scope: "session" }) });
    const join = (era = "legacy") => bay.connect(era, { query: { session: "me" } });
    const listening = async () => {
      const client = await join();
      await client.listen();
      return client;
    };
    const reaches = (client) =>
      eventually(() => expect(client.heard).toContainEqual({ jsonrpc: "2.0", ...MESSAGE }), { timeout: 5000 });
    const isOnlyLogged = async (...clients) => {
      await eventually(async () =>
        expect((await bay.api("get", "/api/logs?sessionId=me")).text).toContain("between calls"),
      );
      expect(clients.flatMap(({ heard }) => heard).filter(({ method }) => method === MESSAGE.method)).toEqual([]);
    };
    return { bay, join, listening, reaches, isOnlyLogged };
  }

  test("reaches the client after a REST call in its session", async () => {
    const { bay, listening, reaches } = await setUp();
    const client = await listening();
    await bay.post("call", { sessionId: "me", name: "s__echo" });
    await client.ask("s__later", { message: MESSAGE });
    await reaches(client);
  });

  test("reaches a client that was restarted without leaving", async () => {
    const { listening, reaches } = await setUp();
    const before = await listening();
    await before.ask("s__echo");
    before.hangUp();
    const after = await listening();
    await after.ask("s__later", { message: MESSAGE });
    await reaches(after);
  });

  test("reaches neither of two clients that listen", async () => {
    const { listening, isOnlyLogged } = await setUp();
    const clients = [await listening(), await listening()];
    await clients[1].ask("s__later", { message: MESSAGE });
    await isOnlyLogged(...clients);
  });

  test.for(["legacy", "modern"])("does not reach a client if another, %s one has just made a call", async (era) => {
    const { join, listening, isOnlyLogged } = await setUp();
    const client = await listening();
    await (await join(era)).ask("s__later", { message: MESSAGE });
    await isOnlyLogged(client);
  });

  test.for(["legacy", "modern"])("does not reach a client that joined just after a %s one's call", async (era) => {
    const { bay, join, listening, isOnlyLogged } = await setUp();
    await (await join(era)).ask("s__echo");
    const client = await listening();
    await bay.post("call", { sessionId: "me", name: "s__later", arguments: { message: MESSAGE } });
    await isOnlyLogged(client);
  });

  test("does not reach a client just after another has made a call and left", async () => {
    const { bay, join, listening, isOnlyLogged } = await setUp();
    const [client, other] = [await listening(), await join()];
    await other.ask("s__echo");
    await other.send(undefined, { method: "DELETE" });
    await bay.post("call", { sessionId: "me", name: "s__later", arguments: { message: MESSAGE } });
    await isOnlyLogged(client);
  });

  test("does not take a client that is still there for an earlier run of the same program", async () => {
    const { join, listening, isOnlyLogged } = await setUp();
    const other = await join();
    await other.ask("s__echo");
    const client = await listening();
    await other.request("ping");
    await client.ask("s__later", { message: MESSAGE });
    await isOnlyLogged(client);
  });
});
