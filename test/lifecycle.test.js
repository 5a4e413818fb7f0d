// The daemon's own stops, starts and stored files.
import { spawn, spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { said } from "./support/client.js";
import { HEAP_FLAGS, liveMiB, openFiles } from "./support/usage.js";
import { alive, daemon, fixture, gateway, gone, inRepo, patchbay, scratch, workspace, write } from "./support/world.js";

const upload = (bay, sessionId, servers) =>
  bay.post("add", { sessionId, name: "up.json", content: JSON.stringify(servers) });
const kill = ({ child }) => child.kill("SIGKILL") && child.exited;
const again = ({ home, port }, options) => daemon(undefined, { home, args: ["--port", port], ...options });

test("after a kill, clients go on with their ids, and every write that was answered is back", async () => {
  const here = workspace({ w: fixture(), fed: fixture({ tag: "${DB}" }) });
  const env = { DB: "the real one" };
  const bay = await daemon({ g: fixture() }, { env });
  await bay.post("trust", { path: here, trusted: true });
  const [own, named] = [
    await bay.connect("legacy", { query: { workspace: here } }),
    await bay.connect("legacy", { query: { workspace: here, session: "a" } }),
  ];
  await own.setLevel("error");
  await own.listen(["note://one"]);
  await bay.post("mount", { workspace: here, sessionId: "b", env: { DB: "the test one" } });
  await upload(bay, "a", { up: fixture({ tag: "uploaded" }) });
  await bay.post("unload", { sessionId: "a", group: "workspace" });
  await kill(bay);
  for (const name of readdirSync(join(bay.home, "state/sessions")))
    expect(readFileSync(join(bay.home, "state/sessions", name), "utf8")).not.toContain("test one");

  const next = await again(bay, { env });
  expect((await named.tools()).filter((name) => name.endsWith("echo"))).toEqual(["g__echo", "up__echo"]);
  expect((await named.ask("up__whoami")).tag).toBe("uploaded");
  expect((await own.call("w__log", { levels: ["info", "error"] })).events).toHaveLength(1);
  await expect.poll(() => own.ask("g__touch", { uri: "note://one" })).toEqual(["note://one"]);
  expect((await next.listing("b")).workspace.skipped).toEqual([
    { name: "fed", code: "missing_variable", reason: expect.stringContaining("send it again") },
  ]);
});

test("what a release stored in format 1 opens whole", async () => {
  const home = scratch();
  cpSync(inRepo("test/fixtures/state-1"), join(home, "state"), { recursive: true });
  const bay = await gateway({ g: fixture() }, { home, sessionKeep: "36500d" });
  expect(bay.tokens).toEqual({ agent: "stored-agent-token", admin: "stored-admin-token" });
  expect((await bay.api("get", "/api/trust?path=/usr/bin")).body.coveredBy).toBe("/usr");
  expect((await bay.listing("kept")).manual.servers).toMatchObject([{ name: "up", status: "disabled" }]);
  const client = await bay.connect("modern");
  const headers = { "mcp-session-id": "stored-client-id", "mcp-protocol-version": "2025-06-18" };
  expect((await client.send({ jsonrpc: "2.0", id: 1, method: "ping" }, { headers, answers: false })).result).toEqual(
    {},
  );
});

test("the next start ends what a killed daemon left, and no process that merely has a recorded pid", async () => {
  const bay = await daemon({
    stubborn: fixture({ quirk: "stubborn" }),
    parent: fixture(),
    reused: fixture({ tag: "r" }),
  });
  const client = await bay.connect("modern");
  const fork =
    'const child = context.require("child_process").spawn("sleep", ["600"], { stdio: "ignore" }); child.unref(); return child.pid';
  const left = [(await client.ask("stubborn__whoami")).pid, await client.ask("parent__run", { code: fork })];
  const [parent, reused] = [(await client.ask("parent__whoami")).pid, (await client.ask("reused__whoami")).pid];
  await kill(bay);
  await gone(parent);
  const stranger = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void stranger.kill());
  const record = join(bay.home, `state/processes/${reused}.json`);
  write(record, JSON.stringify({ ...JSON.parse(readFileSync(record, "utf8")), pid: stranger.pid }));
  expect(left.filter(alive)).toEqual(left);
  await again(bay);
  expect([left.filter(alive), alive(stranger.pid)]).toEqual([[], true]);
});

test("of daemons that race for a home, one wins", async () => {
  const home = scratch();
  const results = await Promise.allSettled(Array.from({ length: 4 }, () => daemon(undefined, { home })));
  expect(
    results.map(({ reason }) => (reason ? /is held by the daemon with pid/.test(reason.message) : "won")).toSorted(),
  ).toEqual([true, true, true, "won"]);
});

async function stopping(signal, args, { result = '"finished"', quirk = "stubborn" } = {}) {
  const bay = await daemon({ s: fixture({ quirk }) }, { args });
  const client = await bay.connect("modern");
  await client.listen();
  const { pid } = await client.ask("s__whoami");
  const call = client
    .call("s__run", { code: `await new Promise((go) => process.once("SIGUSR2", go)); return ${result}` })
    .catch((error) => ({ error }));
  await expect.poll(() => client.ask("s__run", { code: 'return process.listenerCount("SIGUSR2")' })).toBe(1);
  bay.child.kill(signal);
  await expect.poll(async () => (await fetch(`${bay.url}/readyz`)).status).toBe(503);
  return { bay, client, pid, call };
}

test.for(["SIGTERM", "SIGINT"])(
  "at %s calls in flight finish, new ones are refused, and everything stops",
  async (signal) => {
    const { bay, client, pid, call } = await stopping(signal);
    expect((await client.call("s__echo")).status).toBe(503);
    process.kill(pid, "SIGUSR2");
    expect([said(await call), await bay.child.exited, alive(pid)]).toEqual(["finished", [0, null], false]);
    expect(client.stream.result.resultType).toBe("complete");
  },
);

test("the wait for calls is bounded, and a second signal ends it at once", async () => {
  const bounded = await stopping("SIGTERM", ["--drain-timeout", "500ms"]);
  expect([(await bounded.call).error.message, await bounded.bay.child.exited]).toEqual([
    expect.stringContaining("stopped"),
    [0, null],
  ]);
  const { bay, pid } = await stopping("SIGTERM", ["--drain-timeout", "1h"]);
  await expect.poll(() => bay.child.kill("SIGINT") && bay.child.exitCode).toBe(false);
  expect(bay.child.exitCode).toBe(1);
  await gone(pid);
});

test("clients that vanish by the thousand leave no process, watcher or memory", { timeout: 90_000 }, async () => {
  const root = scratch();
  const folders = Array.from({ length: 50 }, (_, index) =>
    join(write(join(root, String(index), ".mcp.json"), {}), ".."),
  );
  const bay = await daemon(
    { own: fixture({}, { scope: "session" }) },
    { node: HEAP_FLAGS, args: ["--trust", root, "--session-idle", "500ms", "--session-keep", "5s"] },
  );
  const sessions = async () => (await bay.api("get", "/api/sessions")).body.sessions;
  const first = await bay.connect("legacy");
  const { pid } = await first.ask("own__whoami");
  await gone(pid);
  expect((await sessions())[0].state).toBe("inactive");
  expect((await first.ask("own__whoami")).pid).not.toBe(pid);

  // Its own catalog would be fetched in each workspace.
  bay.configure({ shared: fixture() });
  await bay.post("refresh");
  const [memory, files] = [await liveMiB(bay.child), openFiles(bay.child.pid)];
  for (let round = 0; round < 20; round++)
    await Promise.all(folders.map((folder) => bay.connect("legacy", { query: { workspace: folder } })));
  await expect.poll(sessions, { timeout: 30_000, interval: 200 }).toEqual([]);
  expect([readdirSync(join(bay.home, "state/sessions")), (await liveMiB(bay.child)) - memory < 4]).toEqual([[], true]);
  if (process.platform !== "linux") return;
  await expect.poll(() => openFiles(bay.child.pid) - files).toBeLessThan(5);
  const watches = readdirSync(`/proc/${bay.child.pid}/fdinfo`).flatMap(
    (fd) => readFileSync(`/proc/${bay.child.pid}/fdinfo/${fd}`, "utf8").match(/^inotify/gm) ?? [],
  );
  expect(watches.length).toBeLessThan(4);
});

test("a write that does not fit the disk is refused, and what was stored stays", async () => {
  const bay = await daemon({ g: fixture() }, { wrap: ["sh", "-c", 'ulimit -f 2 && exec "$@"', "sh"] });
  await bay.post("mount", { sessionId: "s" });
  expect((await upload(bay, "s", { small: fixture() })).status).toBe(200);
  const refused = await upload(bay, "s", { large: fixture({}, { description: "x".repeat(5000) }) });
  expect([refused.status, refused.body.error]).toEqual([
    507,
    expect.stringMatching(/cannot write .* so nothing was changed/),
  ]);
  const uploaded = async (each) => (await each.listing("s")).manual.servers.map(({ name }) => name);
  expect(await uploaded(bay)).toEqual(["small"]);
  expect(await (await bay.connect("legacy")).tools()).toContain("g__echo");
  await kill(bay);
  expect(await uploaded(await again(bay))).toEqual(["small"]);
});

test.for(["tokens.json", "trust.json"])("a damaged or newer %s stops the start, and is left as it is", async (name) => {
  for (const [text, words] of [
    ['{"version":1,"agent":"s3cret', "not valid JSON"],
    ['{"version":2}', "format version is 2"],
  ]) {
    const home = scratch();
    const file = write(join(home, "state", name), text);
    const { code, stderr } = await patchbay(home, ["serve", "--port", "0"]);
    expect([code, stderr.includes(file), stderr, readFileSync(file, "utf8")]).toEqual([
      1,
      true,
      expect.stringContaining(words),
      text,
    ]);
  }
});

test("a damaged session costs that session alone, and is not overwritten", async () => {
  const first = await gateway({});
  await first.post("mount", { sessionId: "hurt" });
  const file = join(first.home, "state/sessions", readdirSync(join(first.home, "state/sessions"))[0]);
  await first.post("mount", { sessionId: "fine" });
  await first.close();
  write(file, "{");
  const bay = await gateway(undefined, { home: first.home });
  const { status, body } = await bay.post("mount", { sessionId: "hurt" });
  expect([
    status,
    body.error.includes(file),
    (await bay.listing("fine")).sessionId,
    readFileSync(file, "utf8"),
  ]).toEqual([507, true, "fine", "{"]);
});

const NO_WATCHES = [
  "unshare",
  "--map-root-user",
  "sh",
  "-c",
  'echo 0 > /proc/sys/user/max_inotify_watches && exec "$@"',
  "sh",
];

// The limit is lowered in a user namespace of the daemon's own.
test.runIf(existsSync("/proc/sys/user") && spawnSync(NO_WATCHES[0], [...NO_WATCHES.slice(1), "true"]).status === 0)(
  "with no file watchers left, edits still arrive",
  async () => {
    const bay = await daemon({ a: fixture() }, { wrap: NO_WATCHES });
    const client = await bay.connect("modern");
    await client.listen();
    for (const name of ["b", "c"]) {
      bay.configure({ [name]: fixture() });
      expect(await client.toolsOnceChanged((tools) => tools.includes(`${name}__echo`))).toHaveLength(17);
    }
  },
);

test("a large reply that is due at shutdown arrives whole", async () => {
  const { pid, call } = await stopping("SIGTERM", [], { result: '"x".repeat(2e7)', quirk: "none" });
  process.kill(pid, "SIGUSR2");
  expect(said(await call)).toHaveLength(2e7);
});
