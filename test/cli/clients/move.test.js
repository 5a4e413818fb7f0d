// `patchbay import --move`: what it plans, writes and leaves alone.
import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { lock } from "proper-lockfile";
import { describe, expect, test } from "vitest";
import { eventually, shareSetup } from "../../support/setup.js";
import { fixture, globalFile, modeOf } from "../../support/world.js";
import { userHome } from "./home.js";

const CLAUDE = ".claude.json";
const CODEX = ".codex/config.toml";
const GEMINI = ".gemini/settings.json";
const OPENCODE = ".config/opencode/opencode.json";
const VSCODE = ".config/Code/User/mcp.json";
const CURSOR = ".cursor/mcp.json";

const db = fixture({}, { env: { MYSQL_PASS: "hunter2" } });
const FILES = (project) => ({
  [CLAUDE]: { mcpServers: { db }, projects: { [project]: { mcpServers: { mine: fixture({ tag: "mine" }) } } } },
  ".gemini/policies/mine.toml": '[[rule]]\nmcpName = "keyed"\ntoolName = "fail"\ndecision = "deny"\npriority = 500\n',
  [CODEX]: `[mcp_servers.db]
command = ${JSON.stringify(db.command)}
args = ${JSON.stringify(db.args)}
env = { MYSQL_PASS = "hunter2" }
env_vars = ["FROM_SHELL"]
disabled_tools = ["crash"]
tool_timeout_sec = 3600

[mcp_servers.strict]
command = "x"
default_tools_approval_mode = "prompt"
`,
  [GEMINI]: {
    mcp: { excluded: ["db", "unwanted"] },
    mcpServers: {
      db,
      unwanted: { command: "x" },
      off: { command: "x" },
      keyed: fixture({}, { env: { KEY: "$MY_TOKEN" } }),
    },
  },
  ".gemini/mcp-server-enablement.json": { off: { enabled: false } },
  ".config/opencode/config.json": { mcp: { spread: { type: "local", command: ["x"], environment: { A: "1" } } } },
  [OPENCODE]: {
    mcp: {
      spread: { enabled: false, environment: { B: "2" } },
      servers: { v2: { type: "local", command: ["y"], disabled: true } },
    },
  },
  [VSCODE]: {
    inputs: [{ id: "api-key" }],
    servers: { db: { ...db, sandboxEnabled: true }, asks: { command: "x", args: ["${input:api-key}"], dev: {} } },
  },
  [CURSOR]: { mcpServers: { fine: { command: "x" }, odd: { command: "x", args: ["${cmd:pass show}"] } } },
});

describe("a move of every client", () => {
  shareSetup(async () => {
    const user = userHome(FILES);
    const before = user.snapshot();
    const unconfirmed = { ...(await user.run("import --move")), files: user.snapshot() };
    const moved = await user.run("import --move --yes");
    await user.serve();
    return { user, before, unconfirmed, moved };
  });

  test("shows its plan, and writes nothing without a yes", ({ unconfirmed, before }) => {
    expect(unconfirmed).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^Claude Code\n {2}db +move/m),
      files: before,
    });
    expect(unconfirmed.stderr).toContain("--yes");
  });

  test("leaves each client with the gateway in place of its servers", ({ user }) => {
    expect(Object.keys(user.read(CLAUDE).mcpServers)).toEqual(["patchbay"]);
    expect(Object.keys(user.read(GEMINI).mcpServers)).toEqual(["patchbay"]);
    expect(user.read(".config/opencode/config.json").mcp).toEqual({});
  });

  test("gives a server that two clients have the stricter filter and the longer time-out", ({ user }) => {
    expect(user.globalServers().db).toMatchObject({ excludeTools: ["crash"], timeout: "3600s", inheritEnv: true });
  });

  test("merges an entry that opencode has in two files, and reads its newer form", ({ user }) => {
    expect(user.globalServers()).toMatchObject({
      spread: { env: { A: "1", B: "2" }, disabled: true },
      v2: { disabled: true },
    });
  });

  test("keeps a server switched off that Gemini CLI excludes or has disabled", ({ user }) => {
    expect(user.globalServers()).toMatchObject({ unwanted: { disabled: true }, off: { disabled: true } });
  });

  test("has Codex pass the variables on, and wait as long as the server may take", ({ user }) => {
    expect(user.read(CODEX).mcp_servers.patchbay).toMatchObject({
      required: true,
      tool_timeout_sec: 3610,
      env_vars: expect.arrayContaining(["FROM_SHELL", "MY_TOKEN"]),
    });
  });

  test("has VS Code hand over the answer to an input", ({ user }) => {
    expect(user.read(VSCODE).servers.patchbay.env).toMatchObject({ API_KEY: "${input:api-key}" });
  });

  test("leaves an entry whose restriction cannot be carried, and says why", ({ user, moved }) => {
    expect(Object.keys(user.read(CODEX).mcp_servers)).toEqual(["strict", "patchbay"]);
    expect(moved.stdout).toMatch(
      /strict +must stay +strict's default_tools_approval_mode[^]*db +must stay +the global file has a server of this name with another sandbox/,
    );
  });

  test.for([
    ["VS Code, which confines its own", (user) => user.read(VSCODE).servers],
    ["Gemini CLI, which excludes it", (user) => user.read(GEMINI).mcpServers],
  ])("keeps another client's copy of a server from %s", async ([, serversOf], { user }) => {
    const client = await user.connect(serversOf(user).patchbay);
    const servers = (await client.tools()).map((name) => name.split("__")[0]);
    expect(servers).toContain("mine");
    expect(servers).not.toContain("db");
  });

  test("moves nothing of a client with an entry that fails", ({ user, before, moved }) => {
    expect(user.text(CURSOR)).toBe(before[CURSOR]);
    expect(user.globalServers().fine).toBeUndefined();
    expect(moved).toMatchObject({ code: 1, stdout: expect.stringMatching(/odd +failed +\$\{cmd:.*\n.*--except odd/) });
  });

  test("reports the keys that it does not carry, and the servers that each client gains", ({ moved }) => {
    expect(moved.stdout).toContain("not carried: dev");
    expect(moved.stdout).toMatch(/^Claude Code\n[^]*?gains the other clients' asks, keyed\n/m);
  });

  test("gives a client that gains a server none of the tools that the server's own client denies", ({ user }) => {
    expect(user.read(CLAUDE).mcpServers.patchbay.args.slice(-2)).toEqual(["--exclude", "keyed__fail"]);
  });

  test("makes the global file private, and prints no secret", ({ user, moved }) => {
    expect(modeOf(globalFile(user.home))).toBe("600");
    expect(moved.stdout).not.toContain("hunter2");
  });

  test("serves Claude Code's server for one project there, with the agent's environment", async ({ user }) => {
    const client = await user.connect(user.read(CLAUDE).mcpServers.patchbay, { env: { ANY_SECRET: "s" } });
    expect(await client.ask("mine__whoami")).toMatchObject({
      tag: "mine",
      cwd: user.project,
      env: { ANY_SECRET: "s" },
    });
  });

  test("gives a secret that Gemini CLI hides to the server that names it alone", async ({ user }) => {
    const entry = user.read(GEMINI).mcpServers.patchbay;
    const client = await user.connect(entry, { env: { ...entry.env, MY_TOKEN: "t" } });
    const { env } = await client.ask("keyed__whoami");
    expect([env.KEY, env.MY_TOKEN]).toEqual(["t", undefined]);
  });
});

describe("--separate", () => {
  shareSetup(async () => {
    const user = userHome({
      [CLAUDE]: { mcpServers: { a: fixture() } },
      [CURSOR]: { mcpServers: { b: fixture(), c: { command: "x" } } },
    });
    await user.run("import claude-code --move --yes");
    await user.run("import cursor --move --separate --except c --yes");
    user.put("config/.mcp.json", { mcpServers: { ...user.globalServers(), later: fixture() } });
    await user.serve();
    return { user };
  });

  test.for([
    [CLAUDE, ["a", "later"]],
    [CURSOR, ["b", "later"]],
  ])("gives %s its own servers, and those added later", async ([file, servers], { user }) => {
    const client = await user.connect(user.read(file).mcpServers.patchbay);
    expect([...new Set((await client.tools()).map((name) => name.split("__")[0]))]).toEqual(servers);
  });

  test("with --except leaves that server in its client", ({ user }) => {
    expect(Object.keys(user.read(CURSOR).mcpServers)).toEqual(["c", "patchbay"]);
  });
});

test("a client whose file cannot be written keeps all its files, and another client moves", async () => {
  const user = userHome({
    [CLAUDE]: { mcpServers: { a: { command: "x" } } },
    ".claude/settings.json": { permissions: { deny: ["mcp__a__x"] } },
    [CURSOR]: { mcpServers: { b: { command: "x" } } },
  });
  chmodSync(join(user.home, CLAUDE), 0o444);
  const settings = user.text(".claude/settings.json");
  expect(await user.run("import --move --yes")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("read-only"),
  });
  expect(user.text(".claude/settings.json")).toBe(settings);
  expect(Object.keys(user.globalServers())).toEqual(["b"]);
});

test("a move waits for Claude Code's lock, and keeps what Claude Code wrote under it", async () => {
  const user = userHome({ [CLAUDE]: { mcpServers: { a: { command: "x" } } } });
  const release = await lock(join(user.home, CLAUDE));
  const moved = user.run("import --move --yes");
  // The launcher is written once the move has read the file.
  await eventually(() => expect(readdirSync(join(user.home, "state"))).toContain("bin"));
  const read = user.read(CLAUDE);
  expect(Object.keys(read.mcpServers)).toEqual(["a"]);
  user.put(CLAUDE, { ...read, theme: "dark" });
  await release();
  await moved;
  expect(user.read(CLAUDE)).toEqual({ theme: "dark", mcpServers: { patchbay: expect.anything() } });
});

describe("namesakes", () => {
  shareSetup(async () => {
    const user = userHome((project) => ({
      [CODEX]: '[mcp_servers.off]\ncommand = "x"\nenabled = false\n[mcp_servers.db]\ncommand = "test-db"\n',
      [CLAUDE]: {
        mcpServers: { off: { command: "x" } },
        projects: {
          [project]: { mcpServers: { db: { command: "prod-db" } } },
          [`${project}-old`]: { mcpServers: { old: { command: "x" } } },
        },
      },
      "project-old/.claude/settings.json": "<<<<<<< HEAD",
      [CURSOR]: { mcpServers: { patchbay: { command: "mine", args: ["--autoconnect"] }, a: { command: "x" } } },
    }));
    await user.run("import codex --move --yes");
    return { user, ...JSON.parse((await user.run("import claude-code cursor --move --yes --json")).stdout) };
  });

  test("a later move switches a server on, but not for the client that had it off", ({ user }) => {
    expect(user.globalServers().off.disabled).toBeUndefined();
    expect(user.read(CODEX).mcp_servers.patchbay.args.slice(-2)).toEqual(["--without", "off"]);
  });

  test("a server for one project stays if it would replace another client's there", ({ servers }) => {
    expect(servers.find(({ name }) => name === "db")).toMatchObject({
      result: "kept",
      reason: expect.stringContaining("replace"),
    });
  });

  test("a server stays whose project's rules cannot be read", ({ servers }) => {
    expect(servers.find(({ name }) => name === "old")).toMatchObject({
      result: "kept",
      reason: expect.stringContaining("rules"),
    });
  });

  test("another server with the gateway's name is not overwritten", ({ user }) => {
    expect(user.read(CURSOR).mcpServers.patchbay).toEqual({ command: "mine", args: ["--autoconnect"] });
  });
});
