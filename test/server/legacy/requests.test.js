// The rules of the legacy era at /mcp.
import { describe, expect, test } from "vitest";
import { queued } from "../../support/confirmations.js";
import { rpc } from "../../support/client.js";
import { testRefusals } from "../../support/refusals.js";
import { shareSetup } from "../../support/setup.js";
import { clientOf, fixture, gateway } from "../../support/world.js";

describe("for a legacy client, /mcp", () => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture() });
    const client = await bay.connect("legacy");
    return { bay, client };
  });

  testRefusals([
    ["a request without a session id", rpc("ping"), { "mcp-session-id": undefined }, 400, -32600, "Mcp-Session-Id"],
    ["an unknown session id", rpc("ping"), { "mcp-session-id": "gone" }, 404, -32600, "initialize again"],
    [
      "an unknown protocol version",
      rpc("ping"),
      { "mcp-protocol-version": "1999-01-01" },
      400,
      -32600,
      "not supported",
    ],
    ["an unknown method", rpc("jobs/list"), {}, 200, -32601, "jobs/list"],
    ["an unknown log level", rpc("logging/setLevel", { level: "loud" }), {}, 200, -32602, "debug"],
    ["a batch in a version that has none", [rpc("ping")], {}, 400, -32600, "no batches"],
    ["initialize without a version", rpc("initialize", {}), {}, 400, -32602, "protocolVersion"],
    [
      "initialize under a modern version header",
      rpc("initialize", { protocolVersion: "2025-11-25" }),
      { "mcp-protocol-version": "2026-07-28" },
      400,
      -32020,
      "initialize",
    ],
  ]);

  test("serves a request without a version header", async ({ client }) => {
    expect((await client.request("ping", {}, { headers: { "mcp-protocol-version": undefined } })).result).toEqual({});
  });

  test("keeps the digits of a large id", async ({ client }) => {
    expect(
      (await client.send('{"jsonrpc":"2.0","id":9007199254740993,"method":"ping"}', { answers: false })).text,
    ).toContain('"id":9007199254740993');
  });

  test("accepts an unknown notification", async ({ client }) => {
    expect((await client.notify("notifications/unheard_of")).status).toBe(202);
  });

  test.for(["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])(
    "agrees to version %s",
    async (version, { bay }) => {
      expect((await bay.connect("legacy", { version })).greeting.result.protocolVersion).toBe(version);
    },
  );

  test("answers an unknown version with the newest legacy one", async ({ bay }) => {
    expect((await bay.connect("legacy", { version: "2020-01-01" })).greeting.result.protocolVersion).toBe("2025-11-25");
  });
});

describe("a 2025-03-26 batch", () => {
  const notification = { jsonrpc: "2.0", method: "notifications/initialized" };

  shareSetup(async () => ({ client: await clientOf({ s: fixture() }, "legacy", { version: "2025-03-26" }) }));

  test("gets an array with an answer for each request", async ({ client }) => {
    const { message } = await client.send([
      rpc("tools/call", { name: "s__sleep", arguments: { ms: 1 } }, "a"),
      notification,
      rpc("none", {}, "b"),
      rpc("tools/list", {}, "c"),
    ]);
    expect(Object.fromEntries(message.map(({ id, error }) => [id, error?.code ?? "ok"]))).toEqual({
      a: "ok",
      b: -32601,
      c: "ok",
    });
  });

  test("of only notifications gets status 202", async ({ client }) => {
    expect((await client.send([notification])).status).toBe(202);
  });

  test("gets an event stream if progress precedes an answer", async ({ client }) => {
    const streamed = await client.send([
      rpc("ping", {}, 1),
      rpc("tools/call", { name: "s__progress", _meta: { progressToken: 1 } }, 2),
    ]);
    expect(streamed.events).toHaveLength(3);
    expect(streamed.message).toMatchObject({ id: 2 });
  });
});

test("a lost connection drops a call that waits for a confirmation", async () => {
  const bay = await gateway({ s: fixture({}, { confirm: ["echo"] }) });
  const client = await bay.connect("legacy");
  const abort = new AbortController();
  const lost = client.call("s__echo", {}, { signal: abort.signal }).catch(() => {});
  await queued(bay);
  abort.abort();
  await Promise.all([lost, queued(bay, 0)]);
  expect((await bay.api("get", "/api/calls")).body.calls).toMatchObject([{ outcome: "unconfirmed", sent: false }]);
});

test("a lost connection does not cancel its call", async () => {
  const client = await (await gateway({ s: fixture() }, { drainTimeout: "50ms" })).connect("legacy");
  const abort = new AbortController();
  const lost = client.call("s__hold", {}, { signal: abort.signal }).catch(() => {});
  await client.ask("s__holding", { count: 1 });
  abort.abort();
  await lost;
  expect(await client.ask("s__holding", { count: 1 })).toBe(1);
  expect(JSON.stringify(await client.ask("s__seen"))).not.toContain("cancelled");
});
