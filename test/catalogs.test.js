// Listing needs no process.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { alive, FIXTURE, fixture, gateway, gone, journal, scratch, workspace, write } from "./support/world.js";

const tool = (name) => ({ name, inputSchema: { type: "object" } });

/** Lists once, and starts a new daemon on the same home. */
async function warm(servers, options) {
  const cold = await gateway(servers, options);
  const { result } = await (await cold.connect("legacy")).request("tools/list");
  await cold.close();
  return {
    result,
    restart: (more) => gateway(undefined, { ...options, ...more, home: cold.home }),
    cache: join(cold.home, "cache/catalogs"),
  };
}

test("twenty sessions on a cold cache start each server once, and it stops soon after", async () => {
  const { env, starts, lines } = journal();
  const here = workspace({ a: fixture({ tag: "a" }, { env }), b: fixture({ tag: "b" }, { env }) });
  const bay = await gateway({}, { workspace: here });
  const lists = await Promise.all(Array.from({ length: 20 }, async () => (await bay.connect("legacy")).tools()));
  expect([new Set(lists.map(String)).size, lists[0].length, starts()]).toEqual([1, 34, 2]);
  await expect.poll(() => lines().length).toBe(4);
});

test("on a warm cache the list is the same and nothing starts until a call; a quoted secret comes back", async () => {
  const { env, starts } = journal();
  const { result, restart } = await warm({
    s: fixture({ quirk: "tell-secret" }, { env: { ...env, SECRET: 'a "long" secret' } }),
  });
  const bay = await restart();
  const client = await bay.connect("legacy");
  expect((await client.request("tools/list")).result).toEqual(result);
  expect(client.greeting.result.instructions).toContain('a "long" secret');
  expect([starts(), (await bay.server("s")).status]).toEqual([1, "idle"]);
  await client.ask("s__echo");
  expect([starts(), (await bay.server("s")).status]).toEqual([2, "ready"]);
});

test.for([
  ["cut short", (text) => text.slice(0, 100)],
  ["altered", (text) => text.replace("whoami", "whoamI")],
  ["of another shape", () => '{"version":1,"content":5}'],
])("a cache file that is %s is rebuilt", async ([, damage]) => {
  const { result, restart, cache } = await warm({ s: fixture() });
  const file = join(cache, readdirSync(cache)[0]);
  write(file, damage(readFileSync(file, "utf8")));
  expect((await (await (await restart()).connect("legacy")).request("tools/list")).result).toEqual(result);
  expect(readFileSync(file, "utf8")).toContain("whoami");
});

test("a cached catalog is fetched anew when a file that the entry names changes", async () => {
  const script = (name) =>
    `process.argv.push("--extra", '${JSON.stringify({ tools: [tool(name)] })}'); await import(${JSON.stringify(FIXTURE)})`;
  const file = write(join(scratch(), "server.mjs"), script("before"));
  const { restart } = await warm({ s: { command: process.execPath, args: [file] } });
  write(file, script("after"));
  expect((await (await (await restart()).connect("legacy")).tools()).at(-1)).toBe("s__after");
});

test.for(["call", "refresh", "age"])("the live catalog replaces the cached one (%s)", async (cause) => {
  const entry = {
    command: process.execPath,
    args: ["-e", `process.argv.push("x", "--extra", process.env.SHELL); import(${JSON.stringify(FIXTURE)})`],
  };
  const { restart } = await warm({ s: entry }, { env: { SHELL: "{}" } });
  const bay = await restart({
    env: { SHELL: JSON.stringify({ tools: [tool("new")] }) },
    catalogAge: cause === "age" ? "1ms" : "1h",
  });
  const client = await bay.connect("modern");
  await client.listen();
  expect(await client.tools()).not.toContain("s__new");
  if (cause === "call") await client.ask("s__echo");
  if (cause === "refresh") await bay.post("refresh");
  expect(await client.toolsOnceChanged((tools) => tools.includes("s__new"))).toHaveLength(18);
});

test("what one session's server adds to its lists is not shown to another", async () => {
  const bay = await gateway({ s: fixture({}, { scope: "session" }) });
  const first = await bay.connect("legacy");
  await first.ask("s__grow", { item: tool("private") });
  expect(await first.tools()).toContain("s__private");
  await bay.post("refresh");
  expect(await (await bay.connect("legacy")).tools()).not.toContain("s__private");
});

test("a list goes without a slow server after its bound, and a notice follows; nothing else waits for it", async () => {
  const gate = join(scratch(), "gate");
  const slow = {
    command: process.execPath,
    args: [
      "-e",
      `const t = setInterval(() => fs.existsSync(${JSON.stringify(gate)}) && (clearInterval(t), import(${JSON.stringify(FIXTURE)})), 20)`,
    ],
  };
  const bay = await gateway(
    { slow, mute: fixture({ quirk: "mute" }), quick: fixture() },
    { listTimeout: "300ms", maxStarting: 1 },
  );
  const client = await bay.connect("modern");
  await client.listen();
  expect(await client.toolsOnceChanged((tools) => tools.includes("quick__echo"))).toContain("patchbay__status");
  expect((await client.call("patchbay__status")).text).toContain("slow is still starting");
  expect((await bay.listing()).state).toBe("mounting");
  write(gate, "");
  await client.toolsOnceChanged((tools) => tools.includes("slow__echo"));
});

test("no more servers start at once than --max-starting", async () => {
  const { env, lines } = journal();
  const servers = Object.fromEntries(
    ["a", "b", "c", "d"].map((tag) => [tag, fixture({ tag, quirk: "note-list" }, { env })]),
  );
  await (await (await gateway(servers, { maxStarting: 1 })).connect("legacy")).tools();
  expect(
    lines()
      .map((line) => line.split(" ")[0])
      .slice(0, 8),
  ).toEqual(["start", "list", "start", "list", "start", "list", "start", "list"]);
});

test("eager starts a server without a call and keeps it; idleTimeout stops one that has served", async () => {
  const { restart } = await warm({
    eager: fixture({ tag: "e" }, { eager: true }),
    brief: fixture({ tag: "b" }, { idleTimeout: "50ms" }),
    kept: fixture(),
  });
  const bay = await restart();
  await expect.poll(async () => (await bay.server("eager")).status).toBe("ready");
  const client = await bay.connect("legacy");
  const [kept, brief] = [await client.ask("kept__whoami"), await client.ask("brief__whoami")];
  await gone(brief.pid);
  expect((await client.ask("brief__whoami")).pid).not.toBe(brief.pid);
  await client.send(undefined, { method: "DELETE" });
  expect([alive(kept.pid), (await bay.server("eager")).status]).toEqual([true, "ready"]);
});

test("a list that is slow to come is waited for, and only then cached", async () => {
  const bay = await gateway({ s: fixture({ quirk: "slow-resources" }) });
  const uris = async (each) => (await each.api("get", "/api/resources")).body.resources.map(({ uri }) => uri);
  await expect.poll(() => uris(bay), { interval: 200 }).toEqual(["note://one"]);
  await bay.close();
  expect(await uris(await gateway(undefined, { home: bay.home }))).toEqual(["note://one"]);
});

test("what calls add to a shared server's lists is neither its twin's nor cached", async () => {
  const bay = await gateway({ a: fixture(), b: fixture() });
  const added = async (each) => (await (await each.connect("modern")).tools()).filter((name) => name.endsWith("extra"));
  await (await bay.connect("modern")).ask("a__grow", { item: tool("extra") });
  expect(await added(bay)).toEqual(["a__extra"]);
  await bay.close();
  expect(await added(await gateway(undefined, { home: bay.home }))).toEqual([]);
});
