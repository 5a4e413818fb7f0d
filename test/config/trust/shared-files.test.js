import { join } from "node:path";
import { expect, test } from "vitest";
import { fixture, gateway, namesOf, scratch, workspace, write } from "../../support/world.js";

test("an approval covers an envFile as it is now, though another workspace has read it before", async () => {
  const envFile = write(join(scratch(), "shared.env"), "A=1");
  const [first, second] = [workspace({ s: fixture({}, { envFile }) }), workspace({ s: fixture({}, { envFile }) })];
  const bay = await gateway({});
  await bay.post("mount", { workspace: first });
  write(envFile, "A=2");
  await bay.post("trust", { path: second, trusted: true });
  await bay.post("refresh");
  expect((await bay.api("get", `/api/trust?path=${second}`)).body.entries).toMatchObject([{ approved: true }]);
});

test("an unloaded workspace whose file breaks gets its last good entries back", async () => {
  const here = workspace({ s: fixture() });
  const bay = await gateway({}, { trust: [here] });
  await bay.post("mount", { sessionId: "me", workspace: here });
  await bay.post("unload", { sessionId: "me", group: "workspace" });
  write(join(here, ".mcp.json"), "{");
  expect(namesOf((await bay.post("refresh", { sessionId: "me" })).body.workspace.servers)).toEqual(["s"]);
});

test("an approval covers an envFile that the entry has only just begun to name", async () => {
  const envFile = write(join(scratch(), "shared.env"), "A=1");
  const [first, second] = [workspace({ s: fixture({}, { envFile }) }), workspace({ s: fixture() })];
  const bay = await gateway({});
  for (const folder of [first, second]) await bay.post("mount", { workspace: folder });
  write(envFile, "A=2");
  write(join(second, ".mcp.json"), { s: fixture({}, { envFile }) });
  await bay.post("trust", { path: second, trusted: true });
  await bay.post("refresh");
  expect((await bay.api("get", `/api/trust?path=${second}`)).body.entries).toMatchObject([{ approved: true }]);
});
