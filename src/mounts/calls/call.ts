import type { Runtime } from "../../config/runtime.js";
import { mapUris, mapUrisInSteps } from "../../protocol/content.js";
import { RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { type Edits, Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import type { ParamHeader } from "../../protocol/param-headers.js";
import { withMeta } from "../../protocol/translation.js";
import type { Connection } from "../../transports/rpc/connection.js";
import type { ClientRequest, SentRequest } from "../../transports/rpc/request.js";
import type { Emitter } from "../../util/events.js";
import { Fault } from "../../util/fault.js";
import { type MemoryBudget, SMALL_MESSAGE } from "../../util/memory-budget.js";
import { inTurns, type Steps } from "../../util/turns.js";
import type { Item } from "../catalog/catalog.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import { type MountedCall, type MountSet, NO_SESSION } from "../sessions/mount-set.js";
import type { CallEnd } from "../upstreams/instance.js";
import { shownFault, toolsOf } from "../upstreams/mount.js";
import type { ServerLife } from "../upstreams/spec.js";
import { type Allowed, type EndedCall, msSince, outcomeOf, verdictOf } from "./ended.js";
import type { Target } from "./target.js";

const NO_COMPLETIONS = Json.of({ completion: { values: [] } });

/** A client's request, as the edges hand it to the router. */
export interface CallRequest extends ClientRequest {
  /** Set once the request is routed. */
  call?: Call | undefined;
  /** Its JSON-RPC id. A REST call has none. */
  readonly id?: Json | undefined;
  /** As an MCP client sent them. A call has only what its server is to get. */
  readonly params?: Json | undefined;
  readonly filter: ToolFilter;
  /** The name of the token that it came with, if it had one. */
  readonly tokenName: string | undefined;
  /** The client no longer wants the result. */
  readonly abandoned: boolean;
  /** The call goes on, but its connection has closed, so its outcome will reach nobody. */
  readonly isUnheard?: boolean;
  /** False if no server request can reach the client now, whatever it has declared. */
  readonly isReachable?: boolean;
  /** `item` is the tool that answered. */
  settle(outcome: Outcome, item?: Item): void;
  /** The same for a large result, if that takes long. */
  settleInSteps?(result: Json, item?: Item): Steps;
}

export interface CallEvent {
  sessionId: string;
  server: string;
  method: string;
  /** The server's own name for the tool. */
  tool: string | undefined;
  /** The same for a prompt, or the URI. */
  name: string | undefined;
  ms: number;
  /** `ok`, `tool_error`, or the code of a Fault. */
  outcome: string;
}

export type CallEvents = {
  /** A call has passed its checks. A listener may still add to its `_meta`. */
  begin: [Call];
  /** A call that began has ended. */
  call: [CallEvent, Call, Outcome];
  /** A request for one of `CALL_METHODS` has ended, whether or not it began. There is one such event for each. */
  ended: [EndedCall];
};

/** A call's confirmation, as the call sees it. */
interface CallConfirmation {
  /** Set once the call is allowed. */
  readonly allowed?: Allowed;
  /** Returns the refusal that stands for `fault`, if the call still waits for its user. */
  interrupted(fault: Fault): Outcome | undefined;
  ended(outcome: Outcome): void;
}

/** What may take over the sending of a call. */
export interface CallSender {
  /** Returns nothing if the call is to be sent as one plain request. Otherwise it sends the call, and settles it. */
  send(call: Call, connection: Connection): SentRequest | undefined;
}

/** The router, as a call sees it. */
interface CallOwner {
  readonly extensions: CallSender;
  readonly events: Emitter<CallEvents>;
  readonly runtime: Runtime;
  readonly budget: MemoryBudget;
  /** Why a call may not run although it passed its checks, now that it has waited for its server. */
  recheck(call: Call): Outcome | undefined;
}

/** docs/architecture.md draws these states. */
type CallState =
  | { name: "waiting" | "settled"; pending?: undefined }
  | { name: "sent"; pending: SentRequest }
  /** A server that is still starting can ask for roots, so a call may be parked before it is sent. */
  | { name: "parked"; pending: SentRequest | undefined };

function unanswered(pending: SentRequest | undefined, outcome: Outcome): CallEnd {
  if (!pending) return "unsent";
  return outcome instanceof Fault && outcome.code === "timeout" ? "timed out" : "abandoned";
}

/** A request on its way through one mount. It stays with the upstream that it was routed to, whatever changes. */
export class Call implements MountedCall {
  readonly since: number;
  readonly timeout: number;
  /** Set once its user is asked about the call, or has allowed it. */
  confirmation: CallConfirmation | undefined;
  #state: CallState = { name: "waiting" };
  #target: Target;
  #params: Json;
  readonly #numberInSet: number;
  #numberInUpstream: number | undefined;
  #resent = false;
  /** Of the server that the call was sent to. */
  #life: ServerLife | undefined;
  /** No earlier call of the session has left state in that server. */
  #isFirst = false;

  constructor(
    readonly set: MountSet,
    target: Target,
    readonly method: string,
    params: Json,
    /** An extension that answers the client early puts its own request here, which gets the outcome. */
    public caller: CallRequest,
    private readonly owner: CallOwner,
  ) {
    const { clock, settings } = owner.runtime;
    this.since = clock.now();
    this.timeout = target.mount.entry.fields.timeout ?? settings.callTimeout;
    this.#target = target;
    this.#params = params;
    this.#numberInSet = set.addCall(this);
    caller.call = this;
  }

  get state(): CallState["name"] {
    return this.#state.name;
  }

  get target(): Readonly<Target> {
    return this.#target;
  }

  get params(): Json {
    return this.#params;
  }

  get paramHeaders(): ParamHeader[] | undefined {
    return this.#target.route?.item.paramHeaders;
  }

  /** It is a tool call, or has a method that the gateway does not know and that may do as much. */
  get mayLeaveState(): boolean {
    return this.method === "tools/call" || this.#target.isOpaque === true;
  }

  get atServer(): boolean {
    return this.#state.pending?.isOpen ?? false;
  }

  addMeta(members: Edits): void {
    this.#params = withMeta(this.#params, members);
  }

  /** Hands the call to its upstream. */
  begin(): void {
    const { upstream } = this.#target.mount;
    this.owner.events.emit("begin", this);
    this.#numberInUpstream = upstream.accept(this);
    upstream.send(this);
  }

  recheck(): boolean {
    const { mount, name, route } = this.#target;
    const tools = this.method === "tools/call" ? toolsOf(mount)?.items : undefined;
    const item = tools?.find((tool) => tool.name === name);
    if (item && route) this.#target = { ...this.#target, route: { ...route, item } };
    const refusal = this.state === "settled" ? undefined : this.owner.recheck(this);
    if (refusal) this.#end(false, () => this.#forClient(refusal));
    return !refusal;
  }

  mayResend(): boolean {
    // The server refused this call, so it held nothing of it.
    if (this.#isFirst && this.#life) this.set.session?.called.told(this.#target.mount, this.#life);
    if (!this.recheck()) return false;
    this.sending(this.#target.mount.upstream.life);
    return true;
  }

  sending(life: ServerLife | undefined): void {
    const { mount, route } = this.#target;
    this.#life = life;
    const called = this.set.session?.called;
    const isTool = this.mayLeaveState;
    this.#isFirst = isTool && !called?.holdsState(mount);
    if (this.method !== "completion/complete")
      called?.calling(mount, isTool, isTool && !route?.item.readOnly ? life : undefined);
  }

  sendOn(connection: Connection): void {
    const pending = this.owner.extensions.send(this, connection) ?? connection.start(this);
    this.#enter(this.state === "parked" ? { name: "parked", pending } : { name: "sent", pending });
  }

  /** No client waits for the server, so the call does not count as running. It may be the call that waits for a user's answer. */
  park(): void {
    this.#enter({ name: "parked", pending: this.#state.pending });
    this.set.blockerEnded();
  }

  unpark(): void {
    const { pending } = this.#state;
    this.#enter(pending ? { name: "sent", pending } : { name: "waiting" });
  }

  /** The tool's schema may have changed, so the call is sent once more after its tools are listed again. */
  headersRefused(fault: Fault): void {
    if (this.#resent || !this.#target.route) return this.settle(fault);
    this.#resent = true;
    this.#enter({ name: "waiting" });
    void this.#target.mount.upstream.resend(this, fault);
  }

  /** Answers the client with what the server said, or with why it said nothing. Only the first outcome counts. */
  settle(outcome: Outcome): void {
    const refusal = outcome instanceof Fault ? this.confirmation?.interrupted(outcome) : undefined;
    if (refusal) return this.refuse(refusal);
    const answered =
      this.#state.pending !== undefined && (!(outcome instanceof Fault) || outcome.code === "upstream_error");
    if (outcome instanceof Fault && this.state !== "settled") this.#noteLoss(outcome);
    if (outcome instanceof Json && outcome.size > SMALL_MESSAGE) return this.#endInTurns(answered, outcome);
    this.#end(answered, () => this.#forClient(outcome));
  }

  /** Answers the client with a check's refusal. */
  refuse(refusal: Outcome): void {
    this.#end(false, () => refusal);
  }

  /** The client gave up, and gets no reply. */
  cancel(reason: string): void {
    this.#end(false, reason);
  }

  /** The only place where the state changes. Nothing follows `settled`. */
  #enter(next: CallState): void {
    if (this.state !== "settled") this.#state = next;
  }

  /** A tool call that fails because its server has gone tells the session so. */
  #noteLoss({ code }: Fault): void {
    const { mount } = this.#target;
    const { life, holderCount } = mount.upstream;
    const hasGone = life !== this.#life || (code === "cancelled" && !holderCount);
    if (this.#life && hasGone && this.mayLeaveState && !this.caller.isUnheard)
      this.set.session?.called.told(mount, this.#life);
  }

  #forClient(outcome: Outcome): Outcome {
    const { mount, present } = this.#target;
    const { sessionId } = this.set;
    if (present && !(outcome instanceof Fault)) return present(outcome);
    if (this.caller.filter.server !== undefined)
      return outcome instanceof Fault ? shownFault(outcome, mount.entry, sessionId) : outcome;
    if (!(outcome instanceof Fault)) return mapUris(outcome, (uri) => this.#expose(uri));
    // The gateway advertises completions for all of its servers.
    const lacksCompletions = this.method === "completion/complete" && rpcCodeOf(outcome) === RpcCode.MethodNotFound;
    return lacksCompletions ? NO_COMPLETIONS : shownFault(outcome, mount.entry, sessionId);
  }

  #expose(uri: string): string {
    const { mount, route, name, exposed } = this.#target;
    return uri === name && !route ? exposed : this.set.view.resources.expose(mount.id, uri);
  }

  /** `reply` makes the client's answer, or is the reason why the client wants none. */
  #end(answered: boolean, reply: (() => Outcome) | string): void {
    if (this.state === "settled") return;
    const { pending } = this.#state;
    this.#enter({ name: "settled" });
    let outcome: Outcome;
    try {
      outcome = typeof reply === "string" ? new Fault("cancelled", reply) : reply();
      if (typeof reply !== "string") this.caller.settle(outcome, this.#target.route?.item);
    } catch (error) {
      outcome = this.#failReply(error);
    }
    this.#finish(answered, pending, outcome);
  }

  /** Like `#end`, with other work in between. The call is settled at once, so nothing can take its result away. */
  #endInTurns(answered: boolean, result: Json): void {
    if (this.state === "settled") return;
    const { pending } = this.#state;
    const { runtime, budget } = this.owner;
    this.#enter({ name: "settled" });
    const replied = inTurns(this.#reply(result), runtime.clock);
    if (!(replied instanceof Promise)) return this.#finish(answered, pending, replied);
    const share = budget.keep("reply", result.size);
    replied
      .finally(() => share.release())
      .then((outcome) => this.#finish(answered, pending, outcome))
      .catch((error: unknown) => runtime.log.error({ err: error }, "a call's end failed unexpectedly"));
  }

  *#reply(result: Json): Steps<Outcome> {
    const { caller } = this;
    const { route, present } = this.#target;
    try {
      const mapsUris = !present && caller.filter.server === undefined;
      const outcome = mapsUris ? yield* mapUrisInSteps(result, (uri) => this.#expose(uri)) : this.#forClient(result);
      if (outcome instanceof Json && caller.settleInSteps) yield* caller.settleInSteps(outcome, route?.item);
      else caller.settle(outcome, route?.item);
      return outcome;
    } catch (error) {
      return this.#failReply(error);
    }
  }

  #failReply(error: unknown): Fault {
    const fault = new Fault("internal", "the gateway could not relay the server's reply");
    this.owner.runtime.log.error({ err: error, server: this.#target.mount.entry.name }, "a reply failed unexpectedly");
    this.caller.settle(fault);
    return fault;
  }

  #finish(answered: boolean, pending: SentRequest | undefined, outcome: Outcome): void {
    const { mount } = this.#target;
    if (outcome instanceof Fault) pending?.cancel(outcome.reason);
    this.set.removeCall(this.#numberInSet);
    if (this.#numberInUpstream !== undefined)
      mount.upstream.finish(this.#numberInUpstream, answered ? "answered" : unanswered(pending, outcome));
    this.confirmation?.ended(outcome);
    this.#report(outcome, pending !== undefined);
  }

  #report(outcome: Outcome, wasSent: boolean): void {
    const { events, runtime } = this.owner;
    const target = this.#target;
    const { name, mount } = target;
    const isTool = this.method === "tools/call";
    const event = {
      sessionId: this.set.sessionId ?? NO_SESSION,
      server: mount.entry.name,
      method: this.method,
      tool: isTool ? name : undefined,
      name: isTool || target.isOpaque ? undefined : mount.entry.mask.text(name),
      ms: msSince(runtime.clock, this.since),
      outcome: outcomeOf(outcome),
    };
    const began = this.#numberInUpstream !== undefined;
    const error = outcome instanceof Fault ? mount.entry.mask.text(outcome.message) : undefined;
    if (event.outcome !== "ok") runtime.log.debug({ ...event, error }, began ? "call failed" : "call refused");
    events.emit("ended", {
      asked: this,
      target,
      entry: mount.entry,
      name: target.isOpaque ? undefined : name,
      viaSearch: target.viaSearch ?? false,
      confirmed: this.confirmation?.allowed,
      stage: wasSent ? "sent" : began ? "begun" : "unchecked",
      reply: outcome,
      ms: event.ms,
      verdict: verdictOf(this, target, outcome, event.outcome),
    });
    if (began) events.emit("call", event, this, outcome);
  }
}
