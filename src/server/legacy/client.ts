import type { Runtime } from "../../config/runtime.js";
import { EventStream } from "../../http/event-stream.js";
import { ToolFilter } from "../../mounts/policy/tool-filter.js";
import type { ConnectedClient } from "../../mounts/sessions/clients.js";
import type { ClientRecord } from "../../mounts/sessions/files.js";
import type { Session } from "../../mounts/sessions/session.js";
import { listChangedMethod, LISTS } from "../../protocol/capabilities.js";
import { type Bytes, detached, toBytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { meetsLevel } from "../../protocol/log-levels.js";
import { notification, type Outcome, request } from "../../protocol/messages.js";
import { timeoutSignal, withTimeout } from "../../util/async.js";
import { every } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { InFlight } from "../../util/in-flight.js";
import { logFailure } from "../../util/log.js";
import type { Reply, ReplySink } from "../reply.js";

/** How long lists wait for the root that gives the workspace. Calls wait longer, since they would reach the global namesakes. */
const ROOTS_MS = { list: 2000, call: 10_000 };
/** How often an open server request checks that its client is still there. */
const GONE_MS = 3000;
/** How much is queued for a client that has no stream open. */
const QUEUED_MESSAGES = 64;
const QUEUED_BYTES = 16_384;

const LIST_CHANGES = new Set(LISTS.map(listChangedMethod));

/** A request that the client is waiting on. */
interface OpenRequest {
  readonly id: Json;
  readonly sink: ReplySink;
  cancel(reason: string): void;
  fail(fault: Fault): void;
}

/** A legacy client: everything that belongs to one `Mcp-Session-Id`. */
export class LegacyClient implements ConnectedClient {
  readonly capabilities: Json;
  readonly info: Json | undefined;
  /** Fixed at `initialize`, so that no later request can widen it. */
  readonly filter: ToolFilter;
  readonly requests = new InFlight<OpenRequest>();
  readonly joinedAt: number;
  #stream: EventStream | undefined;
  #hungUp = false;
  #lastRequestAt = -Infinity;
  readonly #queued = new Set<Bytes>();
  /** The open server requests, by id. Each keeps its `text` until there is a stream to send it on. */
  readonly #asked = new Map<
    string,
    { text: Bytes | undefined; isPatient: boolean; settle: (outcome: Outcome) => void }
  >();
  #locating: Record<keyof typeof ROOTS_MS, Promise<unknown> | undefined> | undefined;

  constructor(
    readonly session: Session,
    readonly record: ClientRecord,
    private readonly runtime: Runtime,
  ) {
    this.joinedAt = runtime.clock.now();
    this.capabilities = new Json(toBytes(record.capabilities));
    this.info = record.info === undefined ? undefined : new Json(toBytes(record.info));
    this.filter = (record.narrowing ? new ToolFilter(record.narrowing) : ToolFilter.NONE).forClient(this.capabilities);
  }

  get reachable(): boolean {
    return this.#stream !== undefined || this.requests.all().some(({ sink }) => sink.open);
  }

  get hasStream(): boolean {
    return this.#stream !== undefined;
  }

  get hungUp(): boolean {
    return this.#hungUp && !this.#stream;
  }

  get lastRequestAt(): number {
    return this.#lastRequestAt;
  }

  seen(): void {
    this.#lastRequestAt = this.runtime.clock.now();
    this.session.seen();
  }

  notify(method: string, params: Json, via?: ReplySink): void {
    if (method === "notifications/message" && !meetsLevel(params, this.record.level ?? 0)) return;
    const text = notification(method, params);
    const hasRoom = this.#queued.size < QUEUED_MESSAGES && text.length < QUEUED_BYTES;
    if (via?.open) via.event(text);
    else if (this.#stream) this.#stream.send(text);
    else if ((LIST_CHANGES.has(method) && params === Json.EMPTY) || (hasRoom && method !== "notifications/progress"))
      this.#queued.add(detached(text));
  }

  async ask(method: string, params: Json, signal: AbortSignal, via?: ReplySink): Promise<Json> {
    const answer = await this.#ask(method, params, signal, via);
    return method === "roots/list" && !this.record.admin ? this.session.roots.limit(answer) : answer;
  }

  /** With `isPatient`, the request stays open while the client has no stream, until `signal` aborts. */
  #ask(method: string, params: Json, signal: AbortSignal, via?: ReplySink, isPatient = false): Promise<Json> {
    // Not a counter: an answer to a request from before a restart must not pass for the answer to a new one.
    const id = Json.of(`patchbay-${randomId(8)}`);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Outcome) => {
        stopWatching();
        this.#asked.delete(id.text);
        signal.removeEventListener("abort", withdraw);
        if (outcome instanceof Fault) reject(outcome);
        else resolve(outcome);
      };
      const withdraw = () => {
        if (!this.#asked.get(id.text)?.text)
          this.notify("notifications/cancelled", Json.object({ requestId: id }), via);
        settle(new Fault("cancelled", "the request was withdrawn"));
      };
      // An open server request holds up its server, and can make the cause of other requests unclear.
      const stopWatching = every(
        this.runtime.clock,
        GONE_MS,
        () => isPatient || this.reachable || settle(new Fault("cancelled", "the client has gone")),
      );
      signal.addEventListener("abort", withdraw);
      this.#asked.set(id.text, { text: request(id.text, method, params), isPatient, settle });
      this.sendServerRequests(via);
    });
  }

  answered(id: Json, outcome: Outcome): void {
    this.#asked.get(id.text)?.settle(outcome);
  }

  /** Sends the server requests that wait for a stream, on any stream that is open. */
  sendServerRequests(via?: ReplySink): void {
    for (const asked of this.#asked.values()) {
      // A client that takes only JSON gets an event in a reply only if a server waits, and there is no other way.
      const isLastResort = !asked.isPatient && !this.#stream;
      const fits = (each: ReplySink) => each.open && (each.takesEvents || isLastResort);
      const sink =
        via && fits(via) ? via : this.#stream ? undefined : this.requests.all().find((each) => fits(each.sink))?.sink;
      if (!asked.text || !(sink ?? this.#stream)) continue;
      if (sink) sink.event(asked.text);
      else this.#stream?.send(asked.text);
      asked.text = undefined;
    }
  }

  /** If the session is locating and this client has roots, asks for them. Returns what a list or a call must wait for. */
  locate(request: keyof typeof ROOTS_MS, via?: ReplySink): Promise<unknown> | undefined {
    const { session, runtime } = this;
    if (this.#locating || session.state !== "locating" || !this.capabilities.get("roots"))
      return this.#locating?.[request];
    const call = this.#ask("roots/list", Json.EMPTY, timeoutSignal(ROOTS_MS.call, runtime.clock), via, true)
      .catch(logFailure(runtime.log, "the client's roots gave no workspace"))
      .then((answer) => session.roots.locateBy(answer?.get("roots")?.items[0], this.record.admin ?? false))
      .then(() => (waits.call = undefined));
    const list = withTimeout(call, ROOTS_MS.list, runtime.clock)
      .then(() => session.state === "locating" && session.roots.stopWaiting())
      .then(() => (waits.list = undefined));
    const waits: Record<keyof typeof ROOTS_MS, Promise<unknown> | undefined> = (this.#locating = { list, call });
    return waits[request];
  }

  /** Opens the client's notification stream. It replaces an older one, which may be dead. */
  openStream({ response, writer }: Reply): void {
    this.#stream?.end();
    const stream = (this.#stream = new EventStream(response, writer));
    response.once("close", this.session.openStream()).once("close", () => {
      this.#hungUp = true;
      if (this.#stream === stream) this.#stream = undefined;
    });
    for (const text of this.#queued) stream.send(text);
    this.#queued.clear();
    this.sendServerRequests();
  }

  close(reason: string): void {
    const gone = new Fault("cancelled", reason);
    this.session.subscriptions.unsubscribe(this);
    for (const each of this.requests.all()) each.fail(gone);
    for (const { settle } of this.#asked.values()) settle(gone);
    this.#stream?.end();
    this.#hungUp = true;
  }
}
