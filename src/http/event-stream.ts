import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { type Bytes, concat, oneLine, toBytes } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import type { Text } from "../protocol/json/rope.js";
import type { ResponseQueue, ResponseWriter } from "./response-writer.js";

const COMMENT = concat`:\n\n`;
const KEEP_ALIVE_MS = 10_000;

const OPTIONAL = /^notifications\/(?:progress|message)$/;

/** Whether a client can do without this message: it is progress, or a line of a log. */
export const isOptional = (message: Bytes): boolean => OPTIONAL.test(new Json(message).get("method")?.string ?? "");

/**
 * A server-sent event stream. A client that is more than `maxBacklog` bytes behind gets no optional messages. It is cut
 * off if it has also stopped reading, or falls behind by a whole `maxMessage` more.
 */
export class EventStream {
  readonly #queue: ResponseQueue;
  readonly #keepAlive: NodeJS.Timeout;
  #batch = concat``;
  #ended = false;

  constructor(
    private readonly response: ServerResponse,
    private readonly writer: ResponseWriter,
    headers?: OutgoingHttpHeaders,
  ) {
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-cache, no-transform",
      "x-accel-buffering": "no",
      ...headers,
    });
    this.#queue = writer.queueFor(response);
    this.#write(COMMENT);
    this.#keepAlive = setInterval(() => this.#isBehind() || this.#write(COMMENT), KEEP_ALIVE_MS).unref();
    if (response.destroyed) clearInterval(this.#keepAlive);
    response.once("close", () => clearInterval(this.#keepAlive));
  }

  send(data: Bytes, event = "message"): void {
    if (!this.#isBehind() || !isOptional(data))
      this.#write(concat`event: ${toBytes(event)}\ndata: ${oneLine(data)}\n\n`);
  }

  /** `last`: the pieces of one more message. */
  end(last?: Text[]): void {
    clearInterval(this.#keepAlive);
    if (this.#ended) return;
    this.#ended = true;
    this.#queue.add(last ? concat`${this.#batch}event: message\ndata: ` : this.#batch);
    this.#batch = concat``;
    for (const piece of last ?? []) this.#queue.add(piece, true);
    this.writer.end(this.response, last ? [concat`\n\n`] : [], this.#queue);
  }

  /** Also cuts off a client that will not catch up. */
  #isBehind(): boolean {
    const { maxBacklog, maxMessage } = this.writer.settings;
    const { size } = this.#queue;
    if (size <= maxBacklog) return false;
    if (this.#queue.isStalled || size > maxBacklog + maxMessage) this.response.destroy();
    return true;
  }

  /** Events that arrive together leave together. */
  #write(text: Bytes): void {
    if (this.#ended) return;
    if (!this.#batch) process.nextTick(this.#flush);
    this.#batch = concat`${this.#batch}${text}`;
  }

  readonly #flush = (): void => {
    if (this.#batch) this.#queue.send([this.#batch]);
    this.#batch = concat``;
  };
}
