import type { IncomingHttpHeaders } from "node:http";
import { type Dispatcher, interceptors } from "undici";

type Controller = Dispatcher.DispatchController;
type Handler = Dispatcher.DispatchHandler;

/** Runs `work` without Node's warnings, which are not JSON and would land among the daemon's log lines. */
function withoutWarnings<T>(work: () => T): T {
  const emitWarning = process.emitWarning.bind(process);
  process.emitWarning = () => {};
  try {
    return work();
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** undici warns that this interceptor is experimental. */
const interceptor = withoutWarnings(() => interceptors.decompress({ skipErrorResponses: false }));

/**
 * Decodes a body by its `Content-Encoding`, only as fast as it is read. The reader limits each message's size, since an
 * event stream as a whole has no limit. The interceptor is put in only for a response that needs it: it takes an interim
 * response, such as 103 Early Hints, for the final one.
 */
export class DecompressingHandler implements Handler {
  /** How many bytes of the body are still to come, if its headers say so. */
  #left = Infinity;

  constructor(
    private readonly request: Dispatcher.DispatchOptions,
    private next: Handler,
  ) {}

  onRequestStart(controller: Controller, context: unknown): void {
    this.next.onRequestStart?.(controller, context);
  }

  onResponseStart(controller: Controller, status: number, headers: IncomingHttpHeaders, statusText?: string): void {
    if (status < 200) return;
    this.#left = Number(headers["content-length"] ?? Infinity);
    if (headers["content-encoding"]) {
      interceptor((_, decoder) => Boolean((this.next = decoder)))(this.request, this.next);
      this.next.onRequestStart?.(controller, undefined);
    }
    this.next.onResponseStart?.(controller, status, headers, statusText);
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    this.next.onResponseData?.(controller, chunk);
    // Paused after a body's last byte, undici would take the server's hang-up for a break, and fail a whole response.
    if ((this.#left -= chunk.length) === 0) controller.resume();
  }

  onResponseEnd(controller: Controller, trailers: IncomingHttpHeaders): void {
    this.next.onResponseEnd?.(controller, trailers);
  }

  onResponseError(controller: Controller, error: Error): void {
    this.next.onResponseError?.(controller, error);
  }
}
