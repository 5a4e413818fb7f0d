import type { ServerResponse } from "node:http";
import { EventStream } from "../http/event-stream.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Mounts } from "../mounts/mounts.js";
import type { GuardOptions } from "../mounts/reconcile/guard.js";
import { Json } from "../protocol/json/json.js";
import { CLAIM_HEADER } from "../state/health.js";
import type { Metrics } from "../telemetry/metrics.js";
import { about, closed, number, text, type Valid } from "../util/schema.js";
import { VERSION } from "../util/version.js";
import { CUT_CALLS, GUARD_FIELDS, guardOptions, type Routes, textResponse } from "./schema.js";

const HEALTH = { 200: closed({ status: text, version: text }, "status") };

const INFO = closed(
  {
    version: text,
    pid: number,
    port: number,
    node: about(text, "The version of Node"),
    restartError: about(text, "Why its successor did not start, if the last restart failed"),
  },
  "version",
  "pid",
  "port",
  "node",
);

const STOPPED = closed(
  {
    pid: number,
    cut: CUT_CALLS,
    sessions: about(number, "The sessions that were active"),
    processes: about(number, "The server processes that were stopped"),
  },
  "pid",
  "cut",
  "sessions",
  "processes",
);

export type DaemonInfo = Valid<typeof INFO>;
export type Stopped = Valid<typeof STOPPED>;

/** Both methods resolve once the servers have stopped, and keep the daemon open until `response` has been sent. */
export interface DaemonControl {
  readonly restartError: string | undefined;
  stop(response: ServerResponse): Promise<Stopped>;
  restart(guard: GuardOptions, response: ServerResponse): Promise<Stopped>;
}

export interface DaemonParts {
  mounts: Mounts;
  writer: ResponseWriter;
  metrics: () => Promise<Metrics>;
  control: DaemonControl;
  /** The id of this daemon's claim on its home. */
  claim: string;
}

export const daemonRoutes: Routes<DaemonParts> = (app, { mounts, writer, metrics, control, claim }, done) => {
  const config = { public: true };
  app.get("/healthz", { config, schema: { summary: "The daemon answers", response: HEALTH } }, (_, reply) => {
    reply.header(CLAIM_HEADER, claim);
    return { status: "ok", version: VERSION };
  });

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

  const info = { summary: "The daemon's version, pid, port and Node", response: { 200: INFO } };
  app.get("/api/daemon", { schema: info }, ({ socket }) => ({
    version: VERSION,
    pid: process.pid,
    port: socket.localPort,
    node: process.versions.node,
    restartError: control.restartError,
  }));

  const response = { 200: STOPPED };
  const restart = { summary: "Replace the daemon with the installed version", body: closed(GUARD_FIELDS), response };
  app.post(
    "/api/daemon/restart",
    { schema: { ...restart, errors: ["agent_running", "invalid_config", "method_not_allowed"] } },
    ({ body }, reply) => control.restart(guardOptions(body, reply), reply.raw),
  );

  const stop = { summary: "Stop the daemon, as SIGTERM does", response };
  app.post("/api/stop", { schema: stop }, (_, reply) => control.stop(reply.raw));
  done();
};
