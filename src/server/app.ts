import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import { showLimit } from "../config/settings.js";
import type { Hub } from "../mounts/hub.js";
import { errnoOf, Fault, reasonOf } from "../protocol/fault.js";
import { Json } from "../protocol/json.js";
import { ROUTES } from "../routes/all.js";
import type { Access, Need } from "./access.js";
import { Endpoint } from "./endpoint.js";
import { Reply } from "./reply.js";

/** Room for the largest upload with every character escaped. */
const restBodyLimit = ({ settings }: Hub) => 6 * settings.maxUpload + 65_536;

/** The HTTP app, not yet listening. */
export function buildApp(hub: Hub, access: Access): FastifyInstance {
  const { settings } = hub;
  const endpoint = new Endpoint(hub);
  const app = Fastify({
    forceCloseConnections: true,
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: 2400, ignoreTrailingSlash: true },
    frameworkErrors: (error, request, reply) => sendError(hub, error, request, reply),
  });
  const admit = (need: Need) => (request: FastifyRequest, _: unknown, done: (error?: Error) => void) =>
    done(access.refusal(request.raw, need));

  app.removeAllContentTypeParsers();
  app.addContentTypeParser("application/json", { parseAs: "buffer" }, (_, body, done) => done(null, body));
  app.setErrorHandler((error, request, reply) => sendError(hub, error, request, reply));
  app.setNotFoundHandler((request) => {
    const missing = `there is no ${request.method} ${request.url.split("?")[0]}; the MCP endpoint is /mcp`;
    throw access.refusal(request.raw, "none") ?? new Fault("not_found", missing);
  });

  app.all("/mcp", { bodyLimit: settings.maxRequest, onRequest: admit("agent") }, (request, reply) => {
    endpoint.serve(request.raw, reply.hijack().raw, request.body);
  });
  for (const { method, url, open, large, serve } of ROUTES) {
    app.route({
      method,
      url,
      bodyLimit: large ? settings.maxRequest : restBodyLimit(hub),
      onRequest: admit(open ? "none" : "admin"),
      handler: (request, reply) => {
        if (hub.draining && method !== "GET") throw new Fault("unavailable", "the daemon is shutting down");
        return serve(hub, request, reply);
      },
    });
  }
  return app;
}

function faultOf(hub: Hub, error: unknown, request: FastifyRequest): Fault {
  if (error instanceof Fault) return error;
  const code = String(errnoOf(error));
  if (code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    const limit = request.routeOptions.bodyLimit === hub.settings.maxRequest ? "maxRequest" : "maxUpload";
    return new Fault("too_large", `the body is larger than ${showLimit(hub.settings, limit)}`);
  }
  if (code === "FST_ERR_CTP_INVALID_MEDIA_TYPE") {
    return new Fault(
      "unsupported_media_type",
      `the Content-Type must be application/json, not ${JSON.stringify(request.headers["content-type"] ?? "")}`,
    );
  }
  if (code.startsWith("FST_") || code === "ECONNRESET") return new Fault("invalid_request", reasonOf(error));
  hub.log.error({ err: error }, "a request failed unexpectedly");
  return Fault.from(error);
}

function sendError(hub: Hub, error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const fault = faultOf(hub, error, request);
  const challenge = fault.code === "unauthorized" && { "www-authenticate": 'Bearer realm="patchbay"' };
  // Closing on a client that is still sending would lose it the refusal, so the rest is read and dropped.
  reply.removeHeader("connection");
  if (request.routeOptions.url === "/mcp") {
    const refusal = new Reply(reply.hijack().raw, 0);
    refusal.headers = { ...challenge };
    return refusal.refuse(Json.NULL, fault);
  }
  const upstream = fault.wire && { upstream: fault.wire.value };
  void reply
    .status(fault.status)
    .headers({ ...challenge })
    .send({ error: fault.message, code: fault.code, ...fault.data, ...upstream });
}
