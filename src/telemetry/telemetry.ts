import type { Hub } from "../mounts/hub.js";
import { keepAudit } from "./audit.js";
import type { Metrics } from "./metrics.js";

/** Starts the audit log and tracing, if they are asked for; what is off is not loaded. Resolves to what closes them. */
export async function observe(hub: Hub): Promise<() => Promise<unknown>> {
  const { auditLog, env } = hub.settings;
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const traces =
    env.OTEL_SDK_DISABLED !== "true" &&
    (env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || (base && `${base.replace(/\/$/, "")}/v1/traces`));
  const closeAudit = auditLog ? keepAudit(hub, auditLog) : undefined;
  const closeTraces = traces ? (await import("./tracing.js")).traceCalls(hub, traces) : undefined;
  return () => Promise.all([closeAudit?.(), closeTraces?.()]);
}

/** Counts from now on. The library is loaded when there is first something to count or to read, to spare the start. */
export function collectMetrics(hub: Hub): () => Promise<Metrics> {
  let loaded: Metrics | undefined;
  let loading: Promise<Metrics> | undefined;
  const load = () => (loading ??= import("./metrics.js").then(({ createMetrics }) => (loaded = createMetrics(hub))));
  hub.events.on("restart", (server) => void load().then((metrics) => metrics.restart(server)));
  hub.events.on("call", (event) => (loaded ? loaded.call(event) : void load().then((metrics) => metrics.call(event))));
  return load;
}
