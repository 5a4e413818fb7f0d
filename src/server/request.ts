import type { IncomingHttpHeaders } from "node:http";
import type { Call, Requester } from "../mounts/call.js";
import type { Narrowing } from "../mounts/policy/tool-filter.js";
import type { Session } from "../mounts/session.js";
import { ASKING_METHODS, QUESTIONS, refusal } from "../protocol/capabilities.js";
import { errorData, recode, rpcCodeOf } from "../protocol/errors.js";
import { Json, Prepared } from "../protocol/json/json.js";
import { notification, type Outcome } from "../protocol/messages.js";
import { stamp } from "../protocol/translation.js";
import { Fault } from "../util/fault.js";
import { reaches } from "./methods.js";
import type { Parking } from "./parking.js";
import type { Reply } from "./reply.js";

/** What a modern request says about its client. */
export interface Envelope {
  capabilities: Json;
  info: Json | undefined;
  level: number | undefined;
  progressToken: Json | undefined;
  headers: IncomingHttpHeaders;
}

/** One HTTP request and its reply. A parked call goes through several. */
export interface Round extends Envelope {
  id: Json;
  reply: Reply;
}

interface Question {
  request: Json;
  answer(result: Json): void;
}

const INPUT_REQUIRED = Json.of("input_required");
const URL_ELICITATION_REQUIRED = -32042;

const questionOf = (method: string, params: Json) =>
  Json.object({
    method: Json.of(method),
    params: params === Json.EMPTY ? undefined : params.with({ elicitationId: undefined }),
  });

/**
 * A modern client's request. When a legacy server asks a question, the call stays open upstream and the client gets
 * `input_required`; its retry brings the answer and takes over the call.
 */
export class ModernRequest implements Requester {
  readonly modern = true;
  call: Call | undefined;
  abandoned = false;
  private questions: Map<string, Question> | undefined;
  private asked = 0;
  private parked = false;
  /** An outcome that arrived while it was parked. */
  private held: Outcome | undefined;

  constructor(
    readonly session: Session,
    readonly method: string,
    readonly params: Json,
    private readonly parking: Parking,
    readonly narrowing: Narrowing,
    public round: Round,
  ) {}

  /** The protocol gives a modern client no identity, but naming a session and a program does. */
  get identity(): object | string {
    return this.session.kind === "named" ? `${this.session.id}\0${this.info?.text}` : this;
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

  /** Hanging up is how a modern client cancels. */
  watch(): void {
    const { reply } = this.round;
    reply.response.on("close", () => reply.finished || this.abandon("the client hung up"));
  }

  abandon(reason: string): void {
    this.abandoned = true;
    this.call?.cancel(reason);
  }

  notify(method: string, params: Json): void {
    const { reply, level, progressToken } = this.round;
    if (method === "notifications/progress") {
      if (progressToken) reply.event(notification(method, params.with({ progressToken })));
    } else if (method === "notifications/message") {
      if (level !== undefined && reaches(params, level)) reply.event(notification(method, params));
    } else if (method !== "notifications/elicitation/complete") reply.event(notification(method, params));
  }

  ask(method: string, params: Json, signal: AbortSignal): Promise<Json> {
    return new Promise((answer, reject) => {
      if (!ASKING_METHODS.has(this.method) || !QUESTIONS.has(method)) {
        throw new Fault(
          "unknown_method",
          `a client of this protocol version cannot be sent ${method} during ${this.method}`,
        );
      }
      const key = `q${++this.asked}`;
      const questions = (this.questions ??= new Map());
      questions.set(key, { request: questionOf(method, params), answer });
      signal.addEventListener("abort", () => {
        questions.delete(key);
        reject(new Fault("cancelled", "the call was cancelled"));
      });
      // Questions that come together go in one round.
      setImmediate(() => this.park());
    });
  }

  settle(outcome: Outcome): void {
    this.park();
    if (this.parked) this.held = outcome;
    else if (outcome instanceof Fault) this.fail(outcome);
    else this.round.reply.answer(this.round.id, outcome instanceof Prepared ? outcome : stamp(outcome, this.method));
  }

  /** Goes on in a retry's round. Answers that are missing are asked for again. */
  resume({ round, params }: ModernRequest): void {
    this.round = round;
    this.parked = false;
    if (this.call) this.call.parked = false;
    this.watch();
    for (const [key, result] of params.get("inputResponses")?.entries ?? []) {
      if (!result.isObject) continue;
      this.questions?.get(key)?.answer(result);
      this.questions?.delete(key);
    }
    if (this.held) this.settle(this.held);
    else this.park();
  }

  private park(): void {
    if (this.parked || !this.questions?.size || !this.round.reply.open) return;
    this.parked = true;
    if (this.call) this.call.parked = true;
    const requests = [...this.questions].map(([key, { request }]) => [key, request] as const);
    this.requireInput(requests, Json.of(this.parking.park(this)));
    this.session.eased();
  }

  private requireInput(requests: (readonly [string, Json])[], requestState?: Json): void {
    const result = Json.object({
      resultType: INPUT_REQUIRED,
      inputRequests: Json.object(Object.fromEntries(requests)),
      requestState,
    });
    this.round.reply.answer(this.round.id, stamp(result, this.method));
  }

  private fail(fault: Fault): void {
    const { id, reply } = this.round;
    const code = rpcCodeOf(fault);
    if (code === URL_ELICITATION_REQUIRED && this.sendToUrls(fault)) return;
    const translated =
      code === -32002 ? recode(fault, -32602) : code === URL_ELICITATION_REQUIRED ? recode(fault, -32603) : fault;
    reply.answer(id, translated, code === -32601 ? 404 : code <= -32020 && code >= -32022 ? 400 : 200);
  }

  /** The legacy error "visit these URLs, then call again" is a round of its own here, unless the user has said no. */
  private sendToUrls(fault: Fault): boolean {
    const method = "elicitation/create";
    const visits = errorData(fault, "elicitations")?.items ?? [];
    const declined = this.params
      .get("inputResponses")
      ?.entries.some(([, answer]) => answer.get("action")?.string !== "accept");
    if (
      !visits.length ||
      declined ||
      !ASKING_METHODS.has(this.method) ||
      visits.some((visit) => refusal(this.capabilities, method, visit))
    )
      return false;
    this.requireInput(visits.map((visit, index) => [`url${index + 1}`, questionOf(method, visit)]));
    return true;
  }
}
