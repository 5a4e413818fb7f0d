import type { IncomingHttpHeaders } from "node:http";
import type { Call, CallRequest } from "../../mounts/calls/call.js";
import { serverInfoFor } from "../../mounts/one-server.js";
import type { ToolFilter } from "../../mounts/policy/tool-filter.js";
import type { Session } from "../../mounts/sessions/session.js";
import { ASKING_METHODS, INPUT_METHODS, missingCapability } from "../../protocol/capabilities.js";
import { errorData, modernFault, PeerError, RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { Json, Prepared } from "../../protocol/json/json.js";
import { meetsLevel } from "../../protocol/log-levels.js";
import { notification, type Outcome } from "../../protocol/messages.js";
import { inputRequest, stamp, stampOpaque } from "../../protocol/translation.js";
import { Fault } from "../../util/fault.js";
import type { Reply } from "../reply.js";
import { escapeState, type Parkable, type Parking } from "./parking.js";

/** One HTTP request and its reply, with what it says about its client. A parked call goes through several rounds. */
export interface Round {
  id: Json;
  reply: Reply;
  headers: IncomingHttpHeaders;
  capabilities: Json;
  info: Json | undefined;
  level: number | undefined;
  progressToken: Json | undefined;
  tokenName: string | undefined;
}

const INPUT_REQUIRED = Json.of("input_required");
/** The HTTP statuses that the modern era prescribes for errors. Any other error is sent with 200. */
const STATUS_OF: Record<number, number> = {
  [RpcCode.MethodNotFound]: 404,
  [RpcCode.HeaderMismatch]: 400,
  [RpcCode.MissingClientCapability]: 400,
  [RpcCode.UnsupportedProtocolVersion]: 400,
};

/**
 * A modern client's request. When a legacy server sends a request of its own, or the gateway asks for a confirmation,
 * the call is parked: it stays open, and the client gets `input_required`.
 * The client's retry brings the answer and takes over the call.
 */
export class ModernRequest implements CallRequest, Parkable {
  readonly modern = true;
  call: Call | undefined;
  /** `outcome`: what the server answered while the request was parked. */
  #state: { name: "open" | "abandoned" } | { name: "parked"; outcome?: Outcome } = { name: "open" };
  /** The server requests that have no answer yet, by their key in `inputRequests`. */
  #inputs: Map<string, { request: Json; answer(result: Json): void }> | undefined;
  #inputCount = 0;

  constructor(
    readonly session: Session,
    readonly method: string,
    readonly params: Json,
    readonly filter: ToolFilter,
    private round: Round,
    private readonly parking: Parking<ModernRequest>,
  ) {}

  /** The protocol gives a modern client no identity, but naming a session and a program does. */
  get identity(): object | string {
    return this.session.kind === "named" ? `${this.session.id}\0${this.info?.text}` : this;
  }

  get abandoned(): boolean {
    return this.#state.name === "abandoned";
  }

  get id(): Json {
    return this.round.id;
  }

  get capabilities(): Json {
    return this.round.capabilities;
  }

  get info(): Json | undefined {
    return this.round.info;
  }

  get level(): number | undefined {
    return this.round.level;
  }

  get headers(): IncomingHttpHeaders {
    return this.round.headers;
  }

  get tokenName(): string | undefined {
    return this.round.tokenName;
  }

  /** Hanging up is how a modern client cancels. */
  cancelOnHangUp(): void {
    this.round.reply.onHangUp(() => this.abandon("the client hung up"));
  }

  abandon(reason: string): void {
    this.#state = { name: "abandoned" };
    this.call?.cancel(reason);
  }

  notify(method: string, params: Json): void {
    const { reply, level, progressToken } = this.round;
    if (method === "notifications/progress") {
      if (progressToken) reply.event(notification(method, params.with({ progressToken })));
    } else if (method === "notifications/message") {
      if (level !== undefined && meetsLevel(params, level)) reply.event(notification(method, params));
    } else if (method !== "notifications/elicitation/complete") reply.event(notification(method, params));
  }

  ask(method: string, params: Json, signal: AbortSignal): Promise<Json> {
    return new Promise((answer, reject) => {
      if (!ASKING_METHODS.has(this.method) || !INPUT_METHODS.has(method))
        throw new Fault(
          "unknown_method",
          `a client of this protocol version cannot be sent ${method} during ${this.method}`,
        );
      const key = `q${++this.#inputCount}`;
      const inputs = (this.#inputs ??= new Map());
      inputs.set(key, { request: inputRequest(method, params), answer });
      signal.addEventListener("abort", () => {
        inputs.delete(key);
        reject(new Fault("cancelled", "the call was cancelled"));
      });
      // Server requests that come together go in one round.
      setImmediate(() => this.#park());
    });
  }

  settle(outcome: Outcome): void {
    if (!(outcome instanceof Fault) || outcome instanceof PeerError) this.#park();
    if (this.#state.name === "parked") this.#state.outcome = outcome;
    else if (outcome instanceof Fault) this.#fail(outcome);
    else
      this.round.reply.answer(this.round.id, outcome instanceof Prepared ? outcome : this.#stamp(escapeState(outcome)));
  }

  /** Goes on in the round of a retry. Answers that are missing are asked for again. */
  resume({ round, params }: ModernRequest): void {
    const outcome = this.#state.name === "parked" && this.#state.outcome;
    this.round = round;
    this.#state = { name: "open" };
    this.call?.unpark();
    this.cancelOnHangUp();
    for (const [key, result] of params.get("inputResponses")?.entries ?? []) {
      if (!result.isObject) continue;
      this.#inputs?.get(key)?.answer(result);
      this.#inputs?.delete(key);
    }
    if (outcome) this.settle(outcome);
    else this.#park();
  }

  #stamp(result: Json): Json {
    if (this.call?.target.isOpaque) return stampOpaque(result);
    return stamp(result, this.method, serverInfoFor(this.session.mountSet.view, this.filter));
  }

  /** Parks the request if it has server requests to deliver. */
  #park(): void {
    if (this.#state.name !== "open" || !this.#inputs?.size || !this.round.reply.open) return;
    this.#state = { name: "parked" };
    this.#requireInput(
      [...this.#inputs].map(([key, { request }]) => [key, request]),
      Json.of(this.parking.park(this)),
    );
    this.call?.park();
  }

  #requireInput(requests: [string, Json][], requestState?: Json): void {
    const result = Json.object({
      resultType: INPUT_REQUIRED,
      inputRequests: Json.object(Object.fromEntries(requests)),
      requestState,
    });
    this.round.reply.answer(this.round.id, this.#stamp(result));
  }

  #fail(fault: Fault): void {
    const code = rpcCodeOf(fault);
    if (code === RpcCode.UrlElicitationRequired && this.#sendToUrls(fault)) return;
    this.round.reply.answer(this.round.id, modernFault(fault), STATUS_OF[code]);
  }

  /** The legacy error "visit these URLs, then call again" becomes a round of its own, unless the user has declined. */
  #sendToUrls(fault: Fault): boolean {
    const method = "elicitation/create";
    const visits = errorData(fault, "elicitations")?.items ?? [];
    const declined = this.params
      .get("inputResponses")
      ?.entries.some(([, answer]) => answer.get("action")?.string !== "accept");
    const canAsk =
      ASKING_METHODS.has(this.method) && !visits.some((visit) => missingCapability(this.capabilities, method, visit));
    if (!visits.length || declined || !canAsk) return false;
    this.#requireInput(visits.map((visit, index) => [`url${index + 1}`, inputRequest(method, visit)]));
    return true;
  }
}
