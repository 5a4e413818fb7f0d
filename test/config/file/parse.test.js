import fc from "fast-check";
import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/file/parse.ts";
import { damaged, holds } from "../../support/seeded.js";

test("a misspelt mcpServers key gets a warning", () => {
  expect(parseConfig('{"mcp_servers": {"s": {"command": "x"}}}').warnings[0].message).toContain('"mcpServers"');
});

const entry = fc.oneof(
  fc.jsonValue(),
  fc.dictionary(
    fc.constantFrom("command", "url", "args", "env", "timeout", "enabled", "disabledTools", "__proto__"),
    fc.jsonValue(),
  ),
);
const file = fc
  .dictionary(fc.stringMatching(/^[a-z]{1,3}$/), entry)
  .map((mcpServers) => JSON.stringify({ mcpServers }, null, 1));

test("the parser finds the servers that JSON.parse finds", () => {
  holds(file, (text) =>
    expect(parseConfig(text).servers.map(({ name }) => name)).toEqual(Object.keys(JSON.parse(text).mcpServers)),
  );
});

test("in a damaged file, a server has fields exactly if nothing is wrong with it", () => {
  holds(damaged(file, ['"', "{", "}", "[", ",", ":", "//", "/*", "\\"]), (text) => {
    const { servers, error } = parseConfig(text);
    for (const { fields, problem } of servers) {
      if (problem || error) expect(fields).toBeFalsy();
      else expect(fields).toBeTruthy();
    }
  });
});
