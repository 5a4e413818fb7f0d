import type { ClientRequest } from "node:http";
import { createParser } from "eventsource-parser";
import { rpcCodeOf } from "../../protocol/errors.js";
import { asBytes, type Bytes, bytesOf } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { Fault, type FaultCode, statusOf } from "../../util/fault.js";
import { gather } from "../../util/streams.js";
import type { AttachedDaemon } from "./link.js";
import type { StdioClient } from "./stdio-client.js";

export type Headers = Record<string, string>;
export type Write = (message: Bytes) => void;

export interface HttpResult {
  /** 0 if no whole response came. */
  status: number;
  /** The body of a response that was not an event stream. */
  body?: Bytes;
  clientId?: string;
  /** The request never reached the daemon. */
  unsent?: boolean;
}

export interface HttpCall {
  result: Promise<HttpResult>;
  /** Resolves once the daemon has taken the whole message, or the call has ended. */
  sent(): Promise<unknown>;
  abort(): void;
}

/** POSTs a message to `/mcp`, or without one opens the legacy stream. `write` gets each message of an event stream. */
export function httpCall(
  endpoint: AttachedDaemon,
  text: Bytes | undefined,
  extra: Headers,
  write: Write,
  client?: StdioClient,
): HttpCall {
  const headers = {
    ...endpoint.headers,
    accept: "application/json, text/event-stream",
    ...(text && { "content-type": "application/json", "content-length": text.length }),
    ...extra,
  };
  let request: ClientRequest;
  const result = new Promise<HttpResult>((resolve) => {
    request = endpoint.request({ ...endpoint.requestOptions, method: text ? "POST" : "GET", headers }, (response) => {
      const { "content-type": type, "mcp-session-id": id } = response.headers;
      const end = (body?: Buffer) =>
        resolve({ status: response.statusCode!, body: body && bytesOf(body), clientId: id?.toString() });
      response.on("error", () => resolve({ status: 0 }));
      client?.pace(response);
      if (type !== "text/event-stream") return gather(response, end);
      const parser = createParser({ onEvent: ({ data }) => write(asBytes(data)) });
      response.on("data", (chunk: Buffer) => parser.feed(bytesOf(chunk))).on("end", end);
    });
    request.on("error", (error: NodeJS.ErrnoException) => resolve({ status: 0, unsent: error.syscall === "connect" }));
    request.end(text, "latin1");
  });
  const sent = () => Promise.race([result, new Promise((resolve) => request.once("finish", resolve))]);
  return { result, sent, abort: () => request.destroy() };
}

/** Returns the JSON-RPC error of a response that refuses. */
export function errorIn({ status, body }: HttpResult): Json | undefined {
  try {
    return status >= 400 && body ? Json.parse(body, Infinity, false).get("error") : undefined;
  } catch {
    // A body that is not JSON, such as a proxy's page, is reported by its status.
    return undefined;
  }
}

/**
 * Whether the gateway refused the whole request with this code, and so did not run it. A server's relayed error may
 * carry any `data`, but never with the same status and JSON-RPC code.
 */
export function isRefused(result: HttpResult, code: FaultCode): boolean {
  const error = result.status === statusOf(code) ? errorIn(result) : undefined;
  if (error?.get("data")?.get("code")?.string !== code) return false;
  return error.get("code")?.number === rpcCodeOf(new Fault(code, ""));
}
