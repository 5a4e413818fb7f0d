// Listing while a server is slow to start.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { fixture, FIXTURE, gateway, scratch, write } from "../../support/world.js";

/** A client that has listed the quick server's tools. The slow server starts when `letStart` is called. */
async function listedWithoutSlow() {
  const gate = join(scratch(), "gate");
  const slow = {
    command: process.execPath,
    args: [
      "-e",
      `const t = setInterval(() => fs.existsSync(${JSON.stringify(gate)}) && (clearInterval(t), import(${JSON.stringify(FIXTURE)})), 20)`,
    ],
  };
  const bay = await gateway(
    { slow, mute: fixture({ quirk: "mute" }), quick: fixture() },
    { listTimeout: "300ms", maxStarting: 1 },
  );
  const client = await bay.connect("modern");
  await client.listen();
  const tools = await client.toolsOnceChanged((names) => names.includes("quick__echo"));
  return { bay, client, tools, letStart: () => write(gate, "") };
}

describe("while a server is still starting", () => {
  shareSetup(listedWithoutSlow);

  test("the list has the other servers' tools and the status tool", ({ tools }) => {
    expect(tools).toEqual(expect.arrayContaining(["quick__echo", "patchbay__status"]));
  });

  test("the status tool names that server", async ({ client }) => {
    expect((await client.call("patchbay__status")).text).toContain("slow is still starting");
  });

  test("the listing's state is mounting", async ({ bay }) => {
    expect((await bay.listing()).state).toBe("mounting");
  });
});

test("a notification follows when the slow server has started", async () => {
  const { client, letStart } = await listedWithoutSlow();
  letStart();
  expect(await client.toolsOnceChanged((tools) => tools.includes("slow__echo"))).toContain("slow__echo");
});
