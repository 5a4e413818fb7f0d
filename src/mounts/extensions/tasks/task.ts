import { detached } from "../../../protocol/json/bytes.js";
import { errorOf } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import type { Outcome } from "../../../protocol/messages.js";
import { relatedTo } from "../../../protocol/tasks.js";
import { type CancelTimer, type Clock, every, toEpoch } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import { randomId } from "../../../util/hash.js";
import type { CallRequest } from "../../calls/call.js";
import type { Item } from "../../catalog/catalog.js";
import { KEPT_MS, LONGEST_MESSAGE, MAX_AGE_MS, MOST_WAITING, POLL_MS } from "./bounds.js";
import { hasEnded, type Report } from "./report.js";

/** How often a task looks whether those who wait for its result are still there. */
const WAITERS_MS = 250;

/** The call behind a task, as the task sees it. */
export interface Work {
  /** The size of the request, which is in memory until the call ends. */
  readonly bytes: number;
  /** A call counts as running only while a client waits for it. */
  setAwaited(isAwaited: boolean): void;
  /** Asks the server for the task's state. Returns nothing if there is none to ask for. */
  refresh(isUrgent: boolean): Promise<void> | undefined;
  /** Ends the call, which ends the task. */
  abort(fault: Fault): void;
  mask(text: string): string;
}

/** A server request that has no answer yet. `state` is `queued` until a legacy client has been sent it. */
interface Input {
  readonly method: string;
  readonly params: Json;
  readonly closed: AbortSignal;
  state: "queued" | "sent";
  readonly settle: (outcome: Outcome) => void;
}

/** docs/architecture.md draws these states. A running task is `input_required` while it has inputs. */
type TaskState = { name: "running"; work: Work } | { name: "ended"; outcome: Outcome; item: Item | undefined };

export const sizeOf = (outcome: Outcome): number => (outcome instanceof Fault ? errorOf(outcome) : outcome).size;

/** A task that a client holds. It belongs to neither era, and `views.ts` shows it to each. */
export class Task {
  readonly id = randomId();
  readonly createdAt: number;
  /** Each is called after a change of the status or its message. */
  readonly watchers = new Set<() => void>();
  #state: TaskState;
  #ending: Report | undefined;
  #isRead = false;
  #updatedAt: number;
  #ttl: number;
  #interval = POLL_MS.usual;
  #message: string | undefined;
  /** The server's latest status message. */
  #reported: string | undefined;
  readonly #since: number;
  readonly #inputs = new Map<string, Input>();
  #inputCount = 0;
  /** The `tasks/result` requests that are open. */
  readonly #waiters = new Set<CallRequest>();
  #stopChecking: CancelTimer | undefined;

  constructor(
    work: Work,
    ttl: number | undefined,
    private readonly clock: Clock,
  ) {
    this.#state = { name: "running", work };
    this.#ttl = ttl ?? KEPT_MS.usual;
    this.#since = clock.now();
    this.createdAt = this.#updatedAt = toEpoch(clock, this.#since);
  }

  /** Set once the task has ended, and then never changes. */
  get outcome(): Outcome | undefined {
    return this.#state.name === "ended" ? this.#state.outcome : undefined;
  }

  /** How the server says that its task has ended. The outcome may still be on its way. */
  get ending(): Report | undefined {
    return this.#ending;
  }

  /** Its client has had the outcome, so the task may give way to another. */
  get isRead(): boolean {
    return this.#isRead;
  }

  get inputs(): ReadonlyMap<string, Pick<Input, "method" | "params">> {
    return this.#inputs;
  }

  get message(): string | undefined {
    return this.#message;
  }

  get updatedAt(): number {
    return this.#updatedAt;
  }

  get ttl(): number {
    return this.#ttl;
  }

  get interval(): number {
    return this.#interval;
  }

  get isAwaited(): boolean {
    return this.#waiters.size > 0;
  }

  /** A client that is still there waits for the outcome. */
  get isHeard(): boolean {
    return [...this.#waiters].some(isListening);
  }

  /** What it keeps in memory: the request while it runs, and then the outcome. */
  get bytes(): number {
    const state = this.#state;
    return state.name === "running" ? state.work.bytes : sizeOf(state.outcome);
  }

  /** How long it is to be kept if it ends now. */
  get keptFor(): number {
    return Math.max(Math.min(this.#ttl, this.#since + MAX_AGE_MS - this.clock.now()), KEPT_MS.least);
  }

  update(report: Report): void {
    if (this.outcome) return;
    const { message, ttl, interval } = report;
    this.#ttl = ttl ?? this.#ttl;
    this.#interval = interval;
    if (hasEnded(report)) this.#ending = { ...structuredClone(report), message: this.#shown(message) };
    else if (message !== this.#reported) this.say((this.#reported = message));
  }

  /** Does nothing while the task runs. */
  markRead(): void {
    if (this.outcome) this.#isRead = true;
  }

  /** Sets the status message. */
  say(message: string | undefined): void {
    if (this.#state.name !== "running") return;
    const masked = this.#shown(message);
    if (masked === this.#message) return;
    this.#message = masked;
    this.#changed();
  }

  refresh(isUrgent = false): Promise<void> | undefined {
    return this.#state.name === "running" ? this.#state.work.refresh(isUrgent) : undefined;
  }

  /** Does nothing once the task has ended. */
  abort(fault: Fault): void {
    if (this.#state.name === "running") this.#state.work.abort(fault);
  }

  /** Holds a server request until it is answered or withdrawn. `via` is a legacy client that can be sent it now. */
  ask(method: string, params: Json, withdrawn: AbortSignal, via?: CallRequest): Promise<Json> {
    return new Promise((resolve, reject) => {
      if (this.outcome || withdrawn.aborted) throw new Fault("cancelled", "the request was withdrawn");
      if (this.#inputs.size === MOST_WAITING)
        throw new Fault("limit_reached", `${MOST_WAITING} requests of this task are already open`);
      const key = `q${++this.#inputCount}`;
      const closed = new AbortController();
      const settle = (outcome: Outcome) => {
        if (!this.#inputs.delete(key)) return;
        closed.abort();
        if (outcome instanceof Fault) reject(outcome);
        else resolve(outcome);
        if (!this.outcome) this.#changed();
      };
      const withdraw = () => settle(new Fault("cancelled", "the request was withdrawn"));
      withdrawn.addEventListener("abort", withdraw, { signal: closed.signal });
      this.#inputs.set(key, { method, params, closed: closed.signal, state: "queued", settle });
      this.#changed();
      this.#deliver([...this.#waiters].findLast(isListening) ?? via);
    });
  }

  /** Takes a modern client's `inputResponses`. Those that nothing waits for are ignored. */
  answer(responses: Json): void {
    for (const [key, result] of responses.entries) if (result.isObject) this.#inputs.get(key)?.settle(result);
  }

  /** Settles a legacy client's `tasks/result` when the task has ended, and sends it the server's requests meanwhile. */
  await(request: CallRequest): void {
    const state = this.#state;
    if (state.name === "ended") {
      const { outcome, item } = state;
      if (isListening(request)) this.markRead();
      return request.settle(outcome instanceof Fault ? outcome : relatedTo(outcome, this.id), item);
    }
    if (this.#waiters.size === MOST_WAITING)
      return request.settle(new Fault("limit_reached", `${MOST_WAITING} requests already wait for this task`));
    if (!this.isAwaited) {
      this.#stopChecking = every(this.clock, WAITERS_MS, () => this.#dropGoneWaiters(state.work));
      state.work.setAwaited(true);
    }
    this.#waiters.add(request);
    this.#deliver(request);
    void this.refresh();
  }

  /** The only place where the state changes. Only the first outcome counts. `item` is the tool that answered. */
  end(given: Outcome, item?: Item): void {
    if (this.outcome) return;
    // A slice would keep all of the server's message in memory.
    const outcome = given instanceof Fault ? given : new Json(detached(given.text));
    this.#state = { name: "ended", outcome, item };
    const { status, message } = this.#ending ?? {};
    if (!(outcome instanceof Fault)) this.#message = message;
    else this.#message = (status !== "completed" && message) || outcome.message.slice(0, LONGEST_MESSAGE);
    this.#stopChecking?.();
    for (const input of this.#inputs.values()) input.settle(new Fault("cancelled", "the task has ended"));
    this.#changed();
    this.watchers.clear();
    for (const request of this.#waiters) this.await(request);
    this.#waiters.clear();
  }

  #shown(message: string | undefined): string | undefined {
    if (!message || this.#state.name !== "running") return undefined;
    return structuredClone(this.#state.work.mask(message).slice(0, LONGEST_MESSAGE));
  }

  #changed(): void {
    this.#updatedAt = Math.max(toEpoch(this.clock, this.clock.now()), this.#updatedAt);
    for (const watcher of this.watchers) watcher();
  }

  /** A request that is lost with its client's connection waits for the next `tasks/result`. */
  #deliver(via: CallRequest | undefined): void {
    for (const input of this.#inputs.values()) {
      if (!via || input.state === "sent") continue;
      input.state = "sent";
      via.ask(input.method, relatedTo(input.params, this.id), input.closed).then(input.settle, (error: unknown) => {
        const fault = Fault.from(error);
        if (fault.code === "cancelled") input.state = "queued";
        else input.settle(fault);
      });
    }
  }

  #dropGoneWaiters(work: Work): void {
    for (const request of this.#waiters) {
      if (isListening(request)) continue;
      this.#waiters.delete(request);
      request.settle(new Fault("cancelled", "the client hung up"));
    }
    if (this.isAwaited) return;
    this.#stopChecking?.();
    work.setAwaited(false);
  }
}

const isListening = ({ abandoned, isUnheard }: CallRequest) => !abandoned && !isUnheard;
