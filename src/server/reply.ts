import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { releaseOnClose } from "../http/body.js";
import { EventStream, isOptional } from "../http/event-stream.js";
import type { ResponseWriter } from "../http/response-writer.js";
import { type Bytes, concat, listBytes } from "../protocol/json/bytes.js";
import { type Json, Prepared } from "../protocol/json/json.js";
import type { Text } from "../protocol/json/rope.js";
import { type Outcome, response, resultHead } from "../protocol/messages.js";
import type { CancelTimer, Clock } from "../util/clock.js";
import { Fault, statusOf } from "../util/fault.js";
import type { Share } from "../util/memory-budget.js";

/** Clients give up on a reply whose first byte takes a minute. */
const STREAM_AFTER_MS = 5000;
/** From this size on, a result is not copied to join its envelope. */
const LARGE = 16_384;

/** Where the messages for one request go. */
export interface ReplySink {
  /** False once the request is answered or its client has hung up. */
  readonly open: boolean;
  /** False if the client takes only JSON, and so may not understand an event. */
  readonly takesEvents: boolean;
  /** A message that precedes the answer. */
  event(text: Bytes): void;
  answer(id: Json, outcome: Outcome, status?: number): void;
  /** Ends the reply without an answer. */
  drop(): void;
}

export type Accepted = "json" | "events" | "both";

/** The reply to a POST: plain JSON, unless something must precede it or it takes long. */
export class Reply implements ReplySink {
  headers: OutgoingHttpHeaders | undefined;
  accepted: Accepted = "both";
  #ended = false;
  #stream: EventStream | undefined;
  #cancelTimer: CancelTimer | undefined;

  /** `share` is that of the request's body. A legacy call outlasts its connection, so it is released with the answer. */
  constructor(
    readonly response: ServerResponse,
    readonly writer: ResponseWriter,
    private readonly share?: Share,
  ) {}

  get open(): boolean {
    return !this.#ended && !this.response.destroyed;
  }

  get takesEvents(): boolean {
    return this.accepted !== "json";
  }

  /** For a request that ends with its connection, and may then get no answer. */
  endWithConnection(): void {
    if (this.share) releaseOnClose(this.share, this.response);
  }

  /** Calls `listener` if the client hangs up before the reply has ended. */
  onHangUp(listener: () => void): void {
    this.response.on("close", () => this.#ended || listener());
  }

  /** Turns the reply into an event stream if it is not sent soon. */
  expectDelay(clock: Clock): void {
    if (this.open && !this.response.headersSent && this.takesEvents)
      this.#cancelTimer = clock.after(STREAM_AFTER_MS, () => this.#streaming());
  }

  /** A client that takes only JSON does without a call's progress and logs. Anything else needs a stream all the same. */
  skips(text: Bytes): boolean {
    return !this.takesEvents && !this.#stream && isOptional(text);
  }

  event(text: Bytes): void {
    if (this.skips(text)) return;
    this.#streaming()?.send(text);
  }

  answer(id: Json, outcome: Outcome, status = 200): void {
    if (outcome instanceof Fault || outcome.size < LARGE) return this.end(response(id, outcome), status);
    const head = resultHead(id);
    if (this.#isStreamed(status)) return this.drop([head, ...outcome.pieces(), concat`}`]);
    if (!this.#begin(status, head.length + outcome.size + 1)) return;
    const result = outcome instanceof Prepared ? [outcome.buffer] : outcome.pieces();
    this.writer.end(this.response, [head, ...result, concat`}`]);
  }

  end(text: Bytes, status = 200): void {
    if (this.#isStreamed(status)) this.drop([text]);
    else if (this.#begin(status, text.length)) this.writer.end(this.response, [text]);
  }

  /** Ends the reply as a stream, after one last message if there is one. */
  drop(last?: Text[]): void {
    this.#streaming()?.end(last);
    this.#markEnded();
  }

  /** For notifications and responses, which get no answer. */
  accept(status = 202): void {
    this.#markEnded();
    this.response.writeHead(status, { "content-length": 0 }).end();
  }

  /** Refuses the request as a whole. The fault's own code is in `error.data.code`. */
  refuse(id: Json, fault: Fault): void {
    this.answer(
      id,
      new Fault(fault.code, fault.message, { data: { code: fault.code, ...fault.details.data } }),
      statusOf(fault.code),
    );
  }

  #markEnded(): void {
    this.#ended = true;
    this.share?.release();
  }

  #isStreamed(status: number): boolean {
    return this.#stream !== undefined || (this.accepted === "events" && status === 200);
  }

  #streaming(): EventStream | undefined {
    this.#cancelTimer?.();
    return this.open ? (this.#stream ??= new EventStream(this.response, this.writer, this.headers)) : undefined;
  }

  /** Writes the head of a JSON reply. Returns false if the reply can no longer be sent. */
  #begin(status: number, length: number): boolean {
    this.#cancelTimer?.();
    const { open } = this;
    this.#markEnded();
    if (!open) return false;
    const headers = { "content-type": "application/json", "content-length": length };
    this.response.writeHead(status, this.headers ? { ...headers, ...this.headers } : headers);
    return true;
  }
}

/** The reply to a 2025-03-26 batch: one array, or an event for each answer if anything else has to be sent. */
export class BatchReply {
  readonly #answers: Bytes[] = [];
  #streamed = false;

  constructor(
    private readonly reply: Reply,
    private left: number,
  ) {}

  /** The sink for one of its requests. */
  sink(): ReplySink {
    const { reply } = this;
    let done = false;
    const finish = (text?: Bytes) => {
      if (!done) this.#collect(text);
      done = true;
    };
    return {
      get open() {
        return !done && reply.open;
      },
      takesEvents: reply.takesEvents,
      event: (text) => {
        if (reply.skips(text)) return;
        this.#streamed = true;
        for (const earlier of [...this.#answers.splice(0), text]) reply.event(earlier);
      },
      answer: (id, outcome) => finish(response(id, outcome)),
      drop: () => finish(),
    };
  }

  #collect(text: Bytes | undefined): void {
    if (text && this.#streamed) this.reply.event(text);
    else if (text) this.#answers.push(text);
    if (--this.left) return;
    if (this.#answers.length) this.reply.end(listBytes(this.#answers));
    else this.reply.drop();
  }
}
