// The JSON Schema that `patchbay schema` prints for editors.
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { PRESETS } from "../../../src/cli/editing/presets.ts";
import { ENTRY_SCHEMA, readFields } from "../../../src/config/file/fields.ts";
import { shareSetup } from "../../support/setup.js";
import { patchbay, scratch } from "../../support/world.js";

shareSetup(async () => {
  const schema = JSON.parse((await patchbay(scratch(), ["schema"])).stdout);
  const valid = new Ajv({ strict: false }).compile(schema);
  return { schema, errorsOf: (file) => (valid(file) ? [] : valid.errors) };
});

test("the schema has every field of an entry", ({ schema }) => {
  expect(schema.definitions.entry.properties).toMatchObject(ENTRY_SCHEMA.properties);
});

test("the schema accepts every preset", ({ errorsOf }) => {
  expect(errorsOf({ mcpServers: Object.fromEntries(PRESETS) })).toEqual([]);
});

test.for([{ scope: "all" }, { args: "a" }, { enabled: "no" }])(
  "the schema refuses %j, as the gateway does",
  (wrong, { errorsOf }) => {
    expect(errorsOf({ servers: { s: { command: "x", ...wrong } } })).not.toEqual([]);
    expect(() => readFields({ command: "x", ...wrong }, () => {})).toThrow();
  },
);
