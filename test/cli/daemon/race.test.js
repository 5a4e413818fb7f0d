import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findDaemon } from "../../../src/state/lock.ts";
import { bridge } from "../../support/bridge.js";
import { cleanUp, shareSetup } from "../../support/setup.js";
import { fixture, gone, journal, patchbay, scratch, workspace, write } from "../../support/world.js";

describe("when three bridges find no daemon at the same time", () => {
  shareSetup(async () => {
    const home = scratch();
    const { env, starts } = journal();
    write(join(home, "config", ".mcp.json"), { g: fixture({}, { env: { ...env, NAMED: "${NAMED}" }, eager: true }) });
    cleanUp(async () => {
      const { pid } = findDaemon(join(home, "state"));
      process.kill(pid);
      await gone(pid);
    });
    const clients = await Promise.all(
      ["legacy", "modern", "legacy"].map((era) => bridge(home, era, { env: { NAMED: "yes", PRIVATE: "no" } })),
    );
    const answers = await Promise.all(clients.map((client) => client.ask("g__whoami")));
    return { home, starts, answers };
  });

  test("they share one daemon and its server", ({ starts, answers }) => {
    expect(answers.map(({ pid }) => pid)).toEqual(Array(3).fill(answers[0].pid));
    expect(starts()).toBe(1);
  });

  test("no second daemon is launched", ({ home }) => {
    expect(readFileSync(join(home, "state", "daemon.log"), "utf8")).not.toContain("is held by");
  });

  test("the daemon gets the variables that the global file names", ({ answers }) => {
    expect(answers[0].env).toMatchObject({ NAMED: "yes" });
  });

  test("the daemon gets none of their other variables", async ({ home }) => {
    const other = workspace({ w: { command: "${PRIVATE}" } });
    await patchbay(home, ["trust", other]);
    expect((await patchbay(home, ["status", other])).stdout).toContain("PRIVATE is not set");
  });
});
