import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { clientOf, fixture } from "../../support/world.js";

describe("an unreadable reply", () => {
  shareSetup(async () => ({ client: await clientOf({ s: fixture() }, "legacy") }));

  test.for([
    ["is not JSON", '{"a":NaN}', "unreadable"],
    ["is not an object", "[1]", "no object"],
    ["is nested too deeply", `{"a":${"[".repeat(600)}${"]".repeat(600)}}`, "--max-depth"],
  ])("fails only its own call if it %s", async ([, result, words], { client }) => {
    expect((await client.call("s__raw", { result })).error.message).toContain(words);
    expect((await client.call("s__echo")).result).toBeDefined();
  });
});
