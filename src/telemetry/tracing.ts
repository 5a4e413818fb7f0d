import {
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Hub } from "../mounts/hub.js";
import { Json } from "../protocol/json/json.js";
import { withMeta } from "../protocol/translation.js";
import { withTimeout } from "../util/async.js";
import { VERSION } from "../util/version.js";

/** Makes a span of each call, as the child of its caller's and the parent of its server's. Returns what flushes them. */
export function traceCalls(hub: Hub, url: string): () => Promise<unknown> {
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": "patchbay" }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url }))],
  });
  const tracer = provider.getTracer("patchbay", VERSION);
  const propagator = new W3CTraceContextPropagator();

  hub.events.on("begin", (call) => {
    const { method, target, params, caller, session } = call;
    const meta = params.get("_meta");
    const carrier = meta?.get("traceparent")
      ? { traceparent: meta.get("traceparent")?.string, tracestate: meta.get("tracestate")?.string }
      : caller.headers;
    const parent = propagator.extract(ROOT_CONTEXT, carrier, defaultTextMapGetter);
    const attributes = {
      "mcp.method.name": method,
      "gen_ai.tool.name": method === "tools/call" ? target.name : undefined,
      "patchbay.server": target.mount.entry.name,
      "patchbay.session": session.id,
    };
    const span = tracer.startSpan(
      target.route ? `${method} ${target.exposed}` : method,
      { kind: SpanKind.SERVER, attributes },
      parent,
    );
    if (!span.isRecording()) return;
    const onward: Record<string, string> = {};
    propagator.inject(trace.setSpan(parent, span), onward, defaultTextMapSetter);
    call.params = withMeta(
      params,
      Object.fromEntries(Object.entries(onward).map(([key, value]) => [key, Json.of(value)])),
    );
    call.ended = (outcome) => {
      if (outcome !== "ok") span.setAttribute("error.type", outcome).setStatus({ code: SpanStatusCode.ERROR });
      span.end();
    };
  });
  return () => withTimeout(provider.shutdown(), 2000).catch(() => {});
}
