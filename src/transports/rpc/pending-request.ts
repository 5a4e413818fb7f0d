import type { Runtime } from "../../config/runtime.js";
import { RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { notification, type Outcome, relayedRequest } from "../../protocol/messages.js";
import { requestHeaders, unknownHeaders } from "../../protocol/param-headers.js";
import { isInterim, raiseProgress, unstamp } from "../../protocol/translation.js";
import { sleep } from "../../util/async.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import type { InFlight } from "../../util/in-flight.js";
import { SMALL_MESSAGE } from "../../util/memory-budget.js";
import { showAmount } from "../../util/units.js";
import type { Transport } from "../transport.js";
import { type Client, type SentRequest, type UpstreamRequest, withoutBody } from "./request.js";
import { legacyParams, modernErrorFor, modernParams, serverRequestOf } from "./translation.js";

/** A legacy server may go on with a cancelled call, so for this long its messages may still belong to that call. */
export const LATE_MESSAGES_MS = 60_000;
const MAX_ROUNDS = 32;
/** The pause before retrying an `input_required` result that asked for nothing. */
const EMPTY_ROUND_MS = 250;

/** The connection, as its requests use it. */
export interface RequestChannel {
  readonly transport: Transport;
  readonly pending: InFlight<PendingRequest>;
  readonly clientCapabilities: Json;
  /** Why the connection is closed, once it is. */
  readonly fault: Fault | undefined;
}

/** The reason why a request is given up after `limit` milliseconds. */
export const timedOut = (what: string, limit: number): Fault =>
  new Fault(
    "timeout",
    `${what} timed out: no reply or progress for ${showAmount(limit, "duration")} (the entry's "timeout", or --call-timeout)`,
  );

/** A request in flight on a connection: its translation, progress, time-out, server requests and cancellation. */
export class PendingRequest implements SentRequest {
  readonly sentAt: number;
  #state: "open" | "cancelled" | "settled" = "open";
  #request: UpstreamRequest;
  #id = 0;
  #cancelTimer: CancelTimer | undefined;
  /** Withdraws the server requests that this request caused. */
  #withdraw: AbortController | undefined;
  #openServerRequests = 0;
  #rounds = 0;
  #heard = 0;
  #lastProgress = -Infinity;
  /** Added to this round's progress so that it rises across rounds. Unknown until the round's first notification. */
  #progressShift: number | undefined = 0;

  constructor(
    given: UpstreamRequest,
    private readonly modern: boolean,
    private readonly channel: RequestChannel,
    private readonly runtime: Runtime,
  ) {
    this.#request = given;
    this.sentAt = runtime.clock.now();
  }

  get request(): UpstreamRequest {
    return this.#request;
  }

  /** The JSON-RPC id of the current round, which is also its progress token. */
  get id(): number {
    return this.#id;
  }

  get isOpen(): boolean {
    return this.#state === "open";
  }

  /** How many results and progress notifications the server has sent for this request, also after it was cancelled. */
  get heard(): number {
    return this.#heard;
  }

  send(given = this.request.params): void {
    const { channel, modern } = this;
    const { caller, method, paramHeaders } = this.request;
    if (channel.fault) return this.#settle(channel.fault);
    const id = (this.#id = channel.pending.add(this));
    const token = given.get("_meta")?.get("progressToken") && Json.of(id);
    const params = modern
      ? modernParams(given, token, channel.clientCapabilities, this.request)
      : legacyParams(given, token);
    const headers =
      modern && channel.transport.abort
        ? {
            ...unknownHeaders(caller?.modern ? caller.headers : {}, paramHeaders),
            ...requestHeaders(method, params, paramHeaders),
          }
        : undefined;
    void channel.transport.send({
      text: relayedRequest(id, method, params),
      method,
      id,
      isCall: caller !== undefined,
      headers,
    });
    this.#restartTimer();
  }

  answered(outcome: Outcome): void {
    if (!(outcome instanceof Fault)) this.#heard++;
    if (this.#state === "cancelled" && !(outcome instanceof Fault)) this.request.answeredLate?.(outcome);
    if (!this.isOpen) return this.#cancelTimer?.();
    const { request } = this;
    const { caller } = request;
    if (!this.modern || !caller) return this.#settle(outcome);
    if (outcome instanceof Fault) {
      const refusedHeaders = rpcCodeOf(outcome) === RpcCode.HeaderMismatch;
      return this.#settle(modernErrorFor(caller, outcome), refusedHeaders);
    }
    if (caller.modern) return this.#settle(outcome);
    // Whoever adds capabilities reads the types of result that come with them.
    const keepsType = request.addedCapabilities && outcome.get("resultType")?.string !== "complete";
    if (!isInterim(outcome)) return this.#settle(keepsType ? outcome : unstamp(outcome, request.method));
    this.#nextRound(outcome, caller).catch((error: unknown) => this.fail(Fault.from(error)));
  }

  progress(params: Json): void {
    this.#heard++;
    if (!this.isOpen) return;
    this.#restartTimer();
    const progress = params.get("progress")?.number ?? 0;
    const shift = (this.#progressShift ??= progress > this.#lastProgress ? 0 : this.#lastProgress - progress + 1);
    this.#lastProgress = progress + shift;
    this.request.caller?.notify("notifications/progress", raiseProgress(params, shift));
  }

  /**
   * Relays a server request to the caller. A person may be answering, so at least `--call-timeout` applies meanwhile.
   * `mayOutlive`: the server request may belong to another call of the same client, so cancelling this one leaves it.
   */
  async ask(caller: Client, method: string, params: Json, withdrawn?: AbortSignal, mayOutlive = false): Promise<Json> {
    if (!this.isOpen) throw new Fault("cancelled", "the call that caused this request was cancelled");
    const own = mayOutlive ? [] : [(this.#withdraw ??= new AbortController()).signal];
    this.#openServerRequests++;
    this.#restartTimer();
    try {
      return await caller.ask(method, params, AbortSignal.any(withdrawn ? [...own, withdrawn] : own));
    } finally {
      this.#openServerRequests--;
      this.#restartTimer();
    }
  }

  /** Tells the server to stop. The request is not settled. */
  cancel(reason: string): void {
    if (!this.isOpen) return;
    const { transport, pending } = this.channel;
    const { id } = this;
    this.#state = "cancelled";
    this.#cancelTimer?.();
    this.#withdraw?.abort();
    if (!pending.get(id)) return;
    const forget = () => {
      pending.take(id);
      transport.abort?.(id);
    };
    if (this.modern && transport.abort) return forget();
    const method = "notifications/cancelled";
    const text = notification(method, Json.of({ requestId: id, reason }));
    if (!this.channel.fault) void transport.send({ text, method, cancels: id });
    const { caller, params } = this.request;
    if (!caller) return forget();
    this.#cancelTimer = this.runtime.clock.after(LATE_MESSAGES_MS, forget);
    if (params.size > SMALL_MESSAGE) this.#request = withoutBody(this.request.method, caller);
  }

  fail(fault: Fault): void {
    if (!this.isOpen) return;
    const failed = this.request;
    this.cancel(fault.message);
    failed.settle(fault);
  }

  #settle(outcome: Outcome, refusedHeaders = false): void {
    this.#state = "settled";
    this.#cancelTimer?.();
    if (refusedHeaders && outcome instanceof Fault && this.request.headersRefused) this.request.headersRefused(outcome);
    else this.request.settle(outcome);
  }

  #restartTimer(): void {
    const { timeout, method } = this.request;
    if (!this.isOpen || timeout === Infinity) return;
    const limit = this.#openServerRequests ? Math.max(timeout, this.runtime.settings.callTimeout) : timeout;
    this.#cancelTimer?.();
    const expire = () => {
      const left = limit - (this.channel.transport.readingMs ?? Infinity);
      if (left > 0) return void (this.#cancelTimer = this.runtime.clock.after(left, expire));
      this.fail(timedOut(method, limit));
    };
    this.#cancelTimer = this.runtime.clock.after(limit, expire);
  }

  /** A legacy client cannot retry an `input_required` result. It gets the input requests, and the gateway retries. */
  async #nextRound(interim: Json, caller: Client): Promise<void> {
    if (++this.#rounds > MAX_ROUNDS)
      throw new Fault("upstream_failed", `the server still wants input after ${MAX_ROUNDS} rounds`);
    // Nothing is at the server between rounds, but the request must still be settled if the connection ends.
    const { pending } = this.channel;
    const waiting = (this.#id = pending.add(this));
    const inputs = interim.get("inputRequests")?.entries ?? [];
    const answer = async ([key, input]: [string, Json]) => [key, await this.#askForInput(caller, input)] as const;
    const answers = await Promise.all(inputs.map(answer)).finally(() => pending.take(waiting));
    if (!inputs.length) await sleep(EMPTY_ROUND_MS, this.runtime.clock);
    if (!this.isOpen) return;
    const inputResponses = inputs.length ? Json.object(Object.fromEntries(answers)) : undefined;
    this.#progressShift = undefined;
    this.send(this.request.params.with({ inputResponses, requestState: interim.get("requestState") }));
  }

  async #askForInput(caller: Client, input: Json): Promise<Json> {
    const { method, params } = serverRequestOf(input, caller);
    return this.ask(caller, method, params);
  }
}
