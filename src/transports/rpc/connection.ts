import type { Entry } from "../../config/entry.js";
import { errorData } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { type Message, notification, type Outcome, readMessage, salvageId } from "../../protocol/messages.js";
import { META } from "../../protocol/meta-keys.js";
import { withMeta } from "../../protocol/translation.js";
import type { Era } from "../../protocol/versions.js";
import { Fault } from "../../util/fault.js";
import { TimedRoster } from "../../util/in-flight.js";
import type { ServerLog } from "../server-log.js";
import type { Services } from "./services.js";
import { type Receiver, startTimeout, type Transport } from "../transport.js";
import { Exchange } from "./pending-request.js";
import type { Job, Peer } from "./request.js";
import { Questions } from "./server-requests.js";

/** The upstream that a connection serves. */
export interface Host {
  readonly entry: Entry;
  /** The client capabilities that the server is offered. */
  readonly offer: Json;
  /** Its root, where the client has none of its own. */
  readonly workspace: string | undefined;
  readonly tail: ServerLog;
  /** On any of its connections. */
  readonly calls: { all(): { exchange: Exchange | undefined }[] };
  /** The one client that can be meant when no call is in flight, if there is such. */
  owner(): Peer | undefined;
  /** A list changed, or a resource was updated. */
  notice(method: string, params: Json): void;
  /** The connection ended by itself. */
  lost(connection: Connection, fault: Fault): void;
}

const DRAIN_MS = 50;
const JSON_START = /^(?:\xef\xbb\xbf)?\s*(?=[{[])/;

/** One open line to a server: matches replies to requests. Closing it settles every job. */
export class Connection implements Receiver {
  era: Era = "legacy";
  /** The server's answer to `initialize` or `server/discover`. */
  greeting = Json.EMPTY;
  /** Why it is closed, once it is. */
  fault: Fault | undefined;
  /** Makes a new session with a server that forgot the old one. */
  renewSession = (): Promise<void> => Promise.resolve();
  missedNotifications = (): void => {};
  /** A `subscriptions/listen` request was acknowledged. */
  acknowledged = (_id: number): void => {};
  readonly transport: Transport;
  readonly exchanges = new TimedRoster<Exchange>();
  readonly questions = new Questions(this);
  private draining: NodeJS.Timeout | undefined;

  constructor(
    readonly host: Host,
    readonly services: Services,
    open: (receiver: Receiver) => Transport,
  ) {
    this.transport = open(this);
    this.exchanges.last = this.transport.firstId ?? 0;
  }

  /** Starts a job, which may be settled before this returns. */
  start(job: Job, era = this.era): Exchange {
    const exchange = new Exchange(this, job, era === "modern");
    exchange.send();
    return exchange;
  }

  /** A request of the gateway's own. */
  request(method: string, params = Json.EMPTY, era = this.era): Promise<Json> {
    const timeout = startTimeout(this.host.entry, this.services.settings);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Outcome) => (outcome instanceof Fault ? reject(outcome) : resolve(outcome));
      this.start({ method, params, timeout, settle }, era);
    });
  }

  async notify(method: string, params?: Json): Promise<void> {
    if (!this.fault)
      await this.transport.send({
        text: notification(method, params),
        method,
        cancels: params?.get("requestId")?.number,
      });
  }

  get inFlight(): number {
    return this.exchanges.size;
  }

  awaits(id: number): boolean {
    return this.exchanges.get(id) !== undefined;
  }

  forget(id: number): void {
    this.exchanges.take(id);
    this.transport.abort?.(id);
  }

  receive(bytes: Buffer, carrier?: number): boolean {
    if (this.fault) return true;
    try {
      const start = bytes[0] === 0x7b ? 0 : JSON_START.exec(bytes.toString("latin1", 0, 1000))?.[0].length;
      if (start === undefined) return this.noise(bytes);
      const json = Json.parse(start ? bytes.subarray(start) : bytes, this.services.settings.maxDepth, false);
      if (json.isObject) return this.dispatch(readMessage(json), carrier) || this.noise(bytes);
      return json.items.filter((item) => this.dispatch(readMessage(item), carrier)).length > 0 || this.noise(bytes);
    } catch (error) {
      const id = salvageId(bytes.toString("latin1"));
      if (id === undefined) return this.noise(bytes);
      this.undelivered(
        id,
        new Fault("upstream_failed", `the server's reply is unreadable: ${Fault.from(error).message}`),
      );
      return true;
    }
  }

  undelivered(id: number, fault: Fault): void {
    this.answer(id, fault);
  }
  needsLogin(id: number | undefined, fault: Fault, mended: () => boolean): void {
    clearTimeout(this.draining);
    if (this.fault) return;
    // The stream of notices may have ended for want of the login.
    if (mended()) return void (this.era === "legacy" && this.transport.listen?.());
    const refused = id === undefined ? undefined : this.exchanges.get(id);
    const running = this.host.calls.all().some(({ exchange }) => exchange && exchange !== refused && !exchange.over);
    if (!running) return this.lost(fault);
    this.draining = setTimeout(() => this.needsLogin(undefined, fault, mended), DRAIN_MS).unref();
    if (id !== undefined) this.undelivered(id, fault);
  }

  lost(fault: Fault): void {
    if (this.fault) return;
    this.fault = fault;
    this.host.lost(this, fault);
    void this.close();
  }

  close(fault = new Fault("cancelled", "the server was stopped")): Promise<void> {
    this.fault ??= fault;
    this.questions.close();
    this.exchanges.stop();
    for (const { id } of this.exchanges.all()) this.answer(id, this.fault);
    return this.transport.close();
  }

  private dispatch({ id, method, params, outcome }: Message, carrier: number | undefined): boolean {
    if (outcome) {
      // Some servers answer with the id as a string.
      if (id) this.answer(id.number ?? Number(id.string), outcome);
      return id !== undefined;
    }
    if (method === undefined) return false;
    if (id) this.questions.request(id, method, params, carrier);
    else this.notice(method, params, carrier);
    return true;
  }

  private answer(id: number, outcome: Outcome): void {
    const exchange = this.exchanges.take(id);
    if (!exchange) return;
    const { caller } = exchange.job;
    if (caller && outcome instanceof Fault) {
      for (const elicitation of errorData(outcome, "elicitations")?.items ?? [])
        this.questions.expect(elicitation, caller);
    }
    exchange.answered(outcome);
  }

  private notice(method: string, params: Json, carrier: number | undefined): void {
    if (method === "notifications/progress") {
      const token = params.get("progressToken");
      this.exchanges.get(token?.number ?? Number(token?.string))?.progress(params);
    } else if (method === "notifications/cancelled") {
      const id = params.get("requestId") ?? Json.NULL;
      if (this.era === "legacy") this.questions.withdraw(id);
      else this.undelivered(id.number ?? 0, new Fault("upstream_failed", "the server cancelled the request"));
    } else if (method === "notifications/subscriptions/acknowledged") {
      this.acknowledged(params.get("_meta")?.get(META.subscription)?.number ?? carrier ?? 0);
    } else if (method.endsWith("/list_changed") || method === "notifications/resources/updated") {
      this.host.notice(method, withMeta(params, { [META.subscription]: undefined }));
    } else if (!this.questions.notice(method, params, carrier)) {
      this.host.tail.push(`${params.text}\n`);
    }
  }

  /** A banner or a stray print goes to the server's log. */
  private noise(bytes: Buffer): false {
    this.host.tail.push(`${bytes.toString("latin1")}\n`);
    return false;
  }
}
