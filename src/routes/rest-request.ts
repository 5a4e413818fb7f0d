import type { IncomingHttpHeaders } from "node:http";
import type { FastifyReply } from "fastify";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Call, CallRequest } from "../mounts/calls/call.js";
import { ToolFilter } from "../mounts/policy/tool-filter.js";
import { Json } from "../protocol/json/json.js";
import type { Outcome } from "../protocol/messages.js";
import { Fault } from "../util/fault.js";
import { sendJson } from "./body.js";

/** A script's call takes the same path as an agent's. It can answer no server request, and hanging up cancels it. */
export class RestRequest implements CallRequest {
  readonly identity = this;
  readonly modern = false;
  readonly filter = ToolFilter.NONE;
  readonly tokenName = "admin";
  readonly capabilities = Json.EMPTY;
  readonly id: Json | undefined;
  readonly headers: IncomingHttpHeaders;
  call: Call | undefined;

  constructor(
    private readonly reply: FastifyReply,
    private readonly writer: ResponseWriter,
    requestId?: string,
  ) {
    this.id = requestId === undefined ? undefined : Json.of(requestId);
    this.headers = reply.request.raw.headers;
    reply.raw.on("close", () => this.call?.cancel("the caller hung up"));
  }

  get abandoned(): boolean {
    return this.reply.raw.destroyed;
  }

  notify(): void {}

  ask(): Promise<Json> {
    return Promise.reject(new Fault("unknown_method", "a REST call cannot answer server requests"));
  }

  settle(outcome: Outcome): void {
    if (outcome instanceof Fault) void this.reply.send(outcome);
    else sendJson(this.writer, this.reply, outcome);
  }
}
