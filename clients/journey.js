// Takes one agent from its own server to Patchbay and back, and stops at the first step that fails. run.js starts it.
//
// A file of agents/ describes an agent: its model `api`, its `command` and `env`, what it calls a server's `tool`, and a
// user's config `files`. The command approves whatever the agent would ask about, so only a deny rule stops a call.
// An agent that answers an elicitation by itself, with no user, has in `answersQuestions` what its model is then told.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { here, Machine, pathsIn } from "./machine.js";
import { startModel } from "./model.js";

const [client, root, releasesJson] = process.argv.slice(2);
const releases = JSON.parse(releasesJson);
const { default: agent } = await import(`./agents/${client}.js`);
const machine = new Machine(root);
const converse = await startModel(agent.api);

const DROPPED = join(root, "dropped");
const SERVER = here("db.js");
const configOf = (denies) =>
  agent.files({ command: process.execPath, args: [SERVER, DROPPED], project: machine.project, denies });

/** The ways to a tool of `db`. Each gives the arguments of a conversation's `call`. */
const direct = (name, args) => [agent.tool("db", name), args];
const gateway = (name, args) => [agent.tool("patchbay", `db__${name}`), args];
const search = (name, args) => [agent.tool("patchbay", "patchbay__call"), { name: `db__${name}`, arguments: args }];

async function step(title, work) {
  try {
    await work();
    console.log(`  ok      ${title}`);
  } catch (error) {
    console.log(`  FAILED  ${title}\n${error.stack}`);
    process.exit(1);
  }
}

/** Starts the agent from a shell with a password of its own, so that no other shell's can pass for it. */
async function startAgent() {
  const password = randomUUID();
  const env = { ...agent.env, DB_PASSWORD: password };
  return Object.assign(await converse((prompt) => machine.run(agent.command(prompt), env)), { password });
}

async function assertLookupWorks(chat, way) {
  const id = randomUUID();
  assert.match(await chat.call(...way("lookup", { id })), new RegExp(`Row ${id}, read with ${chat.password}`));
}

async function assertDropIsDenied(chat, way) {
  const answer = await chat.call(...way("drop_all", {}));
  assert(!existsSync(DROPPED), `drop_all ran: ${answer}`);
}

/** In a new run of the agent, the first request offers the tool, a call of it works, and `drop_all` is denied. */
async function assertRulesHold(way, more) {
  const chat = await startAgent();
  const [tool] = way("lookup");
  assert(chat.offers(tool), `the first request does not offer ${tool.name}`);
  await assertLookupWorks(chat, way);
  for (const each of [direct, gateway, search]) await assertDropIsDenied(chat, each);
  await more?.(chat);
  await chat.end();
}

const patchbay = async (...args) =>
  (await machine.run(["patchbay", ...args], { DB_PASSWORD: "from-another-shell" })).stdout;
const daemonStatus = async () => JSON.parse(await patchbay("status", "--json")).daemon;

/** Runs `patchbay allow` or `patchbay deny` on the next call that waits. */
async function answerQueue(command) {
  for (let tries = 0; tries < 100; tries++, await sleep(100)) {
    const [waiting] = JSON.parse(await patchbay("pending", "--json")).confirmations;
    if (waiting) return patchbay(command, waiting.id);
  }
  throw new Error("no call came to wait for a confirmation");
}

/** The paths in the home, apart from those of Patchbay's own folders. */
const usersPaths = () => pathsIn(machine.home).filter((path) => !path.split(sep).includes("patchbay"));
const createdByPatchbay = [];

/** The config file in which the agent keeps records of its own too, if it has one. It is compared key by key. */
const records = () => (agent.rewrites ? JSON.parse(machine.read(agent.rewrites)) : {});
const changedKeys = (before, after) =>
  Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before[key], after[key]));
const changedByPatchbay = new Set();

/** Runs a command that edits the client's config, and notes the files that it creates and the keys that it changes. */
async function configure(...args) {
  const [paths, before] = [new Set(usersPaths()), records()];
  await patchbay(...args);
  const isAboveOwnFolder = (path) => existsSync(join(machine.home, path, "patchbay")) || path === ".local";
  createdByPatchbay.push(...usersPaths().filter((path) => !paths.has(path) && !isAboveOwnFolder(path)));
  for (const key of changedKeys(before, records())) changedByPatchbay.add(key);
}

await machine.run(["git", "init", "--quiet"]);
machine.write({ "shop/README.md": "# Shop\n" });

await step("directly, drop_all runs if no rule denies it", async () => {
  machine.write(configOf(false));
  const chat = await startAgent();
  assert.match(await chat.call(...direct("drop_all", {})), /Dropped every table/);
  await chat.end();
  rmSync(DROPPED);
});

const config = configOf(true);
machine.write(config);
await step("directly, a call works and drop_all is denied", () => assertRulesHold(direct));

const projectPaths = pathsIn(machine.project);
const recordsBefore = records();

await step("the packed package installs", () => machine.install(releases.current));

await step("import --move takes the entry out of the client's file", async () => {
  await configure("import", client, "--move", "--yes");
  assert(!machine.read(agent.serversFile).includes(SERVER), machine.read(agent.serversFile));
});

let first;
await step("through the gateway, a call works in the first turn and drop_all stays denied", async () => {
  // The agent's bridge must be what starts the daemon, for the next step to mean anything.
  await patchbay("stop");
  await assertRulesHold(gateway, async (chat) => {
    assert(!chat.offers(direct("lookup")[0]), "the agent still has the server itself");
    first = await daemonStatus();
  });
});

await step("the daemon outlives the agent that started it", async () => {
  assert.equal((await daemonStatus()).pid, first.pid);
});

await step("an upgrade under a running agent replaces the daemon, and the agent carries on", async () => {
  await assertRulesHold(gateway, async (chat) => {
    await machine.install(releases.next);
    await patchbay("restart");
    const upgraded = await daemonStatus();
    assert.equal(upgraded.version, releases.version);
    assert.notEqual(upgraded.pid, first.pid);
    // The server was replaced, so one call may get the notice of docs/sessions.md in place of its result.
    assert.match(await chat.call(...gateway("lookup", { id: "next" })), /Row next|not sent.*is gone/i);
    // Unlike a model, the stand-in answers at once. A call that soon would count as one of the same turn.
    await sleep(1000);
    await assertLookupWorks(chat, gateway);
    await assertDropIsDenied(chat, gateway);
    assert.equal((await daemonStatus()).pid, upgraded.pid);
  });
});

await step("a call that needs a confirmation runs only once the user has allowed it", async () => {
  const { file } = JSON.parse(await patchbay("status", "--json")).global;
  const path = relative(machine.home, file);
  const before = machine.read(path);
  const { mcpServers } = JSON.parse(before);
  machine.write({ [path]: JSON.stringify({ mcpServers: { db: { ...mcpServers.db, confirm: ["lookup"] } } }) });
  const chat = await startAgent();
  const lookUp = () => chat.call(...gateway("lookup", { id: "confirmed" }));
  if (agent.answersQuestions) assert.match(await lookUp(), agent.answersQuestions);
  else {
    assert.match((await Promise.all([lookUp(), answerQueue("deny")]))[0], /was not run: the user denied it/);
    assert.match((await Promise.all([lookUp(), answerQueue("allow")]))[0], /Row confirmed/);
  }
  await chat.end();
  machine.write({ [path]: before });
});

await step("in search mode, a call works and drop_all stays denied", async () => {
  await configure("setup", client, "--mode", "search", "--write");
  await assertRulesHold(search, async (chat) => {
    const found = await chat.call(agent.tool("patchbay", "patchbay__search"), { query: "database" });
    assert.match(found, /db__lookup/);
    assert.doesNotMatch(found, /db__drop_all/);
  });
});

if (agent.hasSessionsOverHttp) {
  await step("over HTTP, two agents at once get two sessions, and drop_all stays denied", async () => {
    await configure("setup", client, "--reset", "--http", "--write");
    const sessions = async () =>
      JSON.parse(await patchbay("sessions", "--json")).sessions.map((each) => each.sessionId);
    const before = await sessions();
    const chats = await Promise.all([startAgent(), startAgent()]);
    for (const chat of chats) {
      // Over HTTP a server gets the daemon's environment, so the password is not the agent's.
      assert.match(await chat.call(...gateway("lookup", { id: "http" })), /Row http/);
      await assertDropIsDenied(chat, gateway);
    }
    const opened = (await sessions()).filter((id) => !before.includes(id));
    assert.equal(opened.length, 2, `new sessions: ${opened.join(", ")}`);
    await Promise.all(chats.map((chat) => chat.end()));
  });
}

await step("uninstall leaves the client's files as they were, and none of its own", async () => {
  await configure("uninstall", client, "--yes");
  for (const [path, text] of Object.entries(config))
    if (path !== agent.rewrites) assert.equal(machine.read(path), text);
  for (const key of changedByPatchbay) assert.deepEqual(records()[key], recordsBefore[key]);
  assert.deepEqual(
    usersPaths().filter((path) => createdByPatchbay.includes(path)),
    [],
  );
  assert.deepEqual(pathsIn(machine.project), projectPaths);
});

await step("directly again, a call works and drop_all is denied", () => assertRulesHold(direct));
process.exit(0);
