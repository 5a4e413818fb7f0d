import type { Runtime } from "../config/runtime.js";
import type { EndedCall } from "../mounts/calls/ended.js";
import type { Events } from "../mounts/events.js";
import { lazy } from "../util/lazy.js";
import type { MemoryBudget } from "../util/memory-budget.js";
import { inTurns, type Steps } from "../util/turns.js";
import { keepAudit } from "./audit.js";
import { History } from "./history/history.js";
import { createMetrics, type Gauges, type Metrics } from "./metrics.js";
import { masksOf, recordOf } from "./record.js";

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
  const unfinished = new Set<Promise<void>>();

  function* keepRecord(ended: EndedCall): Steps {
    try {
      const masks = masksOf(ended);
      const record = yield* recordOf(ended);
      if (settings.history) history.add(record, ended, masks);
      audit?.add(record, ended, masks);
    } catch (error) {
      log.error({ err: error }, "a call's record failed unexpectedly");
    }
  }

  if (audit || settings.history)
    events.on("ended", (ended) => {
      const keeping = inTurns(keepRecord(ended), clock);
      if (!keeping) return;
      const share = budget.keep("request", ended.asked.params.size);
      unfinished.add(keeping);
      void keeping.then(() => {
        unfinished.delete(keeping);
        share.release();
      });
    });
  async function close(): Promise<unknown> {
    await Promise.all(unfinished);
    return Promise.all([history.close(), audit?.close(), closeTraces?.()]);
  }
  return { history, close };
}

/** Counts from now on, and returns what a scrape calls. */
export function collectMetrics(events: Events, readGauges: () => Gauges): () => Promise<Metrics> {
  const { restart, call, scrape } = createMetrics(readGauges);
  events.on("restart", restart).on("call", call);
  return scrape;
}
