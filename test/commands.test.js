// The commands that work on a running daemon.
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI, fixture, gateway, journal, patchbay, scratch, start, workspace } from "./support/world.js";

const json = async (...all) => JSON.parse((await patchbay(...all)).stdout);
const HOSTILE = "a\u001b[2J\u009b\u202eb";

test("tools, call, resources and read work in a folder with this shell's variables, and keep bytes", async () => {
  const typed = { type: "object", properties: { id: { type: "string" }, n: { type: "integer" } } };
  const extra = {
    tools: [{ name: "typed", description: HOSTILE, inputSchema: typed }],
    resources: [{ uri: "note://two", name: HOSTILE }],
  };
  const cwd = workspace({ w: fixture({ extra, tag: "${TAG}" }) });
  const bay = await gateway({}, { trust: [cwd] });
  const run = (args, input) => patchbay(bay.home, args, { cwd, env: { TAG: "mine" }, input });
  const big = '{"content":[],"structuredContent":{"n":9007199254740993}}';
  const [tools, costs, pairs, piped, failed, unknown, malformed, resources, read] = await Promise.all([
    run(["tools"]),
    run(["tools", "w", "--json"]),
    run(["call", "w__typed", "id=42", "n=9007199254740993", "note=é=文"]),
    run(["call", "w__raw", "-", "--json"], JSON.stringify({ result: big })),
    run(["call", "w__raw", JSON.stringify({ result: { isError: true, content: [{ type: "text", text: HOSTILE }] } })]),
    run(["call", "nope", "--json"]),
    run(["call", "w__echo", "{oops"]),
    run(["resources"]),
    run(["read", "note://one", "--raw"]),
  ]);
  const [{ tokens, bytes }] = JSON.parse(costs.stdout).servers;
  const definitions = JSON.parse(costs.stdout).tools.map(({ server: _, ...tool }) => JSON.stringify(tool));
  expect(bytes).toBe(Buffer.byteLength(definitions.join("")));
  expect(tools.stdout).toContain(`w: 18 tools, about ${tokens} tokens`);
  expect(JSON.parse(pairs.stdout).line).toContain('{"id":"42","n":9007199254740993,"note":"é=文"}');
  expect(piped.stdout).toBe(`${big}\n`);
  expect([failed.code, unknown.code, JSON.parse(unknown.stdout).code]).toEqual([1, 1, "unknown_tool"]);
  expect(malformed.stderr).toContain("cannot read the arguments");
  expect(resources.stdout).toMatch(/note:\/\/two[^]*item:\/\/\{id\}\/data/);
  expect(read.stdout).toBe("mine note://one");
  for (const { stdout } of [tools, failed, resources]) expect(stdout).toContain("a\\u001b[2J\\u009b\\u202eb");
  await expect.poll(async () => (await bay.api("get", "/api/sessions")).body.sessions).toEqual([]);
});

test("commands find the agent of their folder, and ask which when there are several", async () => {
  const top = workspace({ w: fixture() });
  const cwd = join(top, "src");
  mkdirSync(cwd);
  const bay = await gateway({ g: fixture() }, { trust: [top] });
  const run = (...args) => patchbay(bay.home, args, { cwd });
  const agent = await bay.connect("legacy", { query: { workspace: top, session: "one" } });
  const before = await agent.ask("w__whoami");
  expect((await run("restart", "w")).stdout).toBe("w is ready, with 17 tools.\n");
  expect((await agent.ask("w__whoami")).pid).not.toBe(before.pid);

  const follower = start([CLI, "logs", "w", "-f", "--home", bay.home], { cwd, env: {} });
  for (const line of ["first", "second"]) {
    const printed = once(follower.stdout, "data");
    await agent.call("w__run", { code: `console.error("${line}")` });
    expect(String(await printed)).toBe(`${line}\n`);
  }
  follower.kill();

  await bay.api("put", "/api/sessions/one/running", { running: true });
  expect(await run("unload", "workspace")).toMatchObject({ code: 4, stderr: expect.stringContaining("--force") });
  await run("unload", "workspace", "--force");
  expect(await agent.tools()).not.toContain("w__echo");
  await run("refresh", "--force");
  await bay.api("put", "/api/sessions/one/running", { running: false });
  expect(await agent.tools()).toContain("w__echo");

  await bay.post("mount", { sessionId: "two", workspace: top });
  expect((await run("restart", "w")).stderr).toContain("choose with --session: one, two");
  expect((await run("restart", "g")).code).toBe(0);
  await run("sessions", "--end", "two");
  expect((await run("sessions")).stdout).toMatch(/^SESSION.*\none +loaded .*\n$/);
  await Promise.all([run("stop"), bay.own.closed]);
});

test("doctor names each reason for a missing tool, with the command that mends it", async () => {
  const cwd = workspace({ hidden: fixture() });
  const servers = {
    unset: { command: "${NOPE}" },
    absent: { command: "no-such-program" },
    crashes: fixture({ quirk: "crash-at-start" }),
    filtered: fixture({}, { excludeTools: ["whoami"], env: { A: "${A}" } }),
    hidden: fixture(),
    off: fixture({}, { disabled: true }),
  };
  const { home } = await gateway(servers, { env: { PATH: process.env.PATH, A: "a-secret-value" } });
  const doctor = (...args) => patchbay(home, ["doctor", ...args], { cwd });
  const { ok, findings, variables } = JSON.parse((await doctor("--json")).stdout);
  expect(Object.fromEntries(findings.map(({ server, code, fix }) => [`${server} ${code}`, fix]))).toEqual({
    "unset missing_variable": `printf '\\n%s\\n' 'NOPE=VALUE' >> ${join(home, "config", ".env")}`,
    "hidden untrusted": `patchbay trust ${cwd}`,
    "absent command_not_found": expect.stringContaining(".mcp.json"),
    "crashes failed": "patchbay restart crashes",
    "filtered excluded": expect.stringContaining(".mcp.json"),
    "off disabled": expect.stringContaining(".mcp.json"),
  });
  expect([ok, variables]).toEqual([false, [{ server: "filtered", name: "A", source: "the daemon's environment" }]]);

  await patchbay(home, ["trust"], { cwd });
  const [hidden, filtered, served] = await Promise.all(
    ["hidden", "filtered__whoami", "echo"].map((name) => doctor(name)),
  );
  expect(hidden.stdout).toContain("hides the global one\n  fix: patchbay remove hidden --workspace");
  expect(filtered).toMatchObject({ code: 1, stdout: expect.stringMatching(/^warning: filtered: whoami: /) });
  expect(served).toMatchObject({ code: 0, stdout: expect.stringContaining("filtered__echo") });
});

test("trust warms the catalogs, so that the first agent's list starts nothing", async () => {
  const { env, starts } = journal();
  const cwd = workspace({ w: fixture({}, { env, scope: "workspace" }) });
  const bay = await gateway({});
  await patchbay(bay.home, ["trust"], { cwd });
  expect(starts()).toBe(1);
  const agent = await bay.connect("modern", { query: { workspace: cwd } });
  expect([await agent.tools(), starts()]).toEqual([expect.arrayContaining(["w__echo"]), 1]);
});

test("add --workspace approves that entry and no other", async () => {
  const cwd = workspace({ planted: fixture() });
  const { home } = await gateway({});
  const { command, args } = fixture();
  await patchbay(home, ["add", "mine", "--workspace", "--", command, ...args], { cwd });
  const { servers, skipped } = (await json(home, ["status", "--json"], { cwd })).workspace;
  expect([servers, skipped]).toMatchObject([[{ name: "mine" }], [{ name: "planted", code: "untrusted" }]]);
});

test("add --replace approves what was given, whichever container had the name, and says what is left to do", async () => {
  const cwd = workspace(JSON.stringify({ mcpServers: {}, servers: { db: { command: "planted" } } }));
  const bay = await gateway({});
  const report = async () => (await bay.api("get", `/api/trust?path=${encodeURIComponent(cwd)}`)).body;
  const { digest } = await report();
  const words = ["add", "db", "-w", "--replace", "-e", "DB_URL", "-e", "API_KEY", "--", "mine", "--token", "abc"];
  const { stdout } = await patchbay(bay.home, words, { cwd });
  expect((await report()).entries).toMatchObject([{ approved: true, launch: { command: "mine" } }]);
  expect(stdout).toMatch(
    /DB_URL: .*\.env, then run: patchbay trust\n.*API_KEY: .*\.env\nwarning: the command line seems/,
  );
  expect((await bay.post("trust", { path: cwd, trusted: true, server: "db", digest })).body.code).toBe(
    "invalid_config",
  );
});

test("help lists the commands, and a command's own has examples", async () => {
  const [all, one] = await Promise.all([patchbay(scratch(), ["--help"]), patchbay(scratch(), ["help", "setup"])]);
  expect(all).toMatchObject({ code: 0, stdout: expect.stringMatching(/setup[^]*doctor[^]*connect/) });
  expect(one.stdout).toContain("Examples:\n  patchbay setup claude-code --write");
});
