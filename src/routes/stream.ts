import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { type Bytes, oneLine } from "../protocol/bytes.js";

const KEEP_ALIVE_MS = 10_000;
/** How long a client may take nothing of a finished reply. */
const STALL_MS = 30_000;

/** Frees what a finished reply still holds if its client has stopped reading. */
export function watchStall(response: ServerResponse): void {
  if (response.writableLength) response.setTimeout(STALL_MS, () => response.destroy());
}

/** A server-sent event stream. A client that lets more than `maxBacklog` bytes pile up is cut off. */
export class EventStream {
  private readonly keepAlive: NodeJS.Timeout;
  private batch = "";

  constructor(
    private readonly response: ServerResponse,
    private readonly maxBacklog: number,
    headers?: OutgoingHttpHeaders,
  ) {
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-cache, no-transform",
      "x-accel-buffering": "no",
      ...headers,
    });
    this.write(":\n\n");
    this.keepAlive = setInterval(() => this.write(":\n\n"), KEEP_ALIVE_MS).unref();
    if (response.destroyed) clearInterval(this.keepAlive);
    response.once("close", () => clearInterval(this.keepAlive));
  }

  send(data: Bytes, event = "message"): void {
    if (this.response.writableLength > this.maxBacklog) this.response.destroy();
    else this.write(`event: ${event}\ndata: ${oneLine(data)}\n\n`);
  }

  end(): void {
    clearInterval(this.keepAlive);
    if (this.response.writableEnded) return;
    this.response.end(this.batch, "latin1");
    this.batch = "";
    watchStall(this.response);
  }

  /** Events that arrive together leave together. */
  private write(text: Bytes): void {
    if (!this.batch) process.nextTick(this.flush);
    this.batch += text;
  }

  private readonly flush = (): void => {
    if (this.batch && !this.response.writableEnded && !this.response.destroyed)
      this.response.write(this.batch, "latin1");
    this.batch = "";
  };
}
