// The examples of the pages on configuration, clients and the command line, run as printed.
import { execFile } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/file/parse.ts";
import { cleanUp } from "../support/setup.js";
import { CLI, inRepo, patchbay, scratch, write } from "../support/world.js";

const blocksOf = (page, language) =>
  [...readFileSync(inRepo(`docs/${page}.md`), "utf8").matchAll(/```(\w+)\n([^]*?)```/g)].flatMap(([, kind, text]) =>
    kind === language ? [text] : [],
  );

test.for([
  ["configuration", /approved it[^]*2 valid servers, 1 problem[^]*Removed docs/],
  ["clients", /Wrote .*\.claude\.json[^]*"serverInfo":\{"name":"patchbay"[^]*Wrote .*settings\.json/],
  ["cli", /memory: \d+ tools[^]*"7420"[^]*Served: memory__search_nodes[^]*memory is ready[^]*Stopped/],
])("the commands of %s.md work as printed", { timeout: 90_000 }, async ([page, expected]) => {
  const [home, bin] = [scratch(), scratch()];
  const script = (name, line) => chmodSync(write(join(bin, name), `#!/bin/sh\n${line}\n`), 0o755);
  script("patchbay", `exec node "${CLI}" "$@"`);
  // `npx -y PACKAGE` runs the copy that is installed here, so that nothing is downloaded.
  script("npx", `package=$2; shift 2; exec node "${inRepo("node_modules")}/$package/dist/index.js" "$@"`);
  const env = { PATH: bin + delimiter + process.env.PATH, HOME: home, PATCHBAY_HOME: home, PATCHBAY_PORT: "0" };
  cleanUp(() => patchbay(home, ["stop"]));
  const commands = blocksOf(page, "sh").join("");
  const { stdout } = await promisify(execFile)("bash", ["-e", "-c", commands], { cwd: scratch(), env });
  expect(stdout).toMatch(expected);
});

test("the sample file of configuration.md is valid", () => {
  const { servers, error, warnings } = parseConfig(blocksOf("configuration", "jsonc")[0]);
  expect({ problems: servers.map(({ problem }) => problem), error, warnings }).toEqual({
    problems: [undefined, undefined],
    error: undefined,
    warnings: [],
  });
});
