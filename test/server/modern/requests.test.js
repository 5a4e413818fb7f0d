// The rules of the modern era at /mcp.
import { describe, expect, test } from "vitest";
import { key, rpc } from "../../support/client.js";
import { testRefusals } from "../../support/refusals.js";
import { shareSetup } from "../../support/setup.js";
import { clientOf, fixture } from "../../support/world.js";

const meta = { [key("protocolVersion")]: "2026-07-28", [key("clientCapabilities")]: {} };
const list = (_meta) => rpc("tools/list", { _meta });
const headers = { "mcp-method": "tools/list" };

describe("for a modern client, /mcp", () => {
  shareSetup(async () => ({ client: await clientOf({ s: fixture() }, "modern") }));

  testRefusals([
    ["a request without _meta", list(undefined), headers, 400, -32602, "protocolVersion"],
    [
      "a request without capabilities",
      list({ ...meta, [key("clientCapabilities")]: undefined }),
      headers,
      400,
      -32602,
      "clientCapabilities",
    ],
    [
      "a request without a version header",
      list(meta),
      { ...headers, "mcp-protocol-version": undefined },
      400,
      -32020,
      "mcp-protocol-version",
    ],
    ["a request without a method header", list(meta), {}, 400, -32020, "mcp-method"],
    [
      "an unknown protocol version",
      list({ ...meta, [key("protocolVersion")]: "2099-01-01" }),
      { ...headers, "mcp-protocol-version": "2099-01-01" },
      400,
      -32022,
      "2099",
    ],
    ["a batch", [list(meta)], headers, 400, -32600, "no batches"],
    ...["initialize", "ping", "logging/setLevel", "resources/subscribe", "other"].map((method) => [
      `the method ${method}`,
      rpc(method, { _meta: meta }),
      { "mcp-method": method },
      404,
      -32601,
      method,
    ]),
  ]);

  test.for(["GET", "DELETE"])("refuses %s", async (method, { client }) => {
    expect((await client.send(undefined, { method })).status).toBe(405);
  });

  test("ignores a session id header", async ({ client }) => {
    const reply = await client.request("tools/list", {}, { headers: { "mcp-session-id": "ignored" } });
    expect(reply.status).toBe(200);
    expect(reply.headers).not.toHaveProperty("mcp-session-id");
  });
});
