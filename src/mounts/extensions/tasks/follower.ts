import type { Runtime } from "../../../config/runtime.js";
import { editString } from "../../../protocol/content.js";
import { errorOf, PeerError, RpcCode, rpcCodeOf } from "../../../protocol/errors.js";
import { type Edits, Json } from "../../../protocol/json/json.js";
import type { Outcome } from "../../../protocol/messages.js";
import { MODERN_TASKS, relatedTo } from "../../../protocol/tasks.js";
import type { Connection } from "../../../transports/rpc/connection.js";
import type { ClientRequest, UpstreamRequest } from "../../../transports/rpc/request.js";
import { type Deferred, deferred } from "../../../util/async.js";
import type { CancelTimer } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import { POLL_MS } from "./bounds.js";
import { hasEnded, readReport, type Report } from "./report.js";

/** A task outlasts polls that fail for this long, since its work goes on at the server. */
const PATIENCE_MS = 60_000;
const CANCEL_MS = 10_000;
/** A shorter id could be any word or number of a message. */
const SHORTEST_HIDDEN_ID = 8;

/** The call that a server's task belongs to, as its follower sees it. */
export interface FollowerHost {
  readonly connection: Connection;
  /** Gets the task's server requests and notifications, which name no task. */
  readonly client: ClientRequest;
  /** How long one request to the server may take. */
  readonly timeout: number;
  /** The client has a task of its own. Otherwise its call waits. */
  readonly isHeld: boolean;
  reported(report: Report): void;
  finish(outcome: Outcome): void;
}

/** Follows a server's task to its end. This class polls, and a subclass for each era gets the input and the result. */
export abstract class Follower {
  /** Aborts when the task is no longer followed. */
  protected readonly stopped = new AbortController();
  readonly #done = deferred();
  readonly #since: number;
  #report: Report;
  #poll: Deferred | undefined;
  #polledAt = -Infinity;
  #failingSince: number | undefined;
  #cancelTimer: CancelTimer | undefined;

  constructor(
    protected readonly taskId: string,
    created: Json,
    protected readonly host: FollowerHost,
    protected readonly runtime: Runtime,
  ) {
    this.#since = runtime.clock.now();
    this.#report = this.#read(created);
  }

  get report(): Report {
    return this.#report;
  }

  start(): void {
    // A task that has ended, or wants input, says more only in the answer to a poll.
    this.#pollAfter(this.#report.status === "working" ? this.#interval : 0);
  }

  /**
   * Polls for a client that asks, and resolves when the host knows the state, with the outcome if there is one. The next poll
   * of the gateway's own leaves that client time to ask again. Unless `isUrgent`, a poll that has just been made will do.
   */
  async refresh(isUrgent: boolean): Promise<void> {
    if (isUrgent || this.runtime.clock.now() - this.#polledAt >= POLL_MS.least) this.#pollNow(2);
    else this.pollSoon();
    await this.#poll?.promise;
    if (this.isEnding) await this.#done.promise;
  }

  /** Stops following, and cancels the task unless it is known to have ended. */
  stop(hasOutcome: boolean): void {
    this.stopped.abort();
    this.#cancelTimer?.();
    this.#poll?.resolve();
    this.#done.resolve();
    if (hasOutcome || this.isEnding) return;
    const answered = deferred();
    this.host.connection.closeAfter(answered.promise);
    this.request("tasks/cancel", {}, CANCEL_MS, (outcome) => {
      answered.resolve();
      if (outcome instanceof Fault) this.runtime.log.debug({ code: outcome.code }, "a task could not be cancelled");
    });
  }

  /** An outcome without the server's id of the task. A tool's content keeps its bytes. */
  withoutId(outcome: Outcome): Outcome {
    if (!(outcome instanceof Fault)) return relatedTo(outcome, undefined);
    if (!(outcome instanceof PeerError)) return outcome;
    const error = editString(errorOf(outcome), "message", (message) => this.#hideId(message));
    const isId = (value: Json) => value.string === this.taskId;
    const isNamed = (data: Json) => data.isObject && data.entries.some(([, value]) => isId(value));
    return new PeerError(
      error.edit("data", (data) => (isNamed(data) ? data.map((value) => (isId(value) ? undefined : value)) : data)),
    );
  }

  /** The task has ended at the server, although the host may not have its outcome yet. */
  protected get isEnding(): boolean {
    return hasEnded(this.#report);
  }

  /** Acts on the state that the server has sent. `this.report` is that of `task`. */
  protected abstract advance(task: Json): void;

  /** The server does not know the task, or has failed its polls for too long. */
  protected lost(fault: Fault, _isLate: boolean): void {
    this.host.finish(fault);
  }

  protected pollSoon(): void {
    if (!this.#poll) this.#pollAfter(this.#polledAt + POLL_MS.least - this.runtime.clock.now());
  }

  protected take(task: Json): void {
    if (this.stopped.signal.aborted) return;
    const report = this.#read(task);
    // A notification can overtake the answer to a poll.
    if (!hasEnded(this.#report) || hasEnded(report)) this.host.reported((this.#report = report));
    if (report.status === "cancelled")
      this.host.finish(new Fault("cancelled", this.explain("the server cancelled the task")));
    else this.advance(task);
  }

  protected explain(what: string): string {
    return this.#report.message ? `${what}: ${this.#report.message}` : what;
  }

  /** A modern server is told whose request it is. For a legacy one, a request with a caller would count as a call. */
  protected request(method: string, more: Edits, timeout: number, settle: UpstreamRequest["settle"]): void {
    const { connection, client } = this.host;
    const params = Json.object({ taskId: Json.of(this.taskId), ...more });
    const ofClient = connection.era === "modern" && { caller: client, addedCapabilities: MODERN_TASKS };
    connection.start({ method, params, timeout, settle, ...ofClient });
  }

  #hideId(text: string): string {
    return this.taskId.length < SHORTEST_HIDDEN_ID ? text : text.replaceAll(this.taskId, "…");
  }

  #read(task: Json): Report {
    const report = readReport(task, this.host.connection.era === "modern");
    return { ...report, message: report.message && this.#hideId(report.message) };
  }

  /** A waiting call must not time out between two polls. Its polls start fast and double, so that a short task ends soon. */
  get #interval(): number {
    const age = this.host.isHeld ? Infinity : this.runtime.clock.now() - this.#since;
    const steady = Math.max(Math.min(this.#report.interval, this.host.timeout / 2), POLL_MS.least);
    return Math.min(steady, Math.max(age, POLL_MS.first));
  }

  #pollAfter(ms: number): void {
    this.#cancelTimer?.();
    if (!this.stopped.signal.aborted) this.#cancelTimer = this.runtime.clock.after(ms, () => this.#pollNow(1));
  }

  #pollNow(intervalsToNext: number): void {
    if (this.#poll || this.stopped.signal.aborted) return;
    const poll = (this.#poll = deferred());
    this.#cancelTimer?.();
    this.#polledAt = this.runtime.clock.now();
    this.request("tasks/get", {}, this.host.timeout, (outcome) => {
      this.#poll = undefined;
      poll.resolve();
      if (this.stopped.signal.aborted) return;
      if (outcome instanceof Fault) this.#failed(outcome);
      else {
        this.#failingSince = undefined;
        this.take(outcome);
      }
      this.#pollAfter(this.#interval * intervalsToNext);
    });
  }

  #failed(fault: Fault): void {
    const since = (this.#failingSince ??= this.#polledAt);
    const isLate = this.runtime.clock.now() - since >= PATIENCE_MS;
    const isUnknown = rpcCodeOf(fault) === RpcCode.InvalidParams || rpcCodeOf(fault) === RpcCode.MethodNotFound;
    // Passed on, these codes would tell the client that its own call was wrong.
    if (isUnknown) this.lost(new Fault("upstream_failed", "the server no longer knows the task"), isLate);
    else if (isLate || this.host.connection.fault) this.lost(fault, isLate);
  }
}
