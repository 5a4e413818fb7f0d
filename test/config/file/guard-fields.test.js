// The fields that restrict a server, as other clients spell them and as people mistype them.
import { describe, expect, test } from "vitest";
import { readEntry } from "../../support/config.js";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, tool } from "../../support/world.js";

test.for([
  ["excludeTool", ["drop"], "excludeTools"],
  ["exclude_tools", ["drop"], "excludeTools"],
  ["exclude-tools", ["drop"], "excludeTools"],
  ["ExcludeTools", ["drop"], "excludeTools"],
  ["excludedTools", ["drop"], "excludeTools"],
  ["exculdeTools", ["drop"], "excludeTools"],
  ["excludeTools ", ["drop"], "excludeTools"],
  ["exclude", ["drop"], "excludeTools"],
  ["blockedTools", ["drop"], "excludeTools"],
  ["disabled_tool", ["drop"], "disabled"],
  ["disableTools", ["drop"], "disabled"],
  ["include_tools", ["read"], "includeTools"],
  ["includedTools", ["read"], "includeTools"],
  ["enabled_tool", ["read"], "enabled"],
  ["disable", true, "disabled"],
  ["Disabled", true, "disabled"],
  ["enable", false, "enabled"],
  ["pinned", true, "pin"],
  ["allowedTools", ["look"], "includeTools"],
  ["Pin", true, "pin"],
  ["confrim", "destructive", "confirm"],
  ["confirmation", "destructive", "confirm"],
  ["override", {}, "overrides"],
  ["netwrok", "public", "network"],
])("an entry with %j is skipped, and the field that was meant is named", ([key, value, meant]) => {
  expect(readEntry({ command: "x", [key]: value })).toMatchObject({
    skip: { code: "invalid", reason: expect.stringContaining(`did you mean "${meant}`) },
  });
});

test.for([
  [{ excludeTools: "drop" }],
  [{ disabled_tools: "drop" }],
  [{ enabled_tools: "read" }],
  [{ disabled: "true" }],
  [{ enabled: "false" }],
  [{ pin: 1 }],
  [{ confirm: true }],
  [{ confirm: "destructiv" }],
  [{ confirm: ["send_*", "destructve"] }],
  [{ confirm: ["Destructive"] }],
  [{ confirm: [1] }],
  [{ confirm: ["(?!a)"] }],
  [{ overrides: { drop: { readOnlyHint: false } } }],
  [{ overrides: { drop: { annotations: { readonlyHint: false } } } }],
  [{ overrides: { drop: { annotations: { destructiveHint: "true" } } } }],
  [{ network: "Public" }],
  [{ includeTools: ["read"], enabled_tools: ["drop"] }],
])("an entry with the unusable guard %j is skipped", ([guard]) => {
  expect(readEntry({ command: "x", ...guard })).toMatchObject({ skip: { code: "invalid" } });
});

test.for([[{ descripton: "words" }], [{ timout: 5 }], [{ _excludeTools: ["drop"] }], [{ autoApprove: ["read"] }]])(
  "an entry with %j, which is no guard, still runs",
  ([other]) => {
    expect(readEntry({ command: "x", ...other })).toMatchObject({ launch: { command: "x" } });
  },
);

test("an entry is disabled if either spelling says so", () => {
  expect(readEntry({ command: "x", disabled: false, enabled: false }).fields.disabled).toBe(true);
});

describe("of the tools read, drop and drop.all", () => {
  const CASES = [
    ["excludeTools hides one by its own name", "own", { excludeTools: ["drop"] }, ["read", "drop_all"]],
    ["excludeTools hides one by its exposed name", "db", { excludeTools: ["db__drop"] }, ["read", "drop_all"]],
    ["excludeTools hides those that a glob over exposed names matches", "g", { excludeTools: ["g__drop*"] }, ["read"]],
    ["excludeTools hides one by its cleaned name", "c", { excludeTools: ["c__drop_all"] }, ["read", "drop"]],
    ["excludeTools hides one under its prefix", "p", { prefix: "p", excludeTools: ["p__drop"] }, ["read", "drop_all"]],
    ["excludeTools ignores another server's name", "o", { excludeTools: ["db__read"] }, ["read", "drop", "drop_all"]],
    ["disabled_tools hides those that it names", "off", { disabled_tools: ["drop", "off__drop_all"] }, ["read"]],
    ["disabled_tools adds to excludeTools", "two", { disabled_tools: ["drop"], excludeTools: ["drop.all"] }, ["read"]],
    ["enabled_tools leaves those that it names", "on", { enabled_tools: ["read"] }, ["read"]],
    ["an empty enabled_tools leaves none", "none", { enabled_tools: [] }, []],
    [
      "disabled_tools wins over enabled_tools",
      "w",
      { enabled_tools: ["read", "drop"], disabled_tools: ["drop"] },
      ["read"],
    ],
  ];

  shareSetup(async () => {
    const extra = { tools: [tool("read"), tool("drop"), tool("drop.all")] };
    const servers = CASES.map(([, name, guards]) => [guards.prefix ? "prefixed" : name, fixture({ extra }, guards)]);
    const client = await (await gateway(Object.fromEntries(servers))).connect("modern");
    return { client, tools: await client.tools() };
  });

  test.for(CASES)("%s", ([, prefix, , left], { tools }) => {
    const listed = tools.filter((name) => new RegExp(`^${prefix}__(?:read|drop)`).test(name));
    expect(listed).toEqual(left.map((name) => `${prefix}__${name}`));
  });

  test.for(["db__drop", "off__drop", "on__drop"])("the hidden %s cannot be called", async (name, { client }) => {
    expect(await client.call(name)).toMatchObject({ error: { message: expect.stringContaining("unknown tool") } });
  });
});
