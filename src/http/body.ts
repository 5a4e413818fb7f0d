import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import { Fault } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";

/** How many bytes a body may have, and that limit as a refusal names it. */
export interface BodyLimit {
  bytes: number;
  shown: string;
}

const JSON_TYPE = /^application\/json\s*(?:;|$)/i;

/**
 * Gathers a request's body; `done` is not called if the client hangs up. A refused body is still read and dropped, as
 * closing on a client that is sending would lose it the refusal.
 */
export function gather(request: IncomingMessage, limit: BodyLimit, done: (body: Buffer | Fault) => void): void {
  const { "content-type": type = "", "content-length": length, "transfer-encoding": chunked } = request.headers;
  const expected = chunked ? Infinity : Number(length ?? 0);
  const tooLarge = () => new Fault("too_large", `the body is larger than ${limit.shown}`);
  if (!expected) return done(Buffer.alloc(0));
  if (type !== "application/json" && !JSON_TYPE.test(type)) {
    return done(
      new Fault("unsupported_media_type", `the Content-Type must be application/json, not ${JSON.stringify(type)}`),
    );
  }
  if (!chunked && expected > limit.bytes) return done(tooLarge());
  let chunks: Buffer[] | undefined = [];
  let size = 0;
  const finish = () => {
    const all = chunks;
    chunks = undefined;
    if (all) done(size > limit.bytes ? tooLarge() : all.length === 1 ? all[0]! : Buffer.concat(all));
  };
  request.on("data", (chunk: Buffer) => {
    chunks?.push(chunk);
    if ((size += chunk.length) === expected || size > limit.bytes) finish();
  });
  if (chunked) request.on("end", finish);
}

/** A gathered body as checked JSON. */
export function readBody(body: Buffer | Fault, maxDepth: number): Json {
  if (body instanceof Fault) throw body;
  if (!isUtf8(body)) throw new Fault("parse_error", "the body is not valid UTF-8");
  return Json.parse(body, maxDepth, true);
}
