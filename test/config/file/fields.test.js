// The fields of an entry.
import { expect, test } from "vitest";
import { readConfig, readEntry } from "../../support/config.js";

test.for([
  [{ command: "x", url: "https://example.com" }, "stdio"],
  [{ type: "http", command: "x" }, "stdio"],
  ...["stdio", "http", "streamable-http", "streamableHttp", undefined].map((type) => [
    { type, url: "https://example.com" },
    "streamable-http",
  ]),
  [{ type: "sse", url: "https://example.com" }, "sse"],
  [{ serverUrl: "https://example.com" }, "streamable-http"],
  [{ httpUrl: "https://example.com" }, "streamable-http"],
])("the transport of %j is %s", ([entry, transport]) => {
  expect(readEntry(entry).launch.transport).toBe(transport);
});

test.for([
  [{}, 'neither "command" nor "url"'],
  [{ url: "" }, '"url" must not be empty'],
  [{ url: "ftp://example.com" }, "must start with http"],
  [{ url: "https://me:hunter2@example.com" }, '"headers"'],
  [{ url: "https://example.com", headers: { a: "b\r\nc: d" } }, "Invalid character"],
  [{ command: "x", args: "y" }, '"args" must be of type array'],
  [{ command: "x", scope: "all" }, "shared, workspace, session"],
  [{ command: "x", timeout: "soon" }, '"timeout" must be a duration'],
  [{ command: "x", envFile: "none" }, "does not exist"],
  [{ command: "x", args: ["the-gateway-token"] }, "own tokens"],
  ["x", "must be an object"],
])("the invalid entry %j is skipped alone", ([entry, reason]) => {
  expect(readConfig({ bad: entry, good: { command: "x" } }).entries).toMatchObject([
    { skip: { code: "invalid", message: expect.stringContaining(reason) } },
    { launch: { command: "x" } },
  ]);
});

test.for([
  [{ enabled: false }, { disabled: true }],
  [{ enabled: false, disabled: false }, { disabled: true }],
  [{ disabledTools: ["a"], excludeTools: ["b"] }, { excludeTools: ["b", "a"] }],
  [{ timeout: 60 }, { timeout: 60_000 }],
  [{ timeout: 3600 }, { timeout: 3_600_000 }],
  [{ timeout: 30_000 }, { timeout: 30_000 }],
  [{ timeout_ms: 500 }, { timeout: 500 }],
  [{ tool_timeout_sec: 7200 }, { timeout: 7_200_000 }],
  [
    { startTimeout: "90s", idleTimeout: "5m" },
    { startTimeout: 90_000, idleTimeout: 300_000 },
  ],
])("%j means %j", ([written, fields]) => {
  expect(readEntry({ command: "x", ...written }).fields).toMatchObject(fields);
});

test("numbers and booleans in args become text", () => {
  expect(readEntry({ command: "x", args: [1, true] }).launch.args).toEqual(["1", "true"]);
});

test("numbers and booleans in env become text, while null stays to unset a variable", () => {
  expect(readEntry({ command: "x", env: { A: 2, B: false, HOME: null } }).launch.env).toEqual({
    A: "2",
    B: "false",
    HOME: null,
  });
});

test("a number keeps the digits that were written", () => {
  expect(readConfig('{"s": {"command": "x", "args": [1.10, 9007199254740993]}}').entry.launch.args).toEqual([
    "1.10",
    "9007199254740993",
  ]);
});

test("a number in headers becomes text", () => {
  expect(readEntry({ url: "https://example.com", headers: { "X-N": 5 } }).launch.headers).toEqual({ "x-n": "5" });
});
