import type { FastifyInstance } from "fastify";
import type { Config } from "../config/config.js";
import { valueAt } from "../config/file/edit.js";
import { isRecord } from "../config/file/fields.js";
import type { Runtime } from "../config/runtime.js";
import type { BodyReader } from "../http/body.js";
import { PID_HEADER, VERSION_HEADER } from "../protocol/daemon-headers.js";
import type { History } from "../telemetry/history/history.js";
import type { LoginFlow } from "../transports/oauth/flow.js";
import { Fault } from "../util/fault.js";
import { lazy } from "../util/lazy.js";
import { anyObject, closed } from "../util/schema.js";
import { VERSION } from "../util/version.js";
import { readBodies } from "./body.js";
import { callRoutes } from "./calls.js";
import { confirmationRoutes } from "./confirmations.js";
import { controlRoutes } from "./control.js";
import { type DaemonParts, daemonRoutes } from "./daemon.js";
import { diagnosisRoutes } from "./diagnosis.js";
import { historyRoutes } from "./history.js";
import { loginRoutes } from "./login.js";
import { mountRoutes } from "./mounts.js";
import { compileLazily, type Routes } from "./schema.js";
import { sessionRoutes } from "./sessions.js";
import { tokenRoutes } from "./tokens.js";
import { trustRoutes } from "./trust.js";

export interface RestParts extends DaemonParts {
  config: Config;
  history: History;
  reader: BodyReader;
  logins: LoginFlow;
  runtime: Runtime;
}

const SUBJECTS: Routes<RestParts>[] = [
  mountRoutes,
  sessionRoutes,
  trustRoutes,
  tokenRoutes,
  loginRoutes,
  callRoutes,
  historyRoutes,
  confirmationRoutes,
  controlRoutes,
  diagnosisRoutes,
  daemonRoutes,
];
/** The fields of a write that the audit log records. It records nothing that a write carries. */
const RECORDED =
  /^(?:sessionId|server|tool|name|group|path|workspace|enabled|trusted|always|running|force|allow|session)$/;

/** A query value that stands for a boolean or a number. */
const LITERAL = /^(?:true|false|(?:0|[1-9]\d*)(?:\.\d+)?)$/;

const loadOpenApi = lazy(() => import("./openapi.js"));

/** The REST API. */
export async function restApi(app: FastifyInstance, parts: RestParts): Promise<void> {
  const { mounts, runtime } = parts;
  const { settings, clock } = runtime;

  compileLazily(app);
  app.addHook("onRequest", ({ routeOptions }, { raw }, done) => {
    raw.setHeader(VERSION_HEADER, VERSION);
    if (!routeOptions.config.public) raw.setHeader(PID_HEADER, process.pid);
    done();
  });
  readBodies(app, parts.reader, settings);

  // A field may stand in the query or in the body. `null` or an empty parameter stands for a field left out.
  app.addHook("preValidation", (request, _, done) => {
    const { method, query, body = {} } = request;
    if (method !== "GET") mounts.checkRunning();
    if (!isRecord(body)) throw new Fault("invalid_request", "the body must be a JSON object");
    const inQuery = Object.entries(query ?? {}).flatMap(([key, value]) => {
      const schema = request.routeOptions.schema?.[takesBody(method) ? "body" : "querystring"];
      const type = valueAt(schema, ["properties", key, "type"]);
      const isLiteral = type !== "string" && LITERAL.test(String(value));
      return value === "" && type ? [] : [[key, isLiteral ? JSON.parse(String(value)) : value]];
    });
    const fields =
      inQuery.length || Object.values(body).includes(null)
        ? Object.fromEntries([...inQuery, ...Object.entries(body).filter(([, value]) => value !== null)])
        : body;
    request[takesBody(method) ? "body" : "query"] = fields;
    done();
  });

  app.addHook("onRoute", (route) => {
    const { method, url, handler } = route;
    // A route that declares no fields refuses every one.
    route.schema = { [takesBody(method) ? "body" : "querystring"]: closed({}), ...route.schema };
    if (method === "GET" || route.config?.relays) return;
    route.handler = async function (request, reply) {
      const since = clock.now();
      const record = (outcome: string, answer?: unknown) => {
        const given: Record<string, unknown> = Object.assign({}, request.query, request.body, request.params);
        const sessionId =
          (isRecord(answer) ? answer.sessionId : undefined) ??
          given.sessionId ??
          (url.startsWith("/api/sessions/") ? given.id : undefined);
        const subject = Object.fromEntries(
          Object.entries({ ...given, sessionId }).filter(([key]) => RECORDED.test(key)),
        );
        mounts.events.emit("write", {
          route: `${request.method} ${url}`,
          ...subject,
          ms: Math.round(clock.now() - since),
          outcome,
        });
      };
      try {
        const answer: unknown = await handler.call(this, request, reply);
        record("ok", answer);
        return answer;
      } catch (error) {
        record(Fault.from(error).code);
        throw error;
      }
    };
  });

  for (const subject of SUBJECTS) void app.register(subject, parts);
  const schema = { summary: "This document", response: { 200: anyObject } };
  app.get("/api/openapi.json", { schema }, async () => (await loadOpenApi()).describe((docs) => restApi(docs, parts)));
}

const takesBody = (method: unknown) => method === "POST" || method === "PUT";
