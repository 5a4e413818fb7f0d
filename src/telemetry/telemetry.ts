import type { Runtime } from "../config/runtime.js";
import type { Events } from "../mounts/events.js";
import { lazy } from "../util/lazy.js";
import { keepAudit } from "./audit.js";
import { History } from "./history/history.js";
import { createMetrics, type Gauges, type Metrics } from "./metrics.js";
import { recordOf } from "./record.js";

const loadTracing = lazy(() => import("./tracing.js"));

interface Telemetry {
  history: History;
  close: () => Promise<unknown>;
}

/** Opens the history, and starts the audit log and tracing if they are asked for. */
export async function startTelemetry(events: Events, runtime: Runtime): Promise<Telemetry> {
  const { settings, log } = runtime;
  const { auditLog, env } = settings;
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const traces =
    env.OTEL_SDK_DISABLED !== "true" &&
    (env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || (base && `${base.replace(/\/$/, "")}/v1/traces`));
  const audit = auditLog ? keepAudit(auditLog, events, runtime) : undefined;
  const closeTraces = traces ? (await loadTracing()).traceCalls(traces, events, log) : undefined;
  const history = new History(runtime);
  if (audit || settings.history)
    events.on("ended", (ended) => {
      try {
        const record = recordOf(ended);
        if (settings.history) history.add(record, ended);
        audit?.add(record, ended);
      } catch (error) {
        log.error({ err: error }, "a call's record failed unexpectedly");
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
