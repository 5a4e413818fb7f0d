// Runs one scenario in two equal worlds. In one, an agent starts its servers itself. In the other, it starts
// `patchbay connect`. Both kinds of agent have the same methods, and return answers without the gateway's names.
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  McpError,
  ResultSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { expect } from "vitest";
import { cleanUp, shareSetup } from "./setup.js";
import { CLI, daemon, globalFile, inRepo, official, readText, scratch, write } from "./world.js";

/** An entry for the SQLite fixture. Without a file, it opens the one in DATABASE_URL. */
export const sqlite = (file, fields) => ({
  command: process.execPath,
  args: [inRepo("test/fixtures/sqlite.js"), ...(file ? [file] : [])],
  ...fields,
});

/** The daemon was started from another project's shell. No agent has these values, so no server may get them. */
const STRANGER = { DATABASE_URL: "stranger.db", AWS_PROFILE: "stranger" };

/** Starts a stdio program, and returns an SDK client of it with the agent's capabilities. */
async function connect(transport, { roots, asks, asked, clients }) {
  const capabilities = { ...(roots && { roots: {} }), ...(asks && { sampling: {}, elicitation: { form: {} } }) };
  const client = new Client({ name: "agent", version: "1" }, { capabilities });
  const answer = (schema, result) =>
    client.setRequestHandler(schema, (request) => {
      asked.push(request);
      return result;
    });
  if (roots) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots }));
  if (asks) {
    answer(CreateMessageRequestSchema, { role: "assistant", model: "m", content: { type: "text", text: "sampled" } });
    answer(ElicitRequestSchema, { action: "accept", content: { name: "Ada" } });
  }
  clients.push(client);
  await client.connect(transport);
  return client;
}

/** Sends a request, and keeps every field of its result. An error is an answer too, so that it is compared. */
const request = (client, method, params) =>
  client.request({ method, params }, ResultSchema).catch((error) => {
    if (!(error instanceof McpError)) throw error;
    return { error: { code: error.code, message: error.message, data: error.data } };
  });

const LISTS = {
  tools: { method: "tools/list", capability: "tools" },
  prompts: { method: "prompts/list", capability: "prompts" },
  resources: { method: "resources/list", capability: "resources" },
  resourceTemplates: { method: "resources/templates/list", capability: "resources" },
};

/** A whole list. It is empty if the server does not offer that kind. */
async function listOf(client, kind, cursor) {
  const { method, capability } = LISTS[kind];
  if (!client.getServerCapabilities()[capability]) return [];
  const page = await request(client, method, { cursor });
  if (page.error) return page.error.code === -32601 ? [] : [page];
  return [...page[kind], ...(page.nextCursor ? await listOf(client, kind, page.nextCursor) : [])];
}

/** The nearest folder with a `.mcp.json`, up to the top of the repository, or else the folder itself. */
function projectOf(start) {
  const folders = [start];
  while (!existsSync(join(folders.at(-1), ".git"))) {
    const parent = dirname(folders.at(-1));
    if (parent === folders.at(-1)) return start;
    folders.push(parent);
  }
  return folders.find((folder) => existsSync(join(folder, ".mcp.json"))) ?? start;
}

const entriesIn = (file) => (existsSync(file) ? JSON.parse(readText(file)).mcpServers : {});

/** The entries of an agent in a folder. A project's entry hides a global one of the same name. */
const entriesFor = (bay, cwd) => ({ ...entriesIn(globalFile(bay)), ...entriesIn(join(projectOf(cwd), ".mcp.json")) });

/** Starts an entry as an agent does: in the project's folder, with the agent's whole environment. */
async function startEntry(entry, agent) {
  const cwd = projectOf(agent.cwd);
  const variables = { ...agent.env, workspaceFolder: cwd };
  const expand = (text) =>
    text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (whole, name, fallback) => variables[name] || (fallback ?? whole));
  const own = Object.fromEntries(Object.entries(entry.env ?? {}).map(([name, value]) => [name, expand(value)]));
  const transport = new StdioClientTransport({
    command: entry.command,
    args: entry.args.map(expand),
    cwd,
    env: { ...agent.env, ...own },
    stderr: "pipe",
  });
  const log = createInterface({ input: transport.stderr });
  const rooted = new Promise((resolve) => log.on("line", (line) => line.includes("from MCP roots") && resolve()));
  const client = await connect(transport, agent);
  // The filesystem server applies its roots a moment after the handshake, long before a model could call it. The gateway
  // gets no such wait: it starts a server for a call, and must not let that call overtake the roots.
  if (agent.roots && entry.args[0] === official("filesystem").args[0]) await rooted;
  return client;
}

function startBridge(bay, agent, ...args) {
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [CLI, "connect", "--home", bay, ...args],
    cwd: agent.cwd,
    env: { ...agent.env, PATCHBAY_PORT: "0" },
  });
  return connect(transport, agent);
}

/** An agent that starts every server itself, or with `bridged` a `connect --server` for each. Its answers are left as they are. */
async function directAgent(bay, agent, bridged = false) {
  const start = (name, entry) => (bridged ? startBridge(bay, agent, "--server", name) : startEntry(entry, agent));
  const servers = await Promise.all(
    Object.entries(entriesFor(bay, agent.cwd)).map(async ([name, entry]) => [name, await start(name, entry)]),
  );
  const clients = Object.fromEntries(servers);
  return {
    instructions: Object.fromEntries(servers.map(([name, client]) => [name, client.getInstructions()])),
    handshakes: Object.fromEntries(
      servers.map(([name, client]) => [
        name,
        { serverInfo: client.getServerVersion(), capabilities: client.getServerCapabilities() },
      ]),
    ),
    send: (server, method, params) => request(clients[server], method, params),
    exposed: (_server, name) => name,
    async byServer(kind) {
      const lists = await Promise.all(servers.map(async ([name, client]) => [name, await listOf(client, kind)]));
      return Object.fromEntries(lists.filter(([, items]) => items.length));
    },
    merged: async (kind) => (await Promise.all(servers.map(([, client]) => listOf(client, kind)))).flat(),
  };
}

/** Takes a server's name off the title of a definition or of its annotations. */
const untitled = (server, owner) =>
  owner.title?.startsWith(`${server}: `) ? { ...owner, title: owner.title.slice(server.length + 2) } : owner;

/** Splits merged instructions at the headings that name these servers, and leaves out what precedes the first. */
function sectionsOf(text, servers) {
  const [, ...parts] = text.split(new RegExp(`(?:^|\n\n)# (${servers.join("|")})\n\n`));
  return Object.fromEntries(parts.flatMap((part, index) => (index % 2 ? [] : [[part, parts[index + 1]]])));
}

/** An agent whose only server is the bridge. */
async function bridgedAgent(bay, agent) {
  const client = await startBridge(bay, agent);
  return {
    instructions: sectionsOf(client.getInstructions() ?? "", Object.keys(entriesFor(bay, agent.cwd))),
    send: (_server, method, params) => request(client, method, params),
    exposed: (server, name) => `${server}__${name}`,
    async byServer(kind) {
      const lists = {};
      for (const item of await listOf(client, kind)) {
        const [, server = "", name] = /^(.*?)__(.*)$/.exec(item.name) ?? [];
        const annotations = item.annotations && untitled(server, item.annotations);
        if (server !== "patchbay") (lists[server] ??= []).push({ ...untitled(server, item), name, annotations });
      }
      return lists;
    },
    merged: (kind) => listOf(client, kind),
  };
}

/** What a scenario can do with an agent of either kind. */
function methodsOf({ instructions, handshakes, send, exposed, byServer, merged }, asked) {
  const call = (server, name, given = {}) =>
    send(server, "tools/call", { name: exposed(server, name), arguments: given });
  return {
    instructions,
    /** Of an agent with a connection to each server. */
    handshakes,
    send,
    /** The sampling and elicitation requests that the agent has answered. */
    asked,
    // The gateway runs a task for a client that has none, so it lists no tool as requiring one.
    tools: async () =>
      JSON.parse(JSON.stringify(await byServer("tools")), (name, value) =>
        name === "taskSupport" && value === "required" ? "optional" : value,
      ),
    prompts: () => byServer("prompts"),
    resources: () => merged("resources"),
    templates: () => merged("resourceTemplates"),
    call,
    execute: (server, sql) => call(server, "execute", { sql }),
    query: (server, sql) => call(server, "query", { sql }),
    prompt: (server, name, given) => send(server, "prompts/get", { name: exposed(server, name), arguments: given }),
    read: (server, uri) => send(server, "resources/read", { uri }),
    complete: (server, name, argument) =>
      send(server, "completion/complete", { ref: { type: "ref/prompt", name: exposed(server, name) }, argument }),
  };
}

/** A transcript without its world's path, and without the time of day that some texts and blobs hold. */
function comparable(transcript, root) {
  const text = JSON.stringify(transcript, (name, value) =>
    name === "blob" && typeof value === "string" ? Buffer.from(value, "base64").toString("latin1") : value,
  );
  return JSON.parse(text.replaceAll(root, "/ROOT").replace(/\d+:\d\d:\d\d(?:\W[AP]M)?/g, "TIME"));
}

/** Builds a world, plays the scenario in it, and returns the transcript. Its agents have exited by then. */
async function play({ global = {}, projects = {}, prepare, oneByOne }, scenario, bridged) {
  const root = scratch();
  const path = (...parts) => join(root, ...parts);
  const bay = path("bay");
  const shell = { PATH: process.env.PATH, HOME: path("home") };
  mkdirSync(shell.HOME);
  write(globalFile(bay), global);
  await prepare?.(path);
  for (const [folder, entries] of Object.entries(projects)) {
    mkdirSync(path(folder), { recursive: true });
    if (entries) write(path(folder, ".mcp.json"), entries);
  }
  if (bridged) {
    const options = { home: bay, env: { ...shell, ...STRANGER }, args: ["--list-timeout", "25s"] };
    const { post } = await daemon(undefined, options);
    for (const folder of Object.keys(projects)) await post("trust", { path: path(folder), trusted: true }).expect(200);
  }
  const clients = [];
  const leave = () => Promise.all(clients.map((client) => client.close()));
  cleanUp(leave);
  const transcript = await scenario({
    path,
    /** Ends every agent that has been started. */
    leave,
    /** Starts an agent in a folder. With `roots` it has those folders as roots; with `asks`, sampling and elicitation. */
    async agent(folder, { env, roots, asks } = {}) {
      const agent = {
        cwd: path(folder),
        env: { ...shell, ...env },
        roots: roots?.map((name) => ({ uri: pathToFileURL(path(name)).href, name })),
        asks,
        asked: [],
        clients,
      };
      return methodsOf(
        await (bridged && !oneByOne ? bridgedAgent(bay, agent) : directAgent(bay, agent, bridged)),
        agent.asked,
      );
    },
    /** The database files in the home folder and the config folder. */
    databases: () =>
      ["home", "bay/config"]
        .flatMap((folder) => readdirSync(path(folder), { recursive: true }).map((file) => join(folder, file)))
        .filter((file) => file.endsWith(".db"))
        .toSorted(),
  });
  await leave();
  return comparable(transcript, root);
}

/**
 * Plays a scenario directly and through the bridge, once for a describe block. The scenario returns its transcript, an
 * object of observations. Each test gets `same(name)`, which checks that both runs made that observation alike, and
 * returns it. In a failure, "expected" is the direct run.
 *
 * `layout.global` has the global entries. `layout.projects` maps each trusted folder to its entries, or to null for no
 * `.mcp.json`. `layout.prepare(path)` makes other files first. Folders are relative to the world's root, which
 * transcripts call /ROOT, and every agent's HOME is `home`. With `layout.oneByOne`, the bridged agent runs
 * `connect --server` for each server.
 */
export function playTwice(layout, scenario) {
  shareSetup(async () => {
    const runs = [false, true].map((bridged) => play(layout, scenario, bridged));
    // Both runs must end before a failure is thrown, or the other one would start processes after the clean-up.
    await Promise.allSettled(runs);
    const [direct, bridged] = await Promise.all(runs);
    const same = (name) => {
      expect(Object.keys(direct)).toContain(name);
      expect(bridged[name], `${name} through the bridge`).toEqual(direct[name]);
      return direct[name];
    };
    return { same };
  });
}
