import {
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import type { Call } from "../mounts/calls/call.js";
import type { Events } from "../mounts/events.js";
import { NO_SESSION } from "../mounts/sessions/mount-set.js";
import { Json } from "../protocol/json/json.js";
import { withTimeout } from "../util/async.js";
import { logFailure } from "../util/log.js";
import { VERSION } from "../util/version.js";

/** Makes a span of each call, as the child of its caller's and the parent of its server's. Returns what flushes them. */
export function traceCalls(url: string, events: Events, log: Logger): () => Promise<unknown> {
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": "patchbay" }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url }))],
  });
  const tracer = provider.getTracer("patchbay", VERSION);
  const propagator = new W3CTraceContextPropagator();

  const spans = new WeakMap<Call, Span>();
  events.on("begin", (call) => {
    const { method, target, params, caller, set } = call;
    const meta = params.get("_meta");
    const viaRequest = meta?.get("traceparent")
      ? { traceparent: meta.get("traceparent")?.string, tracestate: meta.get("tracestate")?.string }
      : caller.headers;
    const parent = propagator.extract(ROOT_CONTEXT, viaRequest, defaultTextMapGetter);
    const attributes = {
      "mcp.method.name": method,
      "gen_ai.tool.name": method === "tools/call" ? target.name : undefined,
      "patchbay.server": target.mount.entry.name,
      "patchbay.session": set.sessionId ?? NO_SESSION,
    };
    const span = tracer.startSpan(
      target.route ? `${method} ${target.exposed}` : method,
      { kind: SpanKind.SERVER, attributes },
      parent,
    );
    if (!span.isRecording()) return;
    const onward: Record<string, string> = {};
    propagator.inject(trace.setSpan(parent, span), onward, defaultTextMapSetter);
    call.addMeta(Object.fromEntries(Object.entries(onward).map(([key, value]) => [key, Json.of(value)])));
    spans.set(call, span);
  });
  events.on("call", ({ outcome }, call) => {
    const span = spans.get(call);
    if (outcome !== "ok") span?.setAttribute("error.type", outcome).setStatus({ code: SpanStatusCode.ERROR });
    span?.end();
  });
  return () => withTimeout(provider.shutdown(), 2000).catch(logFailure(log, "spans were not exported"));
}
