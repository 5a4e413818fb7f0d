// The entries that `setup` writes, run as their clients run them, and what `doctor` finds in them.
import { execFile } from "node:child_process";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { Client, rpc } from "../../support/client.js";
import { folderAt } from "../../support/repository.js";
import { shareSetup } from "../../support/setup.js";
import { fixture, tool } from "../../support/world.js";
import { userHome } from "./home.js";

shareSetup(async () => {
  const user = userHome({
    "config/.mcp.json": { mcpServers: { db: fixture() } },
  });
  const bay = await user.serve();
  for (const args of ["vscode", "claude-code --http"]) await user.run(`setup ${args} --write`);
  user.put("project/.claude/settings.json", { permissions: { deny: ["mcp__db__echo"] } });
  return { user, bay };
});

describe("an editor's bridge", () => {
  const entryOf = (user) => user.read(".config/Code/User/mcp.json").servers.patchbay;

  test("takes the workspace from the first root", async ({ user }) => {
    const client = await user.connect(entryOf(user), {
      cwd: user.home,
      capabilities: { roots: {} },
      env: { AWS_PROFILE: "p" },
    });
    const roots = [{ uri: pathToFileURL(user.project).href }];
    const { id } = client.heard.find(({ method }) => method === "roots/list") ?? (await client.next("roots/list"));
    client.send({ id, result: { roots } });
    expect(await client.ask("db__whoami")).toMatchObject({ cwd: user.project, env: { AWS_PROFILE: "p" } });
  });

  test("takes its own folder if the client has no roots", async ({ user }) => {
    expect(await (await user.connect(entryOf(user))).ask("db__whoami")).toMatchObject({ cwd: user.project });
  });
});

test("a bridge that cannot read its client's rules exits, although a daemon runs", async ({ user }) => {
  expect(await user.run("connect --client nobody")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--client must be"),
  });
});

describe("Claude Code by URL", () => {
  /** Claude Code runs the helper by a shell, in its own config folder, and may have no PWD. */
  async function agentIn(user, bay) {
    const { headersHelper } = user.read(".claude.json").mcpServers.patchbay;
    const agent = `require("node:child_process").execSync(process.argv[1], { cwd: process.argv[2], stdio: "inherit" })`;
    const options = { cwd: user.project, env: { HOME: user.home } };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["-e", agent, headersHelper, folderAt(user.home, ".claude")],
      options,
    );
    const { Authorization, ...headers } = JSON.parse(stdout);
    return new Client(bay.url, Authorization.slice("Bearer ".length), "modern", { headers }).open();
  }

  test("has no token and no variable in its file", ({ user, bay }) => {
    expect(user.read(".claude.json").mcpServers.patchbay).toEqual({
      type: "http",
      url: `${bay.url}/mcp`,
      headersHelper: expect.any(String),
    });
  });

  test.runIf(process.platform === "linux")(
    "gives two agents each a session in their folder, under its rules",
    async ({ user, bay }) => {
      const agents = await Promise.all([agentIn(user, bay), agentIn(user, bay)]);
      const [first, second] = await Promise.all(agents.map((agent) => agent.ask("db__whoami")));
      expect([first.cwd, second.cwd]).toEqual([user.project, user.project]);
      expect(first.pid).not.toBe(second.pid);
      expect(await agents[0].tools()).not.toContain("db__echo");
    },
  );
});

describe("doctor", () => {
  shareSetup(async () => {
    const user = userHome({
      "config/.mcp.json": {
        mcpServers: {
          db: fixture(
            { extra: { tools: Array.from({ length: 130 }, (_, index) => tool(`t${index}`)) } },
            { env: { A: "${A}" } },
          ),
        },
      },
      ".codex/config.toml":
        '[mcp_servers.db]\ncommand = "x"\n[mcp_servers.patchbay]\ncommand = "/gone/node"\nargs = ["connect"]\n',
      ".cursor/mcp.json": { mcpServers: { patchbay: { url: "http://127.0.0.1:1/mcp?mode=search" } } },
      ".config/Code/User/mcp.json": { servers: { patchbay: { command: "patchbay", args: ["connect"] } } },
    });
    await user.serve();
    return JSON.parse((await user.run("doctor --json", { env: { A: "a" } })).stdout);
  });

  test.for([
    ["dead_path", "/gone/node", "patchbay setup codex --write"],
    ["outdated_entry", "PATCHBAY_TOKEN, so a restricted token would not hold", "patchbay setup codex --write"],
    ["stale_url", "the port 1,", "patchbay setup cursor --write"],
    ["missing_variable", "the daemon lacks A", "patchbay setup cursor --bridge --write"],
    ["twice", "Codex also starts db", "patchbay import codex --move"],
    ["too_many_tools", "may take only 128", "patchbay setup vscode --mode search --write"],
  ])("finds %s", ([code, problem, fix], { findings }) => {
    expect(findings.filter((finding) => finding.code === code)).toMatchObject([
      { problem: expect.stringContaining(problem), fix },
    ]);
  });
});

test("a bridge that can start no daemon answers the first request with the reason", async () => {
  const user = userHome({ "config/settings.json": { prot: 1 } });
  const { code, stdout } = await user.run("connect --client codex", {
    input: `${JSON.stringify(rpc("initialize", {}, 7))}\n`,
  });
  expect({ code, ...JSON.parse(stdout) }).toMatchObject({
    code: 1,
    id: 7,
    error: { message: expect.stringContaining('"prot"') },
  });
});

test.for([
  ["codex", ".codex/config.toml", { env_vars: expect.arrayContaining(["PATCHBAY_TOKEN"]) }],
  ["gemini", ".gemini/settings.json", { env: { PATCHBAY_TOKEN: "${PATCHBAY_TOKEN}" } }],
  ["cursor", ".cursor/mcp.json", { env: { PATCHBAY_TOKEN: "${env:PATCHBAY_TOKEN}" } }],
])("setup makes an earlier entry of %s pass a restricted token on", async ([client, file, passed]) => {
  const earlier = file.endsWith(".toml")
    ? '[mcp_servers.patchbay]\ncommand = "patchbay"\nargs = ["connect"]\n'
    : { mcpServers: { patchbay: { command: "patchbay", args: ["connect"] } } };
  const user = userHome({ [file]: earlier });
  await user.run(`setup ${client} --write`);
  expect(Object.values(user.read(file))[0].patchbay).toMatchObject(passed);
});
