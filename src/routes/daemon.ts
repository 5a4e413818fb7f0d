import { EventStream } from "../http/event-stream.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Mounts } from "../mounts/mounts.js";
import { Json } from "../protocol/json/json.js";
import type { Metrics } from "../telemetry/metrics.js";
import { closed, number, text } from "../util/schema.js";
import { VERSION } from "../util/version.js";
import { type Routes, textResponse } from "./schema.js";

const HEALTH = { 200: closed({ status: text, version: text }, "status") };

export interface DaemonParts {
  mounts: Mounts;
  writer: ResponseWriter;
  metrics: () => Promise<Metrics>;
  stop: () => void;
}

export const daemonRoutes: Routes<DaemonParts> = (app, { mounts, writer, metrics, stop }, done) => {
  const config = { public: true };
  app.get("/healthz", { config, schema: { summary: "The daemon answers", response: HEALTH } }, () => ({
    status: "ok",
    version: VERSION,
  }));

  const ready = { summary: "The daemon takes requests", response: HEALTH };
  app.get("/readyz", { config, schema: { ...ready, errors: ["unavailable"] } }, () => {
    mounts.checkRunning();
    return { status: "ready" };
  });

  const scrape = { summary: "Prometheus metrics", response: textResponse("text/plain") };
  app.get("/metrics", { schema: scrape }, async (_, reply) => {
    const { registry } = await metrics();
    return reply.type(registry.contentType).send(await registry.metrics());
  });

  const events = {
    summary: "An event stream of `mounts`, `session` and `call`",
    response: textResponse("text/event-stream"),
  };
  app.get("/api/events", { schema: events }, (_, reply) => {
    const stream = new EventStream(reply.hijack().raw, writer);
    for (const type of ["mounts", "session", "call"] as const) {
      const send = (event: object) => stream.send(Json.of({ type, ...event }).text, type);
      mounts.events.on(type, send);
      reply.raw.once("close", () => mounts.events.off(type, send));
    }
  });

  const shutDown = { summary: "Stop the daemon, as SIGTERM does", response: { 200: closed({ pid: number }, "pid") } };
  app.post("/api/stop", { schema: shutDown }, (_, reply) => {
    reply.raw.once("close", stop);
    return { pid: process.pid };
  });
  done();
};
