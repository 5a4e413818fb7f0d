// The commands that read and edit files: check, schema, add, remove, setup and import.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import fc from "fast-check";
import { parse } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { patchToml } from "../dist/cli/clients/toml.js";
import { PRESETS } from "../dist/cli/editing/presets.js";
import { writtenSecrets } from "../dist/cli/editing/secrets.js";
import { withMember, withoutMember } from "../dist/config/file/edit.js";
import { ENTRY_SCHEMA, readFields } from "../dist/config/file/fields.js";
import { parseConfig } from "../dist/config/file/parse.js";
import { holds } from "./support/seeded.js";
import { CLI, gateway, patchbay, scratch, workspace, write } from "./support/world.js";

const textOf = (file) => readFileSync(file, "utf8");
const globalIn = (home) => join(home, "config", ".mcp.json");

test("check gives line and column, points out near misses, and fails for errors alone", async () => {
  const lines = [
    '{"mcpServers": {',
    '  "typo": {"comand": "x"},',
    '  "文档": {"command": "x", "alwaysAllow": [], "Env": {}},',
    '  "unset": {"command": "${NOPE}"},',
    '  "ftp": {"url": "ftp://example.com"}}}',
  ];
  const cwd = workspace(lines.join("\r\n"));
  write(join(cwd, "doubtful.json"), { s: { command: "x", args: ["--token", "hunter2"], timout: 5 } });
  write(join(cwd, "broken.json"), '{\n  "s": {"command" "x"}}');
  const run = (...args) => patchbay(scratch(), ["check", ...args], { cwd });
  const [all, doubtful, strict, broken] = await Promise.all([
    run("--json"),
    run("doubtful.json", "--json"),
    run("doubtful.json", "--strict"),
    run("broken.json"),
  ]);
  const { problems } = JSON.parse(all.stdout).files[0];
  expect(problems.map(({ severity, line, column, message }) => `${severity} ${line}:${column} ${message}`)).toEqual([
    'error 2:3 typo: it has neither "command" nor "url"',
    'warning 2:12 typo: "comand" is ignored; did you mean "command"?',
    'warning 3:45 文档: "Env" is ignored; did you mean "env"?',
    expect.stringContaining("warning 4:3 unset: the variable NOPE is not set"),
    expect.stringContaining('error 5:3 ftp: "url" must start with'),
  ]);
  expect([all.code, doubtful.code, strict.code, broken.code]).toEqual([1, 0, 1, 1]);
  expect(doubtful.stdout).not.toContain("hunter2");
  expect(broken.stdout).toContain("broken.json:2:19: colon expected");
  expect(parseConfig('{"mcp_servers": {"s": {"command": "x"}}}').warnings[0].message).toContain('"mcpServers"');
});

test("the editors' schema has every field, takes every preset, and refuses what validation does", async () => {
  const schema = JSON.parse((await patchbay(scratch(), ["schema"])).stdout);
  const valid = new Ajv({ strict: false }).compile(schema);
  expect(schema.definitions.entry.properties).toMatchObject(ENTRY_SCHEMA.properties);
  expect(valid({ mcpServers: Object.fromEntries(PRESETS) })).toBe(true);
  for (const wrong of [{ scope: "all" }, { args: "a" }, { enabled: "no" }]) {
    expect(valid({ servers: { s: { command: "x", ...wrong } } })).toBe(false);
    expect(() => readFields({ command: "x", ...wrong }, () => {})).toThrow();
  }
});

test("an edit keeps every comment and every other member, however the file is laid out", () => {
  const gap = fc.constantFrom("", " ", "\n  ", "\r\n\t", "/* é, } */", ' // "a", 文\n', "\n\u00a0\u00a0");
  const member = fc.tuple(fc.constantFrom("a", "b", "__proto__", "文 档"), gap, gap, gap);
  const file = fc.tuple(fc.array(member, { maxLength: 4 }), fc.boolean(), gap).map(([members, trailing, end]) => {
    const body = members.map(([name, a, b, c], index) => {
      const comma = trailing || index < members.length - 1 ? `,${c}` : "";
      return `${a}"${name}": {"command": "x"}${b}${comma}`;
    });
    return `{"mcpServers": {${body.join("")}${end}}}`;
  });
  const comments = (text) => text.match(/\/\*.*?\*\/|\/\/.*/g);
  const commands = (text) => {
    const { servers, error } = parseConfig(text);
    return error ?? new Map(servers.map(({ name, fields }) => [name, fields.command]));
  };
  holds(fc.tuple(file, member), ([text, [name]]) => {
    const added = withMember(text, ["mcpServers", name], { command: "y" });
    const removed = withoutMember(text, ["mcpServers", name]);
    expect(commands(added)).toEqual(commands(text).set(name, "y"));
    expect(commands(removed)).toEqual(new Map([...commands(text)].filter(([other]) => other !== name)));
    expect([comments(added), comments(removed)]).toEqual([comments(text), comments(text)]);
  });
});

test("add and remove leave a file as it was, through its link; what is refused changes nothing", async () => {
  const home = scratch();
  const original = '\uFEFF{\r\n\t"servers": {\r\n\t\t// Mine.\r\n\t\t"a": {"command": "x"} // Née b.\r\n\t}\r\n}\r\n';
  const real = write(join(home, "dotfiles", "mcp.json"), original);
  mkdirSync(join(home, "config"));
  symlinkSync(real, globalIn(home));
  const run = (...args) => patchbay(home, args, { cwd: home });
  const refused = await Promise.all([
    run("add", "a", "--", "y"),
    run("add", "nope"),
    run("add", "u", "ftp://example.com"),
    run("add", "u", "https://example.com", "-e", "A=b"),
    run("remove", "b"),
  ]);
  expect(refused.map(({ stderr }) => stderr)).toEqual(
    ["--replace", "no preset", "must start with http", "--env goes with", "it has: a"].map((words) =>
      expect.stringContaining(words),
    ),
  );
  expect((await run("add", "github")).stdout).toContain("It needs GITHUB_TOKEN");
  await run("add", "mine", "-e", "KEY", "--", "node", "./s.js", "--json");
  expect(parse(textOf(real).slice(1)).servers.mine).toEqual({
    command: "node",
    args: [join(home, "s.js"), "--json"],
    env: { KEY: "${KEY}" },
  });
  expect(textOf(real)).not.toMatch(/[^\r]\n/);
  await run("remove", "github");
  await run("remove", "mine");
  expect([textOf(real), lstatSync(globalIn(home)).isSymbolicLink()]).toEqual([original, true]);

  write(real, '{"servers": {');
  expect([(await run("add", "memory")).stderr, textOf(real)]).toEqual([
    expect.stringContaining(":1:"),
    '{"servers": {',
  ]);
});

const FILES = {
  "claude-code": [".claude.json", "mcpServers"],
  cursor: [".cursor/mcp.json", "mcpServers"],
  vscode: [".config/Code/User/mcp.json", "servers"],
  gemini: [".gemini/settings.json", "mcpServers"],
  opencode: [".config/opencode/opencode.jsonc", "mcp"],
  "claude-desktop": [".config/Claude/claude_desktop_config.json", "mcpServers"],
};

test.for(Object.entries(FILES))("setup %s merges the bridge in, after a backup", async ([client, [path, key]]) => {
  const home = scratch();
  const original = `{\n  // Mine.\n  "id": 9007199254740993,\n  "${key}": {"patchbay": {"url": "old", "timeout": 5}}\n}`;
  const file = write(join(home, path), original);
  const { stdout } = await patchbay(home, ["setup", client, "--write", "--bridge", "--json"], { cwd: home });
  const { command, args = [], ...rest } = parse(textOf(file))[key].patchbay;
  expect([command, args].flat().slice(0, 5)).toEqual([process.execPath, CLI, "connect", "--home", home]);
  expect([rest.url, rest.timeout]).toEqual([undefined, 5]);
  expect(textOf(file)).toContain('// Mine.\n  "id": 9007199254740993');
  expect(textOf(JSON.parse(stdout).written[0].backup)).toBe(original);
});

test("setup edits Codex's TOML, and writes the token only where git would not commit it", async () => {
  const { home, url, tokens } = await gateway({});
  const rest = '# Mine.\nmodel = "m"\n\n[mcp_servers.other] # Kept.\ncommand = "x"\n';
  const file = write(join(home, ".codex", "config.toml"), rest);
  const run = (...args) => patchbay(home, ["setup", "codex", ...args], { cwd: home });
  expect([(await run("--http")).stdout, textOf(file)]).toEqual([expect.stringContaining("PATCHBAY_TOKEN"), rest]);
  await run("--write");
  expect((await run("--write")).stdout).toContain("already set up");
  const { stdout } = await run("--write", "--http", "--json");
  expect(stdout).not.toContain(tokens.agent);
  expect(stdout).toContain("holds the gateway's token");
  const entry = () => parseToml(textOf(file)).mcp_servers.patchbay;
  expect(entry()).toEqual({ url: `${url}/mcp`, http_headers: { Authorization: `Bearer ${tokens.agent}` } });
  expect([textOf(file).startsWith(rest), statSync(file).mode & 0o777]).toEqual([true, 0o600]);

  execFileSync("git", ["init", "-q", home]);
  await run("--write", "--http", "--readonly");
  expect(entry()).toEqual({ url: `${url}/mcp?readonly=true`, bearer_token_env_var: "PATCHBAY_TOKEN" });

  const inline = 'mcp_servers = { other = { command = "x" } }\n';
  write(file, inline);
  expect([(await run("--write", "--bridge")).stderr, textOf(file)]).toEqual([
    expect.stringContaining("by hand"),
    inline,
  ]);
});

test("setup leaves a project's servers to the gateway in Claude Code", async () => {
  const [home, cwd] = [scratch(), workspace({ a: { command: "x" }, b: { command: "x" } })];
  const settings = write(join(cwd, ".claude", "settings.local.json"), '{"disabledMcpjsonServers": ["b"], "x": 1}');
  await patchbay(home, ["setup", "claude-code", "--write"], { cwd });
  expect(JSON.parse(textOf(settings))).toEqual({ disabledMcpjsonServers: ["b", "a"], x: 1 });
});

test("import translates each client's words, and says what it could not copy", async () => {
  const home = scratch();
  const bridge = { command: "patchbay", args: ["connect"] };
  write(join(home, ".claude.json"), { same: { type: "stdio", command: "x", env: {} }, bay: bridge });
  write(join(home, ".cursor/mcp.json"), { same: { command: "x" }, clash: { command: "x" } });
  write(join(home, ".gemini/settings.json"), { g: { httpUrl: "https://g", headers: { A: "$KEY" }, timeout: 500 } });
  write(
    join(home, ".codex/config.toml"),
    '[mcp_servers.c]\nurl = "https://c"\nbearer_token_env_var = "T"\nenabled_tools = ["a"]',
  );
  const local = { type: "local", command: ["x", "y"], environment: { A: "{env:B}" }, enabled: false };
  write(join(home, ".config/opencode/opencode.json"), JSON.stringify({ mcp: { o: local, clash: local } }));
  write(join(home, ".config/Code/User/mcp.json"), "{oops");
  await patchbay(home, ["import", "--dry-run"]);
  expect(existsSync(globalIn(home))).toBe(false);

  const { code, stdout } = await patchbay(home, ["import", "--json"]);
  const left = JSON.parse(stdout).servers.filter(({ result }) => result !== "imported");
  expect([code, ...left.map(({ client, name, result }) => `${client} ${name} ${result}`)]).toEqual([
    1,
    "claude-code bay skipped",
    "cursor same present",
    "vscode undefined failed",
    "opencode clash failed",
  ]);
  const { servers } = parseConfig(textOf(globalIn(home)));
  expect(Object.fromEntries(servers.map(({ name, fields }) => [name, fields]))).toMatchObject({
    g: { url: "https://g", headers: { A: "${KEY}" }, timeout: 500 },
    c: { headers: { Authorization: "Bearer ${T}" }, includeTools: ["a"] },
    o: { command: "x", args: ["y"], env: { A: "${B}" }, disabled: true },
  });
});

test("setup again keeps the route, the comments and the numbers of an entry", async () => {
  const { home, url } = await gateway({});
  const own = '/* Keep. */ "timeout": 60.0, "x": 1e3';
  const args = '["connect", // No writes.\n "--readonly", "--tools=a__*", "--workspace", "/w"]';
  const file = write(
    join(home, ".cursor/mcp.json"),
    `{"mcpServers": {"patchbay": {\n// Why.\n"command": "patchbay", "args": ${args}, ${own}}}}`,
  );
  const run = async (...flags) => {
    const { stdout } = await patchbay(home, ["setup", "cursor", "--write", ...flags], { cwd: home });
    for (const kept of ["// Why.", "// No writes.", own]) expect(textOf(file)).toContain(kept);
    return { stdout, ...parse(textOf(file)).mcpServers.patchbay };
  };
  expect((await run()).args.slice(4)).toEqual(["--workspace", "/w", "--tools", "a__*", "--readonly"]);
  await run("--http");
  expect(await run("--tools", "b")).toMatchObject({
    url: `${url}/mcp?tools=b&readonly=true&workspace=%2Fw`,
    stdout: expect.stringContaining("--http --workspace /w --readonly\nDropped: --tools a__*\nAdded: --tools b"),
  });
  expect((await run("--reset")).args.slice(4)).toEqual(["--workspace", "${workspaceFolder}"]);
});

test("a table of TOML is edited where it stands", () => {
  const lines = (...all) => all.map((line) => `${line}\r\n`).join("");
  const rest = ["# Slow.", "timeout = 60.0 # Stay.", 'note = """', "[a.b]", '"""'];
  const text = lines(
    "[a.b] # Mine.",
    'command = "#" # Old.',
    "args = [",
    '"x", # One.',
    "]",
    ...rest,
    "[a.b.env]",
    "K = 1 # Two.",
    "[a.c]",
    "args = 1",
  );
  expect(patchToml(text, ["a", "b"], { command: "y", args: undefined, env: undefined, h: { A: "b" } })).toBe(
    lines("[a.b] # Mine.", 'h = { A = "b" }', 'command = "y" # Old.', "# One.", ...rest, "# Two.", "[a.c]", "args = 1"),
  );
});

test("setup --workspace switches off that workspace's servers, not this folder's", async () => {
  const [cwd, other] = [workspace({ here: { command: "x" } }), workspace({ there: { command: "x" } })];
  await patchbay(scratch(), ["setup", "claude-code", "--write", "--workspace", other], { cwd });
  expect(JSON.parse(textOf(join(other, ".claude/settings.local.json")))).toEqual({ disabledMcpjsonServers: ["there"] });
  expect(existsSync(join(cwd, ".claude"))).toBe(false);
});

test("edits at the same time all count, and a global entry finds this folder's files", async () => {
  const [home, cwd] = [scratch(), scratch()];
  const script = write(join(cwd, "data", "s.mjs"), "");
  const names = ["a", "b", "c", "d"];
  const [{ stdout }] = await Promise.all(
    names.map((name) => patchbay(home, ["add", name, "--", "node", "data/s.mjs", "data", "."], { cwd })),
  );
  const entry = { command: "node", args: [script, "data", "."] };
  expect(parse(textOf(globalIn(home))).mcpServers).toEqual(Object.fromEntries(names.map((name) => [name, entry])));
  expect(stdout).toContain("write ./data");
});

test.for([
  [{ url: "https://h/mcp?api_key=abc" }, ["the URL"]],
  [{ command: "x", args: ["--token", "abc"] }, ["the command line"]],
  [{ env: { DATABASE_URL: "postgres://u:pw@h/db", API_KEY: "abc", MODE: "fast" } }, ["DATABASE_URL", "API_KEY"]],
  [{ url: "https://h?k=${K}", headers: { Authorization: "Bearer ${API_KEY:-none}" }, args: ["--key", "${K}"] }, []],
])("the secrets written out in %j are %j", ([fields, places]) => expect(writtenSecrets(fields)).toEqual(places));

test("import keeps a secret private and out of git, and names the servers of single projects", async () => {
  const home = scratch();
  const mcpServers = { gh: { command: "x", env: { GITHUB_TOKEN: "abc" } } };
  write(
    join(home, ".claude.json"),
    JSON.stringify({ mcpServers, projects: { "/p": { mcpServers: { mine: { command: "x" } } } } }),
  );
  write(
    join(home, ".config/opencode/opencode.json"),
    '{"mcp": {"r": {"type": "remote", "url": "https://r", "oauth": false}}}',
  );
  const real = write(join(home, "dotfiles", "mcp.json"), "{}");
  execFileSync("git", ["init", "-q", join(home, "dotfiles")]);
  mkdirSync(join(home, "config"));
  symlinkSync(real, globalIn(home));
  expect((await patchbay(home, ["import"])).stdout).toMatch(
    /gh +failed +GITHUB_TOKEN.*\n.*mine +skipped +it is for \/p alone/,
  );
  expect(parse(textOf(real)).mcpServers).toEqual({ r: { url: "https://r", oauth: false } });

  rmSync(join(home, "dotfiles", ".git"), { recursive: true });
  await patchbay(home, ["import"]);
  expect([parse(textOf(real)).mcpServers.gh, statSync(real).mode & 0o777]).toEqual([mcpServers.gh, 0o600]);
});
