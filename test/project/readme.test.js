import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { daemon, inRepo, namesOf, scratch } from "../support/world.js";

describe("the README's walk-through, run as printed against npm start", () => {
  shareSetup(async () => {
    const { scripts } = JSON.parse(readFileSync(inRepo("package.json"), "utf8"));
    const env = { PATH: process.env.PATH, HOME: scratch() };
    const bay = await daemon(undefined, { args: [...scripts.start.split(" ").slice(3), "--list-timeout", "40s"], env });
    const [, script] = /## A walk[^]*?```sh\n([^]*?)```/.exec(readFileSync(inRepo("README.md"), "utf8"));
    const options = { cwd: inRepo(""), env: { ...env, PATCHBAY_HOME: bay.home } };
    const { stdout } = await promisify(execFile)("bash", ["-e", "-c", script.replace("7420", bay.port)], options);
    return { stdout };
  }, 90_000);

  test("gets the statuses that it describes", ({ stdout }) => {
    expect(stdout.match(/ \d{3}$/gm).join("")).toBe(" 200 200 409 200 200 200");
  });

  test("finds the example's servers with their tools", ({ stdout }) => {
    const { servers } = JSON.parse(stdout.split("\n")[0].slice(0, -4)).global;
    expect(namesOf(servers)).toEqual(["memory", "filesystem", "everything"]);
    for (const { name, tools } of servers) expect(tools.length, `tools of ${name}`).toBeGreaterThan(5);
  });
});
