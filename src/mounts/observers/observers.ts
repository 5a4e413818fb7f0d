import type { Hub } from "../hub.js";
import { keepAudit } from "./audit.js";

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
