// `.mcp.json` as people write it.
import { describe, expect, test } from "vitest";
import { readConfig } from "../../support/config.js";

const SERVERS = '{"a": {"command": "x", "args": ["é 文"]}, "b": {"url": "https://example.com/mcp"}}';
const CLEAN = `{"mcpServers": ${SERVERS}}`;

test.for([
  ["under servers", `{"servers": ${SERVERS}}`],
  ["as a bare map", SERVERS],
  ["as a bare map with remarks", `{"_comment": {"a": "b"}, "$schema": "x", ${SERVERS.slice(1)}`],
  ["with comments and trailing commas", `// top\n{/* in */ "mcpServers": ${SERVERS.slice(0, -1)},},}`],
  [
    "with CRLF and a byte order mark",
    `\uFEFF${JSON.stringify(JSON.parse(CLEAN), null, "\t").replaceAll("\n", "\r\n")}`,
  ],
  ["indented with no-break spaces", JSON.stringify(JSON.parse(CLEAN), null, "\u00a0\u00a0")],
  ["beside other keys", `{"_comment": "hi", "inputs": [{"id": "k"}], "$schema": "x", "mcpServers": ${SERVERS}}`],
  [
    "with other clients' fields",
    CLEAN.replace('"command"', '"alwaysAllow": [], "autoApprove": ["x"], "env": null, "url": "", "command"'),
  ],
])("a file gives the same entries with its servers %s", ([, text]) => {
  expect(readConfig(text).entries.map(({ name, launch }) => [name, launch.args ?? launch.url])).toEqual([
    ["a", ["é 文"]],
    ["b", "https://example.com/mcp"],
  ]);
});

test.for([
  ['{\r\n  "mcpServers": {\r\n    "a": {"command": "x" "args": []}}}', ":3:26: comma expected"],
  ["", ":1:1: the file is empty"],
  ["{“s”: {}}", ":1:2: invalid symbol: this is not JSON; text goes in straight double quotes"],
  ["[]", "expected an object"],
  ['{"mcpServers": []}', '"mcpServers" must be an object'],
  ["[".repeat(100_000), "nested too deeply"],
  [Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), "save it as UTF-8"],
  [" ".repeat(2 ** 20 + 1), "larger than 1 MiB (--max-config)"],
])("a broken file's error names the file and the cause (%#)", ([text, words]) => {
  const { error, file } = readConfig(text);
  expect(error.slice(0, file.length)).toBe(file);
  expect(error).toContain(words);
});

describe("a repeated name and an ambiguous timeout", () => {
  const TEXT = '{"s": {"command": "x"},\n"s": {"command": "y", "timeout": 2000}}';

  test("leave the last entry of that name", () => {
    expect(readConfig(TEXT).entries).toMatchObject([{ launch: { command: "y" } }]);
  });

  test("each get a warning", () => {
    expect(readConfig(TEXT).warnings).toEqual([
      expect.stringMatching(/:2:1: s: the name is used twice/),
      expect.stringContaining("2000 was taken as seconds"),
    ]);
  });
});
