// An access token that the server quotes.
import { describe, expect, test } from "vitest";
import { resultOf, STREAM } from "../../fixtures/scripted.js";
import { loggedIn } from "../../support/login.js";
import { shareSetup } from "../../support/setup.js";

describe("a token in an error", () => {
  shareSetup(() => loggedIn());

  test.for([
    ["an HTTP error", "s__quote"],
    ["a JSON-RPC error", "s__fail"],
  ])("is masked in %s", async ([, name], { client }) => {
    expect((await client.call(name)).error.message).toContain("cannot serve ***");
  });
});

describe("a token in other messages", () => {
  shareSetup(async () => {
    const { server, bay } = await loggedIn();
    const client = await bay.connect("legacy", { query: { session: "own" } });
    await client.setLevel("debug");
    server.onMessage = ({ id, params }, response, token) => {
      if (params?.name === "fail")
        return response.writeHead(500, { "content-type": "application/json" }).end(`{"detail":"bad ${token}"}`);
      if (params?.arguments?.long) {
        const error = { code: 1, message: `bad ${token}`, data: "x".repeat(300_000) };
        return response.writeHead(200, STREAM).end(`data: ${JSON.stringify({ jsonrpc: "2.0", id, error })}\n\n`);
      }
      if (params?.name !== "read") return false;
      const notification = {
        jsonrpc: "2.0",
        method: "notifications/message",
        params: { level: "error", data: `bad ${token}` },
      };
      return response
        .writeHead(200, STREAM)
        .end(`data: ${JSON.stringify(notification)}\n\ndata: ${resultOf({ id }, token)}\n\n`);
    };
    return { server, bay, client };
  });

  test("is masked in a body that is not JSON-RPC", async ({ bay, client }) => {
    await client.call("s__fail");
    expect(JSON.stringify((await bay.api("get", "/api/logs?server=s&sessionId=own")).body)).toContain("bad ***");
  });

  test("is masked in a notification", async ({ client }) => {
    const notification = client.next("notifications/message");
    await client.ask("s__read");
    expect(JSON.stringify(await notification)).toContain("bad ***");
  });

  test("is masked in an error that comes in many chunks", async ({ client }) => {
    expect((await client.call("s__read", { long: true })).error.message).toContain("bad ***");
  });

  test("is left as it is in a result", async ({ server, client }) => {
    expect(await client.ask("s__read")).toBe(server.issued[0]);
  });
});
