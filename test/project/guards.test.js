// Every guard, by every road. A request counts as stopped only if the server never saw it, which the server itself is asked.
import { describe, expect, test } from "vitest";
import { bridge } from "../support/bridge.js";
import { Client, key } from "../support/client.js";
import { eventually, shareSetup } from "../support/setup.js";
import { gateway, patchbay, scratch, served, tool } from "../support/world.js";

/** A method that the gateway does not know may do what a tool does, so whatever stops a tool stops it too. */
const TOOL = ["call", "unknownRequest", "unknownNotification"];
const SERVER = [...TOOL, "prompt", "completion", "expansion", "read", "skill", "directory", "subscription"];

/**
 * `stops`: the requests that must not reach the server `s`; all others must. `only`: the roads that can carry the guard.
 * `hides`: the tool is not listed either.
 */
const GUARDS = {
  "no guard": { stops: [] },
  "a tool's switch": { stops: TOOL, hides: true, toggle: { tool: "echo" } },
  "a server's switch": { stops: SERVER, hides: true, toggle: {} },
  "an entry's filter": { stops: TOOL, hides: true, fields: { excludeTools: ["echo"] } },
  "a URL's filter": { stops: SERVER, hides: true, tools: "other__*", only: "mcp" },
  "a running mark's filter": { stops: SERVER, hides: true, allowTools: ["other__*"] },
  "a pin": { stops: TOOL, hides: true, fields: { pin: true } },
  "a token for another tool of the server": { stops: TOOL, hides: true, token: { tools: ["s__whoami"] } },
  "a token for another server": { stops: SERVER, hides: true, token: { tools: ["other__*"] } },
  "a read-only token, with a URL that asks for more": {
    stops: SERVER,
    hides: true,
    token: { readonly: true },
    tools: "*",
  },
  "a confirmation that is refused": { stops: TOOL, fields: { confirm: "destructive" } },
};

const uriOf = (mark) => `item://${mark}/data`;

/** What an MCP client can ask for. Each request carries its `mark` to the server. */
const mcpRequests = (client, subscribe, prefix = "s__") => ({
  list: async () => JSON.stringify((await client.request("tools/list")).result),
  call: (mark) => client.call(`${prefix}echo`, { mark }),
  prompt: (mark) => client.request("prompts/get", { name: `${prefix}greet`, arguments: { who: mark } }),
  completion: (value) =>
    client.request("completion/complete", {
      ref: { type: "ref/prompt", name: `${prefix}greet` },
      argument: { name: "who", value },
    }),
  expansion: (value) =>
    client.request("completion/complete", {
      ref: { type: "ref/resource", uri: uriOf("{id}") },
      argument: { name: "id", value },
    }),
  read: (mark) => client.request("resources/read", { uri: uriOf(mark) }),
  skill: (mark) => client.request("skills/get", { uri: `skill://${mark}/SKILL.md` }),
  directory: (mark) => client.request("resources/directory/read", { uri: `skill://${mark}` }),
  subscription: (mark) => subscribe(uriOf(mark)),
});

/** What a client of the one server `s` can ask for. A legacy one may be refused at `initialize` already. */
const requestsToOne = (client, subscribe, notify) => ({
  ...mcpRequests(client, subscribe, ""),
  list: async () => JSON.stringify((await client.request("tools/list")).result ?? {}).replace('"echo"', "s__echo"),
  unknownRequest: (mark) => client.request("acme/echo", { mark }),
  async unknownNotification(mark) {
    await notify("notifications/acme", { mark });
    // Nothing answers a notification. One that is passed on has arrived after two more round trips.
    await client.request("acme/echo", {});
    await client.request("acme/echo", {});
  },
});

/** These clients can be asked, and decline. The others' confirmations wait in the queue. */
const overHttp =
  (era, { mode, server } = {}) =>
  async (world, session) => {
    const { bay, token, tools } = world;
    const query = { session, ...(tools && { tools }), ...(mode && { mode }), ...(server && { server }) };
    const asks = { capabilities: { elicitation: { form: {} } }, answer: () => ({ action: "decline" }) };
    const client = await bay.connect(era, { token, query, ...asks });
    const subscribe = (uri) => client.listen([uri]);
    if (server) return requestsToOne(client, subscribe, (...message) => client.notify(...message));
    const requests = mcpRequests(client, subscribe);
    if (!mode) return requests;
    return {
      ...requests,
      list: async () => JSON.stringify((await client.call("patchbay__search", { query: "echo" })).result),
      call: (mark) => client.call("patchbay__call", { name: "s__echo", arguments: { mark } }),
    };
  };

const APP = tool("app", "Has an app", { _meta: { ui: { resourceUri: "ui://s/app" } } });

/** An app uses its server's own name for a tool. */
async function fromApp({ bay, token, tools }, session) {
  const capabilities = { elicitation: { form: {} }, extensions: { [key("ui")]: {} } };
  const query = { session, ...(tools && { tools }) };
  const client = await bay.connect("modern", { token, query, capabilities, answer: () => ({ action: "decline" }) });
  return { call: (mark) => client.call("echo", { mark }), read: mcpRequests(client).read };
}

/** A legacy client may ask for a task with any call. */
async function asTask(world, session) {
  const { bay, token, tools } = world;
  const asks = { capabilities: { elicitation: { form: {} } }, answer: () => ({ action: "decline" }) };
  const client = await bay.connect("legacy", { token, query: { session, ...(tools && { tools }) }, ...asks });
  return {
    async call(mark) {
      const { result } = await client.request("tools/call", { name: "s__echo", arguments: { mark }, task: {} });
      if (result) await client.request("tasks/result", { taskId: result.task.taskId });
    },
  };
}

const overBridge = (era) => async (world, session) => {
  const { bay, token, tools } = world;
  const args = ["--session", session, "--no-workspace", ...(tools ? ["--tools", tools] : [])];
  const client = await bridge(bay.home, era, { args, env: token && { PATCHBAY_TOKEN: token } });
  return mcpRequests(client, (uri) => {
    if (era === "legacy") return client.request("resources/subscribe", { uri });
    void client.request("subscriptions/listen", { notifications: { resourceSubscriptions: [uri] } });
    return client.next("notifications/subscriptions/acknowledged");
  });
};

/** REST refuses a restricted token, and holds the admin to its limits in its session. Each request tries both. */
function overRest({ bay, token }, sessionId) {
  const post = async (path, body) => {
    if (token)
      await bay
        .post(path, { ...body, sessionId })
        .auth(token, { type: "bearer" })
        .expect(403);
    await bay.post(path, { ...body, sessionId });
  };
  return {
    list: async () => (await bay.api("get", `/api/tools?sessionId=${sessionId}`).expect(200)).text,
    call: (mark) => post("call", { name: "s__echo", arguments: { mark } }),
    read: (mark) => post("read", { uri: uriOf(mark) }),
  };
}

function overCli({ bay }, session) {
  const run = (...args) => patchbay(bay.home, [...args, "--session", session], { cwd: scratch() });
  return { call: (mark) => run("call", "s__echo", JSON.stringify({ mark })), read: (mark) => run("read", uriOf(mark)) };
}

const ROADS = {
  legacy: { kind: "mcp", open: overHttp("legacy") },
  modern: { kind: "mcp", open: overHttp("modern") },
  task: { kind: "mcp", open: asTask },
  "legacy-search": { kind: "mcp", open: overHttp("legacy", { mode: "search" }) },
  "modern-search": { kind: "mcp", open: overHttp("modern", { mode: "search" }) },
  "legacy-bridge": { kind: "mcp", open: overBridge("legacy"), queues: true },
  "modern-bridge": { kind: "mcp", open: overBridge("modern"), queues: true },
  app: { kind: "mcp", open: fromApp },
  "legacy-one-server": { kind: "mcp", open: overHttp("legacy", { server: "s" }) },
  "modern-one-server": { kind: "mcp", open: overHttp("modern", { server: "s" }) },
  rest: { kind: "admin", open: overRest, queues: true },
  cli: { kind: "admin", open: overCli, queues: true },
};

async function denyOne(bay) {
  const id = await eventually(async () => (await bay.api("get", "/api/confirmations")).body.confirmations[0].id);
  await bay.post(`confirmations/${id}`, { allow: false }).expect(200);
}

describe.for(Object.entries(GUARDS))("%s", ([, guard]) => {
  shareSetup(async () => {
    const { url } = await served({ via: "http", quirk: "skills", extra: { tools: [APP] } });
    const bay = await gateway({ s: { url, ...guard.fields } });
    const witness = await new Client(new URL(url).origin, "", "legacy").open();
    await bay.api("get", "/api/tools").expect(200);
    if (guard.toggle) await bay.post("toggle", { server: "s", enabled: false, ...guard.toggle }).expect(200);
    const token = guard.token && (await bay.post("tokens", { name: "ci", ...guard.token })).body.token;
    return { world: { bay, token, tools: guard.tools }, witness };
  });

  const roads = Object.keys(ROADS).filter((name) => ROADS[name].kind === (guard.only ?? ROADS[name].kind));
  test.for(roads)("holds for %s", async (name, { world, witness }) => {
    const { bay, token } = world;
    const { kind, open, queues } = ROADS[name];
    // A restricted token enters only a session that it opens itself.
    if (!token) await bay.post("mount", { sessionId: name }).expect(200);
    else if (kind === "admin") await (await bay.connect("modern", { token, query: { session: name } })).tools();
    if (guard.allowTools) await bay.mark(name, true, { allowTools: guard.allowTools }).expect(200);
    const { list, ...requests } = await open(world, token && kind === "admin" ? `~ci:${name}` : name);
    if (list) expect((await list()).includes("s__echo"), "the tool is listed").toBe(!guard.hides);

    const kinds = Object.keys(requests);
    const markOf = (each) => `${name}-${each}`;
    for (const each of kinds) {
      const waits = each === "call" && guard.fields?.confirm && queues;
      await Promise.all([requests[each](markOf(each)), waits && denyOne(bay)]);
    }
    const seen = JSON.stringify(await witness.ask("seen"));
    const reached = kinds.filter((each) => seen.includes(markOf(each)));
    expect(reached).toEqual(kinds.filter((each) => !guard.stops.includes(each)));
  });
});
