// What sessions keep when the daemon is killed and started again.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { daemon, fixture, gateway, killDaemon, readText, restartDaemon, workspace } from "../../support/world.js";

describe("after a kill and a restart", () => {
  shareSetup(async () => {
    const here = workspace({ w: fixture(), fed: fixture({ tag: "${DB}" }) });
    const env = { DB: "the real one" };
    const bay = await daemon({ g: fixture() }, { env });
    await bay.post("trust", { path: here, trusted: true });
    const [own, named] = [
      await bay.connect("legacy", { query: { workspace: here } }),
      await bay.connect("legacy", { query: { workspace: here, session: "a" } }),
    ];
    await own.setLevel("error");
    await own.listen(["note://one"]);
    await bay.post("mount", { workspace: here, sessionId: "b", env: { DB: "the test one" } });
    await bay.upload("a", { up: fixture({ tag: "uploaded" }) });
    await bay.post("unload", { sessionId: "a", group: "workspace" });
    await killDaemon(bay);
    const folder = join(bay.home, "state/sessions");
    const stored = readdirSync(folder).map((name) => readText(join(folder, name)));
    return { own, named, stored, next: await restartDaemon(bay, { env }) };
  });

  test("a named session has the groups that it had", async ({ named }) => {
    expect((await named.tools()).filter((name) => name.endsWith("echo"))).toEqual(["g__echo", "up__echo"]);
  });

  test("an uploaded server can be called", async ({ named }) => {
    expect((await named.ask("up__whoami")).tag).toBe("uploaded");
  });

  test("a client keeps its log level", async ({ own }) => {
    expect((await own.call("w__log", { levels: ["info", "error"] })).events).toHaveLength(1);
  });

  test("a client keeps its resource subscriptions", async ({ own }) => {
    await expect.poll(() => own.ask("g__touch", { uri: "note://one" })).toEqual(["note://one"]);
  });

  test("a session's variables were never written to disk", ({ stored }) => {
    for (const text of stored) expect(text).not.toContain("test one");
  });

  test("an entry that used a session's variable is skipped instead of getting the daemon's value", async ({ next }) => {
    expect((await next.listing("b")).workspace.skipped).toEqual([
      { name: "fed", code: "missing_variable", reason: expect.stringContaining("send it again") },
    ]);
  });
});

test("after a restart, an attached session that nobody holds again expires unless it was to be kept", async () => {
  const first = await gateway({});
  const attach = ({ url, tokens }, body) =>
    fetch(`${url}/api/attach`, {
      method: "POST",
      headers: { authorization: `Bearer ${tokens.admin}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const held = [await attach(first, { sessionId: "kept", keep: true }), await attach(first, { sessionId: "left" })];
  await first.close();
  await Promise.allSettled(held.map((response) => response.text()));
  const second = await gateway({}, { home: first.home, sessionIdle: "50ms" });
  await expect.poll(second.sessions).toMatchObject([{ sessionId: "kept" }]);
});
