// What /mcp does with malformed requests.
import { describe, expect, test } from "vitest";
import { rpc } from "../support/client.js";
import { testRefusals } from "../support/refusals.js";
import { shareSetup } from "../support/setup.js";
import { clientOf, ERAS, fixture } from "../support/world.js";

describe.for(ERAS)("for a %s client, /mcp", (era) => {
  shareSetup(async () => ({ client: await clientOf({ s: fixture() }, era) }));

  testRefusals([
    ["JSON that is cut short", "{", {}, 400, -32700, "end of input"],
    ["an empty body", "", {}, 400, -32700, "end of input"],
    ["a bad escape", '{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":"\\q"}}', {}, 400, -32700, "byte 56"],
    ["bytes that are not UTF-8", Buffer.from([0x22, 0xff, 0x22]), {}, 400, -32700, "UTF-8"],
    ["a body that is not an object", "7", {}, 400, -32600, "expected an object"],
    ["an empty batch", "[]", {}, 400, -32600, "empty"],
    ["a message without jsonrpc", { id: 1, method: "ping" }, {}, 400, -32600, '"jsonrpc"'],
    ["a method that is not a string", rpc(5), {}, 400, -32600, '"method"'],
    ...[null, {}, 1.5].map((id) => [`the id ${JSON.stringify(id)}`, rpc("ping", {}, id), {}, 400, -32600, '"id"']),
    ["params that are an array", rpc("ping", []), {}, 400, -32600, '"params"'],
    ["another content type", rpc("ping"), { "content-type": "text/plain" }, 415, -32600, "application/json"],
    [
      "an Accept header without event streams",
      rpc("ping"),
      { accept: "application/json" },
      406,
      -32600,
      "text/event-stream",
    ],
  ]);

  test.for([{}, { name: "s__none" }, { name: "s__echo", arguments: [] }])(
    "refuses a call with the params %j",
    async (params, { client }) => {
      expect((await client.request("tools/call", params)).error.code).toBe(-32602);
    },
  );

  test("refuses a cursor that it did not issue", async ({ client }) => {
    expect((await client.request("tools/list", { cursor: "made up" })).error.code).toBe(-32602);
  });

  test("refuses PUT", async ({ client }) => {
    expect((await client.send(undefined, { method: "PUT" })).status).toBe(405);
  });
});
