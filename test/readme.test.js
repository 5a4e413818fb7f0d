import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { daemon, inRepo, scratch } from "./support/world.js";

test("npm start serves the example, and the README's walk-through works as printed", { timeout: 90_000 }, async () => {
  const { scripts } = JSON.parse(readFileSync(inRepo("package.json"), "utf8"));
  const env = { PATH: process.env.PATH, HOME: scratch() };
  const bay = await daemon(undefined, { args: [...scripts.start.split(" ").slice(3), "--list-timeout", "40s"], env });
  const [, script] = /## A walk[^]*?```sh\n([^]*?)```/.exec(readFileSync(inRepo("README.md"), "utf8"));
  const options = { cwd: inRepo(""), env: { ...env, PATCHBAY_HOME: bay.home } };
  const { stdout } = await promisify(execFile)("bash", ["-e", "-c", script.replace("7420", bay.port)], options);
  expect(stdout.match(/ \d{3}$/gm).join("")).toBe(" 200 200 409 200 200 200");
  const { servers } = JSON.parse(stdout.split("\n")[0].slice(0, -4)).global;
  expect(servers.map(({ name, tools }) => [name, tools.length > 5])).toEqual(
    ["memory", "filesystem", "everything"].map((name) => [name, true]),
  );
});
