// A client of either era on bare HTTP, which keeps the bytes that it gets and checks each message against the schemas.
import { EventEmitter, once } from "node:events";
import { request } from "node:http";
import { createParser } from "eventsource-parser";
import { checkMessage } from "./schemas.js";

export const key = (name) => `io.modelcontextprotocol/${name}`;
export const ALL_CAPABILITIES = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };

/** The JSON in a fixture tool's text block. */
export function said(reply) {
  if (!reply.result) throw new Error(`expected a result, got ${reply.status} ${reply.text}`);
  return JSON.parse(reply.result.content[0].text);
}

/** The text with which the gateway held a call back because its server was replaced, if this reply is one. */
export function lostState({ result }) {
  const text = result?.isError ? result.content[0]?.text : undefined;
  return text?.startsWith("This call was not sent: ") ? text : undefined;
}

/** The method of each message, in order. */
export const methodsOf = (messages) => messages.map(({ method }) => method);

/** The calls of one tool among the messages that a fixture's `seen` tool returns. */
export const callsOf = (messages, name) => messages.filter(({ params }) => params?.name === name);

export const rpc = (method, params, id = 1) => ({ jsonrpc: "2.0", id, method, params });

export class Client extends EventEmitter {
  /** Every notification and server request that has arrived. */
  heard = [];
  #lastId = 0;
  #abort = new AbortController();

  constructor(url, token, era, { query = {}, capabilities = {}, version, answer, headers, name } = {}) {
    super();
    this.setMaxListeners(0);
    Object.assign(this, { era, capabilities, answer, name, modern: era === "modern" });
    this.version = version ?? (this.modern ? "2026-07-28" : "2025-11-25");
    this.url = `${url}/mcp?${new URLSearchParams(query).toString()}`;
    this.headers = { authorization: `Bearer ${token}`, accept: "application/json, text/event-stream", ...headers };
  }

  async open() {
    if (this.modern) {
      this.headers["mcp-protocol-version"] = this.version;
      return this;
    }
    this.greeting = await this.request("initialize", {
      protocolVersion: this.version,
      capabilities: this.capabilities,
      clientInfo: { name: this.name ?? "test", version: "1" },
    });
    if (!this.greeting.result) return this;
    Object.assign(this.headers, {
      "mcp-session-id": this.greeting.headers["mcp-session-id"],
      "mcp-protocol-version": this.version,
    });
    await this.notify("notifications/initialized");
    return this;
  }

  /** One HTTP exchange. Resolves at its end, or with `until` as soon as that says so. */
  async send(body, { method = "POST", headers, signal, until, answers } = {}) {
    const all = Object.entries({
      "content-type": body === undefined ? undefined : "application/json",
      ...this.headers,
      ...headers,
    });
    const outgoing = request(this.url, {
      method,
      headers: Object.fromEntries(all.filter(([, value]) => value !== undefined)),
      signal: AbortSignal.any([this.#abort.signal, signal ?? []].flat()),
    });
    const [response] = await once(
      outgoing.end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body),
      "response",
    );
    outgoing.on("error", () => {});
    const reply = { status: response.statusCode, headers: response.headers, text: "", events: [], answers: 0 };
    return new Promise((resolve, reject) => {
      const take = (text) => {
        const message = JSON.parse(text);
        if (answers !== false && !Array.isArray(message)) checkMessage(this.version, message, answers);
        if (!message.method)
          return Object.assign(reply, {
            answers: reply.answers + 1,
            text,
            message,
            result: message.result,
            error: message.error,
          });
        reply.events.push(message);
        this.heard.push(message);
        this.emit("heard", message);
        if (message.id !== undefined && this.answer) void this.#reply(message).catch(() => {});
        if (until?.(message)) resolve(reply);
      };
      const parser = createParser({ onEvent: ({ data }) => take(data) });
      const streamed = response.headers["content-type"] === "text/event-stream";
      const guarded = (action) => (value) => {
        try {
          action(value);
        } catch (error) {
          reject(error);
        }
      };
      let text = "";
      reply.ended = new Promise((ended) => response.on("close", ended));
      response.setEncoding("utf8").on("error", reject);
      response.on(
        "data",
        guarded((chunk) => (streamed ? parser.feed(chunk) : (text += chunk))),
      );
      response.on(
        "end",
        guarded(() => void (text && take(text), resolve(reply))),
      );
      if (method === "GET" && streamed) resolve(reply);
    });
  }

  async #reply({ id, method, params }) {
    await this.send({ jsonrpc: "2.0", id, result: await this.answer({ method, params }) });
  }

  /** One round of a request. `raw` is JSON text that takes the place of the string "RAW" in it. */
  round(method, params = {}, { id = ++this.#lastId, meta, raw, headers, ...options } = {}) {
    const envelope = this.modern && {
      [key("protocolVersion")]: this.version,
      [key("clientCapabilities")]: this.capabilities,
      [key("clientInfo")]: this.name && { name: this.name, version: "1" },
      [key("logLevel")]: this.level,
    };
    const _meta = envelope || meta ? { ...envelope, ...meta } : undefined;
    const name = /call|get|read|^tasks/.test(method) ? (params.name ?? params.uri ?? params.taskId) : undefined;
    const mirrored = this.modern && { "mcp-method": method, "mcp-name": name };
    const body = JSON.stringify({ jsonrpc: "2.0", id, method, params: { ...params, _meta } });
    return this.send(raw ? body.replace('"RAW"', () => raw) : body, {
      answers: method,
      ...options,
      headers: { ...mirrored, ...headers },
    });
  }

  /** A request, through as many rounds as it takes. */
  async request(method, params, options) {
    let reply = await this.round(method, params, options);
    const { events } = reply;
    while (reply.result?.resultType === "input_required" && this.answer) {
      const { inputRequests = {}, requestState } = reply.result;
      const answers = await Promise.all(
        Object.entries(inputRequests).map(async ([name, question]) => [name, await this.answer(question)]),
      );
      reply = await this.round(
        method,
        { ...params, inputResponses: Object.fromEntries(answers), requestState },
        options,
      );
      events.push(...reply.events);
    }
    return { ...reply, events };
  }

  notify(method, params) {
    return this.send({ jsonrpc: "2.0", method, params });
  }

  call(name, args = {}, options = {}) {
    return this.request("tools/call", { name, arguments: args }, options);
  }

  /** Calls a fixture tool and returns the JSON in its result. */
  async ask(name, args, options) {
    return said(await this.call(name, args, options));
  }

  /** A legacy client's reply to `initialize`. A modern client has none, and sends `method` instead. */
  async firstReply(method) {
    return this.greeting ?? this.request(method);
  }

  async tools() {
    return (await this.request("tools/list")).result.tools.map(({ name }) => name);
  }

  /** Starts a call that can be cancelled in this era's way. */
  begin(name, args) {
    const id = ++this.#lastId;
    const abort = new AbortController();
    const reply = this.call(name, args, { id, signal: abort.signal }).catch((error) => ({ aborted: error }));
    return {
      reply,
      cancel: async () => (this.modern ? abort.abort() : this.notify("notifications/cancelled", { requestId: id })),
    };
  }

  /** Opens the notification stream and subscribes to these resources. Resolves to a function that ends both. */
  async listen(uris = []) {
    const abort = new AbortController();
    if (this.modern) {
      const notifications = {
        toolsListChanged: true,
        promptsListChanged: true,
        resourcesListChanged: true,
        resourceSubscriptions: uris,
      };
      this.stream = await this.round(
        "subscriptions/listen",
        { notifications },
        { id: "listen", signal: abort.signal, until: () => true },
      );
      return () => abort.abort();
    }
    this.stream = await this.send(undefined, { method: "GET", signal: abort.signal });
    for (const uri of uris) await this.request("resources/subscribe", { uri });
    return async () => {
      for (const uri of uris) await this.request("resources/unsubscribe", { uri });
      abort.abort();
    };
  }

  async setLevel(level) {
    if (this.modern) this.level = level;
    else await this.request("logging/setLevel", { level });
  }

  /** The next message with this method. */
  next(method) {
    return new Promise((resolve) => this.on("heard", (message) => message.method === method && resolve(message)));
  }

  /** Lists the tools again after each list_changed notification, until `wanted` accepts them. */
  async toolsOnceChanged(wanted) {
    for (;;) {
      const notice = this.next("notifications/tools/list_changed");
      if (this.heard.some(({ method }) => method === "notifications/tools/list_changed")) {
        const tools = await this.tools();
        if (wanted(tools)) return tools;
      }
      await notice;
    }
  }

  hangUp() {
    this.#abort.abort();
  }
}
