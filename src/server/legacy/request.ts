import type { IncomingHttpHeaders } from "node:http";
import type { Call, CallRequest } from "../../mounts/calls/call.js";
import type { Item } from "../../mounts/catalog/catalog.js";
import type { ToolFilter } from "../../mounts/policy/tool-filter.js";
import { legacyResult, mayNeedLegacyForm } from "../../protocol/content.js";
import { Json, Prepared } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import { Fault } from "../../util/fault.js";
import { atOnce, type Steps } from "../../util/turns.js";
import type { ReplySink } from "../reply.js";
import type { LegacyClient } from "./client.js";

/** One request of a legacy client. Losing its HTTP connection does not cancel it. */
export class LegacyRequest implements CallRequest {
  readonly modern = false;
  readonly capabilities: Json;
  readonly info: Json | undefined;
  readonly filter: ToolFilter;
  call: Call | undefined;
  readonly #number: number;

  constructor(
    readonly identity: LegacyClient,
    readonly id: Json,
    readonly params: Json,
    readonly headers: IncomingHttpHeaders,
    readonly sink: ReplySink,
    readonly tokenName: string | undefined,
  ) {
    ({ capabilities: this.capabilities, info: this.info, filter: this.filter } = identity);
    this.#number = identity.requests.add(this);
  }

  get level(): number | undefined {
    return this.identity.record.level;
  }

  get abandoned(): boolean {
    return !this.identity.requests.get(this.#number);
  }

  get isUnheard(): boolean {
    return !this.sink.open;
  }

  /** A client that takes only JSON, and has no stream open, would not expect a request in its reply. */
  get isReachable(): boolean {
    return (this.sink.open && this.sink.takesEvents) || this.identity.hasStream;
  }

  notify(method: string, params: Json): void {
    if (method !== "notifications/progress") return this.identity.notify(method, params, this.sink);
    const progressToken = this.params.get("_meta")?.get("progressToken");
    if (progressToken) this.identity.notify(method, params.with({ progressToken }), this.sink);
  }

  ask(method: string, params: Json, signal: AbortSignal): Promise<Json> {
    return this.identity.ask(method, params, signal, this.sink);
  }

  settle(outcome: Outcome, item?: Item): void {
    if (this.#needsTranslation(outcome)) atOnce(this.settleInSteps(outcome, item));
    else this.#answer(outcome);
  }

  *settleInSteps(outcome: Outcome, item?: Item): Steps {
    const { version } = this.identity.record;
    const translates = outcome instanceof Json && this.#needsTranslation(outcome);
    this.#answer(translates ? yield* legacyResult(outcome, version, item?.wrapped ?? false) : outcome);
  }

  fail(fault: Fault): void {
    (this.call ?? this).settle(fault);
  }

  cancel(reason: string): void {
    this.identity.requests.take(this.#number);
    this.call?.cancel(reason);
    this.sink.drop();
  }

  #needsTranslation(outcome: Outcome): boolean {
    const asIs = outcome instanceof Fault || outcome instanceof Prepared || this.call?.target.isOpaque;
    return !asIs && mayNeedLegacyForm(outcome, this.identity.record.version);
  }

  #answer(outcome: Outcome): void {
    if (this.identity.requests.take(this.#number)) this.sink.answer(this.id, outcome);
  }
}
