// The examples of the pages on configuration, clients, the command line and tokens, run as printed.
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

/** Runs the shell examples of a page as one script, and returns what they print. */
async function runExamples(page) {
  const [home, bin] = [scratch(), scratch()];
  const script = (name, line) => chmodSync(write(join(bin, name), `#!/bin/sh\n${line}\n`), 0o755);
  script("patchbay", `exec node "${CLI}" "$@"`);
  // `npx -y PACKAGE` runs the copy that is installed here, so that nothing is downloaded.
  script("npx", `package=$2; shift 2; exec node "${inRepo("node_modules")}/$package/dist/index.js" "$@"`);
  const env = { PATH: bin + delimiter + process.env.PATH, HOME: home, PATCHBAY_HOME: home, PATCHBAY_PORT: "0" };
  cleanUp(() => patchbay(home, ["stop"]));
  const commands = blocksOf(page, "sh").join("");
  return (await promisify(execFile)("bash", ["-e", "-c", commands], { cwd: scratch(), env })).stdout;
}

test.for([
  ["configuration", /approved it[^]*2 valid servers, 1 problem[^]*Removed docs/],
  ["clients", /Wrote .*\.claude\.json[^]*"serverInfo":\{"name":"patchbay"[^]*Wrote .*settings\.json/],
  ["cli", /memory: \d+ tools[^]*"7420"[^]*Served: memory__search_nodes[^]*memory is ready[^]*Stopped/],
])("the commands of %s.md work as printed", { timeout: 90_000 }, async ([page, expected]) => {
  expect(await runExamples(page)).toMatch(expected);
});

test("the CI agent of tokens.md gets two read-only tools, and no other", { timeout: 90_000 }, async () => {
  const lines = (await runExamples("tokens")).trim().split("\n");
  const replies = lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  const answer = (id) => replies.find((reply) => reply.id === id);
  expect(answer(2).result.tools).toMatchObject([
    { name: "files__read_text_file", annotations: { readOnlyHint: true } },
    { name: "files__list_directory", annotations: { readOnlyHint: true } },
  ]);
  expect(answer(3).result).toEqual({ content: [{ type: "text", text: "" }], structuredContent: { content: "" } });
  expect(answer(4).error.message).toMatch(/^unknown tool "files__write_file"/);
  expect(lines.at(-1)).toBe("Revoked the token ci.");
});

test("the sample file of configuration.md is valid", () => {
  const { servers, error, warnings } = parseConfig(blocksOf("configuration", "jsonc")[0]);
  expect({ problems: servers.map(({ problem }) => problem), error, warnings }).toEqual({
    problems: [undefined, undefined],
    error: undefined,
    warnings: [],
  });
});
