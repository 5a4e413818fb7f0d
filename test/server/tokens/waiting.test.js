import { renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { answerQueued, queued } from "../../support/confirmations.js";
import { fixture, gateway, scratch } from "../../support/world.js";
import { mint } from "./support.js";

test("a call is refused if a link took its workspace's place while it waited", async () => {
  const bay = await gateway({ s: fixture({}, { confirm: ["echo"] }) });
  const workspace = scratch();
  const headers = { authorization: `Bearer ${await mint(bay, "ci", { workspace })}` };
  const reply = (await bay.connect("legacy", { headers })).call("s__echo");
  await queued(bay);
  renameSync(workspace, join(scratch(), "moved"));
  symlinkSync(scratch(), workspace);
  await answerQueued(bay, { allow: true });
  expect((await reply).error.message).toContain("now leads to another folder");
  expect((await bay.api("get", "/api/calls")).body.calls).toMatchObject([{ outcome: "forbidden", sent: false }]);
});
