import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway, listen } from "../support/world.js";

const [traceId, parentSpanId] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const traceparent = `00-${traceId}-${parentSpanId}-01`;

shareSetup(async () => {
  const spans = [];
  const collector = await listen((request, response) =>
    json(request).then(({ resourceSpans }) => {
      spans.push(...resourceSpans[0].scopeSpans[0].spans);
      response.end("{}");
    }),
  );
  const bay = await gateway({ s: fixture() }, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector } });
  const client = await bay.connect("legacy");
  const { line } = await client.ask("s__echo", {}, { meta: { traceparent, baggage: "a=b" } });
  await client.call("s__fail", { code: 1, message: "no" }, { headers: { traceparent } });
  await bay.close();
  expect(spans).toHaveLength(2);
  return { spans, line };
});

test("a call's span continues the trace in its _meta", ({ spans }) => {
  expect(spans[0]).toMatchObject({ traceId, parentSpanId, name: "tools/call s__echo" });
});

test("a call's span continues the trace in its traceparent header", ({ spans }) => {
  expect(spans[1]).toMatchObject({ traceId, parentSpanId });
});

test("a failed call's span has the error status", ({ spans }) => {
  expect(spans[1]).toMatchObject({ status: { code: 2 } });
});

test("the server gets the gateway's span as its parent", ({ spans, line }) => {
  expect(JSON.parse(line).params._meta).toEqual({ traceparent: `00-${traceId}-${spans[0].spanId}-01`, baggage: "a=b" });
});
