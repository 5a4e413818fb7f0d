import { PeerError, recode, RpcCode, rpcCodeOf } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import { type Outcome, requestIdOf } from "../../../protocol/messages.js";
import { isTaskNotification, relatedTaskOf } from "../../../protocol/tasks.js";
import type { ClientRequest, SentRequest } from "../../../transports/rpc/request.js";
import { Fault } from "../../../util/fault.js";
import { REFRESH_MS } from "./bounds.js";
import { Follower } from "./follower.js";
import { hasEnded } from "./report.js";

/**
 * Follows a task of 2025-11-25. It keeps `tasks/result` open from the start, since that request brings the server's own
 * requests as well as the result.
 */
export class LegacyFollower extends Follower {
  /** That of the request which made the task. It stays valid for as long as the task runs. */
  progressToken: number | undefined;
  /** The `tasks/result` that was sent while the task ran, and the one that was sent once it had ended. */
  readonly #requests: { early?: SentRequest; late?: SentRequest } = {};
  /** How the latest `tasks/result` failed. The next poll shows whether that was the task's own error. */
  #failure: Fault | undefined;
  /** Set while the result waits for the task's last status. */
  #result: Json | undefined;

  override start(): void {
    super.start();
    this.#awaitResult();
  }

  override stop(hasOutcome: boolean): void {
    super.stop(hasOutcome);
    for (const request of Object.values(this.#requests)) request.cancel("the task has ended");
  }

  protected override get isEnding(): boolean {
    return super.isEnding || this.#result !== undefined;
  }

  protected advance(): void {
    if (this.#result) return;
    const { status } = this.report;
    const { early, late } = this.#requests;
    const isRefused = this.#failure instanceof PeerError;
    if (this.#failure && isRefused && status === "failed" && !early?.isOpen) this.#finish(this.#failure);
    // A server may look at its task only once in each interval while a request waits, but it answers a new one at once.
    else if (hasEnded(this.report)) {
      if (!late) this.#awaitResult();
    }
    // A server that refuses to wait for a task is asked again when there is something to fetch.
    else if (!early?.isOpen && (!isRefused || status !== "working")) this.#awaitResult();
  }

  /** A server may forget a task as it sends the result, which is then still on its way. */
  protected override lost(fault: Fault, isLate: boolean): void {
    const own = this.#failure && rpcCodeOf(this.#failure) !== RpcCode.InvalidParams ? this.#failure : undefined;
    if (isLate || !(this.#result ?? this.#isFetching)) this.#finish(this.#result ?? own ?? fault);
  }

  get #isFetching(): boolean {
    return Object.values(this.#requests).some(({ isOpen }) => isOpen);
  }

  #awaitResult(): void {
    const { connection, client } = this.host;
    const caller: ClientRequest = {
      ...client,
      notify: (method, params) => (isTaskNotification(method) ? this.take(params) : client.notify(method, params)),
    };
    const isOver = () => this.stopped.signal.aborted && this.isEnding;
    this.#requests[hasEnded(this.report) ? "late" : "early"] = connection.start({
      method: "tasks/result",
      params: Json.of({ taskId: this.taskId }),
      // A cancelled request with a caller is remembered, and keeps a shared server's requests from reaching other clients.
      get caller() {
        return isOver() ? undefined : caller;
      },
      timeout: Infinity,
      claims: (method, params) => this.#isOwn(method, params),
      settle: (outcome) => (outcome instanceof Fault ? this.#refused(outcome) : this.#fetched(outcome)),
    });
  }

  #isOwn(method: string, params: Json): boolean {
    if (isTaskNotification(method)) return params.get("taskId")?.string === this.taskId;
    if (method === "notifications/progress") return requestIdOf(params.get("progressToken")) === this.progressToken;
    return relatedTaskOf(params) === this.taskId;
  }

  /** A result does not say with which status and message its task has ended. A call that waits needs only its content. */
  #fetched(result: Json): void {
    if (hasEnded(this.report) || (!this.host.isHeld && result.get("content"))) return this.#finish(result);
    this.#result = result;
    this.request("tasks/get", {}, REFRESH_MS, (task) => {
      if (!(task instanceof Fault)) this.take(task);
      this.#finish(result);
    });
  }

  #refused(fault: Fault): void {
    if (this.host.connection.fault) return this.#finish(this.#result ?? fault);
    const { late, early } = this.#requests;
    // The server may have forgotten the task as it answered the other request, or may serve only one at a time.
    const isOwn =
      fault instanceof PeerError && this.report.status === "failed" && rpcCodeOf(fault) !== RpcCode.InvalidParams;
    const mayCome = late?.isOpen || (early?.isOpen && !isOwn);
    if (this.#result ?? mayCome) return;
    if (late) return this.#finish(fault);
    if (!this.#failure) this.pollSoon();
    this.#failure = fault;
  }

  /** A task can fail with nothing but a status message. `tasks/result` then gives an empty result, or a general error. */
  #finish(outcome: Outcome): void {
    const { host } = this;
    const { status, message } = this.report;
    if (status !== "failed") return host.finish(outcome);
    if (!(outcome instanceof Fault))
      return host.finish(
        outcome.get("content") ? outcome : new Fault("upstream_error", this.explain("the task failed")),
      );
    const code = rpcCodeOf(outcome);
    const isGeneral = code === RpcCode.InternalError || code === RpcCode.InvalidParams;
    const addsReason = message && outcome instanceof PeerError && isGeneral && message !== outcome.message;
    host.finish(addsReason ? recode(outcome, code, `${message} (${outcome.message})`) : outcome);
  }
}
