import { expect, test } from "vitest";
import { showsApps } from "../../src/protocol/apps.ts";
import { Json } from "../../src/protocol/json/json.ts";

test.for([
  ['{"extensions":{"io.modelcontextprotocol/ui":{}}}', true],
  [String.raw`{"extensions":{"io.modelcontextprotocol\/ui":{}}}`, true],
  ['{"experimental":{"io.modelcontextprotocol/ui":{}}}', false],
  ['{"roots":{}}', false],
])("a client with the capabilities %s shows apps: %s", ([text, expected]) => {
  expect(showsApps(new Json(text))).toBe(expected);
});
