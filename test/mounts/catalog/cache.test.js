// Listing needs no process.
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import {
  fixture,
  FIXTURE,
  fixtureReadingShell,
  gateway,
  journal,
  namesOf,
  scratch,
  tool,
  workspace,
  write,
} from "../../support/world.js";

/** Fills the catalog cache by listing once. `restart` starts a new gateway on the same home. */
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

describe("when twenty sessions list on a cold cache", () => {
  shareSetup(async () => {
    const { env, starts, lines } = journal();
    const here = workspace({ a: fixture({ tag: "a" }, { env }), b: fixture({ tag: "b" }, { env }) });
    const bay = await gateway({}, { workspace: here });
    const lists = await Promise.all(Array.from({ length: 20 }, async () => (await bay.connect("legacy")).tools()));
    return { lists, starts, lines };
  });

  test("all get the same complete list", ({ lists }) => {
    expect(lists[0]).toHaveLength(34);
    expect(lists).toEqual(Array(20).fill(lists[0]));
  });

  test("each server is started once", ({ starts }) => {
    expect(starts()).toBe(2);
  });

  test("the servers stop soon afterwards", async ({ lines }) => {
    await expect.poll(lines).toHaveLength(4);
  });
});

describe("on a warm cache", () => {
  async function restarted() {
    const { env, starts } = journal();
    const { result, restart } = await warm({
      s: fixture({ quirk: "tell-secret" }, { env: { ...env, SECRET: 'a "long" secret' } }),
    });
    const bay = await restart();
    const client = await bay.connect("legacy", { query: { session: "me" } });
    return { bay, client, starts, cold: result, cached: (await client.request("tools/list")).result };
  }

  test("the list is the same", async () => {
    const { cold, cached } = await restarted();
    expect(cached).toEqual(cold);
  });

  test("a secret that the instructions quote is restored", async () => {
    const { client } = await restarted();
    expect(client.greeting.result.instructions).toContain('a "long" secret');
  });

  test("the server is not started until a call", async () => {
    const { bay, client, starts } = await restarted();
    const state = async () => ({ starts: starts(), status: (await bay.server("s", "me")).status });
    expect(await state()).toEqual({ starts: 1, status: "idle" });
    await client.ask("s__echo");
    expect(await state()).toEqual({ starts: 2, status: "ready" });
  });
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

test("a cached catalog is fetched again when a file that the entry names changes", async () => {
  const script = (name) =>
    `process.argv.push("--extra", '${JSON.stringify({ tools: [tool(name)] })}'); await import(${JSON.stringify(FIXTURE)})`;
  const file = write(join(scratch(), "server.mjs"), script("before"));
  const { restart } = await warm({ s: { command: process.execPath, args: [file] } });
  write(file, script("after"));
  expect((await (await (await restart()).connect("legacy")).tools()).at(-1)).toBe("s__after");
});

test("a cached catalog is fetched again when a program on a relative PATH changes", async () => {
  const script = (name) =>
    `#!/bin/sh\nexec "${process.execPath}" "${FIXTURE}" --extra '${JSON.stringify({ tools: [tool(name)] })}'`;
  const cwd = scratch();
  const file = write(join(cwd, "bin", "server"), script("before"));
  chmodSync(file, 0o755);
  const { restart } = await warm({ s: { command: "server", cwd, env: { PATH: "bin" } } });
  write(file, script("after"));
  expect((await (await (await restart()).connect("legacy")).tools()).at(-1)).toBe("s__after");
});

test.for(["call", "refresh", "age"])("the live catalog replaces the cached one (%s)", async (cause) => {
  const { restart } = await warm({ s: fixtureReadingShell("extra") }, { env: { SHELL: "{}" } });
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

test("a catalog is cached only once its slowest list has arrived", async () => {
  const bay = await gateway({ s: fixture({ quirk: "slow-prompts" }) });
  const prompts = async (each) => namesOf((await each.api("get", "/api/prompts")).body.prompts);
  await expect.poll(() => prompts(bay), { interval: 200 }).toEqual(["s__greet"]);
  await bay.close();
  expect(await prompts(await gateway(undefined, { home: bay.home }))).toEqual(["s__greet"]);
});

describe("a cached server whose resources are slow to list", () => {
  const fresh = { uri: "note://fresh", name: "fresh" };
  const args = ["-e", `process.argv.push("x", ...process.env.SHELL.split(" ")); import(${JSON.stringify(FIXTURE)})`];

  /** The server has run once. Now it has one more of each kind, and has got its first call. */
  async function called(quirk = "held-resources") {
    const first = await gateway({ s: { command: process.execPath, args } }, { env: { SHELL: "--tag=t" } });
    await (await first.connect("legacy")).ask("s__whoami");
    await first.close();
    const extra = { resources: [fresh], tools: [{ name: "fresh" }], prompts: [{ name: "fresh" }] };
    const options = { home: first.home, env: { SHELL: `--quirk=${quirk} --extra=${JSON.stringify(extra)}` } };
    const bay = await gateway(undefined, options);
    const client = await bay.connect("legacy");
    const restart = () => bay.close().then(() => gateway(undefined, options));
    return { client, restart, held: await client.ask("s__holding", { count: 0 }) };
  }

  test("gets its first tool call before it has listed them", async () => {
    expect((await called()).held).toBe(1);
  });

  test("shows a client its new resources, and not the cached ones", async () => {
    const { client } = await called();
    const listing = client.request("resources/list");
    await client.ask("s__sleep", { ms: 0 });
    await client.ask("s__release");
    expect((await listing).result.resources.map(({ uri }) => uri)).toContain(fresh.uri);
  });

  test("has its new tools cached, and keeps them there when its resources turn out to have changed", async () => {
    const { client, restart } = await called();
    await client.ask("s__release");
    await client.request("resources/list");
    const next = await restart();
    expect(await (await next.connect("legacy")).tools()).toContain("s__fresh");
  });

  test("keeps a resource that a call has added, though its first list comes later", async () => {
    const { client } = await called();
    const added = { uri: "note://added", name: "added" };
    await client.ask("s__run", { code: "context.quirks.pop()" });
    await client.ask("s__grow", { kind: "resources", item: added });
    const lists = async () => (await client.ask("s__seen")).filter(({ method }) => method === "resources/list");
    await expect.poll(lists).toHaveLength(2);
    await client.ask("s__release");
    await client.ask("s__echo");
    expect((await client.request("resources/list")).result.resources.map(({ uri }) => uri)).toContain(added.uri);
  });

  test("shows its new prompts after that call, if those are slow instead", async () => {
    const { client } = await called("tardy-prompts");
    expect(namesOf((await client.request("prompts/list")).result.prompts)).toContain("s__fresh");
  });
});

describe("a tool that a call adds to a shared server", () => {
  const added = async (each) => (await (await each.connect("modern")).tools()).filter((name) => name.endsWith("extra"));

  async function grown() {
    const bay = await gateway({ a: fixture({}, { scope: "shared" }), b: fixture({}, { scope: "shared" }) });
    await (await bay.connect("modern")).ask("a__grow", { item: tool("extra") });
    return bay;
  }

  test("is not listed for another entry with the same command", async () => {
    expect(await added(await grown())).toEqual(["a__extra"]);
  });

  test("is not cached", async () => {
    const bay = await grown();
    await added(bay);
    await bay.close();
    expect(await added(await gateway(undefined, { home: bay.home }))).toEqual([]);
  });
});

test("a catalog that was cached before today's checks is fetched anew", async () => {
  const { env, starts } = journal();
  const { restart, cache } = await warm({ s: fixture({}, { env }) });
  for (const file of readdirSync(cache).map((name) => join(cache, name)))
    write(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), checks: undefined }));
  await (await (await restart()).connect("legacy")).tools();
  expect(starts()).toBe(2);
});
