import { homedir } from "node:os";
import { join } from "node:path";
import { Ajv } from "ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadSettings, settingsSchema } from "../../src/config/settings-file.ts";
import { anchoredVariables, SETTINGS } from "../../src/config/settings-table.ts";
import { resolveSettings } from "../../src/config/settings.ts";
import { holds } from "../support/seeded.js";
import { inRepo, readText, scratch, write } from "../support/world.js";

function load(text, { env = {}, flags, home = scratch() } = {}) {
  write(join(home, "config/settings.json"), typeof text === "string" ? text : JSON.stringify(text));
  return resolveSettings(loadSettings({ home, ...flags }, env));
}

test("a file with a byte order mark, CRLF, comments and a trailing comma is read", () => {
  const text = '\uFEFF{\r\n // mine\r\n "$schema": "x", "port": 7500, "callTimeout": "1h", "auth": false,\r\n}';
  expect(load(text)).toMatchObject({ port: 7500, callTimeout: 3_600_000, auth: false });
});

test.for(["", "// nothing yet\n", "{}"])("the file %j leaves the defaults", (text) => {
  expect(load(text)).toMatchObject({ port: 7420, auth: true });
});

test("a flag overrides a variable, and a variable the file", () => {
  const file = { port: 1, maxCalls: 1, maxDepth: 1, poll: true, auth: false, allowHost: ["file"] };
  const env = { PATCHBAY_PORT: "2", PATCHBAY_MAX_CALLS: "2", PATCHBAY_MAX_DEPTH: "" };
  Object.assign(env, { PATCHBAY_POLL: "false", PATCHBAY_NO_AUTH: "0", PATCHBAY_ALLOW_HOST: "a,b" });
  expect(load(file, { env, flags: { port: "3" } })).toMatchObject({
    port: 3,
    maxCalls: 2,
    maxDepth: 1,
    poll: false,
    auth: true,
    allowHost: ["a", "b"],
  });
});

test("a path starts at the config folder, or at ~", () => {
  const home = scratch();
  const file = { auditLog: "audit.jsonl", config: "~/mcp.json", trust: [".."], env: { NODE_EXTRA_CA_CERTS: "ca.pem" } };
  expect(load(file, { home })).toMatchObject({
    auditLog: join(home, "config/audit.jsonl"),
    config: join(homedir(), "mcp.json"),
    trust: [home],
    env: { NODE_EXTRA_CA_CERTS: join(home, "config/ca.pem") },
  });
});

test("the file's PATH holds if the starter's is empty", () => {
  expect(load({ env: { PATH: "/file" } }, { env: { PATH: "" } }).env).toEqual({ PATH: "/file" });
});

test("the file's variables lie under the starter's, and its PATH comes after theirs", () => {
  const file = { env: { OTEL_A: "file", OTEL_B: "file", PATH: "/file" } };
  expect(load(file, { env: { OTEL_B: "given", PATH: "/given" } }).env).toEqual({
    OTEL_A: "file",
    OTEL_B: "given",
    PATH: "/given:/file",
  });
});

test("a variable's relative path is made absolute for a daemon that runs elsewhere", () => {
  expect(anchoredVariables({ PATCHBAY_AUDIT_LOG: "a", PATCHBAY_TRUST: "b:/c", PATCHBAY_HOST: "h", X: "x" })).toEqual({
    PATCHBAY_AUDIT_LOG: join(process.cwd(), "a"),
    PATCHBAY_TRUST: `${join(process.cwd(), "b")}:/c`,
    PATCHBAY_HOST: "h",
  });
});

test.for([
  ['{\n  "auditlog": "a"\n}', '2:3: "auditlog" is not a setting; did you mean "auditLog"?'],
  ['{"audit-log": "a"}', '1:2: "audit-log" is not a setting; did you mean "auditLog"?'],
  ['{"noAuth": true}', '1:2: "noAuth" is not a setting; write "auth": false'],
  ['{"OTEL_SERVICE_NAME": "a"}', '1:2: "OTEL_SERVICE_NAME" is not a setting; variables go in "env"'],
  ['{"__proto__": {}}', '1:2: "__proto__" is not a setting'],
  ['{"port": 1, "port": 2}', '1:13: "port" is set twice'],
  ['{\r\n"port": 70000}', '2:9: "port" must be a port'],
  ['{"auth": "false"}', '1:10: "auth" must be of type boolean'],
  ['{"guard": "all"}', '1:11: "guard" must be one of any, affected'],
  ['{"auditLog": ""}', '1:14: "auditLog" must not be empty'],
  ['{"callTimeout": "soon"}', '1:17: "callTimeout" must be a duration'],
  ['{"trust": ["/no/such"]}', '1:11: "trust" names "/no/such", which is not a folder'],
  ['{"host": "0.0.0.0", "auth": false}', '1:10: "host" must be a loopback address'],
  ['{"env": {"A": 1}}', '1:15: "env.A" must be of type string'],
  ['{"env": {"PATCHBAY_PORT": "1"}}', '1:9: "env" cannot hold "PATCHBAY_PORT"'],
  ['{"port": 1 "poll": true}', "1:12: comma expected"],
  ["[]", "1:1: expected an object"],
])("%j is refused with its position", ([text, message]) => {
  expect(() => load(text)).toThrow(`settings.json:${message}`);
});

test("a bad value in the file is refused although a flag overrides it", () => {
  expect(() => load({ port: 70_000 }, { flags: { port: "0" } })).toThrow('"port" must be a port');
});

test.for([
  ["PATCHBAY_PORT", "http"],
  ["PATCHBAY_AUDIT_ARGUMENTS", "ture"],
])("an error names the variable %s", ([name, value]) => {
  expect(() => load({}, { env: { [name]: value } })).toThrow(`${name} must be`);
});

test("any file is either refused with a position, or fits the schema", () => {
  const home = scratch();
  const fits = new Ajv({ allowUnionTypes: true }).compile(settingsSchema());
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.boolean(), fc.nat(99), fc.constantFrom("5m", "any", "."));
  const files = fc.dictionary(fc.constantFrom(...SETTINGS.keys(), "env", "$schema", "other"), value, { maxKeys: 2 });
  holds(files, (file) => {
    try {
      load(file, { home });
    } catch (error) {
      return void expect(error.message).toMatch(/settings\.json:1:\d+: /);
    }
    expect(fits(file) ? [] : fits.errors).toEqual([]);
  });
});

test("the sample of the manual is valid", () => {
  expect(load(/```jsonc\n([^]*?)```/.exec(readText(inRepo("docs/daemon.md")))[1])).toMatchObject({ port: 7500 });
});

test.for([
  { historyAge: 30 },
  { historyAge: "30" },
  { historyAge: "30ms" },
  { historySize: 64 },
  { historySize: "64b" },
])("%j, which would erase the history, is refused", (file) => {
  expect(() => load(file)).toThrow("must be written with a unit");
});

test("a small history is possible with a unit, and other limits need none", () => {
  expect(load({ historyAge: "2s", historySize: "4KiB", sessionKeep: 60 })).toMatchObject({
    historyAge: 2000,
    historySize: 4096,
    sessionKeep: 60_000,
  });
});

test("a secret's command line in one item is refused, but not a path with a space", () => {
  expect(() => load({ secrets: { KEY: ["cat /path"] } })).toThrow("each word is an item of its own");
  expect(load({ secrets: { KEY: ["/My Tools/op"] } }).secrets).toEqual({ KEY: ["/My Tools/op"] });
});
