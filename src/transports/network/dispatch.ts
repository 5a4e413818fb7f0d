import type { IncomingHttpHeaders } from "node:http";
import { type Dispatcher, errors } from "undici";
import { DecompressingHandler } from "./decompress.js";
import type { RequestSignal } from "./request-signal.js";
import { ResponseBody } from "./response-body.js";
import type { Response } from "./response.js";

type Controller = Dispatcher.DispatchController;

/** Makes a `Response` of undici's callbacks. */
class ResponseHandler implements Dispatcher.DispatchHandler {
  #body: ResponseBody | undefined;

  constructor(
    private readonly signal: RequestSignal,
    private readonly resolve: (response: Response) => void,
    private readonly reject: (error: Error) => void,
  ) {}

  onRequestStart(controller: Controller): void {
    this.signal.onAbort(() => controller.abort(new errors.RequestAbortedError()));
  }

  onResponseStart(controller: Controller, statusCode: number, headers: IncomingHttpHeaders, statusText = ""): void {
    this.#body = new ResponseBody(controller);
    this.resolve({ statusCode, statusText, headers, body: this.#body });
  }

  onResponseData(_: Controller, chunk: Buffer): void {
    this.#body?.push(chunk);
  }

  onResponseEnd(): void {
    this.#body?.end();
  }

  onResponseError(_: Controller, error: Error): void {
    if (this.#body) this.#body.end(error);
    else this.reject(error);
  }
}

/** Sends a request, and resolves once its response's headers have come. */
export function dispatch(route: Dispatcher, request: Dispatcher.DispatchOptions, signal: RequestSignal) {
  return new Promise<Response>((resolve, reject) =>
    route.dispatch(request, new DecompressingHandler(request, new ResponseHandler(signal, resolve, reject))),
  );
}
