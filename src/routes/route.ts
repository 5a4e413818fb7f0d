import type { FastifyReply, FastifyRequest } from "fastify";
import { isRecord } from "../config/file/fields.js";
import { about, checker, flag, name, SchemaError, type Valid } from "../util/schema.js";
import type { Hub } from "../mounts/hub.js";
import { Fault, type FaultCode } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";
import type { ResponseWriter } from "../http/response-writer.js";
import { readBody } from "../http/body.js";

export interface Context {
  hub: Hub;
  outbound: ResponseWriter;
  request: FastifyRequest;
  reply: FastifyReply;
  /** The body as it arrived. */
  body: Json;
  /** The client has hung up. */
  gone: () => boolean;
}

interface Input {
  properties: Record<string, { type?: unknown }>;
  required: readonly string[];
}

export interface Route<I extends Input = Input> {
  method: "GET" | "POST" | "PUT" | "DELETE";
  url: string;
  summary: string;
  /** The fields of the path, the query and the body together. */
  input: I;
  /** The schema of a JSON answer, or the media type of any other. */
  output: object | string;
  /** Besides those of bad input and access. */
  errors?: FaultCode[];
  /** Needs no token. */
  open?: boolean;
  /** It carries a call, not a write, and takes bodies as large as `/mcp` does. */
  relays?: boolean;
}

export interface Served extends Route {
  serve: (given: Omit<Context, "body" | "gone">, body: Buffer | Fault) => Promise<unknown>;
}

const SUBJECTS = /^(?:sessionId|server|tool|name|group|path|workspace|enabled|trusted|always|running|force)$/;

export const sessionId = about(name, "The session; without it, the global servers alone");
export const LEAVE = {
  wait: about({ type: "number", minimum: 0, maximum: 3600 } as const, "Seconds to wait for running agents"),
  force: about(flag, "Go ahead, and cancel the calls on servers that stop"),
};

/** Runs a write, and tells of it: what it was about and how it ended, but nothing that it carried. */
async function recorded(
  hub: Hub,
  { method, url }: Route,
  input: unknown,
  write: () => Promise<unknown>,
): Promise<unknown> {
  const since = performance.now();
  const tell = (outcome: string, answer?: unknown) => {
    const fields = isRecord(input) ? { sessionId: input.id, ...input } : {};
    const subject = Object.entries(fields).filter(([key]) => SUBJECTS.test(key));
    const made = isRecord(answer) ? answer.sessionId : undefined;
    hub.events.emit("write", {
      route: `${method} ${url}`,
      ...Object.fromEntries(subject),
      ...(made !== undefined && { sessionId: made }),
      ms: Math.round(performance.now() - since),
      outcome,
    });
  };
  try {
    const answer = await write();
    tell("ok", answer);
    return answer;
  } catch (error) {
    tell(Fault.from(error).code);
    throw error;
  }
}

/** Binds a handler to its route. It gets input that passed the route's schema. */
export function route<const I extends Input>(
  definition: Route<I>,
  handle: (input: Valid<I>, context: Context) => unknown,
): Served {
  const check = checker(definition.input);
  const { properties } = definition.input;
  const fromText = ([key, value]: [string, unknown]) => {
    const literal =
      properties[key]?.type !== "string" && /^(?:true|false|(?:0|[1-9]\d*)(?:\.\d+)?)$/.test(String(value));
    return value === "" ? [] : [[key, literal ? JSON.parse(String(value)) : value]];
  };
  async function serve(given: Omit<Context, "body" | "gone">, bytes: Buffer | Fault): Promise<unknown> {
    const { hub, outbound, request, reply } = given;
    const body = Buffer.isBuffer(bytes) && !bytes.length ? Json.EMPTY : readBody(bytes, hub.settings.maxDepth);
    if (!body.isObject) throw new Fault("invalid_request", "the body must be a JSON object");
    // A tool's arguments stay bytes, and null stands for a field left out.
    const fields = body.map((value, key) =>
      value.text === "null" ? undefined : key === "arguments" && value.isObject ? Json.EMPTY : value,
    );
    const query = Object.fromEntries(Object.entries(request.query ?? {}).flatMap(fromText));
    let input: Valid<I>;
    try {
      input = check(Object.assign(query, fields.value, request.params));
    } catch (error) {
      throw error instanceof SchemaError ? new Fault("invalid_request", error.message) : error;
    }
    const handled = async () => handle(input, { ...given, body, gone: () => reply.raw.destroyed });
    const answer = await (definition.method === "GET" || definition.relays
      ? handled()
      : recorded(hub, definition, input, handled));
    if (!(answer instanceof Json)) return answer;
    reply.hijack().raw.writeHead(200, { "content-type": "application/json", "content-length": answer.text.length });
    return outbound.end(reply.raw, answer.pieces());
  }
  return { ...definition, serve };
}
