// Metrics, the audit log, traces and the OpenAPI document.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import SwaggerParser from "@apidevtools/swagger-parser";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { fixture, gateway, inRepo, listen, scratch, workspace } from "./support/world.js";

test("metrics count calls, errors, restarts, sessions and processes, under bounded labels that stay text", async () => {
  const odd = 'a"\\\nb';
  const bay = await gateway({ s: fixture(), [odd]: fixture({ tag: "odd" }, { prefix: "odd" }) });
  const client = await bay.connect("modern");
  for (const name of ["s__echo", "odd__echo", "s__nothing"]) await client.call(name);
  await client.call("s__run", { code: "process.exit(1)" });
  await client.call("s__echo");
  const metrics = async () => (await bay.api("get", "/metrics")).text.split("\n");
  const expected = [
    'calls_total{server="s"} 3',
    'call_errors_total{server="s"} 1',
    'restarts_total{server="s"} 1',
    'call_duration_seconds_count{server="s"} 3',
    'calls_total{server="a\\"\\\\\uFFFDb"} 1',
    "sessions 1",
  ];
  expect(await metrics()).toEqual(expect.arrayContaining(expected.map((line) => `patchbay_${line}`)));
  await expect.poll(metrics).toContain("patchbay_processes 2");
  for (let index = 0; index < 110; index++) {
    const registered = bay.own.register({ id: `r${index}`, tools: [{ name: "t", execute: () => "" }] });
    await client.call(`r${index}__t`);
    registered.dispose();
  }
  const lines = (await metrics()).filter((line) => line.startsWith("patchbay_calls_total"));
  expect([lines.length, lines.at(-1)]).toEqual([101, 'patchbay_calls_total{server="(other)"} 12']);
});

test.for([false, true])(
  "the audit log has a line a call and a line a write (arguments: %s)",
  async (auditArguments) => {
    const auditLog = join(scratch(), "logs/audit.jsonl");
    const bay = await gateway({ s: fixture({}, { env: { KEY: "long-s3cret" } }) }, { auditLog, auditArguments });
    const { sessionId } = (await bay.post("mount", { env: { A: "s3cret" } })).body;
    await bay
      .api("post", "/api/call")
      .type("json")
      .send(`{"sessionId":"${sessionId}","name":"s__echo","arguments":{"n":\n1.50,"key":"long-s3cret"}}`);
    await bay.post("add", { sessionId, name: "up.json", content: "s3cret" });
    await bay.listing();
    await bay.close();
    const text = readFileSync(auditLog, "utf8");
    const common = { time: expect.stringMatching(/Z$/), sessionId, ms: expect.any(Number) };
    expect(
      text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toEqual([
      { ...common, type: "write", route: "POST /api/mount", outcome: "ok" },
      {
        ...common,
        type: "call",
        server: "s",
        method: "tools/call",
        tool: "echo",
        outcome: "ok",
        ...(auditArguments && { arguments: { n: 1.5, key: "***" } }),
      },
      { ...common, type: "write", route: "POST /api/add", name: "up.json", outcome: "invalid_config" },
    ]);
    expect([text.includes("1.50"), statSync(auditLog).mode & 0o777]).toEqual([auditArguments, 0o600]);
  },
);

test("a span continues the caller's trace, from _meta or from a header, and the server's continues the span", async () => {
  const spans = [];
  const collector = await listen((request, response) =>
    json(request).then(({ resourceSpans }) => {
      spans.push(...resourceSpans[0].scopeSpans[0].spans);
      response.end("{}");
    }),
  );
  const bay = await gateway({ s: fixture() }, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector } });
  const client = await bay.connect("legacy");
  const [traceId, parentSpanId] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
  const traceparent = `00-${traceId}-${parentSpanId}-01`;
  const { line } = await client.ask("s__echo", {}, { meta: { traceparent, baggage: "a=b" } });
  await client.call("s__fail", { code: 1, message: "no" }, { headers: { traceparent } });
  await bay.close();
  expect(spans).toMatchObject([
    { traceId, parentSpanId, name: "tools/call s__echo" },
    { traceId, parentSpanId, status: { code: 2 } },
  ]);
  expect(JSON.parse(line).params._meta).toEqual({ traceparent: `00-${traceId}-${spans[0].spanId}-01`, baggage: "a=b" });
});

test("the OpenAPI document is valid, agrees with the manual, and describes real answers", async () => {
  const here = workspace({ w: fixture() });
  const bay = await gateway({ s: fixture({}, { excludeTools: ["run"], pin: true }), bad: {} });
  const document = (await bay.api("get", "/api/openapi.json")).body;
  await SwaggerParser.validate(structuredClone(document));
  const described = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { parameters, requestBody }]) => {
      const { properties = {}, required = [] } = requestBody?.content["application/json"].schema ?? {};
      const fields = [
        ...parameters.filter((each) => each.in === "query").map(({ name, required: needed }) => [name, needed]),
        ...Object.keys(properties).map((name) => [name, required.includes(name)]),
      ];
      return `${method.toUpperCase()} ${path.replace(/{(\w+)}/, ":$1")} ${fields.map(([name, needed]) => name + (needed ? "" : "?")).toSorted()}`;
    }),
  );
  const rows = [...readFileSync(inRepo("docs/rest.md"), "utf8").matchAll(/^\| `([A-Z]+ \S+)` \|([^|]*)\|/gm)];
  expect(rows.map(([, route, input]) => `${route} ${(input.match(/\w+\??/g) ?? []).toSorted()}`).toSorted()).toEqual(
    described.toSorted(),
  );

  const requests = [
    ["post", "/api/mount", { workspace: here, sessionId: "s" }],
    ["post", "/api/mount", { workspace: here, start: true }],
    ["put", "/api/sessions/s/running", { running: true }],
    ["post", "/api/refresh", {}],
    ["post", "/api/approve", { server: "s" }],
    ["post", "/api/call", { name: "s__fail", arguments: { code: 1, message: "no" } }],
    ["post", "/api/toggle", { server: "none", enabled: false }],
    ["post", "/api/trust", { path: here, trusted: true }],
    ...["/api/sessions", "/api/tools", "/api/resources", "/api/logs", "/readyz"].map((path) => ["get", path]),
    ["delete", "/api/sessions/s", { force: true }],
  ];
  for (const [method, path, body] of requests) {
    const { status, body: answer } = await bay.api(method, path, body);
    const validate = new Ajv().compile(
      document.paths[path.replace("sessions/s", "sessions/{id}")][method].responses[status].content["application/json"]
        .schema,
    );
    expect([path, validate(answer) || validate.errors]).toEqual([path, true]);
  }
});
