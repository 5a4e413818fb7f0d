// Processes that outlive a killed daemon.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cleanUp, shareSetup } from "../../support/setup.js";
import { alive, daemon, fixture, gone, killDaemon, restartDaemon, write } from "../../support/world.js";

describe("the next start after a kill", () => {
  shareSetup(async () => {
    const bay = await daemon({
      stubborn: fixture({ quirk: "stubborn" }),
      parent: fixture(),
      reused: fixture({ tag: "r" }),
    });
    const client = await bay.connect("modern");
    const fork =
      'const child = context.require("child_process").spawn("sleep", ["600"], { stdio: "ignore" }); child.unref(); return child.pid';
    const left = [(await client.ask("stubborn__whoami")).pid, await client.ask("parent__run", { code: fork })];
    const [parent, reused] = [(await client.ask("parent__whoami")).pid, (await client.ask("reused__whoami")).pid];
    await killDaemon(bay);
    await gone(parent);
    const stranger = spawn("sleep", ["600"], { detached: true });
    cleanUp(() => void stranger.kill());
    const record = join(bay.home, `state/processes/${reused}.json`);
    write(record, JSON.stringify({ ...JSON.parse(readFileSync(record, "utf8")), pid: stranger.pid }));
    expect(left.filter(alive)).toEqual(left);
    await restartDaemon(bay);
    return { left, stranger };
  });

  test("ends the servers and their children that were left running", ({ left }) => {
    expect(left.filter(alive)).toEqual([]);
  });

  test("spares another process that has a recorded pid", ({ stranger }) => {
    expect([stranger.pid].filter(alive)).toEqual([stranger.pid]);
  });
});
