import type { ClientRequest, IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { rpcCodeOf } from "../../protocol/errors.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { Fault, statusOf } from "../../util/fault.js";
import type { Line } from "./link.js";

export type Headers = Record<string, string>;

/** How one HTTP exchange with `/mcp` ended. */
export interface Ending {
  /** 0 if no whole answer came. */
  status: number;
  /** An answer that was no stream. */
  body?: Bytes;
  clientId?: string;
  /** It never reached the daemon. */
  unsent?: boolean;
}

export interface Trip {
  ended: Promise<Ending>;
  hangUp(): void;
}

/** POSTs a message, or without one opens the legacy stream. `event` gets each message of a streamed answer. */
export function travel(line: Line, text: Bytes | undefined, headers: Headers, event: (text: Bytes) => void): Trip {
  let outgoing: ClientRequest;
  const ended = new Promise<Ending>((resolve) => {
    const all = {
      authorization: line.authorization,
      accept: "application/json, text/event-stream",
      ...(text && { "content-type": "application/json", "content-length": text.length }),
      ...headers,
    };
    outgoing = line.request({ ...line.target, method: text ? "POST" : "GET", headers: all }, (response) =>
      gather(response, event, resolve),
    );
    outgoing.on("error", (error: NodeJS.ErrnoException) => resolve({ status: 0, unsent: error.syscall === "connect" }));
    outgoing.end(text, "latin1");
  });
  return { ended, hangUp: () => outgoing.destroy() };
}

function gather(response: IncomingMessage, event: (text: Bytes) => void, done: (ending: Ending) => void): void {
  const { "content-type": type, "mcp-session-id": clientId } = response.headers;
  const parser = type === "text/event-stream" ? createParser({ onEvent: ({ data }) => event(data) }) : undefined;
  let body = "";
  response.on("data", (chunk: Buffer) => {
    if (parser) parser.feed(chunk.toString("latin1"));
    else body += chunk.toString("latin1");
  });
  response.on("end", () => done({ status: response.statusCode!, body, clientId: clientId?.toString() }));
  response.on("error", () => done({ status: 0 }));
}

/** The JSON-RPC error of an answer that refuses. */
export function errorIn({ status, body }: Ending): Json | undefined {
  try {
    return status >= 400 && body ? Json.parse(body, Infinity, false).get("error") : undefined;
  } catch {
    return undefined;
  }
}

const REFUSALS = [new Fault("unavailable", ""), new Fault("unknown_session", "")];

/**
 * The gateway's code for a request that it refused as a whole, and so did not run. A server's relayed error may carry
 * any `data`, but never with the status and the JSON-RPC code of one of these.
 */
export function refusalOf(ending: Ending): string | undefined {
  const error = errorIn(ending);
  return REFUSALS.find(
    (fault) =>
      ending.status === statusOf(fault.code) &&
      error?.get("code")?.number === rpcCodeOf(fault) &&
      error.get("data")?.get("code")?.string === fault.code,
  )?.code;
}
