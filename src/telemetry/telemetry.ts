import type { Runtime } from "../config/runtime.js";
import type { Events } from "../mounts/events.js";
import { keepAudit } from "./audit.js";
import type { Gauges, Metrics } from "./metrics.js";

/** Starts the audit log and tracing, if they are asked for; what is off is not loaded. Resolves to what closes them. */
export async function startTelemetry(events: Events, runtime: Runtime): Promise<() => Promise<unknown>> {
  const { auditLog, env } = runtime.settings;
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const traces =
    env.OTEL_SDK_DISABLED !== "true" &&
    (env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || (base && `${base.replace(/\/$/, "")}/v1/traces`));
  const closeAudit = auditLog ? keepAudit(auditLog, events, runtime) : undefined;
  const closeTraces = traces ? (await import("./tracing.js")).traceCalls(traces, events, runtime.log) : undefined;
  return () => Promise.all([closeAudit?.(), closeTraces?.()]);
}

/** Counts from now on. The library is loaded at first need, which keeps it out of the start-up time. */
export function collectMetrics(events: Events, readGauges: () => Gauges): () => Promise<Metrics> {
  let loaded: Metrics | undefined;
  let loading: Promise<Metrics> | undefined;
  const load = () =>
    (loading ??= import("./metrics.js").then(({ createMetrics }) => (loaded = createMetrics(readGauges))));
  events.on("restart", (server) => void load().then((metrics) => metrics.restart(server)));
  events.on("call", (event) => (loaded ? loaded.call(event) : void load().then((metrics) => metrics.call(event))));
  return load;
}
