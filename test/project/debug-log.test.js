import { describe, expect, test } from "vitest";
import { eventually, shareSetup } from "../support/setup.js";
import { daemon, fixture } from "../support/world.js";

const SECRET = "a-secret-of-the-entry";

describe("--log-level debug", () => {
  shareSetup(async () => {
    const bay = await daemon(
      { s: fixture({}, { env: { KEY: SECRET }, excludeTools: ["run"] }) },
      { args: ["--log-level", "debug"] },
    );
    await bay.post("call", { name: "s__run" });
    await bay.post("call", { name: "s__fail", arguments: { code: 1, message: `the key ${SECRET} is wrong` } });
    await eventually(() => expect(bay.log()).toContain("call failed"));
    return {
      log: bay.log(),
      lines: bay
        .log()
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    };
  });

  test.for([
    ["a reconcile, with its cause", { msg: "reconciled", cause: "the daemon started", added: ["global:s"] }],
    ["a server's start", { msg: "upstream state changed", server: "s", to: "starting" }],
    ["a handshake's result", { msg: "handshake done", server: "s", era: "legacy" }],
    ["a refused call", { msg: "call refused", tool: "run", outcome: "unknown_tool" }],
    ["a failed call, with its error", { msg: "call failed", tool: "fail", error: "the key *** is wrong" }],
  ])("shows %s", ([, line], { lines }) => {
    expect(lines).toContainEqual(expect.objectContaining(line));
  });

  test("shows no secret", ({ log }) => {
    expect(log).not.toContain(SECRET);
  });
});
