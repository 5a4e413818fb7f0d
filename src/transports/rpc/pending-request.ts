import { setTimeout as sleep } from "node:timers/promises";
import { QUESTIONS, refusal, relayed } from "../../protocol/capabilities.js";
import { errorData, recode, rpcCodeOf } from "../../protocol/errors.js";
import { Json } from "../../protocol/json/json.js";
import { LEVELS } from "../../protocol/log-levels.js";
import { type Outcome, request } from "../../protocol/messages.js";
import { META } from "../../protocol/meta-keys.js";
import { requestHeaders, unknownHeaders } from "../../protocol/param-headers.js";
import { isInterim, unstamp, withMeta } from "../../protocol/translation.js";
import { GATEWAY, MODERN } from "../../protocol/versions.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { showAmount } from "../../util/units.js";
import type { Connection } from "./connection.js";
import type { Caller, Job } from "./request.js";

const VERSION = Json.of(MODERN);
/** A legacy server may go on with a cancelled call, and what it says meanwhile may still be that call's. */
const AFTERMATH_MS = 60_000;
const MAX_ROUNDS = 32;
const IDLE_ROUND_MS = 250;

/** One job's life on a connection: its translation, progress, time-out, questions and cancellation. */
export class Exchange {
  /** The id of the current round's request, which is also its progress token. */
  id = 0;
  over = false;
  due = Infinity;
  private questions?: AbortController;
  private asking = 0;
  private rounds = 0;
  private lastProgress = -Infinity;
  /** Added to this round's progress so that it rises across rounds; unknown until its first notice. */
  private shift: number | undefined = 0;

  constructor(
    private readonly connection: Connection,
    readonly job: Job,
    private readonly modern: boolean,
  ) {}

  send(params = this.job.params): void {
    const { connection, job, modern } = this;
    const { caller, method } = job;
    if (connection.fault) return this.finish(connection.fault);
    const id = (this.id = connection.exchanges.add(this));
    const meta = params.get("_meta");
    const progressToken = meta?.get("progressToken") && new Json(String(id));
    let headers;
    if (modern) {
      params = withMeta(params, {
        progressToken,
        [META.version]: VERSION,
        [META.capabilities]: caller ? relayed(caller.capabilities) : connection.host.offer,
        [META.client]: caller ? caller.info : GATEWAY,
        [META.level]: caller?.level === undefined ? undefined : Json.of(LEVELS[caller.level]),
      });
      if (connection.transport.abort) {
        headers = {
          ...unknownHeaders(caller?.modern ? caller.headers : {}, job.mirrors),
          ...requestHeaders(method, params, job.mirrors),
        };
      }
    } else if (meta) {
      params = params.with({ _meta: legacyMeta(meta, progressToken) });
      if (params.get("inputResponses")) params = params.with({ inputResponses: undefined });
    }
    void connection.transport.send({ text: request(id, method, params), method, id, headers });
    this.arm();
  }

  answered(outcome: Outcome): void {
    if (this.over) return;
    const { caller, method } = this.job;
    if (outcome instanceof Fault) return this.finish(this.modern && caller ? forCaller(outcome, caller) : outcome);
    if (!this.modern || !caller || caller.modern) return this.finish(outcome);
    if (!isInterim(outcome)) return this.finish(unstamp(outcome, method));
    this.nextRound(outcome, caller).catch((error: unknown) => this.fail(Fault.from(error)));
  }

  progress(params: Json): void {
    if (this.over) return;
    this.arm();
    const progress = params.get("progress")?.number ?? 0;
    const shift = (this.shift ??= progress > this.lastProgress ? 0 : this.lastProgress - progress + 1);
    this.lastProgress = progress + shift;
    const raise = (value: Json) => (value.number === undefined ? value : Json.of(value.number + shift));
    this.job.caller?.notify(
      "notifications/progress",
      shift ? params.edit("progress", raise).edit("total", raise) : params,
    );
  }

  /** Puts a question to the caller. A person may be answering, so the job's own, shorter time-out rests meanwhile. `loose`: it may be another call's of the same client, and outlives this one. */
  async ask(caller: Caller, method: string, params: Json, withdrawn?: AbortSignal, loose = false): Promise<Json> {
    if (this.over) throw new Fault("cancelled", "the call that caused this request was cancelled");
    const { signal } = (this.questions ??= new AbortController());
    this.asking++;
    this.arm();
    try {
      return await caller.ask(
        method,
        params,
        withdrawn ? AbortSignal.any(loose ? [withdrawn] : [signal, withdrawn]) : signal,
      );
    } finally {
      this.asking--;
      this.arm();
    }
  }

  /** Tells the server to stop. The job is not settled. */
  cancel(reason: string): void {
    if (this.over) return;
    const { connection, id } = this;
    this.over = true;
    this.questions?.abort();
    if (!connection.awaits(id)) return;
    if (this.modern && connection.transport.abort) return connection.forget(id);
    void connection.notify("notifications/cancelled", Json.of({ requestId: id, reason }));
    if (this.job.caller) connection.exchanges.schedule(this, AFTERMATH_MS);
    else connection.forget(id);
  }

  expire(): void {
    if (this.over) return this.connection.forget(this.id);
    const reason = `no reply or progress for ${showAmount(this.limit, "duration")} (the entry's "timeout", or --call-timeout)`;
    this.fail(new Fault("timeout", `${this.job.method} timed out: ${reason}`));
  }

  fail(fault: Fault): void {
    if (this.over) return;
    this.cancel(fault.message);
    this.job.settle(fault);
  }

  private finish(outcome: Outcome): void {
    this.over = true;
    this.job.settle(outcome);
  }

  private get limit(): number {
    return this.asking ? Math.max(this.job.timeout, this.connection.services.settings.callTimeout) : this.job.timeout;
  }

  private arm(): void {
    if (!this.over) this.connection.exchanges.schedule(this, this.limit);
  }

  /** A legacy client cannot retry, so the server's questions go to it as requests, and the gateway retries. */
  private async nextRound(interim: Json, caller: Caller): Promise<void> {
    if (++this.rounds > MAX_ROUNDS)
      throw new Fault("upstream_failed", `the server still wants input after ${MAX_ROUNDS} rounds`);
    // Between rounds it has no request out, but must still expire, and be settled if the connection ends.
    const { exchanges } = this.connection;
    const waiting = (this.id = exchanges.add(this));
    const requests = interim.get("inputRequests")?.entries ?? [];
    const answers = await Promise.all(requests.map(([, question]) => this.relay(caller, question))).finally(() =>
      exchanges.take(waiting),
    );
    if (!requests.length) await sleep(IDLE_ROUND_MS);
    if (this.over) return;
    const responses = Object.fromEntries(requests.map(([key], index) => [key, answers[index]]));
    const inputResponses = requests.length ? Json.object(responses) : undefined;
    this.shift = undefined;
    this.send(this.job.params.with({ inputResponses, requestState: interim.get("requestState") }));
  }

  private async relay(caller: Caller, question: Json): Promise<Json> {
    const method = question.get("method")?.string ?? "";
    const params = question.get("params") ?? Json.EMPTY;
    if (!QUESTIONS.has(method))
      throw new Fault("upstream_failed", `the server asked for unknown input: ${question.excerpt}`);
    const refused = refusal(caller.capabilities, method, params);
    if (refused) throw new Fault("upstream_failed", refused.message);
    const byUrl = params.get("mode")?.string === "url";
    return this.ask(caller, method, byUrl ? params.with({ elicitationId: Json.of(randomId(8)) }) : params);
  }
}

function legacyMeta(meta: Json, progressToken: Json | undefined): Json | undefined {
  const rest = meta.map((value, key) => {
    if (key === "progressToken") return progressToken;
    return key === META.version || key === META.capabilities || key === META.client || key === META.level
      ? undefined
      : value;
  });
  return rest !== meta && rest.text === "{}" ? undefined : rest;
}

/** Some errors of a modern server describe the gateway's hop, or mean nothing to a legacy client. */
function forCaller(fault: Fault, caller: Caller): Fault {
  const code = rpcCodeOf(fault);
  if (code === -32020 || code === -32022) {
    return new Fault("upstream_failed", `the server refused the gateway's request: ${fault.message}`, {
      data: { upstreamCode: code },
    });
  }
  if (code !== -32021 || caller.modern) return fault;
  const needed = errorData(fault, "requiredCapabilities")?.excerpt ?? "";
  return recode(
    fault,
    -32603,
    `the server needs a capability that this client did not declare ${needed}: ${fault.message}`,
  );
}
