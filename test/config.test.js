// `.mcp.json` as people write it.
import { chmodSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { Config } from "../dist/config/config.js";
import { parseConfig } from "../dist/config/file/parse.js";
import { resolveSettings } from "../dist/config/settings.js";
import { damaged, holds } from "./support/seeded.js";
import { scratch, write } from "./support/world.js";

/** Reads a file as the global one, or as a trusted workspace's. */
function read(content, { as = "global", env = {}, files = {}, sessionEnv, inWorkspace = true } = {}) {
  const root = scratch();
  const [folder, workspace] = [join(root, "config"), join(root, "work")];
  mkdirSync(workspace);
  for (const [path, text] of Object.entries(files)) chmodSync(write(join(root, path), text), 0o755);
  write(
    join(as === "global" ? folder : workspace, ".mcp.json"),
    typeof content === "function" ? content(root) : content,
  );
  const config = new Config(
    resolveSettings({ home: root, trust: [root], env }),
    ["the-gateway-token"],
    pino({ level: "silent" }),
    (url) => url.port === "7420",
  );
  onTestFinished(() => config.close());
  const group = config.groups({
    workspace: inWorkspace ? workspace : undefined,
    env: sessionEnv,
    uploads: [],
    unloaded: false,
  })[as];
  return { ...group, entry: group.entries[0], root, folder, workspace };
}
const one = (entry, options) => read({ s: entry }, options).entry;
const argsOf = (args, options) => one({ command: "x", args }, options).launch.args;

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
])("servers %s are the same entries", ([, text]) => {
  const launches = (content) => read(content).entries.map(({ name, launch }) => [name, launch.args ?? launch.url]);
  expect(launches(text)).toEqual([
    ["a", ["é 文"]],
    ["b", "https://example.com/mcp"],
  ]);
});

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
])("%j is %s", ([entry, transport]) => expect(one(entry).launch.transport).toBe(transport));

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
])("%j is skipped, and the others mount", ([entry, reason]) => {
  const { entries } = read({ bad: entry, good: { command: "x" } });
  expect([entries[0].skip.code, entries[0].skip.message, entries[1].launch.command]).toEqual([
    "invalid",
    expect.stringContaining(reason),
    "x",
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
])("%j means %j", ([written, fields]) => expect(one({ command: "x", ...written }).fields).toMatchObject(fields));

test("an ambiguous time-out and a repeated name get a warning", () => {
  const { entries, warnings } = read('{"s": {"command": "x"},\n"s": {"command": "y", "timeout": 2000}}');
  expect(entries.map(({ launch }) => launch.command)).toEqual(["y"]);
  expect(warnings).toEqual([
    expect.stringMatching(/:2:1: s: the name is used twice/),
    expect.stringContaining("2000 was taken as seconds"),
  ]);
});

test("numbers and booleans are their text, and null unsets", () => {
  const { launch } = one({ command: "x", args: [1, true], env: { A: 2, B: false, HOME: null } });
  expect([launch.args, launch.env]).toEqual([["1", "true"], { A: "2", B: "false", HOME: null }]);
  expect(read('{"s": {"command": "x", "args": [1.10, 9007199254740993]}}').entry.launch.args).toEqual([
    "1.10",
    "9007199254740993",
  ]);
  expect(one({ url: "https://example.com", headers: { "X-N": 5 } }).launch.headers).toEqual({ "x-n": "5" });
});

test("variables are expanded once, and no shell syntax is", () => {
  const env = { A: "${B}", B: "b", EMPTY: "", API_KEY: "k" };
  const written = [
    "${A}",
    "${env:B}",
    "${C:-x y}",
    "${C:-}",
    "${EMPTY:-e}",
    "${C:-${B}}",
    "${input:api-key}",
    "$B",
    "$env:B",
    "$(id)",
    "a~/b",
    "http://x//y",
  ];
  expect(argsOf(written, { env })).toEqual([
    "${B}",
    "b",
    "x y",
    "",
    "e",
    "b",
    "k",
    "$B",
    "$env:B",
    "$(id)",
    "a~/b",
    "http://x//y",
  ]);
});

test("a variable comes from the first place that has it", () => {
  const places = {
    sessionEnv: { A: "session" },
    files: { "work/.env": "\uFEFFA=work\r\nexport B='work'\r\n", "config/.env": "A=global\nB=global\nC=global" },
    env: { A: "daemon", B: "daemon", C: "daemon", D: "daemon" },
  };
  const all = ["${A}", "${B}", "${C}", "${D}"];
  expect(argsOf(all, { ...places, as: "workspace" })).toEqual(["session", "work", "global", "daemon"]);
  expect(argsOf(all, places)).toEqual(["global", "global", "global", "daemon"]);
});

test.for(["MISSING", "PATCHBAY_TOKEN", "constructor"])("${%s} skips the entry by name", (name) => {
  const { skip } = one({ command: "x", args: [`\${${name}}`] }, { env: { PATCHBAY_TOKEN: "t" } });
  expect([skip.code, skip.message]).toEqual(["missing_variable", expect.stringContaining(name)]);
});

test("places", () => {
  const args = [
    "${workspaceFolder}",
    "${CLAUDE_PROJECT_DIR}",
    "${PWD}",
    ".",
    "${CLAUDE_PLUGIN_ROOT}",
    "${userHome}",
    "~/a",
  ];
  const { entry, workspace, folder } = read({ s: { command: "./bin/x", args, cwd: "." } });
  expect(entry.launch).toMatchObject({
    command: join(folder, "bin/x"),
    cwd: workspace,
    args: [workspace, workspace, workspace, workspace, folder, homedir(), `${homedir()}/a`],
  });
  expect(entry.scope).toBe("workspace");
  expect(one({ command: "x", args: ["."] }, { inWorkspace: false }).skip.code).toBe("no_workspace");
  const local = read(
    { s: { command: "x", args: ["."], cwd: "sub", envFile: "vars" } },
    { as: "workspace", files: { "work/vars": "K=v" } },
  );
  expect(local.entry).toMatchObject({
    scope: "session",
    launch: { args: ["."], cwd: join(local.workspace, "sub"), env: { K: "v" } },
  });
  expect(one({ command: "x" }).scope).toBe("shared");
});

test("a command is a file if it exists, and else words", () => {
  const spaced = read((root) => ({ s: { command: join(root, "My Tools/run") } }), { files: { "My Tools/run": "" } });
  expect(spaced.entry.launch).toMatchObject({ command: join(spaced.root, "My Tools/run"), args: [] });
  expect(one({ command: 'bun run "./my cli" ${A}', args: ["z"] }, { env: { A: "b c" } }).launch).toMatchObject({
    command: "bun",
    args: ["run", "./my cli", "b c", "z"],
  });
  for (const entry of [{ command: "cmd", args: ["/c", "npx", "-y"] }, { command: "cmd /c npx -y" }])
    expect(one(entry).launch).toMatchObject({ command: "npx", args: ["-y"] });
});

test.for([
  { url: "http://127.0.0.1:7420/mcp?workspace=${PWD}", headers: { Authorization: "Bearer ${PATCHBAY_TOKEN}" } },
  { command: "patchbay", args: ["connect"] },
  { command: "npx -y mcp-patchbay connect" },
])("%j is the gateway itself", (entry) => expect(one(entry).skip.code).toBe("self"));

test.for([
  ['{\r\n  "mcpServers": {\r\n    "a": {"command": "x" "args": []}}}', ":3:26: comma expected"],
  ["", ":1:1: the file is empty"],
  ["{“s”: {}}", ":1:2: invalid symbol: this is not JSON; text goes in straight double quotes"],
  ["[]", "expected an object"],
  ['{"mcpServers": []}', '"mcpServers" must be an object'],
  ["[".repeat(100_000), "nested too deeply"],
  [Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), "save it as UTF-8"],
  [" ".repeat(2 ** 20 + 1), "larger than 1 MiB (--max-config)"],
])("a broken file's error names the place and the cause (%#)", ([text, error]) => {
  const { error: got, file } = read(text);
  expect([got.startsWith(file), got]).toEqual([true, expect.stringContaining(error)]);
});

test("the reader survives any text, and finds the servers that JSON.parse finds", () => {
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
  holds(file, (text) =>
    expect(parseConfig(text).servers.map(({ name }) => name)).toEqual(Object.keys(JSON.parse(text).mcpServers)),
  );
  holds(damaged(file, ['"', "{", "}", "[", ",", ":", "//", "/*", "\\"]), (text) => {
    const { servers, error } = parseConfig(text);
    for (const { fields, problem } of servers) expect(Boolean(fields)).toBe(!problem && !error);
  });
});
