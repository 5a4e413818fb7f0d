import type { Runtime } from "../../../config/runtime.js";
import { RpcCode, rpcCodeOf } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import type { Outcome } from "../../../protocol/messages.js";
import { MODERN_TASKS, relatedTaskOf, relatedTo } from "../../../protocol/tasks.js";
import type { Connection } from "../../../transports/rpc/connection.js";
import { type PendingRequest, timedOut } from "../../../transports/rpc/pending-request.js";
import type { ClientRequest, SentRequest } from "../../../transports/rpc/request.js";
import { deferred } from "../../../util/async.js";
import type { CancelTimer } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import { lazy } from "../../../util/lazy.js";
import { showAmount } from "../../../util/units.js";
import type { Call } from "../../calls/call.js";
import { MAX_AGE_MS } from "./bounds.js";
import type { Follower, FollowerHost } from "./follower.js";
import { LegacyFollower } from "./legacy-follower.js";
import { ModernFollower } from "./modern-follower.js";
import { RisingProgress } from "./progress.js";
import { hasEnded, type Report } from "./report.js";
import type { Task } from "./task.js";

const loadArguments = lazy(() => import("../../builtin/search/arguments.js"));

/** How long after it was sent a cancelled call stays open at a modern server, in case its answer names a task. */
const CREATION_MS = 1000;

type RunState =
  | { name: "sending"; pending?: PendingRequest }
  /** `task`: the client's handle. Without one the client waits, and the call's time-out applies. */
  | { name: "following"; follower: Follower; task: Task | undefined }
  | { name: "ended" };

/** Sends a call that its server may make a task of, and settles it with the final outcome either way. */
export class Run implements SentRequest, FollowerHost {
  readonly client: ClientRequest;
  #state: RunState = { name: "sending" };
  readonly #ended = new AbortController();
  /** Resolves once no answer to the call itself is expected. */
  readonly #sent = deferred();
  readonly #progress = new RisingProgress();
  /** Tells whether the next report shows progress. */
  #last: Report | undefined;
  #openRequests = 0;
  #cancelTimeout: CancelTimer | undefined;
  #cancelAge: CancelTimer | undefined;

  /** `handOver` is called when the server has made a task, and returns the client's task if it gets one. */
  constructor(
    private readonly call: Call,
    readonly connection: Connection,
    private readonly handOver: (report: Report) => Task | undefined,
    private readonly runtime: Runtime,
  ) {
    const { identity, modern, capabilities, info, level, headers, filter } = call.caller;
    // The call's caller changes when the client gets a task, so each message looks it up anew.
    const notify = (method: string, params: Json) => this.#notify(method, params);
    const ask = (method: string, params: Json, signal: AbortSignal) => this.#ask(method, params, signal);
    this.client = { identity, modern, capabilities, info, level, headers, filter, notify, ask };
  }

  get isOpen(): boolean {
    return this.#state.name !== "ended";
  }

  get timeout(): number {
    return this.call.timeout;
  }

  get isHeld(): boolean {
    return this.#state.name === "following" && this.#state.task !== undefined;
  }

  /** `ttl` is what a legacy server is asked to keep the task for. */
  send(ttl = MAX_AGE_MS): void {
    const { call, connection } = this;
    const state: RunState = (this.#state = { name: "sending" });
    state.pending = connection.start({
      method: call.method,
      params: connection.era === "legacy" ? call.params.with({ task: Json.of({ ttl }) }) : call.params,
      caller: this.client,
      taskMade: connection.era === "legacy" ? this.#sent.promise : undefined,
      addedCapabilities: MODERN_TASKS,
      paramHeaders: call.paramHeaders,
      timeout: call.timeout,
      mayResend: () => this.isOpen && call.mayResend(),
      headersRefused: (fault) => {
        this.#end(true);
        this.#sent.resolve();
        call.headersRefused(fault);
      },
      answeredLate: (result) => this.#answered(result, undefined),
      settle: (outcome) => {
        if (outcome instanceof Fault) this.#refused(outcome);
        else this.#answered(outcome, state.pending?.id);
        this.#sent.resolve();
      },
    });
  }

  refresh(isUrgent: boolean): Promise<void> | undefined {
    return this.#state.name === "following" ? this.#state.follower.refresh(isUrgent) : undefined;
  }

  cancel(reason: string): void {
    const state = this.#state;
    this.#end(false);
    if (state.name === "sending" && state.pending?.isOpen) this.#giveUp(state.pending, reason);
  }

  reported(report: Report): void {
    const last = this.#last;
    this.#last = report;
    if (this.#state.name !== "following") return;
    if (this.#state.task) return this.#state.task.update(report);
    if (!hasEnded(report) && report.message && report.message !== last?.message)
      this.call.caller.notify("notifications/progress", this.#progress.ofStatus(this.#masked(report.message)));
    if (
      !last ||
      report.status !== last.status ||
      report.message !== last.message ||
      report.updatedAt !== last.updatedAt
    )
      this.#restartTimeout();
  }

  finish(outcome: Outcome): void {
    const state = this.#state;
    if (state.name === "ended") return;
    this.#end(!(outcome instanceof Fault));
    this.call.settle(state.name === "following" ? state.follower.withoutId(outcome) : outcome);
  }

  /** The server may have made its task already, and only its answer names the task to cancel. */
  #giveUp(pending: PendingRequest, reason: string): void {
    const { connection, runtime } = this;
    connection.closeAfter(this.#sent.promise);
    // The legacy form forbids `notifications/cancelled` for a request that asks for a task.
    if (connection.era === "legacy") return;
    const cancel = () => {
      pending.cancel(reason);
      this.#sent.resolve();
    };
    // A cancelled request gets no answer, although its handler may have made the task.
    const wait = pending.sentAt + CREATION_MS - runtime.clock.now();
    if (wait > 0) runtime.clock.after(wait, cancel);
    else cancel();
  }

  /**
   * Asked for a task, a server on SDK 1.x hides its error for bad arguments behind one about the task. A client that asked for
   * no task gets the tool error of a plain call, with what the tool's schema says is wrong.
   */
  #refused(fault: Fault): void {
    const { caller, target, params } = this.call;
    const item = target.route?.item;
    if (!item || caller.isTask || this.connection.era === "modern" || rpcCodeOf(fault) !== RpcCode.InvalidParams)
      return this.finish(fault);
    void loadArguments()
      .then(({ problemsWith }) => problemsWith(item, params.get("arguments") ?? Json.EMPTY))
      .catch(() => [])
      .then((problems) => {
        const text = `Invalid arguments for ${target.exposed}: ${problems.join("; ")}`;
        return this.finish(problems.length ? Json.of({ content: [{ type: "text", text }], isError: true }) : fault);
      });
  }

  #answered(result: Json, progressToken: number | undefined): void {
    const isModern = this.connection.era === "modern";
    const created = isModern ? result : result.get("task");
    const taskId = created?.get("taskId")?.string;
    const isTask = isModern ? result.get("resultType")?.string === "task" : taskId !== undefined;
    if (!isTask || !created) return this.finish(result);
    if (taskId === undefined) return this.finish(new Fault("upstream_failed", "the server's task has no taskId"));
    const follower = new (isModern ? ModernFollower : LegacyFollower)(taskId, created, this, this.runtime);
    if (follower instanceof LegacyFollower) follower.progressToken = progressToken;
    if (!this.isOpen) return follower.stop(false);
    const state: RunState = (this.#state = { name: "following", follower, task: undefined });
    const tooOld = `the task did not end within ${showAmount(MAX_AGE_MS, "duration")}`;
    this.#cancelAge = this.runtime.clock.after(MAX_AGE_MS, () => this.finish(new Fault("timeout", tooOld)));
    state.task = this.handOver(follower.report);
    if (!this.isOpen) return;
    this.reported(follower.report);
    follower.start();
  }

  #end(hasOutcome: boolean): void {
    const state = this.#state;
    this.#state = { name: "ended" };
    this.#cancelTimeout?.();
    this.#cancelAge?.();
    if (state.name === "following") state.follower.stop(hasOutcome);
    this.#ended.abort();
  }

  #masked(text: string): string {
    return this.call.target.mount.entry.mask.text(text);
  }

  #notify(method: string, given: Json): void {
    if (!this.isOpen) return;
    const params = relatedTo(given, undefined);
    if (method !== "notifications/progress") return this.call.caller.notify(method, params);
    this.#restartTimeout();
    this.call.caller.notify(method, this.#progress.ofServer(params));
  }

  /** No client sees the server's id of a task, and the server gets its own back with the answer. */
  async #ask(method: string, params: Json, withdrawn: AbortSignal): Promise<Json> {
    if (!this.isOpen) throw new Fault("cancelled", "the call that caused this request has ended");
    this.#openRequests++;
    this.#restartTimeout();
    try {
      const signal = AbortSignal.any([withdrawn, this.#ended.signal]);
      const answer = await this.call.caller.ask(method, relatedTo(params, undefined), signal);
      return relatedTo(answer, relatedTaskOf(params));
    } finally {
      this.#openRequests--;
      this.#restartTimeout();
    }
  }

  /** As for any call, at least `--call-timeout` applies while a person may be answering. */
  #restartTimeout(): void {
    const { clock, settings } = this.runtime;
    const limit = this.#openRequests ? Math.max(this.timeout, settings.callTimeout) : this.timeout;
    this.#cancelTimeout?.();
    if (this.#state.name === "following" && !this.#state.task && limit !== Infinity)
      this.#cancelTimeout = clock.after(limit, () => this.finish(timedOut("the task", limit)));
  }
}
