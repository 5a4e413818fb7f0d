// What `status` and `tools` show of an entry's guards.
import { expect, test } from "vitest";
import { toolHelp } from "../../../src/cli/tool-help.ts";
import { Json } from "../../../src/protocol/json/json.ts";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, patchbay } from "../../support/world.js";

shareSetup(async () => ({
  bay: await gateway({
    s: fixture({}, { scope: "shared", includeTools: ["echo", "fail"], confirm: ["echo"] }),
    boxed: fixture({}, { scope: "shared", sandboxEnabled: true, disabled: true }),
  }),
}));

test.for([
  ["status", /s +stdio +\w+ +2 \(1 with confirmation\)\n +boxed +stdio \(sandboxed\)/],
  ["tools", /s__echo +needs confirmation.*\n +s__fail +never called/],
  ["tools s__echo", /^s__echo \(server s, .*needs confirmation\)/],
])("`%s` shows them", async ([words, expected], { bay }) => {
  expect((await patchbay(bay.home, [...words.split(" "), "--global"])).stdout).toMatch(expected);
});

test("a tool's help says that its server is sandboxed", () => {
  expect(toolHelp(Json.of({ name: "s__a", server: "s", sandboxed: true }))[0]).toBe("s__a (server s, sandboxed)");
});
