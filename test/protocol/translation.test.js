import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway } from "../support/world.js";

describe("content blocks that an older client does not know become text", () => {
  const content = [
    { type: "audio", data: "AA==", mimeType: "audio/wav" },
    { type: "resource_link", uri: "x://y", name: "y" },
  ];

  shareSetup(async () => ({ bay: await gateway({ s: fixture() }) }));

  test.for([
    ["2024-11-05", ["text", "text"]],
    ["2025-03-26", ["audio", "text"]],
    ["2025-06-18", ["audio", "resource_link"]],
  ])("version %s gets %j", async ([version, types], { bay }) => {
    const client = await bay.connect("legacy", { version });
    const { result } = await client.call("s__raw", { result: JSON.stringify({ content }) });
    expect(result.content.map(({ type }) => type)).toEqual(types);
  });
});
