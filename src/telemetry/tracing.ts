import {
  type Attributes,
  defaultTextMapGetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type TextMapSetter,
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
import { rpcCodeOf } from "../protocol/errors.js";
import { type Edits, Json } from "../protocol/json/json.js";
import { withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { logFailure } from "../util/log.js";
import { VERSION } from "../util/version.js";

/** Clients and servers choose some of the values, and a span waits in memory until it is exported. */
const LONGEST_VALUE = 1024;

const AS_JSON: TextMapSetter<Edits> = { set: (members, key, value) => void (members[key] = Json.of(value)) };

/** What OpenTelemetry's conventions for MCP ask of a server span, and where the gateway sent the call. */
function attributesOf({ method, target, caller, set }: Call): Attributes {
  const { route, exposed, name, mount } = target;
  const isTool = method === "tools/call";
  return {
    "mcp.method.name": method,
    "mcp.protocol.version": caller.headers["mcp-protocol-version"],
    "mcp.session.id": caller.modern ? undefined : caller.headers["mcp-session-id"],
    "mcp.resource.uri": method.startsWith("resources/") ? mount.entry.mask.text(exposed) : undefined,
    "jsonrpc.request.id": caller.id?.string ?? caller.id?.text,
    "gen_ai.operation.name": isTool ? "execute_tool" : undefined,
    "gen_ai.tool.name": isTool ? exposed : undefined,
    "gen_ai.prompt.name": route && !isTool ? exposed : undefined,
    "network.transport": "tcp",
    "network.protocol.name": "http",
    "patchbay.server": mount.entry.name,
    "patchbay.name": route && name,
    "patchbay.session": set.sessionId ?? NO_SESSION,
  };
}

/** Makes a span of each call, as the child of its caller's and the parent of its server's. Returns what flushes them. */
export function traceCalls(url: string, events: Events, log: Logger): () => Promise<unknown> {
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": "patchbay" }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    spanLimits: { attributeValueLengthLimit: LONGEST_VALUE },
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url }))],
  });
  const tracer = provider.getTracer("patchbay", VERSION);
  const propagator = new W3CTraceContextPropagator();

  const spans = new WeakMap<Call, Span>();
  const contextIn = (carrier: object) => propagator.extract(ROOT_CONTEXT, carrier, defaultTextMapGetter);
  events.on("begin", (call) => {
    const { method, target, params, caller } = call;
    const meta = params.get("_meta");
    const ofHttp = caller.headers.traceparent ? contextIn(caller.headers) : ROOT_CONTEXT;
    const parent = meta?.get("traceparent")
      ? contextIn({ traceparent: meta.get("traceparent")?.string, tracestate: meta.get("tracestate")?.string })
      : ofHttp;
    const linked = parent === ofHttp ? undefined : trace.getSpanContext(ofHttp);
    const span = tracer.startSpan(
      target.route ? `${method} ${target.exposed}` : method,
      { kind: SpanKind.SERVER, links: linked && [{ context: linked }] },
      parent,
    );
    if (!span.isRecording()) return;
    // Attributes that are given at a span's start are copied and checked three times.
    span.setAttributes(attributesOf(call));
    const onward: Edits = {};
    propagator.inject(trace.setSpan(parent, span), onward, AS_JSON);
    call.addMeta(onward);
    spans.set(call, span);
  });
  events.on("call", ({ outcome }, call, reply) => {
    const span = spans.get(call);
    if (!span) return;
    span.setAttribute("patchbay.outcome", outcome);
    if (outcome !== "ok") {
      const fault = reply instanceof Fault ? reply : undefined;
      // A client that has cancelled gets no response, and so no code.
      const code = fault && outcome !== "cancelled" ? String(rpcCodeOf(fault)) : undefined;
      span.setAttributes({ "error.type": code ?? outcome, "rpc.response.status_code": code });
      span.setStatus({ code: SpanStatusCode.ERROR, message: fault?.message.slice(0, LONGEST_VALUE) });
    }
    span.end();
  });
  return () => withTimeout(provider.shutdown(), 2000).catch(logFailure(log, "spans were not exported"));
}
