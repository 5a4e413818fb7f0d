import Fastify, { type FastifyInstance, type FastifyReply } from "fastify";
import { showLimit } from "../config/settings.js";
import { gather } from "../http/body.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Hub } from "../mounts/hub.js";
import { PeerError } from "../protocol/errors.js";
import { ROUTES } from "../routes/all.js";
import { errnoOf, Fault, messageOf, statusOf } from "../util/fault.js";
import { type Access, CHALLENGE } from "./auth.js";
import { Endpoint } from "./endpoint.js";
import { Pace } from "./pace.js";

/** The HTTP app, not yet listening. */
export function buildApp(hub: Hub, access: Access, outbound: ResponseWriter): FastifyInstance {
  const { settings } = hub;
  const endpoint = new Endpoint(hub, outbound);
  const pace = new Pace();
  const largeBody = { bytes: settings.maxRequest, shown: showLimit(settings, "maxRequest") };
  // Room for the largest upload with every character escaped.
  const smallBody = { bytes: 6 * settings.maxUpload + 65_536, shown: showLimit(settings, "maxUpload") };
  const app = Fastify({
    forceCloseConnections: true,
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: 2400, ignoreTrailingSlash: true },
    frameworkErrors: (error, _, reply) => sendError(hub, error, reply),
  });

  // Bodies must stay bytes, so each route gathers its own.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _payload, done) => done(null));
  app.setErrorHandler((error, _, reply) => sendError(hub, error, reply));
  app.setNotFoundHandler((request) => {
    const missing = `there is no ${request.method} ${request.url.split("?")[0]}; the MCP endpoint is /mcp`;
    throw access.refusal(request.raw, "none") ?? new Fault("not_found", missing);
  });

  app.route({
    method: [...app.supportedMethods],
    url: "/mcp",
    // The endpoint takes the request over at the first hook, as it needs none of the later steps.
    onRequest: ({ raw: request }, reply, _done) => {
      const response = reply.hijack().raw;
      const refused = access.refusal(request, "agent");
      if (refused) return endpoint.turnAway(response, refused);
      pace.request();
      gather(request, largeBody, (body) => endpoint.serve(request, response, body));
    },
    handler: () => {},
  });

  for (const { method, url, open, relays, serve } of ROUTES) {
    app.route({
      method,
      url,
      onRequest: (request, _, done) => done(access.refusal(request.raw, open ? "none" : "admin")),
      handler: async (request, reply) => {
        const body = await new Promise<Buffer | Fault>((done) =>
          gather(request.raw, relays ? largeBody : smallBody, done),
        );
        if (hub.draining && method !== "GET") throw new Fault("unavailable", "the daemon is shutting down");
        return serve({ hub, outbound, request, reply }, body);
      },
    });
  }
  return app;
}

function sendError(hub: Hub, error: unknown, reply: FastifyReply): void {
  const malformed = String(errnoOf(error)).startsWith("FST_");
  if (!malformed && !(error instanceof Fault)) hub.log.error({ err: error }, "a request failed unexpectedly");
  const fault = malformed ? new Fault("invalid_request", messageOf(error)) : Fault.from(error);
  void reply
    .status(statusOf(fault.code))
    .headers(fault.code === "unauthorized" ? CHALLENGE : {})
    .send({
      error: fault.message,
      code: fault.code,
      ...fault.details.data,
      upstream: fault instanceof PeerError ? fault.error.value : undefined,
    });
}
