import type { Runtime } from "../config/runtime.js";
import type { EndedCall } from "../mounts/calls/ended.js";
import type { Events } from "../mounts/events.js";
import { lazy } from "../util/lazy.js";
import type { MemoryBudget } from "../util/memory-budget.js";
import { inTurns, type Steps } from "../util/turns.js";
import { keepAudit } from "./audit.js";
import { History } from "./history/history.js";
import { createMetrics, type Gauges, type Metrics } from "./metrics.js";
import { errorIn, isFailure, masksOf, type NewRecord, recordOf } from "./record.js";

const loadTracing = lazy(() => import("./tracing.js"));

interface Telemetry {
  history: History;
  close: () => Promise<unknown>;
}

/** Opens the history, and starts the audit log and tracing if they are asked for. */
export async function startTelemetry(events: Events, runtime: Runtime, budget: MemoryBudget): Promise<Telemetry> {
  const { settings, log, clock } = runtime;
  const { auditLog, env } = settings;
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const traces =
    env.OTEL_SDK_DISABLED !== "true" &&
    (env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || (base && `${base.replace(/\/$/, "")}/v1/traces`));
  const audit = auditLog ? keepAudit(auditLog, events, runtime) : undefined;
  const closeTraces = traces ? (await loadTracing()).traceCalls(traces, events, log) : undefined;
  const history = new History(runtime);
  const failed = (error: unknown) => log.error({ err: error }, "a call's record failed unexpectedly");

  function* addWithError(record: NewRecord, ended: EndedCall): Steps {
    const masks = masksOf(ended);
    history.add({ ...record, error: yield* errorIn(ended) }, ended, masks);
  }

  function addToHistory(record: NewRecord, ended: EndedCall): void {
    if (!isFailure(record.outcome)) return history.add(record, ended, masksOf(ended));
    const adding = inTurns(addWithError(record, ended), clock);
    if (!adding) return;
    const share = budget.keep("request", record.requestBytes);
    history.waitFor(adding.catch(failed).finally(() => share.release()));
  }

  if (audit || settings.history)
    events.on("ended", (ended) => {
      try {
        const record = recordOf(ended);
        audit?.add(record, ended);
        if (settings.history) addToHistory(record, ended);
      } catch (error) {
        failed(error);
      }
    });
  return { history, close: () => Promise.all([history.close(), audit?.close(), closeTraces?.()]) };
}

/** Counts from now on, and returns what a scrape calls. */
export function collectMetrics(events: Events, readGauges: () => Gauges): () => Promise<Metrics> {
  const { restart, call, scrape } = createMetrics(readGauges);
  events.on("restart", restart).on("call", call);
  return scrape;
}
