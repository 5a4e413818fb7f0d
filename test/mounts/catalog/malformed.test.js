// Lists from servers that do not follow the specification.
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { clientOf, fixture, gateway } from "../../support/world.js";

test.for(["banner", "null-cursor", "looping-cursor"])(
  "a server with the quirk %s has all of its tools listed",
  async (quirk) => {
    expect(await (await clientOf({ s: fixture({ quirk }) }, "legacy")).tools()).toHaveLength(17);
  },
);

describe("among malformed tools", () => {
  shareSetup(async () => {
    const inputSchema = { type: "object" };
    const tools = [
      {
        name: "null",
        description: null,
        inputSchema: { type: "object", required: null },
        annotations: { title: null },
        outputSchema: null,
      },
      { name: "bare" },
      { name: "untyped", inputSchema: { properties: { any: true } } },
      { name: "bad-description", description: 5, inputSchema },
      { name: "bad-schema", inputSchema: { type: "string" } },
      {
        name: "bad-header",
        inputSchema: { type: "object", properties: { n: { type: "number", "x-mcp-header": "N" } } },
      },
      { name: "echo", inputSchema },
      { inputSchema },
      null,
    ];
    const bay = await gateway({ s: fixture({ extra: { tools } }) });
    return { bay, listed: await (await bay.connect("legacy")).tools() };
  });

  test("only those that cannot be repaired are left out", ({ listed }) => {
    expect(listed.slice(17)).toEqual(["s__null", "s__bare", "s__untyped"]);
  });

  test("the reason for leaving one out is logged", async ({ bay }) => {
    const { lines } = (await bay.api("get", "/api/logs")).body.servers[0];
    expect(lines).toHaveLength(5);
    expect(lines[0]).toContain('left out "bad-description": "description" must be of type string');
  });
});
