import type { ServerResponse } from "node:http";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { type Settings, showLimit } from "../config/settings.js";
import { type BodyReader, callBodyLimit, parseBody, releaseOnClose } from "../http/body.js";
import type { Received } from "../protocol/json/incoming.js";
import type { ResponseWriter } from "../http/response-writer.js";
import { Json } from "../protocol/json/json.js";
import { Fault } from "../util/fault.js";

declare module "fastify" {
  interface FastifyRequest {
    response: ServerResponse;
  }
}

/** The refusals that come before a body has been read to its end, although its client goes on sending. */
const UNREAD = new Set(["too_large", "unsupported_media_type"]);

/** Has a plugin's routes read their bodies as JSON. An object in the field that a route names stays a `Json`. */
export function readBodies(app: FastifyInstance, reader: BodyReader, settings: Settings): void {
  // Room for the largest upload with every character escaped.
  const writeLimit = { bytes: 6 * settings.maxUpload + 65_536, shown: showLimit(settings, "maxUpload") };
  const callLimit = callBodyLimit(settings);
  // A parser is not given the response.
  app.decorateRequest("response");
  app.addHook("onRequest", (request, { raw }, done) => {
    request.response = raw;
    done();
  });
  // Fastify hangs up after a parser's error. A client that is still sending would see a broken pipe, and no refusal.
  app.addHook("onError", (_request, reply, error, done) => {
    if (error instanceof Fault && UNREAD.has(error.code)) reply.removeHeader("connection");
    done();
  });
  app.addContentTypeParser("*", async ({ raw, response, routeOptions: { config } }: FastifyRequest) => {
    const bytes = await new Promise<Received | Fault>((done) =>
      reader.read(raw, response, config.relays ? callLimit : writeLimit, (body, share) => {
        if (share) releaseOnClose(share, response);
        done(body);
      }),
    );
    const body = Buffer.isBuffer(bytes) && !bytes.length ? Json.EMPTY : parseBody(bytes, settings.maxDepth);
    const field = config.relays ? "arguments" : config.keepsBytes;
    if (!field || !body.isObject) return body.value;
    const read = (key: string, value: Json) => (key === field && value.isObject ? value : value.value);
    return Object.fromEntries(body.entries.map(([key, value]) => [key, read(key, value)]));
  });
}

/** Sends relayed JSON as its bytes. */
export function sendJson(writer: ResponseWriter, reply: FastifyReply, json: Json): void {
  reply.hijack().raw.writeHead(200, { "content-type": "application/json", "content-length": json.size });
  writer.end(reply.raw, json.pieces());
}
