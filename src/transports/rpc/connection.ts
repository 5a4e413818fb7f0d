import type { Entry } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import { listChangedMethod, LISTS } from "../../protocol/capabilities.js";
import { errorData } from "../../protocol/errors.js";
import { type Bytes, bytesOf, concat, jsonStart } from "../../protocol/json/bytes.js";
import { bufferIn, readJson, type Received } from "../../protocol/json/incoming.js";
import { Json } from "../../protocol/json/json.js";
import { Malformed } from "../../protocol/json/scanner.js";
import { notification, type Outcome, readMessage, requestIdOf, salvageId } from "../../protocol/messages.js";
import { META } from "../../protocol/meta-keys.js";
import { withMeta } from "../../protocol/translation.js";
import { type Era, GATEWAY, LEGACY, MODERN, NEWEST_LEGACY } from "../../protocol/versions.js";
import { orTimeout, withTimeout } from "../../util/async.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { InFlight } from "../../util/in-flight.js";
import type { ServerLog } from "../server-log.js";
import { type Receiver, startTimeout, type Transport } from "../transport.js";
import { PendingRequest, type RequestChannel } from "./pending-request.js";
import type { UpstreamRequest } from "./request.js";
import { type ServerRequestHost, ServerRequests } from "./server-requests.js";
import { FramingCheck, trailingReply } from "./stray-output.js";
import { SubscriptionState } from "./subscription-state.js";

/** The upstream that a connection serves. */
export interface ConnectionHost extends ServerRequestHost {
  readonly entry: Entry;
  readonly serverLog: ServerLog;
  /** Whether a call other than `except` is running on any of the upstream's connections. */
  hasRunningCall(except: UpstreamRequest | undefined): boolean;
  /** A list changed, or a resource was updated. */
  notification(method: string, params: Json): void;
  missedNotifications(): void;
  /** A remote server has forgotten its session, and with it whatever calls had left there. */
  sessionForgotten(): void;
  /** The connection ended without being closed. */
  lost(connection: Connection, fault: Fault): void;
}

/** How often a connection that needs a login looks whether its last call has ended. */
const DRAIN_MS = 50;
const LAST_REQUESTS_MS = 2000;
/** For this long after a notification, an error without an id may be the server's answer to that. */
const NOTIFICATION_ERROR_MS = 1000;

/** The notifications that say what a server has changed. They concern each of its clients. */
const CHANGES = new Set([...LISTS.map(listChangedMethod), "notifications/resources/updated"]);

const VERSION = /^\d{4}-\d\d-\d\d$/;

/** The protocol versions that a server listed when it refused a request. */
export const supportedVersions = (refusal: unknown): string[] =>
  errorData(Fault.from(refusal), "supported")?.items.flatMap(({ string }) => string ?? []) ?? [];

/** A JSON-RPC connection to a server. It matches replies to requests, and closing it settles every request. */
export class Connection implements Receiver, RequestChannel {
  readonly transport: Transport;
  readonly pending: InFlight<PendingRequest>;
  readonly serverRequests: ServerRequests;
  readonly subscriptions: SubscriptionState;
  /** The version that `initialize` asks for. It changes if the server refuses it and lists others. */
  legacyVersion = NEWEST_LEGACY;
  readonly #framing: FramingCheck;
  #era: Era = "legacy";
  /** When the server was last sent a notification that it may not have read yet. */
  #notifiedAt = -Infinity;
  /** The result of `initialize` or `server/discover`. */
  #initializeResult = Json.EMPTY;
  #fault: Fault | undefined;
  #cancelDrain: CancelTimer | undefined;
  readonly #beforeClose = new Set<Promise<void>>();

  constructor(
    private readonly host: ConnectionHost,
    createTransport: (receiver: Receiver) => Transport,
    private readonly runtime: Runtime,
  ) {
    this.serverRequests = new ServerRequests(host, this, runtime);
    this.subscriptions = new SubscriptionState(this, runtime);
    this.#framing = new FramingCheck(runtime.clock, (fault) => this.lost(fault));
    this.transport = createTransport(this);
    if (this.transport.kind !== "stdio") this.#framing.end();
    this.pending = new InFlight(this.transport.firstId);
  }

  get era(): Era {
    return this.#era;
  }

  get clientCapabilities(): Json {
    return this.host.clientCapabilities;
  }

  get serverCapabilities(): Json {
    return this.#initializeResult.get("capabilities") ?? Json.EMPTY;
  }

  /** `undefined` unless it has the members that clients insist on. */
  get serverInfo(): Json | undefined {
    const result = this.#initializeResult;
    const info = result.get("_meta")?.get(META.server) ?? result.get("serverInfo");
    const isWhole = info?.get("name")?.string !== undefined && info.get("version")?.string !== undefined;
    return isWhole ? info.map((value) => (value.text === "null" ? undefined : value)) : undefined;
  }

  get instructions(): string | undefined {
    // A lone surrogate would make a strict client refuse every server's instructions.
    return this.#initializeResult.get("instructions")?.string?.replace(/\p{Surrogate}/gu, "\uFFFD");
  }

  get fault(): Fault | undefined {
    return this.#fault;
  }

  get inFlight(): number {
    return this.pending.size;
  }

  /** Opens the connection in the legacy era. */
  async initialize(): Promise<this> {
    const { transport, runtime } = this;
    transport.version = undefined;
    const result = await this.#requestInitialize().catch((error: unknown) => {
      const others = supportedVersions(error).filter((each) => each !== this.legacyVersion);
      const older = others.filter((each) => VERSION.test(each) && each < MODERN).toSorted();
      const next = LEGACY.find((each) => others.includes(each)) ?? older.at(-1);
      if (!next) throw error;
      this.legacyVersion = next;
      return this.#requestInitialize();
    });
    const version = result.get("protocolVersion")?.string ?? "";
    if (!VERSION.test(version))
      throw new Fault("upstream_failed", `the server's initialize result names no protocol version: ${result.excerpt}`);
    transport.version = version;
    this.#era = "legacy";
    this.#initializeResult = result;
    const late = `the server did not take notifications/initialized in time (the entry's "startTimeout", or --start-timeout)`;
    await orTimeout(this.notify("notifications/initialized"), this.#ownTimeout, late, runtime.clock);
    await transport.listen?.();
    return this;
  }

  /** Opens the connection in the modern era. */
  async discover(): Promise<this> {
    this.transport.version = MODERN;
    const result = await this.request("server/discover", Json.EMPTY, "modern");
    if (!result.get("supportedVersions")?.items.some((version) => version.string === MODERN))
      throw new Fault("upstream_error", `the server does not speak ${MODERN}: ${result.excerpt}`);
    // `initialize` may have overtaken this request.
    if (this.transport.version !== MODERN) return this;
    this.#era = "modern";
    this.#initializeResult = result;
    return this;
  }

  /** Stops waiting for a `server/discover` that the server has ignored, without telling the server. */
  forgetProbe(): void {
    for (const { id, request } of this.pending.all()) {
      if (request.method !== "server/discover") continue;
      this.#answer(id, new Fault("cancelled", "the server answered initialize instead"));
      this.transport.abort?.(id);
    }
  }

  /** Sends a request, which may be settled before this returns. */
  start(request: UpstreamRequest, era = this.#era): PendingRequest {
    const pending = new PendingRequest(request, era === "modern", this, this.runtime);
    pending.send();
    return pending;
  }

  /** Sends a request of the gateway's own. */
  request(method: string, params = Json.EMPTY, era = this.#era): Promise<Json> {
    return new Promise((resolve, reject) => {
      const settle = (outcome: Outcome) => (outcome instanceof Fault ? reject(outcome) : resolve(outcome));
      this.start({ method, params, timeout: this.#ownTimeout, settle }, era);
    });
  }

  async notify(method: string, params?: Json): Promise<void> {
    this.#notifiedAt = this.runtime.clock.now();
    if (!this.#fault) await this.transport.send({ text: notification(method, params), method });
  }

  awaits(id: number): boolean {
    return this.pending.get(id) !== undefined;
  }

  receive(message: Received, viaRequest?: number): boolean {
    if (this.#fault) return true;
    const start = Buffer.isBuffer(message) ? jsonStart(message) : 0;
    if (start === undefined) return this.#receiveText(bytesOf(bufferIn(message)), viaRequest);
    const json = readJson(start ? bufferIn(message).subarray(start) : message, this.runtime.settings.maxDepth, false);
    if (json instanceof Malformed) return this.#receiveText(bytesOf(bufferIn(message)), viaRequest, json);
    const understood = json.isObject
      ? this.#dispatch(json, viaRequest)
      : json.items.filter((item) => this.#dispatch(item, viaRequest)).length > 0;
    if (understood) this.#framing.end();
    return understood || this.#logStrayOutput(bytesOf(bufferIn(message)));
  }

  undelivered(id: number, fault: Fault): void {
    this.#answer(id, fault);
  }

  async renewSession(): Promise<void> {
    this.host.sessionForgotten();
    await this.initialize();
    this.subscriptions.restore();
    this.missedNotifications();
  }

  mayResend(id: number): boolean {
    const pending = this.pending.get(id);
    if (pending?.isOpen && pending.request.mayResend?.() !== false) return true;
    this.#answer(id, new Fault("cancelled", "the server forgot its session"));
    return false;
  }

  missedNotifications(): void {
    this.host.missedNotifications();
  }

  needsLogin(id: number | undefined, fault: Fault, loggedIn: () => boolean): void {
    this.#cancelDrain?.();
    if (this.#fault) return;
    // The notification stream may have ended for lack of the login.
    if (loggedIn()) return void (this.#era === "legacy" && this.transport.listen?.());
    if (!this.host.hasRunningCall(id === undefined ? undefined : this.pending.get(id)?.request))
      return this.lost(fault);
    this.#cancelDrain = this.runtime.clock.after(DRAIN_MS, () => this.needsLogin(undefined, fault, loggedIn));
    if (id !== undefined) this.#answer(id, fault);
  }

  lost(fault: Fault): void {
    if (this.#fault) return;
    this.#fault = fault;
    this.host.lost(this, fault);
    void this.close();
  }

  /** Has `close` wait briefly for a request that the server must get. Only a process reads what was sent before a close. */
  closeAfter(answered: Promise<void>): void {
    if (this.transport.kind === "stdio") return;
    this.#beforeClose.add(answered);
    void answered.then(() => this.#beforeClose.delete(answered));
  }

  close(fault = new Fault("cancelled", "the server was stopped")): Promise<void> {
    if (this.#fault || !this.#beforeClose.size) return this.#close(fault);
    return withTimeout(this.#lastAnswers(), LAST_REQUESTS_MS, this.runtime.clock).then(() => this.#close(fault));
  }

  /** One answer may lead to another request. */
  async #lastAnswers(): Promise<void> {
    while (this.#beforeClose.size) await Promise.all(this.#beforeClose);
  }

  #close(fault: Fault): Promise<void> {
    this.#fault ??= fault;
    this.#framing.end();
    this.serverRequests.close();
    for (const { id } of this.pending.all()) this.#answer(id, this.#fault);
    return this.transport.close();
  }

  get #ownTimeout(): number {
    return startTimeout(this.host.entry, this.runtime.settings);
  }

  #requestInitialize(): Promise<Json> {
    const params = {
      protocolVersion: Json.of(this.legacyVersion),
      capabilities: this.clientCapabilities,
      clientInfo: GATEWAY,
    };
    return this.request("initialize", Json.object(params), "legacy");
  }

  /** Takes what is not JSON as a whole: a broken reply, a reply after text without a newline, or stray output. */
  #receiveText(line: Bytes, viaRequest: number | undefined, malformed?: Malformed): boolean {
    this.#framing.strayLine(line);
    const id = malformed && salvageId(line);
    if (malformed && id !== undefined) {
      this.undelivered(id, new Fault("upstream_failed", `the server's reply is unreadable: ${malformed.reason}`));
      return true;
    }
    const found = this.inFlight ? trailingReply(line, this.runtime.settings.maxDepth) : undefined;
    if (!found || !this.#isAwaited(found.reply) || !this.#dispatch(found.reply, viaRequest))
      return this.#logStrayOutput(line);
    this.#framing.end();
    this.#logStrayOutput(line.slice(0, found.start));
    return true;
  }

  /** False for a reply under an id that is not in flight, as when a server logs what it has sent. */
  #isAwaited(reply: Json): boolean {
    const { id } = readMessage(reply);
    return !id || this.awaits(requestIdOf(id));
  }

  /** Gives an error that has no id to the request that caused it. Returns false unless only one can have. */
  #answerWithoutId(json: Json, error: Outcome, viaRequest: number | undefined): boolean {
    // A JSON log line may have an "error" too.
    if (!json.get("error")?.isObject || !(json.get("jsonrpc") ?? json.get("id"))) return false;
    const id = this.transport.abort ? viaRequest : this.#soleRequest();
    this.#notifiedAt = -Infinity;
    if (id !== undefined) this.#answer(id, error);
    return id !== undefined;
  }

  /** The id of the only request that awaits a reply. A cancelled one rules out the others, and is not chosen itself. */
  #soleRequest(): number | undefined {
    const [first, second] = this.pending.all().filter(({ request }) => request.method !== "subscriptions/listen");
    const mayAnswerNotification = this.runtime.clock.now() - this.#notifiedAt < NOTIFICATION_ERROR_MS;
    return first?.isOpen && !second && !mayAnswerNotification ? first.id : undefined;
  }

  /** Returns false if the value is no message. An error in handling one message does not affect the next. */
  #dispatch(json: Json, viaRequest: number | undefined): boolean {
    try {
      const { id, method, params, outcome } = readMessage(json);
      if (outcome && id) {
        const answered = requestIdOf(id);
        // A server that answers a cancelled request has yet to read the cancellation.
        this.#notifiedAt = this.pending.get(answered)?.isOpen ? -Infinity : this.runtime.clock.now();
        this.#answer(answered, outcome);
      } else if (outcome) return this.#answerWithoutId(json, outcome, viaRequest);
      else if (method === undefined) return false;
      else if (id) this.serverRequests.request(id, method, params, viaRequest);
      else this.#notification(method, params, viaRequest);
    } catch (error) {
      this.runtime.log.error({ err: error }, "a server's message failed unexpectedly");
    }
    return true;
  }

  /** Settles a request. If its outcome cannot be handled, the request gets that error instead. */
  #answer(id: number, outcome: Outcome): void {
    const pending = this.pending.take(id);
    const caller = pending?.request.caller;
    try {
      if (caller && outcome instanceof Fault) {
        for (const elicitation of errorData(outcome, "elicitations")?.items ?? [])
          this.serverRequests.rememberElicitation(elicitation, caller);
      }
      pending?.answered(outcome);
    } catch (error) {
      this.runtime.log.error({ err: error }, "a server's reply failed unexpectedly");
      pending?.fail(Fault.from(error));
    }
  }

  #notification(method: string, params: Json, viaRequest: number | undefined): void {
    const stream = params.get("_meta")?.get(META.subscription)?.number;
    const listen = this.#era === "modern" ? this.pending.get(stream ?? viaRequest ?? 0)?.request : undefined;
    if (method === "notifications/progress") {
      const pending = this.pending.get(requestIdOf(params.get("progressToken")));
      (pending ?? this.serverRequests.claimantOf(method, params))?.progress(params);
    } else if (method === "notifications/cancelled") {
      const id = params.get("requestId") ?? Json.NULL;
      if (this.#era === "legacy") this.serverRequests.withdraw(id);
      else this.#answer(id.number ?? 0, new Fault("upstream_failed", "the server cancelled the request"));
    } else if (listen?.hear) {
      listen.hear(method, params);
    } else if (method === "notifications/subscriptions/acknowledged") {
      this.subscriptions.acknowledged(stream ?? viaRequest ?? 0);
    } else if (CHANGES.has(method)) {
      this.host.notification(method, withMeta(params, { [META.subscription]: undefined }));
    } else if (stream !== undefined || !this.serverRequests.notification(method, params, viaRequest)) {
      // What comes late for a stream that has ended is no other client's.
      this.host.serverLog.push(concat`${params.text}\n`);
    }
  }

  #logStrayOutput(text: Bytes): false {
    this.host.serverLog.push(concat`${text}\n`);
    return false;
  }
}
