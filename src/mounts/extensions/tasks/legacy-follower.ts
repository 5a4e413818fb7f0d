import { PeerError, RpcCode, rpcCodeOf } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import { type Outcome, requestIdOf } from "../../../protocol/messages.js";
import { isTaskNotification, relatedTaskOf } from "../../../protocol/tasks.js";
import type { ClientRequest, SentRequest } from "../../../transports/rpc/request.js";
import { Fault } from "../../../util/fault.js";
import { Follower } from "./follower.js";
import { hasEnded } from "./report.js";

/**
 * Follows a task of 2025-11-25. It keeps `tasks/result` open from the start, since that request brings the server's own
 * requests as well as the result.
 */
export class LegacyFollower extends Follower {
  /** That of the request which made the task. It stays valid for as long as the task runs. */
  progressToken: number | undefined;
  #result: SentRequest | undefined;
  /** How the latest `tasks/result` failed. The next poll shows whether that was the task's own error. */
  #failure: Fault | undefined;

  override start(): void {
    super.start();
    this.#awaitResult();
  }

  override stop(hasOutcome: boolean): void {
    super.stop(hasOutcome);
    this.#result?.cancel("the task has ended");
  }

  protected advance(): void {
    if (this.#result?.isOpen) return;
    const { status } = this.report;
    if (this.#failure instanceof PeerError && status === "failed") this.host.finish(this.#failure);
    // A server that refuses to wait for a task is asked again when there is something to fetch.
    else if (!(this.#failure instanceof PeerError) || status !== "working") this.#awaitResult();
  }

  /** A server may forget a task as it sends the result, which is then still on its way. */
  protected override lost(fault: Fault, isLate: boolean): void {
    const own = this.#failure && rpcCodeOf(this.#failure) !== RpcCode.InvalidParams ? this.#failure : undefined;
    if (isLate || !this.#result?.isOpen) this.host.finish(own ?? fault);
  }

  #awaitResult(): void {
    const { connection, client } = this.host;
    const hadEnded = hasEnded(this.report);
    const caller: ClientRequest = {
      ...client,
      notify: (method, params) => (isTaskNotification(method) ? this.take(params) : client.notify(method, params)),
    };
    this.#result = connection.start({
      method: "tasks/result",
      params: Json.of({ taskId: this.taskId }),
      caller,
      timeout: Infinity,
      claims: (method, params) => this.#isOwn(method, params),
      settle: (outcome) => this.#answered(outcome, hadEnded),
    });
  }

  #isOwn(method: string, params: Json): boolean {
    if (isTaskNotification(method)) return params.get("taskId")?.string === this.taskId;
    if (method === "notifications/progress") return requestIdOf(params.get("progressToken")) === this.progressToken;
    return relatedTaskOf(params) === this.taskId;
  }

  #answered(outcome: Outcome, hadEnded: boolean): void {
    if (!(outcome instanceof Fault)) return this.host.finish(outcome);
    if (hadEnded || this.host.connection.fault) return this.host.finish(outcome);
    if (!this.#failure) this.pollSoon();
    this.#failure = outcome;
  }
}
