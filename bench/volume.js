// Another agent's small calls during work on very many items or sessions. BENCH_SIZE multiplies their numbers.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bystander, printWaits } from "./bystander.js";
import { httpLine } from "./load.js";
import { printTable, round } from "./measure.js";
import { here, INITIALIZE, initialize, patchbay, scratch, UPSTREAM, usageOf } from "./targets.js";

const sized = (count) => Math.round(count * Number(process.env.BENCH_SIZE ?? 1));
const shown = (count) => count.toLocaleString("en");
const range = (count) => Array.from({ length: count }, (_, index) => index);
const bodyOf = (method, params, id = 1) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
const post = (url, headers, body) => fetch(url, { method: "POST", headers, body });

/** A result that takes long comes as the last event of a stream. */
function resultIn(text) {
  const { result, error } = JSON.parse(text.startsWith("{") ? text : text.slice(text.lastIndexOf("data: ") + 6));
  assert(result, error?.message);
  return result;
}

const ask = async (url, headers, method) => resultIn(await (await post(url, headers, bodyOf(method))).text());

async function admin(bay, path, body) {
  const request = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${bay.origin}/api/${path}`, { headers: bay.admin, ...request });
  assert(response.ok, response.statusText);
  return response.json();
}

/** Writes the global file, and resolves once the daemon has read it. */
function configure(bay, servers) {
  writeFileSync(bay.config, JSON.stringify({ b: UPSTREAM, ...servers }));
  return admin(bay, "mounts");
}

const listServer = (kind, count, pageSize = count, era = "legacy") => ({
  command: process.execPath,
  args: [here("list-server.js"), kind, String(count), String(pageSize), era],
  era,
});

const QUIET_MS = 100;

/**
 * Runs a load, and resolves to its result once the daemon has also done what it has put off, such as writing a catalog
 * or ending subscriptions. That is when it uses less than half a core.
 */
async function toItsEnd({ pid }, load) {
  const result = await load();
  for (;;) {
    const before = usageOf(pid).cpu;
    await sleep(QUIET_MS);
    if (!(usageOf(pid).cpu - before >= QUIET_MS / 2)) return result;
  }
}

/** Runs `loads` on a daemon of its own, and resolves to a row for `printWaits`. */
async function beside(title, loads, servers, args = []) {
  const bay = await patchbay({ b: UPSTREAM, ...servers }, { args: ["--list-timeout", "60s", ...args] });
  const agent = await bystander(bay);
  await loads(bay, { during: agent.during, throughout: (load) => agent.during(() => toItsEnd(bay, load)) });
  const row = [title, await agent.finish()];
  await bay.stop();
  return row;
}

/** The server is new to the daemon, and is then mounted again with its catalog in the cache. Both agents mount it. */
function listing(kind, method, count, pageSize = count) {
  const title = `listing ${shown(count)} ${kind}, ${pageSize < count ? `pages of ${shown(pageSize)}` : "one page"}`;
  return beside(title, async (bay, agent) => {
    for (const source of ["a new server", "a cached one"]) {
      const text = await agent.throughout(async () => {
        await configure(bay, { many: listServer(kind, count, pageSize) });
        return (await post(bay.url, bay.headers, bodyOf(method))).text();
      });
      assert.equal(
        resultIn(text)[kind].filter(({ name }) => !/^(?:b__|one$)/.test(name)).length,
        count,
        `from ${source}`,
      );
      await configure(bay, {});
    }
  });
}

async function lists() {
  return [
    await listing("resources", "resources/list", sized(100_000)),
    await listing("resources", "resources/list", sized(100_000), 1000),
    await listing("resourceTemplates", "resources/templates/list", sized(100_000)),
    await listing("prompts", "prompts/list", sized(100_000)),
    await listing("tools", "tools/list", sized(20_000)),
  ];
}

const PER_SESSION = 1024;

/** Each resolves, once a new session has subscribed to all the URIs, to a function that ends the session. */
const SUBSCRIBE = {
  async modern(bay, uris, name) {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name, version: "1" },
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    const headers = { ...bay.anonymous, "mcp-protocol-version": "2026-07-28", "mcp-method": "subscriptions/listen" };
    const body = bodyOf("subscriptions/listen", { notifications: { resourceSubscriptions: uris }, _meta });
    const reader = (await post(bay.url, headers, body)).body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    while (!/data: .*\n/.test(text)) text += (await reader.read()).value;
    assert.deepEqual(JSON.parse(/data: (.*)/.exec(text)[1]).params.notifications.resourceSubscriptions, uris);
    return () => reader.cancel();
  },
  async legacy(bay, uris) {
    const headers = await initialize(bay.url, bay.anonymous);
    const left = [...uris];
    const subscribeOn = async (line) => {
      for (let uri; (uri = left.pop());) {
        const reply = await new Promise((done) => line.send(bodyOf("resources/subscribe", { uri }), false, done));
        assert.match(reply.head, /"result"/);
      }
      line.close();
    };
    await Promise.all(range(32).map(async () => subscribeOn(await httpLine(bay.url, headers))));
    return () => fetch(bay.url, { method: "DELETE", headers });
  },
};

async function subscriptions() {
  const [sessions, templates] = [sized(4), sized(1000)];
  const urisOf = (session) => range(PER_SESSION).map((index) => `db://table-${index % templates}/${session}-${index}`);
  const rows = [];
  for (const [era, subscribe] of Object.entries(SUBSCRIBE)) {
    const loads = async (bay, agent) => {
      for (let turn = 0; turn < 3; turn++)
        await agent.throughout(async () => {
          const ends = await Promise.all(range(sessions).map((each) => subscribe(bay, urisOf(each), `c${each}`)));
          await Promise.all(ends.map((end) => end()));
        });
    };
    const title = `${shown(sessions * PER_SESSION)} ${era} subscriptions over ${shown(templates)} templates`;
    rows.push(await beside(title, loads, { many: listServer("resourceTemplates", templates, templates, era) }));
  }
  return rows;
}

/** Entries whose catalogs are the same in every workspace. */
const copies = (count, stem = "s") =>
  Object.fromEntries(range(count).map((index) => [stem + index, { ...UPSTREAM, env: { COPY: stem + index } }]));

async function trust() {
  const count = sized(500);
  const root = scratch();
  const folders = range(count).map((index) => join(root, `project-${index}`));
  const loads = async (bay, agent) => {
    for (const [index, path] of folders.entries()) {
      mkdirSync(path);
      writeFileSync(join(path, ".mcp.json"), JSON.stringify({ own: { ...UPSTREAM, disabled: true } }));
      await admin(bay, "mount", { sessionId: `s${index}`, workspace: path });
      if (index >= 20) await admin(bay, "trust", { path, trusted: true });
    }
    for (const [index, path] of folders.slice(0, 20).entries()) {
      await agent.during(() => admin(bay, "trust", { path, trusted: true }));
      assert.equal((await admin(bay, `mounts?sessionId=s${index}`)).workspace.servers.length, 1);
    }
  };
  return [await beside(`trusting one folder among ${shown(count)}`, loads, copies(6))];
}

async function edit() {
  const count = sized(10_000);
  const facts = [];
  const loads = async (bay, agent) => {
    await ask(bay.url, bay.headers, "tools/list");
    const base = usageOf(bay.pid).rss;
    const line = await httpLine(bay.url, bay.anonymous);
    for (let open = 1; open < count; open++)
      await new Promise((done) => line.send(JSON.stringify(INITIALIZE), false, done));
    line.close();
    await sleep(1000);
    const perSession = ((usageOf(bay.pid).rss - base) * 1024) / count;
    for (const added of [1, 2, 3]) {
      // A new session is the last in line, and has no notification of an earlier edit.
      const last = await initialize(bay.url, bay.anonymous);
      const events = (await fetch(bay.url, { headers: last })).body.pipeThrough(new TextDecoderStream()).getReader();
      const hasNewTool = async (headers) =>
        (await ask(bay.url, headers, "tools/list")).tools.some(({ name }) => name === `new${added - 1}__echo`);
      const began = performance.now();
      const listed = async () => {
        while (!(await hasNewTool(bay.headers))) await sleep(10);
        return performance.now() - began;
      };
      const told = async () => {
        while (!(await events.read()).value.includes("tools/list_changed") || !(await hasNewTool(last)));
        return performance.now() - began;
      };
      const times = await agent.throughout(() => {
        writeFileSync(bay.config, JSON.stringify({ b: UPSTREAM, ...copies(6), ...copies(added, "new") }));
        return Promise.all([listed(), told()]);
      });
      facts.push([added, ...[perSession, ...times].map(round)]);
      await events.cancel();
    }
  };
  const row = await beside(`a global edit at ${shown(count)} sessions`, loads, copies(6), [
    "--max-sessions",
    String(2 * count),
  ]);
  printTable(`Adding a server at ${shown(count)} idle sessions with 7 mounts each`, [
    [
      "edit",
      "resident KiB a session",
      "ms until an agent lists its tools",
      "ms until the last session is notified and has them",
    ],
    ...facts,
  ]);
  return [row];
}

export async function volume(only = ["lists", "subscriptions", "trust", "edit"]) {
  const rows = [];
  for (const name of only) rows.push(...(await { lists, subscriptions, trust, edit }[name]()));
  printWaits("Another agent's small calls during work on many items or sessions", rows);
}
