import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { type Bytes, concat, oneLine, toBytes } from "../protocol/json/bytes.js";
import type { ResponseWriter } from "./response-writer.js";

const COMMENT = concat`:\n\n`;
const KEEP_ALIVE_MS = 10_000;

/** A server-sent event stream. A client that lets more than `maxBacklog` bytes pile up is cut off. */
export class EventStream {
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
    this.#write(COMMENT);
    this.#keepAlive = setInterval(() => this.#write(COMMENT), KEEP_ALIVE_MS).unref();
    if (response.destroyed) clearInterval(this.#keepAlive);
    response.once("close", () => clearInterval(this.#keepAlive));
  }

  send(data: Bytes, event = "message"): void {
    if (this.response.writableLength > this.writer.maxBacklog) this.response.destroy();
    else this.#write(concat`event: ${toBytes(event)}\ndata: ${oneLine(data)}\n\n`);
  }

  /** `last`: the pieces of one more message. */
  end(last?: Bytes[]): void {
    clearInterval(this.#keepAlive);
    if (this.#ended) return;
    const pieces = last
      ? [this.#batch, concat`event: message\ndata: `, ...last.map(oneLine), concat`\n\n`]
      : [this.#batch];
    this.#ended = true;
    this.#batch = concat``;
    this.writer.end(this.response, pieces);
  }

  /** Events that arrive together leave together. */
  #write(text: Bytes): void {
    if (this.#ended) return;
    if (!this.#batch) process.nextTick(this.#flush);
    this.#batch = concat`${this.#batch}${text}`;
  }

  readonly #flush = (): void => {
    if (this.#batch && !this.response.destroyed) this.response.write(this.#batch, "latin1");
    this.#batch = concat``;
  };
}
