import { setTimeout as sleep } from "node:timers/promises";
import { readError, RpcCode } from "../../protocol/errors.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { bufferIn, readJson, type Received } from "../../protocol/json/incoming.js";
import { Json } from "../../protocol/json/json.js";
import { Malformed } from "../../protocol/json/scanner.js";
import { idOf, type Message, readMessage, response } from "../../protocol/messages.js";
import { type Deferred, deferred } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { SMALL_MESSAGE } from "../../util/memory-budget.js";
import { errorIn, type HttpCall, httpCall, type HttpResult, isRefused, type Write } from "./http-call.js";
import { LegacySession } from "./legacy.js";
import { type Link, RETRY_MS } from "./link.js";
import { joinStreams, type ListTools, ModernHeaders } from "./modern.js";
import type { StdioClient } from "./stdio-client.js";

/** These methods run nothing, so they may be sent again when their response is lost. */
const REPEATABLE = /^(?:initialize|ping|server\/discover|.*\/list)$/;
const LISTEN = "subscriptions/listen";
const ATTEMPTS = 5;
const LOST =
  "the connection to the Patchbay daemon was lost before it answered. The request may have run, so it was not sent again";

/** A client's message, or batch, that is being relayed. */
interface Pending {
  text: Bytes;
  message: Message;
  modern: boolean;
  /** The ids that still need a response. */
  unanswered: Set<Bytes>;
  state: "waiting" | HttpCall | "cancelled";
  /** Of a large message: the daemon has it. */
  taken?: Deferred;
}

const isCancelled = ({ state }: Pending) => state === "cancelled";

/** Relays a stdio client's messages to `/mcp` and the responses back, byte for byte. */
export class Bridge {
  readonly #pending = new Map<Pending, Promise<void>>();
  readonly #legacy: LegacySession;
  readonly #modern: ModernHeaders;
  private readonly write: Write;

  constructor(
    private readonly link: Link,
    listTools: ListTools,
    private readonly client: StdioClient,
  ) {
    this.write = client.write;
    this.#legacy = new LegacySession(link, client);
    this.#modern = new ModernHeaders(listTools);
  }

  receive(line: Received): void {
    const json = readJson(line, Infinity, false);
    if (json instanceof Malformed) {
      if (bufferIn(line).toString().trim()) this.write(response(Json.NULL, json.fault));
      return;
    }
    const message = readMessage(json);
    if (message.method === "notifications/cancelled" && this.#cancel(message.params.get("requestId"))) return;
    const requests = (json.isArray ? json.items : [json]).filter((each) => each.get("method") && each.get("id"));
    const unanswered = new Set(requests.map((each) => (idOf(each) ?? Json.NULL).text));
    const modern = this.#modern.isModern(message, !!(this.#legacy.headers ?? this.#legacy.initializing));
    const pending: Pending = { text: json.text, message, unanswered, modern, state: "waiting" };
    if (line.length > SMALL_MESSAGE) pending.taken = deferred();
    const refusal = pending.taken && unanswered.size && this.client.refusal;
    if (refusal) return this.#fail(pending, refusal);
    const done = this.#relay(pending)
      .catch((error: unknown) => this.#fail(pending, Fault.from(error, "unavailable")))
      .then(() => void this.#pending.delete(pending));
    this.#pending.set(pending, done);
    if (pending.taken) this.client.holdUntil(line.length, Promise.race([pending.taken.promise, done]));
    if (message.method === "initialize") this.#legacy.beginInitialize(done);
  }

  /** Resolves once every request but the listen streams has been answered. */
  async drained(): Promise<void> {
    for (const [{ message }, done] of this.#pending) if (message.method !== LISTEN) await done;
  }

  /** Answers with `fault` the requests that `drained` still waits for. Returns false if there were none. */
  abandon(fault: Fault): boolean {
    const open = [...this.#pending.keys()].filter((each) => each.unanswered.size && each.message.method !== LISTEN);
    for (const pending of open) {
      this.#fail(pending, fault);
      if (typeof pending.state === "object") pending.state.abort();
      pending.state = "cancelled";
    }
    return open.length > 0;
  }

  /** Returns false if the daemon must be told. A modern request is aborted instead, and a waiting one is never sent. */
  #cancel(id: Json | undefined): boolean {
    const pending = [...this.#pending.keys()].find(({ message }) => id && message.id?.value === id.value);
    if (!pending?.unanswered.size) return false;
    const { state, modern } = pending;
    pending.state = "cancelled";
    pending.unanswered.clear();
    // A large request may still wait for room, and would run after its cancellation.
    if (typeof state === "object" && (modern || pending.taken)) state.abort();
    return modern || state === "waiting";
  }

  async #relay(pending: Pending): Promise<void> {
    const { text, message, modern, unanswered } = pending;
    const { method = "" } = message;
    const listens = modern && method === LISTEN;
    const write = listens ? joinStreams(this.write) : (event: Bytes) => this.#forward(pending, event);
    if (this.#legacy.initializing) await this.#legacy.initializing;
    // A client may ping before `initialize`, when HTTP has no session to carry the ping.
    if (method === "ping" && message.id && !modern && !this.#legacy.headers)
      return this.write(response(message.id, Json.EMPTY));

    for (let attempt = 1; ; attempt++) {
      const endpoint = this.link.endpoint ?? (await this.link.reach(unanswered.size > 0 && !(listens && attempt > 1)));
      if (isCancelled(pending)) return;
      const headers = modern ? this.#modern.of(message) : (this.#legacy.headers ?? {});
      pending.state = httpCall(endpoint, text, headers, write, this.client);
      if (pending.taken) void pending.state.sent().then(pending.taken.resolve);
      const result = await pending.state.result;
      if (isCancelled(pending)) return;
      pending.state = "waiting";
      if (result.unsent || isRefused(result, "unavailable")) this.link.drop(endpoint);
      else if (!modern && isRefused(result, "unknown_session")) await this.#legacy.renew(endpoint, headers);
      else if (listens ? result.body : result.status || !REPEATABLE.test(method)) {
        const mismatch = method === "tools/call" && errorIn(result)?.get("code")?.number === RpcCode.HeaderMismatch;
        if (!modern || !mismatch || !(await this.#modern.refresh(endpoint, message, headers)))
          return this.#finish(pending, result);
      } else await sleep(RETRY_MS);
      if (attempt >= ATTEMPTS && !listens) return this.#finish(pending, result);
    }
  }

  #forward({ unanswered }: Pending, text: Bytes): void {
    const { id, method } = readMessage(new Json(text));
    if (id && method === undefined) unanswered.delete(id.text);
    this.write(text);
  }

  #finish(pending: Pending, result: HttpResult): void {
    const { status, body, clientId } = result;
    if (clientId) this.#legacy.initialized(pending.text, clientId);
    if (pending.message.method === "notifications/initialized") this.#legacy.listen();
    if (status === 200 && body) return this.write(body);
    // A refusal of the HTTP request may carry no id, so every unanswered id gets the error.
    const error = errorIn(result);
    const reason = status < 300 ? LOST : `the Patchbay daemon answered with status ${status}`;
    if (pending.unanswered.size) this.#fail(pending, error ? readError(error) : new Fault("unavailable", reason));
  }

  #fail({ unanswered }: Pending, fault: Fault): void {
    for (const id of unanswered) this.write(response(new Json(id), fault));
  }
}
