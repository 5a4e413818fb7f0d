import type { ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import type { Runtime } from "../config/runtime.js";
import type { Call, CallEvent } from "../mounts/calls/call.js";
import type { Mounts } from "../mounts/mounts.js";
import { guarded, type GuardOptions } from "../mounts/reconcile/guard.js";
import { cutCallOf } from "../mounts/sessions/mount-set.js";
import type { DaemonControl, Stopped } from "../routes/daemon.js";
import { deferred, withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import type { Handover } from "./handover.js";
import type { Succession, Successor } from "./succession.js";

interface Parts {
  mounts: Mounts;
  processes: { count: number };
  handover: Handover;
  runtime: Runtime;
}

/** How long the answer to a stop or a restart may take to leave. */
const ANSWER_MS = 1000;

/** How a gateway ends: by a stop, or by a restart that hands it to a successor. It reports what the end has cut. */
export class Lifecycle implements DaemonControl {
  #state: "serving" | "handing over" | "closing" = "serving";
  readonly #ending = deferred();
  readonly #mountsClosed = deferred();
  readonly #report: Stopped = { pid: process.pid, cut: [], sessions: 0, processes: 0 };
  readonly #responses: ServerResponse[] = [];

  constructor(
    private readonly parts: Parts,
    private readonly succession: Partial<Succession>,
  ) {}

  get restartError(): string | undefined {
    return this.#state === "serving" ? this.succession.restartError : undefined;
  }

  /** Resolves when the gateway should close. */
  get ending(): Promise<void> {
    return this.#ending.promise;
  }

  end(): void {
    this.#state = "closing";
    this.#ending.resolve();
  }

  async stop(response: ServerResponse): Promise<Stopped> {
    this.#checkServing();
    this.end();
    return this.#reportTo(response);
  }

  /** Until the guard lets it through, nothing changes and the daemon serves as ever. */
  async restart(guard: GuardOptions, response: ServerResponse): Promise<Stopped> {
    const { mounts, runtime } = this.parts;
    const { prepareSuccessor } = this.succession;
    if (!prepareSuccessor)
      throw new Fault("method_not_allowed", "this gateway is a part of another program; restart that program");
    const everyone = () => {
      this.#checkServing();
      return mounts.active;
    };
    // A refusal that is certain needs no new process.
    if (!guard.wait) await guarded(runtime.clock, everyone, guard, () => {});
    const successor = await prepareSuccessor();
    const dismiss = () => successor.dismiss();
    response.once("close", dismiss);
    try {
      await guarded(runtime.clock, everyone, guard, () => {
        if (guard.abandoned?.()) throw new Fault("cancelled", "the request was given up");
        response.off("close", dismiss);
        void this.#handOver(successor).finally(() => this.end());
      });
    } catch (error) {
      dismiss();
      throw error;
    }
    return this.#reportTo(response);
  }

  /** Lets calls finish and stops the servers. Resolves once whoever asked for that has been told what was cut. */
  async closeMounts(): Promise<void> {
    const { mounts, processes, runtime } = this.parts;
    this.#report.sessions = mounts.active.filter(({ session }) => session).length;
    this.#report.processes = processes.count;
    // A call that its client cancels meanwhile is not cut. Its session goes on.
    mounts.events.on("call", (event, call) =>
      queueMicrotask(() => {
        if (event.outcome === "cancelled" && (call.set.session?.state ?? "ended") === "ended")
          this.#noteCut(event, call);
      }),
    );
    try {
      await mounts.close();
    } finally {
      for (const call of this.#report.cut) runtime.log.warn(call, "a call was cut");
      this.#mountsClosed.resolve();
      await withTimeout(Promise.allSettled(this.#responses.map((response) => finished(response))), ANSWER_MS);
    }
  }

  async #handOver(successor: Successor): Promise<void> {
    const { mounts, handover, runtime } = this.parts;
    this.#state = "handing over";
    runtime.log.info("restarting");
    // What is left waits for a user's answer, or was overruled by `force`.
    const noteCut = (event: CallEvent, call: Call) => this.#noteCut(event, call);
    mounts.events.on("call", noteCut);
    for (const set of mounts.active) set.cancelCalls("the gateway was restarted");
    mounts.events.off("call", noteCut);
    const listener = handover.listenerFor(successor);
    const sent = successor.appoint(listener);
    await (listener ? handover.passOn(listener, sent) : sent);
  }

  #noteCut({ sessionId, ms }: CallEvent, call: Call): void {
    this.#report.cut.push(cutCallOf(call, sessionId, ms));
  }

  async #reportTo(response: ServerResponse): Promise<Stopped> {
    this.#responses.push(response);
    await this.#mountsClosed.promise;
    return this.#report;
  }

  #checkServing(): void {
    if (this.#state === "serving") return;
    throw new Fault(
      "unavailable",
      `the daemon is ${this.#state === "closing" ? "shutting down" : "restarting"}; try again shortly`,
    );
  }
}
