import { describe, expect, test } from "vitest";
import { rpc, said } from "../support/client.js";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway } from "../support/world.js";

describe("the reply to a call that stays silent", () => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture() });
    const client = await bay.connect("legacy");
    const body = JSON.stringify(rpc("tools/call", { name: "s__hold" }));
    const response = await fetch(client.url, {
      method: "POST",
      headers: { ...client.headers, "content-type": "application/json" },
      body,
    });
    const other = await client.call("s__release");
    return { other, headers: response.headers, text: await response.text() };
  });

  test("does not hold up the client's other calls", ({ other }) => {
    expect(said(other)).toBe("released");
  });

  test("turns into an event stream", ({ headers }) => {
    expect(headers.get("content-type")).toBe("text/event-stream");
  });

  test("tells proxies not to buffer it", ({ headers }) => {
    expect(headers.get("x-accel-buffering")).toBe("no");
  });

  test("has a keep-alive comment and then the result", ({ text }) => {
    expect(text).toMatch(/^:\n\nevent: message\ndata: {"jsonrpc":"2.0","id":1,"result"/);
  });
});
