import { expect, test } from "vitest";
import { taskClient, taskServer } from "../../support/tasks.js";
import { fixture, gateway, patchbay } from "../../support/world.js";

test("ending a session lists the calls and the tasks that it cuts", async () => {
  const bay = await gateway({ s: await taskServer("modern"), plain: fixture() });
  const { client, create } = await taskClient(bay, "modern", true, { query: { session: "demo" } });
  await create("s__job", { end: "never" });
  const held = client.call("plain__hold");
  await client.call("plain__holding", { count: 1 });
  const { stdout } = await patchbay(bay.home, ["sessions", "--end", "demo", "--force"]);
  expect(stdout).toMatch(/^Ended demo\.\nCut 2 calls.*\n  s__job .*\n  plain__hold /);
  await held;
});
