import Fastify, { type FastifyInstance, type FastifyReply } from "fastify";
import { callBodyLimit } from "../http/body.js";
import { PeerError } from "../protocol/errors.js";
import { restApi, type RestParts } from "../routes/api.js";
import { Fault, showFix, statusOf, withStderr } from "../util/fault.js";
import { Addresses } from "./address.js";
import { type Auth, CHALLENGE, NO_OAUTH, OAUTH_PATH } from "./auth.js";
import { allowAdmittedOrigins } from "./cors.js";
import { Endpoint } from "./endpoint.js";

/** The HTTP app, not yet listening. */
export function buildApp(auth: Auth, parts: RestParts): FastifyInstance {
  const { mounts, reader, writer, runtime } = parts;
  const { settings, log } = runtime;
  const endpoint = new Endpoint(mounts, new Addresses(), reader.uploads, writer, runtime);
  const limit = callBodyLimit(settings);

  function sendError(error: unknown, _: unknown, reply: FastifyReply): void {
    const fault = toFault(error);
    const { data, fix, stderr } = fault.details;
    if (fault.code === "internal") log.error({ err: error }, "a request failed unexpectedly");
    const upstream = fault instanceof PeerError ? fault.error.value : undefined;
    void reply
      .status(statusOf(fault.code))
      .headers(fault.code === "unauthorized" ? CHALLENGE : {})
      .send({
        error: withStderr(fault.message, stderr),
        code: fault.code,
        fix: fix && showFix(fix),
        ...data,
        upstream,
      });
  }

  const app = Fastify({
    // A URL may name every tool that a client denies.
    http: { maxHeaderSize: 512 * 1024 },
    forceCloseConnections: true,
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: 2400, ignoreTrailingSlash: true },
    frameworkErrors: sendError,
  });
  app.setErrorHandler(sendError);
  app.removeAllContentTypeParsers();
  allowAdmittedOrigins(app, auth);
  app.setNotFoundHandler(({ raw, method, url }, reply) => {
    const [path = ""] = url.split("?");
    const refused = auth.refusal(raw, "none");
    if (!refused && OAUTH_PATH.test(path)) return reply.status(404).send(NO_OAUTH);
    throw refused ?? new Fault("not_found", `there is no ${method} ${path}; the MCP endpoint is /mcp`);
  });

  app.route({
    method: [...app.supportedMethods],
    url: "/mcp",
    // The endpoint takes the request over at the first hook, since it needs none of the later steps.
    onRequest: ({ raw: request }, reply, _done) => {
      const response = reply.hijack().raw;
      const bearer = auth.admit(request, "agent");
      if (bearer instanceof Fault) endpoint.deny(response, bearer);
      else
        reader.read(request, response, limit, (body, share) => endpoint.serve(request, response, bearer, body, share));
    },
    handler: () => {},
  });

  void app.register(async (rest) => {
    rest.addHook("onRequest", ({ raw, routeOptions }, _, done) =>
      done(auth.refusal(raw, routeOptions.config.public ? "none" : "admin")),
    );
    await rest.register(restApi, parts);
  });
  return app;
}

/** fastify's own errors have a status, which says whether the request was at fault. */
function toFault(error: unknown): Fault {
  const status = error instanceof Error && "statusCode" in error ? Number(error.statusCode) : 500;
  return Fault.from(error, status === 415 ? "unsupported_media_type" : status < 500 ? "invalid_request" : "internal");
}
