import type { IncomingMessage, ServerResponse } from "node:http";
import type { Runtime } from "../config/runtime.js";
import { parseBody } from "../http/body.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Uploads } from "../http/uploads.js";
import type { Mounts } from "../mounts/mounts.js";
import type { Bearer } from "../mounts/policy/token.js";
import { HOLD_HEADER } from "../protocol/daemon-headers.js";
import type { Received } from "../protocol/json/incoming.js";
import { Json } from "../protocol/json/json.js";
import { checkMessage, idOf, type Message } from "../protocol/messages.js";
import { META } from "../protocol/meta-keys.js";
import { MODERN } from "../protocol/versions.js";
import { Fault } from "../util/fault.js";
import type { Share } from "../util/memory-budget.js";
import type { Addresses } from "./address.js";
import { CHALLENGE } from "./auth.js";
import { holdSession } from "./hold.js";
import { LegacyEdge } from "./legacy/edge.js";
import { ModernEdge } from "./modern/edge.js";
import { type Accepted, Reply } from "./reply.js";

const claimsModern = ({ params }: Message) => params.get("_meta")?.get(META.version) !== undefined;

/** Which of the two kinds of reply a client takes. Throws if it takes neither. */
function acceptedBy({ headers }: IncomingMessage): Accepted {
  const accept = headers.accept?.toLowerCase() || "*/*";
  const takesAll = accept.includes("*/*");
  const json = takesAll || accept.includes("application/json") || accept.includes("application/*");
  const events = takesAll || accept.includes("text/event-stream") || accept.includes("text/*");
  if (json || events) return json && events ? "both" : json ? "json" : "events";
  throw new Fault("not_acceptable", "the Accept header must list application/json or text/event-stream");
}

/** `/mcp`: finds out each request's era, and hands the request to that era's edge. */
export class Endpoint {
  readonly #legacy: LegacyEdge;
  readonly #modern: ModernEdge;

  constructor(
    private readonly mounts: Mounts,
    private readonly addresses: Addresses,
    uploads: Uploads,
    private readonly writer: ResponseWriter,
    private readonly runtime: Runtime,
  ) {
    this.#legacy = new LegacyEdge(mounts, uploads, runtime);
    this.#modern = new ModernEdge(mounts, runtime);
  }

  serve(
    request: IncomingMessage,
    response: ServerResponse,
    bearer: Bearer,
    body: Received | Fault,
    share?: Share,
  ): void {
    const { settings, clock } = this.runtime;
    const reply = new Reply(response, this.writer, share);
    let json = Json.NULL;
    try {
      // The token may have ended while the body was on its way.
      bearer.token?.check();
      if (request.headers["mcp-session-id"]) this.addresses.check(request);
      if (request.method !== "POST") {
        share?.release();
        return this.#serveSession(request, bearer, reply);
      }
      reply.accepted = acceptedBy(request);
      json = parseBody(body, settings.maxDepth);
      if (json.isArray) this.#serveBatch(json, request, bearer, reply);
      else this.#serveOne(checkMessage(json), request, bearer, reply);
      reply.expectDelay(clock);
    } catch (error) {
      this.#refuse(json.get("method") && idOf(json), reply, error);
    }
  }

  /** Refuses a request that failed authentication. */
  deny(response: ServerResponse, fault: Fault): void {
    this.#refuse(undefined, new Reply(response, this.writer), fault);
  }

  #refuse(id: Json | undefined, reply: Reply, error: unknown): void {
    if (!(error instanceof Fault)) this.runtime.log.error({ err: error }, "a request failed unexpectedly");
    else if (error.code === "unauthorized") reply.headers = CHALLENGE;
    reply.refuse(id ?? Json.NULL, Fault.from(error));
  }

  #serveOne(message: Message, request: IncomingMessage, bearer: Bearer, reply: Reply): void {
    const { id, method, params } = message;
    const { headers } = request;
    const version = headers["mcp-protocol-version"];
    const modernHeader = typeof version === "string" && version >= MODERN && /^\d{4}-/.test(version);
    const isModern =
      method === "initialize"
        ? claimsModern(message) && modernHeader
        : claimsModern(message) || (modernHeader && !headers["mcp-session-id"]);
    if (isModern && method !== undefined) {
      const address = this.addresses.of(request, bearer);
      if (id) return this.#modern.post(id, method, params, headers, address, reply);
      this.#modern.notified(method, params, address);
      return reply.accept();
    }
    if (id && method !== undefined) this.mounts.checkRunning();
    if (!id || method !== "initialize") return this.#legacy.post([message], false, headers, bearer, reply);
    if (modernHeader)
      throw new Fault(
        "header_mismatch",
        `initialize belongs to versions before ${MODERN}, but the version header says ${version}`,
      );
    this.#legacy
      .initialize(id, params, this.addresses.of(request, bearer), reply)
      .catch((error: unknown) => this.#refuse(id, reply, error));
  }

  #serveBatch(json: Json, request: IncomingMessage, bearer: Bearer, reply: Reply): void {
    const messages = json.items.map(checkMessage);
    if (!messages.length) throw new Fault("invalid_request", "the batch is empty");
    if (messages.some(claimsModern)) throw new Fault("invalid_request", `protocol version ${MODERN} has no batches`);
    if (messages.some(({ method }) => method === "initialize"))
      throw new Fault("invalid_request", "initialize must be sent alone");
    this.mounts.checkRunning();
    this.#legacy.post(messages, true, request.headers, bearer, reply);
  }

  /** GET and DELETE belong to legacy sessions, and to bridges that hold one. */
  #serveSession(request: IncomingMessage, bearer: Bearer, reply: Reply): void {
    const { method, headers } = request;
    if ((method !== "GET" && method !== "DELETE") || headers["mcp-protocol-version"] === MODERN) {
      reply.headers = { allow: "POST" };
      throw new Fault("method_not_allowed", `${method} is not served here; send JSON-RPC by POST`);
    }
    if (method === "GET") {
      if (acceptedBy(request) === "json")
        throw new Fault("not_acceptable", "the Accept header of a GET must list text/event-stream");
      this.mounts.checkRunning();
      const hold = headers[HOLD_HEADER];
      if (hold !== undefined) return holdSession(this.mounts, this.addresses.of(request, bearer), String(hold), reply);
      return this.#legacy.listen(headers, bearer, reply);
    }
    this.#legacy.end(headers, bearer);
    reply.accept(200);
  }
}
