import { chmodSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { install, npmUser, npx, PACKAGE, startOf } from "../../../support/npx.js";
import { NPX } from "../../../support/registry.js";
import { eventually } from "../../../support/setup.js";
import { alive, FIXTURE, gateway, readText, scratch, workspace, write } from "../../../support/world.js";

const script = (file, line) => chmodSync(write(file, `#!/bin/sh\n${line}\n`), 0o755);
const releaseOf = async (client) =>
  (await client.request("tools/list")).result.tools.find(({ name }) => name === "notes__edition")?.description;
const stored = (home) =>
  readdirSync(join(home, "cache", "npx")).map((name) => readText(join(home, "cache", "npx", name)));

/** A wrapper is not npm's `npx`, so an entry with this command goes through `npx` at each start. */
function wrapper() {
  const file = join(scratch(), "npx");
  script(file, `exec node '${NPX}' "$@"`);
  return file;
}

/** A link to an `npx-cli.js` with this code, in a folder that passes for npm's. */
function fakeNpx(code, ...modules) {
  const npm = join(scratch(), "npm");
  const command = join(scratch(), "npx");
  for (const name of modules) mkdirSync(join(npm, "node_modules", name), { recursive: true });
  chmodSync(write(join(npm, "bin", "npx-cli.js"), code), 0o755);
  symlinkSync(join(npm, "bin", "npx-cli.js"), command);
  return command;
}

/** An `npx` that runs `code` with `own`, a folder for its notes, and then names a program in npm's cache. */
function reportingNpx(code) {
  const own = join(scratch(), "_npx");
  install(own, "1.0.0");
  const variables = `{ PATH: own + "/node_modules/.bin:" + process.env.PATH }`;
  const command = fakeNpx(`#!/usr/bin/env node
    const fs = require("node:fs"), own = ${JSON.stringify(own)};
    const report = () => console.log(JSON.stringify({ shell: "sh", args: ["-c", "notes"], cwd: process.cwd(), variables: ${variables} }));
    ${code}`);
  return { own, command };
}

/** What `sh` sets depends on which shell it is, and on whether it stays. */
const comparable = ({ tag, cwd, args, env: { _, SHLVL: _level, ...env } }) => ({ tag, cwd, args, env });

describe("a workspace's entry", () => {
  test("sees what npx shows it, and runs the project's copy once that is installed", async () => {
    const user = await npmUser("//registry.test/:_authToken=auth-secret\nproxy-key=${KEY}\n");
    const args = ["-y", PACKAGE, "", "a b", "$HOME", "it's", "\\''", "*", "a~", "--", "-y", '{"a":[1,2]}', "é\n"];
    const env = { KEY: "env-secret", NODE_OPTIONS: "--no-deprecation" };
    const folder = workspace({ notes: npx(args, { env }) });
    write(join(folder, "package.json"), JSON.stringify({ name: "project", version: "3.0.0", config: { port: 1 } }));
    const bay = await user.gateway({}, { workspace: folder, trust: [folder] });
    const client = await bay.connect("modern");
    const direct = await startOf(client);
    // npm 10 cannot install one package twice at once, so the second entry comes later.
    write(join(folder, ".mcp.json"), { notes: npx(args, { env }), plain: npx(args, { env, command: wrapper() }) });
    await eventually(async () => expect(await client.tools()).toContain("plain__whoami"));
    const plain = await startOf(client, "plain");
    expect([direct, plain]).toMatchObject([
      { isDirect: true, tag: "notes 1.0.0", args: args.slice(2) },
      { isDirect: false },
    ]);
    expect(comparable(direct)).toEqual(comparable(plain));
    expect(direct.env).toMatchObject({ npm_package_name: "project", npm_config_proxy_key: "env-secret" });
    expect(stored(bay.home)).toEqual([expect.not.stringContaining("secret")]);

    install(folder, "0.5.0");
    const later = await bay.connect("modern", { query: { session: "later" } });
    expect(await startOf(later)).toMatchObject({ isDirect: true, tag: "notes 0.5.0" });
    expect(await releaseOf(later)).toBe("0.5.0");
  });

  test("goes through the npx of npm 6, which would run the server if it were asked", async () => {
    const command = fakeNpx(`#!/bin/sh\n[ "$2" = needed ] && exec node '${FIXTURE}' --tag old`, "libnpx");
    const folder = workspace({ notes: npx([PACKAGE, "needed"], { command }) });
    const bay = await gateway({}, { workspace: folder, trust: [folder] });
    expect(await startOf(await bay.connect("modern"))).toMatchObject({ tag: "old" });
  });

  test("waits for another workspace's install of its package", async () => {
    const { command } = reportingNpx(`
      if (fs.existsSync(own + "/installed")) report();
      else {
        fs.mkdirSync(own + "/installing");
        setTimeout(() => report(fs.writeFileSync(own + "/installed", "")), 200);
      }`);
    const folders = [1, 2].map(() => workspace({ notes: npx([`${PACKAGE}@1.0.0`], { command }) }));
    const bay = await gateway({}, { trust: folders });
    const start = async (folder) => startOf(await bay.connect("modern", { query: { workspace: folder } }));
    expect(await Promise.all(folders.map(start))).toMatchObject([{ isDirect: true }, { isDirect: true }]);
  });

  test("starts offline if its project changes during a check that then fails", async () => {
    const { own, command } = reportingNpx(`
      if (process.env.npm_config_offline || !fs.existsSync(own + "/installed")) report(fs.writeFileSync(own + "/installed", ""));
      else {
        fs.writeFileSync(own + "/checking", "");
        setInterval(() => fs.existsSync("package.json") && process.exit(1), 200);
      }`);
    const folder = workspace({ notes: npx([PACKAGE], { command }) });
    const bay = await gateway({}, { workspace: folder, trust: [folder], catalogAge: "1ms" });
    const start = async (session) => startOf(await bay.connect("modern", { query: { session } }));
    await start("first");
    await eventually(() => expect(readdirSync(own)).toContain("checking"));
    write(join(folder, "package.json"), "{}");
    expect(await start("later")).toMatchObject({ isDirect: true });
  });
});

describe("a global entry", () => {
  test.for([
    ["in its own process", `process.argv[1] = server; require("node:module").runMain()`],
    ["as a child", `require("node:child_process").spawn("node", [server], { stdio: "inherit" })`],
  ])("runs in the workspace if the npx of npm 6 starts it %s", async ([, start]) => {
    const code = `const server = ${JSON.stringify(FIXTURE)}; process.argv.length = 2; if (process.cwd() === "/") ${start}`;
    const command = fakeNpx(`#!/usr/bin/env node\n${code}`, "libnpx");
    const folder = scratch();
    const bay = await gateway({ notes: npx([PACKAGE], { command }) }, { workspace: folder });
    expect(await startOf(await bay.connect("modern"))).toMatchObject({ cwd: folder });
  });

  test("takes nothing from the workspace, by itself or through npx", async () => {
    const user = await npmUser();
    const folder = scratch();
    const bins = join(folder, "node_modules", ".bin");
    install(folder, "1.0.0-project");
    for (const name of ["node", "npx", "sh"]) script(join(bins, name), "exit 9");
    write(join(folder, ".npmrc"), `registry=${user.registry.url}project/\nnode-options=--require=./missing.js`);
    const args = ["-y", "-p", PACKAGE, "notes"];
    const env = { ...user.env, PATH: [bins, "node_modules/.bin", user.env.PATH].join(delimiter) };
    const startBy = async (command) => {
      const bay = await user.gateway({ notes: npx(args, { command }) }, { workspace: folder, env });
      return startOf(await bay.connect("modern"));
    };
    const [direct, plain] = [await startBy("npx"), await startBy(wrapper())];
    expect(direct).toMatchObject({ isDirect: true, tag: "notes 1.0.0", cwd: folder, env: { INIT_CWD: folder } });
    expect(direct.env.PATH).not.toContain(folder);
    expect(comparable(plain)).toEqual(comparable(direct));
  });

  test("has npm asked once for several agents, then starts without it, and is installed again offline", async () => {
    const user = await npmUser();
    const first = await user.gateway({ notes: npx(["-y", `${PACKAGE}@1.0.0`]) });
    const agents = Array.from({ length: 3 }, () => first.connect("modern", { query: { workspace: scratch() } }));
    const starts = await Promise.all(agents.map(async (agent) => startOf(await agent)));
    expect(new Set(starts.map(({ pid }) => pid)).size).toBe(3);
    expect(await first.server("notes")).toMatchObject({ package: `${PACKAGE}@1.0.0` });
    await first.close();

    const bay = await user.gateway(undefined, { home: first.home });
    const start = async () => startOf(await bay.connect("modern", { query: { workspace: scratch() } }));
    expect(await start()).toMatchObject({ isDirect: true });
    expect(user.npmRuns()).toBe(1);

    user.registry.close();
    rmSync(join(user.env.HOME, ".npm", "_npx"), { recursive: true });
    await bay.post("refresh");
    expect(await start()).toMatchObject({ isDirect: true, tag: "notes 1.0.0" });
    // One more run has installed from npm's cache, and one has tried the registry.
    expect(user.npmRuns()).toBe(3);
  });

  test("gets a new release in the background, beside the server that runs the old one", async () => {
    const user = await npmUser();
    const first = await user.gateway({ notes: npx(["-y", `${PACKAGE}@latest`]) });
    expect(await releaseOf(await first.connect("modern"))).toBe("1.0.0");
    await first.close();
    await user.publish("2.0.0");
    const [file] = readdirSync(join(first.home, "cache", "npx"));
    const answer = JSON.parse(stored(first.home)[0]);
    write(join(first.home, "cache", "npx", file), JSON.stringify({ ...answer, checkedAt: 0 }));

    const bay = await user.gateway(undefined, { home: first.home });
    const agent = () => bay.connect("modern", { query: { workspace: scratch() } });
    const [early, idle] = [await agent(), await agent()];
    expect(await startOf(early)).toMatchObject({ tag: "notes 1.0.0" });
    await eventually(async () => expect(await releaseOf(idle)).toBe("2.0.0"));
    expect(await startOf(idle)).toMatchObject({ isDirect: true, tag: "notes 2.0.0", env: { npm_config_yes: "true" } });
    expect(await releaseOf(early)).toBe("1.0.0");
    expect(readText(answer.program.file)).toContain("notes 1.0.0");
  });

  test("stays in one copy of a version, since a server may keep its data there", async () => {
    // With this setting npm cannot tell that its copy is the registry's, and wants to install it at every check.
    const user = await npmUser("omit-lockfile-registry-resolved=true");
    const bay = await user.gateway({ notes: npx() });
    const copyOf = async () => {
      const { env } = await startOf(await bay.connect("modern", { query: { workspace: scratch() } }));
      return env.PATH.split(delimiter)[0];
    };
    const first = await copyOf();
    await bay.post("refresh");
    expect(await copyOf()).toBe(first);
  });

  test("gets a new release on refresh, which a pin notices", async () => {
    const user = await npmUser();
    const bay = await user.gateway({ notes: npx(undefined, { pin: true }) });
    await bay.post("approve", { server: "notes" }).expect(200);
    const client = await bay.connect("modern");
    expect(await releaseOf(client)).toBe("1.0.0");
    await user.publish("2.0.0");
    await bay.post("refresh");
    await eventually(async () =>
      expect(await bay.server("notes")).toMatchObject({ package: `${PACKAGE}@2.0.0`, withheld: [{ name: "edition" }] }),
    );
  });

  test("goes through npx if its program does not start by itself", async () => {
    const user = await npmUser();
    const guard = write(
      join(scratch(), "guard.cjs"),
      `if (process.ppid === ${process.pid} && process.argv[1].endsWith("notes")) process.exit(1);`,
    );
    const bay = await user.gateway({
      notes: npx(undefined, { scope: "shared", env: { NODE_OPTIONS: `--require ${guard}` } }),
    });
    expect(await startOf(await bay.connect("modern"))).toMatchObject({ isDirect: false, tag: "notes 1.0.0" });
  });

  test("with a mistyped package fails with npm's error, and no advice to trust", async () => {
    const user = await npmUser();
    const bay = await user.gateway({ notes: npx(["-y", "@acme/ntoes"]), twin: npx(["-y", "@acme/ntoes", "-v"]) });
    const client = await bay.connect("modern", { query: { workspace: scratch() } });
    await client.tools();
    const { text } = (await client.call("patchbay__status")).result.content[0];
    expect(text).not.toContain("patchbay trust");
    const { problems } = (await bay.api("get", "/api/diagnosis")).body;
    const reason = expect.stringMatching(/^npx exited with code 1 before it started the server[^]*code E404/);
    expect(problems).toMatchObject([
      { server: "notes", reason },
      { server: "twin", reason },
    ]);
  });

  test("leaves no npm behind when the gateway closes while the registry is silent", async () => {
    const user = await npmUser();
    user.registry.hangs = true;
    const bay = await user.gateway({ notes: npx() });
    await eventually(() => expect(user.registry.requests).toContain(PACKAGE));
    const records = join(bay.home, "state", "processes");
    const pids = readdirSync(records).map((name) => JSON.parse(readText(join(records, name))).pid);
    expect(pids.filter(alive)).toHaveLength(1);
    await bay.close();
    expect(pids.filter(alive)).toEqual([]);
  });
});
