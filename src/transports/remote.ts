import { EventEmitter } from "node:events";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { Agent, type Dispatcher } from "undici";
import type { Remote as Launch } from "../config/entry.js";
import type { Bytes } from "../protocol/bytes.js";
import { VERSION } from "../protocol/era.js";
import { errnoOf, Fault, reasonOf } from "../protocol/fault.js";
import { type Services, tooLarge } from "./transport.js";

export type Response = Dispatcher.ResponseData;

/** Ends a request. undici takes an emitter for a signal, at a fraction of an AbortSignal's cost. */
export class Stop extends EventEmitter {
  aborted = false;

  abort(): void {
    this.aborted = true;
    this.emit("abort");
  }
}

export interface Request {
  method: "GET" | "POST" | "DELETE";
  url?: URL;
  headers: Record<string, string>;
  body?: Bytes;
  signal?: Stop;
}

export const headerOf = ({ headers }: Response, name: string): string => String(headers[name] ?? "");
export const isEventStream = (response: Response): boolean =>
  response.statusCode === 200 && /^text\/event-stream/i.test(headerOf(response, "content-type"));

/** HTTP to one remote server, with its entry's headers. Nothing is sent to any other origin. */
export class Remote {
  readonly url: URL;
  /** A call may be silent for as long as its own time-out allows. */
  private readonly agent = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

  constructor(
    private readonly launch: Launch,
    private readonly services: Services,
  ) {
    this.url = new URL(launch.url);
  }

  async request({ method, url = this.url, headers, body, signal }: Request, hops = 0): Promise<Response> {
    if (url.origin !== this.url.origin) {
      throw new Fault(
        "upstream_failed",
        `the server points to ${url.origin}, another origin; if you trust it, put its URL in the entry`,
      );
    }
    const response = await this.agent.request({
      origin: url.origin,
      path: url.pathname + url.search,
      method,
      headers: { "user-agent": `patchbay/${VERSION}`, ...this.launch.headers, ...headers },
      body: body === undefined ? undefined : Buffer.from(body, "latin1"),
      signal,
    });
    const location = headerOf(response, "location");
    if (![301, 302, 307, 308].includes(response.statusCode) || !location || hops === 5) return response;
    await response.body.dump();
    return this.request({ method, url: new URL(location, url), headers, body, signal }, hops + 1);
  }

  read({ body }: Response): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    return new Promise((resolve, reject) => {
      body.on("error", reject).on("end", () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)));
      body.on("data", (chunk: Buffer) => {
        if ((size += chunk.length) > this.services.settings.maxMessage) body.destroy(tooLarge(this.services));
        else chunks.push(chunk);
      });
    });
  }

  /** Resolves when the stream ends. */
  async events(
    { body }: Response,
    onEvent: (event: EventSourceMessage) => void,
    onRetry?: (ms: number) => void,
  ): Promise<void> {
    const { maxMessage } = this.services.settings;
    let unfinished = 0;
    const parser = createParser({
      onRetry,
      onComment: () => (unfinished = 0),
      onEvent: (event) => {
        unfinished = 0;
        if (event.data.length > maxMessage) throw tooLarge(this.services);
        onEvent(event);
      },
    });
    for await (const chunk of body as AsyncIterable<Buffer>) {
      if (unfinished > maxMessage) throw tooLarge(this.services);
      unfinished += chunk.length;
      parser.feed(chunk.toString("latin1"));
    }
  }

  /** Says why a reply is of no use. */
  refusal(response: Response, body: Buffer): Fault {
    const { statusCode, statusText } = response;
    const page = /html/i.test(headerOf(response, "content-type"));
    const detail = page
      ? " with a web page; check that the URL is its MCP endpoint"
      : body.length
        ? `: ${body.toString("utf8", 0, 2000)}`
        : "";
    return new Fault(
      "upstream_failed",
      `${this.url.origin} answered HTTP ${`${statusCode} ${statusText}`.trim()}${detail}`,
    );
  }

  /** Names the cause of a failed request. */
  explain(error: unknown): Fault {
    if (error instanceof Fault) return error;
    const code = String(errnoOf(error));
    const causes: [RegExp, string][] = [
      [/ENOTFOUND|EAI_AGAIN/, "its name was not found"],
      [/ECONNREFUSED/, "the connection was refused"],
      [
        /CERT|SELF_SIGNED|UNABLE_TO_/,
        `its certificate was not accepted (${reasonOf(error)}); NODE_EXTRA_CA_CERTS adds an authority`,
      ],
      [/ECONNRESET|EPIPE|UND_ERR_SOCKET/, "the connection was closed before the reply"],
    ];
    return new Fault(
      "upstream_failed",
      `${this.url.origin}: ${causes.find(([codes]) => codes.test(code))?.[1] ?? reasonOf(error)}`,
    );
  }

  close(): Promise<void> {
    return this.agent.destroy();
  }
}
