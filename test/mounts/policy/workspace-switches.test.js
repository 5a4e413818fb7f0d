// Switches that hold for one project.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { said } from "../../support/client.js";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, patchbay, readText, scratch, workspace, write } from "../../support/world.js";

const SERVERS = { s: fixture({}, { scope: "shared" }) };
const toolsIn = async (bay, folder) => (await bay.connect("modern", { query: { workspace: folder } })).tools();
const switchesFile = (home) => join(home, "state/switches.json");

describe("a server that is switched off for a workspace, with calls in flight", () => {
  shareSetup(async () => {
    const [here, there] = [workspace(), workspace()];
    mkdirSync(join(here, "below"));
    const bay = await gateway(SERVERS);
    const mine = await bay.connect("legacy", { query: { workspace: here, session: "mine" } });
    const other = await bay.connect("modern", { query: { workspace: there } });
    const calls = { mine: mine.call("s__hold"), other: other.call("s__hold") };
    await mine.ask("s__holding", { count: 2 });
    const toggled = await bay.post("toggle", { server: "s", enabled: false, workspace: here });
    return { bay, here, other, calls, toggled };
  });

  test("is listed with its fix", ({ toggled, here }) => {
    expect(toggled.body.global.servers).toMatchObject([
      { status: "disabled", fix: `patchbay enable s --workspace ${here}` },
    ]);
  });

  test("has its calls cancelled there", async ({ calls }) => {
    expect((await calls.mine).error.message).toContain("switched off");
  });

  test("finishes another workspace's call", async ({ other, calls }) => {
    await other.ask("s__release");
    expect(said(await calls.other).pid).toBeTypeOf("number");
  });

  test("is off for a later session in a folder below", async ({ bay, here }) => {
    expect(await toolsIn(bay, join(here, "below"))).not.toContain("s__echo");
  });

  test("is stored where an earlier release does not take it to be for everyone", ({ bay }) => {
    expect(JSON.parse(readText(switchesFile(bay.home)))).toMatchObject({ version: 1, off: [] });
  });

  test.for([
    ["a session", () => ({ sessionId: "mine" })],
    ["a folder below", (here) => ({ workspace: join(here, "below") })],
  ])("cannot be switched on by %s", async ([, scope], { bay, here }) => {
    expect((await bay.post("toggle", { server: "s", enabled: true, ...scope(here) })).body).toMatchObject({
      code: "invalid_request",
      fix: `patchbay enable s --workspace ${here}`,
    });
  });

  test.for([
    [{ workspace: "relative" }, "workspace_not_found"],
    [{ workspace: "/", sessionId: "mine" }, "invalid_request"],
  ])("a switch for %j is refused", async ([scope, code], { bay }) => {
    expect((await bay.post("toggle", { server: "s", enabled: false, ...scope })).body).toMatchObject({ code });
  });
});

test("a tool's switch for a workspace outlasts a restart, beside those of an earlier release", async () => {
  const [home, here, there] = [scratch(), workspace(), workspace()];
  write(switchesFile(home), '{"version":1,"off":[{"server":"s","tool":"hold"}]}');
  const first = await gateway(SERVERS, { home });
  await first.post("toggle", { server: "s", tool: "s__echo", enabled: false, workspace: here });
  await first.close();
  const bay = await gateway(undefined, { home });
  const shown = async (folder) => (await toolsIn(bay, folder)).filter((name) => /^s__(?:echo|hold)$/.test(name));
  expect({ here: await shown(here), there: await shown(there) }).toEqual({ here: [], there: ["s__echo"] });
});

test("a switch can be removed once its folder is gone", async () => {
  const [bay, here] = [await gateway(SERVERS), workspace()];
  await bay.post("toggle", { server: "s", enabled: false, workspace: here });
  rmSync(here, { recursive: true });
  await bay.post("toggle", { server: "s", enabled: true, workspace: here });
  expect(JSON.parse(readText(switchesFile(bay.home)))).toEqual({ version: 1, off: [] });
});

test("`disable --workspace` in a subfolder covers the repository, and the listed fix undoes it from anywhere", async () => {
  const [bay, top] = [await gateway(SERVERS), workspace()];
  for (const name of [".git", "src"]) mkdirSync(join(top, name));
  const disabled = await patchbay(bay.home, ["disable", "--workspace", "s"], { cwd: join(top, "src") });
  expect(disabled.stdout).toBe(`s is off for the workspace ${top}.\n`);
  const [{ fix }] = (await bay.api("get", `/api/mounts?workspace=${top}`)).body.global.servers;
  await patchbay(bay.home, fix.split(" ").slice(1), { cwd: scratch() });
  expect(await toolsIn(bay, top)).toContain("s__echo");
});
