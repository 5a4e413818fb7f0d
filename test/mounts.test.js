// Sessions, groups, scopes and reconciling.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { expect, test } from "vitest";
import { said } from "./support/client.js";
import { alive, ERAS, fixture, gateway, gone, journal, scratch, workspace, write } from "./support/world.js";

const suffix = (id) => createHash("sha1").update(id).digest("hex").slice(0, 12);
const upload = (bay, sessionId, servers, more) =>
  bay.post("add", { sessionId, name: "up.json", content: JSON.stringify(servers), ...more });
const has = (name) => (tools) => tools.includes(name);

test("sessions in a workspace get their own workspace process and share the global one", async () => {
  const [here, there] = [workspace({ w: fixture() }), workspace()];
  const bay = await gateway({ g: fixture(), perFolder: fixture({ tag: "${workspaceFolder}" }) }, { trust: [here] });
  const clients = [
    await bay.connect("legacy", { query: { workspace: here } }),
    await bay.connect("modern", { headers: { "patchbay-workspace": here, "patchbay-session": "b" } }),
    await bay.connect("modern", { query: { workspace: there } }),
  ];
  const pids = (server, among = clients) =>
    Promise.all(among.map(async (client) => (await client.ask(`${server}__whoami`)).pid));
  expect(new Set(await pids("g")).size).toBe(1);
  expect(new Set(await pids("w", clients.slice(0, 2))).size).toBe(2);
  const [first, second, third] = await pids("perFolder");
  expect([first === second, first === third]).toEqual([true, false]);
  expect(await clients[2].tools()).not.toContain("w__echo");
  expect((await clients[2].call("w__echo")).error).toMatchObject({
    code: -32602,
    message: expect.stringContaining("w__echo"),
  });
});

test("unnamed modern clients share their workspace's session; an unnamed legacy one cannot be joined and ends with DELETE", async () => {
  const here = workspace({ w: fixture() });
  const bay = await gateway({}, { workspace: here });
  const [a, b, own] = [
    await bay.connect("modern"),
    await bay.connect("modern", { query: { workspace: here } }),
    await bay.connect("legacy"),
  ];
  expect((await a.ask("w__whoami")).pid).toBe((await b.ask("w__whoami")).pid);
  const { pid } = await own.ask("w__whoami");
  const sessions = await bay.api("get", "/api/sessions");
  expect(sessions.text).not.toContain(own.headers["mcp-session-id"]);
  const { sessionId } = sessions.body.sessions.find(({ kind }) => kind === "private");
  expect((await bay.connect("legacy", { query: { session: sessionId } })).greeting.status).toBe(400);
  expect((await own.send(undefined, { method: "DELETE" })).status).toBe(200);
  await gone(pid);
  expect((await own.request("ping")).status).toBe(404);
});

test.for(ERAS)("a %s client cannot name a missing folder, or another workspace for a session", async (era) => {
  const bay = await gateway({});
  const refusal = async (query) => {
    const client = await bay.connect(era, { query });
    const { status, error } = client.greeting ?? (await client.request("tools/list"));
    return [status, error?.data.code];
  };
  expect(await refusal({ session: "s", workspace: workspace() })).toEqual([200, undefined]);
  expect(await refusal({ session: "s", workspace: workspace() })).toEqual([400, "workspace_mismatch"]);
  for (const path of [join(scratch(), "none"), "relative", bay.file])
    expect(await refusal({ workspace: path })).toEqual([400, "workspace_not_found"]);
});

test("a legacy client's first root is its workspace; without an answer, --workspace is", async () => {
  const [rooted, fallback] = [workspace({ rooted: fixture() }), workspace({ fallback: fixture() })];
  const bay = await gateway({}, { workspace: fallback, trust: [rooted] });
  const capabilities = { roots: {} };
  expect(
    await (
      await bay.connect("legacy", { capabilities, answer: () => ({ roots: [{ uri: pathToFileURL(rooted).href }] }) })
    ).tools(),
  ).toContain("rooted__echo");
  expect(await (await bay.connect("legacy", { capabilities })).tools()).toContain("fallback__echo");
});

test("a parent's file is not read, and a workspace file that is the global one mounts once", async () => {
  const parent = workspace({ up: fixture() });
  mkdirSync(join(parent, "child"));
  const bay = await gateway({ g: fixture() }, { trust: [parent] });
  for (const folder of [join(parent, "child"), dirname(bay.file)]) {
    const { body } = await bay.post("mount", { workspace: folder });
    expect([body.global.servers.length, body.workspace.servers, body.workspace.skipped]).toEqual([1, [], []]);
  }
});

test("manual hides workspace hides global, also when the upper one is broken or disabled", async () => {
  const here = workspace({ db: fixture({ tag: "workspace" }) });
  const bay = await gateway({ db: fixture({ tag: "global" }) }, { trust: [here] });
  const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
  expect((await client.ask("db__whoami")).tag).toBe("workspace");
  const { body } = await upload(bay, "s", { db: fixture({ tag: "manual" }) });
  expect(
    ["global", "workspace", "manual"].map((group) => [body[group].servers[0].mountName, body[group].servers[0].status]),
  ).toEqual([
    ["db", "shadowed"],
    [`db_${suffix("s")}`, "shadowed"],
    [`db_${suffix("s")}u`, "ready"],
  ]);
  expect((await client.ask("db__whoami")).tag).toBe("manual");
  await bay.post("unload", { sessionId: "s", group: "manual" });
  for (const db of [
    { command: "no-such-program" },
    { args: 1 },
    fixture({}, { disabled: true }),
    { command: "${UNSET}" },
  ]) {
    write(join(here, ".mcp.json"), { db });
    await bay.listing("s");
    expect((await client.call("db__whoami")).result).toBeUndefined();
  }
  const unreadable = workspace('{"mcpServers": {"db": {"command": "x",,}}}');
  await bay.post("trust", { path: unreadable, trusted: true, always: true });
  expect(await (await bay.connect("modern", { query: { workspace: unreadable } })).tools()).toEqual([
    "patchbay__status",
  ]);
});

test("with {mount} in the template, names show the suffix and no group hides another", async () => {
  const here = workspace({ db: fixture({ tag: "workspace" }) });
  const bay = await gateway({ db: fixture({ tag: "global" }) }, { trust: [here], toolNames: "mcp__{mount}__{tool}" });
  const client = await bay.connect("legacy", { query: { workspace: here, session: "s" } });
  expect((await client.ask("mcp__db__whoami")).tag).toBe("global");
  expect((await client.ask(`mcp__db_${suffix("s")}__whoami`)).tag).toBe("workspace");
});

test("odd names all mount, and each reaches its own server", async () => {
  const names = [
    "Design Tool for Web",
    "io.example.Team/some-long-server-name",
    "io.example.Team/some-long-server-other",
    "3d",
    "文档",
    "__proto__",
    "a.b",
    "a b",
  ];
  const bay = await gateway(
    Object.fromEntries(names.map((tag) => [tag, fixture({ tag }, { includeTools: ["who*"] })])),
  );
  const client = await bay.connect("modern");
  const tags = await Promise.all((await client.tools()).map(async (tool) => (await client.ask(tool)).tag));
  expect(tags).toEqual(names);
});

test.for(ERAS)("an edit to either file reaches a %s client; unchanged servers keep their process", async (era) => {
  const here = workspace();
  const bay = await gateway({ kept: fixture(), changed: fixture() }, { trust: [here] });
  const client = await bay.connect(era, { query: { workspace: here } });
  const [kept, changed] = [await client.ask("kept__whoami"), await client.ask("changed__whoami")];
  await client.listen();
  bay.configure({
    added: fixture(),
    changed: fixture({ tag: "new" }),
    kept: fixture({}, { description: "only words", timeout: 5 }),
  });
  await client.toolsOnceChanged(has("added__echo"));
  write(join(here, ".mcp.json"), { local: fixture() });
  await client.toolsOnceChanged(has("local__echo"));
  expect((await client.ask("kept__whoami")).pid).toBe(kept.pid);
  expect([(await client.ask("changed__whoami")).tag, alive(changed.pid)]).toEqual(["new", false]);
});

test("a broken or empty file keeps the last good entries; a deleted one unloads them", async () => {
  const bay = await gateway({ s: fixture() });
  const client = await bay.connect("legacy");
  const { pid } = await client.ask("s__whoami");
  for (const text of ['{"mcpServers": {', ""]) {
    bay.configure(text);
    expect((await bay.listing()).global.error).toMatch(/\.mcp\.json:1:\d+: /);
    expect((await client.ask("s__whoami")).pid).toBe(pid);
    expect(await client.tools()).toContain("patchbay__status");
  }
  rmSync(bay.file);
  await gone(pid);
  expect(await client.tools()).toEqual(["patchbay__status"]);
});

test.for([{ poll: false }, { poll: true }])("every way of saving is picked up, every time (%j)", async (options) => {
  const root = scratch();
  const [here, file, target] = [join(root, "work"), join(root, "work/.mcp.json"), join(root, "elsewhere/mcp.json")];
  mkdirSync(here);
  const bay = await gateway({}, { trust: [root], ...options });
  const client = await bay.connect("modern", { query: { workspace: here, session: "s" } });
  await client.listen();
  // By its name alone: naming the workspace would need the folder at each request.
  const lister = Object.assign(await bay.connect("modern", { query: { session: "s" } }), {
    heard: client.heard,
    next: client.next.bind(client),
  });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: here,
      stdio: "ignore",
    });
  const byRename = (path) => (servers) => renameSync(write(`${path}.new`, servers), path);
  const ways = [
    (servers) => write(file, servers),
    byRename(file),
    byRename(file),
    (servers) => [
      git("init"),
      git("add", "."),
      git("commit", "-m", "a"),
      git("checkout", "-b", "b"),
      write(file, servers),
      git("commit", "-am", "b"),
      git("checkout", "-"),
      git("checkout", "b"),
    ],
    (servers) => [rmSync(file), symlinkSync(write(target, servers), file)],
    (servers) => write(target, servers),
    byRename(target),
    (servers) => [rmSync(here, { recursive: true }), write(file, servers)],
    (servers) => write(file, servers),
    (servers) => [renameSync(here, `${here}.old`), write(file, servers)],
  ];
  for (const [index, save] of ways.entries()) {
    save({ [`v${index}`]: fixture() });
    expect(await lister.toolsOnceChanged(has(`v${index}__echo`))).not.toContain(`v${index - 1}__echo`);
  }
});

test("an edit to .env restarts the servers that use it", async () => {
  const here = workspace({ w: fixture({ tag: "${TAG}" }) });
  const bay = await gateway({}, { workspace: here });
  const client = await bay.connect("modern");
  expect((await client.call("patchbay__status")).result.content[0].text).toContain(
    `the variable TAG is not set; set it in ${here}/.env`,
  );
  for (const tag of ["one", "two"]) {
    write(join(here, ".env"), `TAG=${tag}`);
    await expect.poll(() => client.ask("w__whoami").catch(() => {})).toMatchObject({ tag });
  }
});

test("an idle server stops before its successor starts; a busy one finishes its calls beside it", async () => {
  const { env, lines } = journal();
  const bay = await gateway({ s: fixture({ tag: "1" }, { env }) });
  const client = await bay.connect("legacy");
  await client.ask("s__whoami");
  const change = async (tag) => {
    bay.configure({ s: fixture({ tag }, { env }) });
    await bay.listing();
    return client.ask("s__whoami");
  };
  const second = await change("2");
  expect(lines().map((line) => line.split(" ")[0])).toEqual(["start", "exit", "start"]);
  const slow = client.call("s__run", {
    code: 'await new Promise((go) => process.once("SIGUSR2", go)); return process.pid',
  });
  await expect.poll(() => client.ask("s__run", { code: 'return process.listenerCount("SIGUSR2")' })).toBe(1);
  expect((await change("3")).tag).toBe("3");
  process.kill(second.pid, "SIGUSR2");
  expect(said(await slow)).toBe(second.pid);
  await gone(second.pid);
});

test("after any run of edits, exactly the unchanged servers still have their process", async () => {
  const bay = await gateway({});
  const client = await bay.connect("modern");
  const configs = fc.sample(fc.dictionary(fc.constantFrom("a", "b", "c"), fc.constantFrom("1", "2")), {
    seed: 1,
    numRuns: 15,
  });
  let before = {};
  for (const tags of configs) {
    bay.configure(Object.fromEntries(Object.entries(tags).map(([name, tag]) => [name, fixture({ tag })])));
    expect((await bay.listing()).global.servers.map(({ name }) => name)).toEqual(Object.keys(tags));
    const now = Object.fromEntries(
      await Promise.all(Object.keys(tags).map(async (name) => [name, await client.ask(`${name}__whoami`)])),
    );
    for (const [name, { tag }] of Object.entries(now)) expect(tag).toBe(tags[name]);
    for (const [name, { tag, pid }] of Object.entries(before)) {
      if (tags[name] === tag) expect(now[name].pid).toBe(pid);
      else await gone(pid);
    }
    before = now;
  }
});

test("the status tool says what is wrong and how to mend it, and goes when all is well", async () => {
  const here = workspace({ w: fixture() });
  const bay = await gateway({
    good: fixture(),
    typo: { command: "no-such-program" },
    crashes: fixture({ quirk: "crash-at-start" }),
  });
  const client = await bay.connect("legacy", { query: { workspace: here } });
  expect(await client.tools()).toEqual(expect.arrayContaining(["good__echo", "patchbay__status"]));
  const report = (await client.call("patchbay__status")).result.content[0].text;
  for (const words of [
    `patchbay trust ${here}`,
    "command not found: no-such-program",
    "exited with code 3",
    "cannot reach the database",
  ])
    expect(report).toContain(words);
  await client.listen();
  bay.configure({ good: fixture() });
  await bay.post("trust", { path: here, trusted: true });
  expect(await client.toolsOnceChanged((tools) => !tools.includes("patchbay__status"))).toContain("w__echo");
});
