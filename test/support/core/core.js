// The core without sockets or processes: real config files and `Mounts`, a manual clock, and servers in memory.
import { EventEmitter } from "node:events";
import { pino } from "pino";
import { Config } from "../../../src/config/config.ts";
import { resolveSettings } from "../../../src/config/settings.ts";
import { Mounts } from "../../../src/mounts/mounts.ts";
import { MemoryBudget } from "../../../src/util/memory-budget.ts";
import { TokenStore } from "../../../src/mounts/policy/token-store.ts";
import { ToolFilter } from "../../../src/mounts/policy/tool-filter.ts";
import { Json } from "../../../src/protocol/json/json.ts";
import { Fault } from "../../../src/util/fault.ts";
import { ManualClock } from "./clock.js";
import { cleanUp } from "../setup.js";
import { globalFile, scratch, tool, write } from "../world.js";

export const START_MS = 100;
export const EXIT_MS = 50;

/** A legacy server that holds each call until the test answers it. */
class MemoryServer {
  kind = "stdio";
  pid = 1;
  alive = true;
  /** The `tag` of every call that it has been sent. */
  received = [];
  /** By tag: the id of each call that it holds. */
  held = new Map();
  /** The method of every request that it has been sent. */
  methods = [];
  /** The methods that it leaves unanswered. */
  ignored = [];
  /** With the variable TASKS, each call makes a task, and this is the answer to each of its polls. */
  polled = { result: { taskId: "own", status: "working" } };
  /** With the variable TEMPLATE, it has that resource template, and these URIs are subscribed to. */
  subscribed = new Set();
  /** Called after it has answered a list. */
  afterList = () => {};

  constructor({ name, launch }, receiver, clock, tools) {
    Object.assign(this, { name, receiver, clock, tools, env: launch.env });
  }

  send({ text, method, id, cancels }) {
    const { params } = JSON.parse(text);
    for (const [tag, heldId] of this.held) if (heldId === cancels) this.held.delete(tag);
    if (id !== undefined) this.methods.push(method);
    if (this.ignored.includes(method)) return;
    if (method === "initialize") {
      const tasks = this.env.TASKS && { requests: { tools: { call: {} } } };
      const resources = this.env.TEMPLATE && { subscribe: true };
      const result = { protocolVersion: "2025-11-25", capabilities: { tools: {}, tasks, resources } };
      this.clock.after(START_MS, () => (this.env.FAILS ? this.crash() : this.#reply(id, result)));
    } else if (method === "tools/list") {
      const execution = this.env.TASKS && { taskSupport: "required" };
      queueMicrotask(() =>
        this.#reply(id, { tools: this.tools().map((name) => tool(name, undefined, { execution })) }),
      );
      queueMicrotask(() => this.afterList());
    } else if (method === "resources/templates/list")
      queueMicrotask(() => this.#reply(id, { resourceTemplates: [{ uriTemplate: this.env.TEMPLATE, name: "any" }] }));
    else if (method?.startsWith("resources/")) {
      if (method === "resources/subscribe") this.subscribed.add(params.uri);
      else this.subscribed.delete(params?.uri);
      queueMicrotask(() => this.#reply(id, {}));
    } else if (method === "ping") queueMicrotask(() => this.#emit({ id, error: { code: -32601, message: "no" } }));
    else if (method === "tasks/get") queueMicrotask(() => this.#emit({ id, ...this.polled }));
    else if (method === "tasks/result") this.held.set("task", id);
    else if (params?.task) {
      this.progressToken = params._meta?.progressToken;
      queueMicrotask(() => this.#reply(id, { task: this.polled.result }));
    } else if (method === "tools/call") {
      this.received.push(params.arguments.tag);
      this.held.set(params.arguments.tag, id);
    }
  }

  answer(tag) {
    this.#reply(this.held.get(tag), { content: [], version: this.env.VERSION });
    this.held.delete(tag);
  }

  notify(method, params) {
    this.#emit({ method, params });
  }

  crash(fault = new Fault("upstream_failed", "the server crashed")) {
    this.alive = false;
    this.held.clear();
    this.receiver.lost(fault);
  }

  close() {
    this.held.clear();
    return (this.closing ??= new Promise((resolve) => this.clock.after(EXIT_MS, resolve)).then(
      () => (this.alive = false),
    ));
  }

  #reply(id, result) {
    this.#emit({ id, result });
  }

  #emit(message) {
    if (this.alive) this.receiver.receive(Buffer.from(JSON.stringify({ jsonrpc: "2.0", ...message })));
  }
}

export const entry = (fields, env) => ({ command: "server", era: "legacy", env, ...fields });

/** A request as an edge would make it. `outcomes` has what it was settled with: a result, or a fault's code. */
export function requestFor(identity, more) {
  const outcomes = [];
  const settle = (outcome) => outcomes.push(outcome instanceof Fault ? outcome.code : outcome.value);
  return {
    identity,
    modern: false,
    headers: {},
    capabilities: Json.EMPTY,
    filter: ToolFilter.NONE,
    outcomes,
    settle,
    ...more,
  };
}

/** Starts the core with these global entries. The caller must `close` it. */
export function openCore(entries, home, options) {
  const clock = new ManualClock();
  const servers = [];
  const logged = [];
  const tools = ["work"];
  const log = pino({ level: "debug" }, { write: (line) => logged.push(JSON.parse(line)) });
  const settings = resolveSettings({ home, env: {}, poll: true, ...options });
  const runtime = { settings, log, clock };
  write(globalFile(home), entries);
  const config = new Config(
    settings,
    () => false,
    log,
    () => false,
  );
  const openTransport = async (_kind, given) => (receiver) =>
    servers[servers.push(new MemoryServer(given, receiver, clock, () => tools)) - 1];
  const budget = new MemoryBudget(runtime.settings.maxBuffered, runtime.settings.callTimeout, runtime.clock);
  const mounts = new Mounts(config, new TokenStore(runtime), openTransport, new EventEmitter(), runtime, budget);
  mounts.start();
  return {
    clock,
    servers,
    logged,
    /** The names of the tools that every server lists. */
    tools,
    mounts,
    budget,
    runtime,
    upstream: (name, sessionId) => mounts.find(sessionId).requireMount(name).upstream,
    session(id) {
      const session = mounts.sessions.named(id, undefined);
      session.activate();
      return session;
    },
    /** Calls a server's tool, and returns the request. */
    call(name, tag, set = mounts.global, more) {
      const request = requestFor(set, more);
      mounts.call(set, "tools/call", Json.of({ name: `${name}__work`, arguments: { tag } }), request);
      return request;
    },
    edit(next) {
      write(globalFile(home), next);
      config.reread();
    },
    async close() {
      await Promise.all([mounts.close(), clock.advance(settings.drainTimeout + 1000)]);
      config.close();
    },
  };
}

/** The same for one test, once the first catalogs are fetched and their servers have stopped. */
export async function core(entries, options) {
  const opened = openCore(entries, scratch(), options);
  cleanUp(() => opened.close());
  await opened.clock.advance(3000);
  return opened;
}
