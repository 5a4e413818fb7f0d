import type { Bytes } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import type { CancelTimer, Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";

const REPLY_START = /\{\s*"(?:jsonrpc|id|result|error)"\s*:/g;
/** Each try may read the whole line. */
const MAX_TRIES = 8;

/**
 * The reply at the end of a line that begins with other text, and where the reply starts. A request or a notification
 * there is not taken, since servers log the ones that they receive.
 */
export function trailingReply(line: Bytes, maxDepth: number): { reply: Json; start: number } | undefined {
  if (!line.trimEnd().endsWith("}")) return undefined;
  let tries = 0;
  for (const { index: start } of line.matchAll(REPLY_START)) {
    if (++tries > MAX_TRIES) break;
    const reply = Json.read(line.slice(start), maxDepth, false);
    // Otherwise this brace belongs to the text.
    if (reply instanceof Json) return reply.get("jsonrpc") && !reply.get("method") ? { reply, start } : undefined;
  }
  return undefined;
}

/** How long after a `Content-Length` header its message may take to end in a newline. */
const FRAME_MS = 1000;
const FRAMED =
  "the server frames its messages with Content-Length headers, as a language server does; MCP over stdio takes one JSON message a line";

/**
 * Notices a process that frames messages as the Language Server Protocol does, whose replies would wait for a newline
 * for ever. A server that ends each frame with a newline works, and one that logs an HTTP exchange is not mistaken.
 */
export class FramingCheck {
  #state: { is: "watching" | "in an HTTP header" | "over" } | { is: "after a header"; cancel: CancelTimer } = {
    is: "watching",
  };

  constructor(
    private readonly clock: Clock,
    private readonly framed: (fault: Fault) => void,
  ) {}

  /** Takes a line that is not JSON. */
  strayLine(line: Bytes): void {
    const { is } = this.#state;
    if (is === "over") return;
    const fail = () => this.framed(new Fault("upstream_failed", FRAMED));
    if (/^\{.*\}Content-Length: *\d+\s*$/i.test(line)) fail();
    else if (is === "in an HTTP header") this.#state = { is: line.trim() ? is : "watching" };
    else if (is === "after a header") return;
    else if (/\bHTTP\/\d/.test(line)) this.#state = { is: "in an HTTP header" };
    else if (/^Content-Length: *\d+\s*$/i.test(line))
      this.#state = { is: "after a header", cancel: this.clock.after(FRAME_MS, fail) };
  }

  /** A message has been read, or the connection has ended. */
  end(): void {
    if (this.#state.is === "after a header") this.#state.cancel();
    if (this.#state.is !== "over") this.#state = { is: "over" };
  }
}
