import type { IncomingHttpHeaders } from "node:http";
import { fileURLToPath } from "node:url";
import { realFolder } from "../util/paths.js";
import type { Call, Requester } from "../mounts/call.js";
import type { Item } from "../mounts/catalog/catalog.js";
import { Narrowing } from "../mounts/policy/tool-filter.js";
import type { ClientRecord } from "../mounts/records.js";
import type { Listener, Session } from "../mounts/session.js";
import { type Bytes, detached, toBytes } from "../protocol/json/bytes.js";
import { legacyResult } from "../protocol/content.js";
import { Fault } from "../util/fault.js";
import { Json, Prepared } from "../protocol/json/json.js";
import { notification, type Outcome, request } from "../protocol/messages.js";
import { EventStream } from "../http/event-stream.js";
import type { Peer } from "../transports/rpc/request.js";
import { InFlight } from "../util/in-flight.js";
import { reaches } from "./methods.js";
import type { Outlet, Reply } from "./reply.js";

const ROOTS_MS = 2000;
const GONE_MS = 3000;
/** What is kept for a client that has no stream open. */
const OUTBOX_MESSAGES = 64;
const OUTBOX_BYTES = 16_384;

/** A legacy client: everything that belongs to one `Mcp-Session-Id`. */
export class LegacyClient implements Listener, Peer {
  readonly capabilities: Json;
  readonly info: Json | undefined;
  /** Fixed at `initialize`, so that no later request can widen it. */
  readonly narrowing: Narrowing;
  readonly requests = new InFlight<LegacyRequest>();
  private stream: EventStream | undefined;
  private readonly outbox = new Set<Bytes>();
  private readonly asked = new Map<string, { text?: Bytes | undefined; settle: (outcome: Outcome) => void }>();
  private locating: Promise<void> | undefined;

  constructor(
    readonly clientId: string,
    readonly session: Session,
    readonly record: ClientRecord,
  ) {
    this.capabilities = new Json(toBytes(record.capabilities));
    this.info = record.info === undefined ? undefined : new Json(toBytes(record.info));
    this.narrowing = record.narrowing ? new Narrowing(record.narrowing) : Narrowing.NONE;
    session.listeners.add(this);
  }

  private get reachable(): boolean {
    return this.stream !== undefined || this.requests.all().some(({ outlet }) => outlet.open);
  }

  get peer(): Peer {
    return this;
  }

  notify(method: string, params: Json, via?: Outlet): void {
    if (method === "notifications/message" && !reaches(params, this.record.level ?? 0)) return;
    const text = notification(method, params);
    if (via?.open) via.event(text);
    else if (this.stream) this.stream.send(text);
    else if (
      method.endsWith("/list_changed") ||
      (this.outbox.size < OUTBOX_MESSAGES && text.length < OUTBOX_BYTES && method !== "notifications/progress")
    ) {
      this.outbox.add(detached(text));
    }
  }

  ask(method: string, params: Json, signal: AbortSignal, via?: Outlet): Promise<Json> {
    // Not a counter: an answer to a question from before a restart must not pass for that of a new one.
    const id = Json.of(`patchbay-${Math.random().toString(36).slice(2)}`);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Outcome) => {
        clearInterval(watch);
        this.asked.delete(id.text);
        signal.removeEventListener("abort", withdraw);
        if (outcome instanceof Fault) reject(outcome);
        else resolve(outcome);
      };
      const withdraw = () => {
        if (!this.asked.get(id.text)?.text) this.notify("notifications/cancelled", Json.object({ requestId: id }), via);
        settle(new Fault("cancelled", "the question was withdrawn"));
      };
      // An open question holds its server, and may keep others' questions from being told apart.
      const watch = setInterval(
        () => this.reachable || settle(new Fault("cancelled", "the client has gone")),
        GONE_MS,
      ).unref();
      signal.addEventListener("abort", withdraw);
      this.asked.set(id.text, { text: request(id.text, method, params), settle });
      this.sendQuestions(via);
    });
  }

  answered(id: Json, outcome: Outcome): void {
    this.asked.get(id.text)?.settle(outcome);
  }

  /** Sends the questions that wait for a stream, on any that is open. */
  sendQuestions(via?: Outlet): void {
    if (!this.asked.size) return;
    const outlet = via?.open
      ? via
      : this.stream
        ? undefined
        : this.requests.all().find((each) => each.outlet.open)?.outlet;
    for (const question of outlet || this.stream ? this.asked.values() : []) {
      if (question.text && outlet) outlet.event(question.text);
      else if (question.text) this.stream?.send(question.text);
      question.text = undefined;
    }
  }

  /** While its session has no workspace and its first root may give one: resolves once that is settled. */
  locate(via?: Outlet): Promise<void> | undefined {
    const { session } = this;
    if (session.located || !this.capabilities.get("roots")) return undefined;
    return (this.locating ??= this.ask("roots/list", Json.EMPTY, AbortSignal.timeout(ROOTS_MS), via)
      .then((answer) => realFolder(fileURLToPath(answer.get("roots")?.items[0]?.get("uri")?.string ?? "")))
      .catch(() => undefined)
      .then((folder) => session.hub.sessions.locate(session, folder)));
  }

  /** Opens its stream for what belongs to no request. A newer one replaces the older, which may be dead. */
  attach({ response, outbound }: Reply): void {
    const { session } = this;
    this.stream?.end();
    const stream = (this.stream = new EventStream(response, outbound));
    session.streams++;
    response.once("close", () => {
      session.streams--;
      session.eased();
      if (this.stream === stream) this.stream = undefined;
    });
    for (const text of this.outbox) stream.send(text);
    this.outbox.clear();
    this.sendQuestions();
  }

  close(): void {
    const gone = new Fault("cancelled", "the client's session has ended");
    this.session.listeners.delete(this);
    this.session.resources.unsubscribe(this);
    for (const each of this.requests.all()) (each.call ?? each).settle(gone);
    for (const { settle } of this.asked.values()) settle(gone);
    this.stream?.end();
  }
}

/** One request of a legacy client. Losing its connection does not cancel it. */
export class LegacyRequest implements Requester {
  readonly modern = false;
  call: Call | undefined;
  abandoned = false;
  private readonly number: number;

  constructor(
    readonly identity: LegacyClient,
    readonly id: Json,
    private readonly params: Json,
    readonly headers: IncomingHttpHeaders,
    readonly outlet: Outlet,
  ) {
    this.number = identity.requests.add(this);
  }

  get capabilities(): Json {
    return this.identity.capabilities;
  }

  get info(): Json | undefined {
    return this.identity.info;
  }

  get narrowing(): Narrowing {
    return this.identity.narrowing;
  }

  get level(): number | undefined {
    return this.identity.record.level;
  }

  notify(method: string, params: Json): void {
    if (method === "notifications/progress") {
      const progressToken = this.params.get("_meta")?.get("progressToken");
      if (!progressToken) return;
      params = params.with({ progressToken });
    }
    this.identity.notify(method, params, this.outlet);
  }

  ask(method: string, params: Json, signal: AbortSignal): Promise<Json> {
    return this.identity.ask(method, params, signal, this.outlet);
  }

  settle(outcome: Outcome, item?: Item): void {
    const { requests, record } = this.identity;
    if (!requests.take(this.number)) return;
    this.abandoned = true;
    const asIs = outcome instanceof Fault || outcome instanceof Prepared;
    this.outlet.answer(this.id, asIs ? outcome : legacyResult(outcome, record.version, item?.wrapped ?? false));
  }

  cancel(reason: string): void {
    this.abandoned = true;
    this.identity.requests.take(this.number);
    this.call?.cancel(reason);
    this.outlet.drop();
  }
}
