import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway, modeOf, scratch } from "../support/world.js";

describe.for([false, true])("the audit log (with arguments: %s)", (auditArguments) => {
  shareSetup(async () => {
    const auditLog = join(scratch(), "logs/audit.jsonl");
    const bay = await gateway({ s: fixture({}, { env: { KEY: "long-s3cret" } }) }, { auditLog, auditArguments });
    const { sessionId } = (await bay.post("mount", { env: { A: "s3cret" } })).body;
    await bay
      .api("post", "/api/call")
      .type("json")
      .send(`{"sessionId":"${sessionId}","name":"s__echo","arguments":{"n":\n1.50,"key":"long-s3cret"}}`);
    await bay.post("add", { sessionId, name: "up.json", content: "s3cret" });
    await bay.listing();
    await bay.close();
    const text = readFileSync(auditLog, "utf8");
    return { auditLog, sessionId, text };
  });

  test("has a line for each call and each write", ({ sessionId, text }) => {
    const common = { time: expect.stringMatching(/Z$/), sessionId, ms: expect.any(Number) };
    expect(
      text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toEqual([
      { ...common, type: "write", route: "POST /api/mount", outcome: "ok" },
      {
        ...common,
        type: "call",
        server: "s",
        method: "tools/call",
        tool: "echo",
        outcome: "ok",
        ...(auditArguments && { arguments: { n: 1.5, key: "***" } }),
      },
      { ...common, type: "write", route: "POST /api/add", name: "up.json", outcome: "invalid_config" },
    ]);
  });

  test(auditArguments ? "keeps the digits of a number" : "has no trace of the arguments", ({ text }) => {
    if (auditArguments) expect(text).toContain("1.50");
    else expect(text).not.toContain("1.50");
  });

  test("is private", ({ auditLog }) => {
    expect(modeOf(auditLog)).toBe("600");
  });
});

test("the audit log has a URI whole, but for the entry's secrets", async () => {
  const auditLog = join(scratch(), "audit.jsonl");
  const bay = await gateway({ s: fixture({}, { env: { KEY: "long-s3cret" } }) }, { auditLog });
  const uri = `item://${"x".repeat(600)}?row=a1b2c3&of=long-s3cret/data`;
  await bay.post("read", { uri });
  await bay.close();
  expect(JSON.parse(readFileSync(auditLog, "utf8"))).toMatchObject({ name: uri.replace("long-s3cret", "***") });
});

test("the audit log has calls in the order of their ends, and the history has them all after a shutdown", async () => {
  const auditLog = join(scratch(), "audit.jsonl");
  const bay = await gateway({ s: fixture() }, { auditLog });
  const client = await bay.connect("modern");
  await client.call("s__fail", { code: 1, message: "no", rows: Array(300_000).fill({ city: "Paris" }) });
  await client.call("s__echo");
  await bay.close();
  expect(readFileSync(auditLog, "utf8").match(/(?<="tool":")\w+/g)).toEqual(["fail", "echo"]);
  const next = await gateway({}, { home: bay.home });
  expect((await next.api("get", "/api/calls")).body.calls).toHaveLength(2);
});
