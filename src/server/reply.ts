import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { EventStream } from "../http/event-stream.js";
import type { ResponseWriter } from "../http/response-writer.js";
import type { Bytes } from "../protocol/json/bytes.js";
import { type Json, Prepared } from "../protocol/json/json.js";
import { type Outcome, response, resultHead } from "../protocol/messages.js";
import { Fault, statusOf } from "../util/fault.js";
import type { Timed, TimedRoster } from "../util/in-flight.js";

/** Clients give up on a reply whose first byte takes a minute. */
const STREAM_AFTER_MS = 5000;
/** From this size on, a result is not copied to join its envelope. */
const LARGE = 16_384;

/** Where the messages for one request go. */
export interface Outlet {
  /** It can still carry a message. */
  readonly open: boolean;
  /** A message that precedes the answer. */
  event(text: Bytes): void;
  answer(id: Json, outcome: Outcome, status?: number): void;
  /** Ends it without an answer. */
  drop(): void;
}

/** The reply to a POST: plain JSON, unless something must precede it or it takes long. */
export class Reply implements Outlet, Timed {
  headers: OutgoingHttpHeaders | undefined;
  due = Infinity;
  /** Nothing more is to be written. */
  finished = false;
  private stream: EventStream | undefined;
  private waiting: { roster: TimedRoster<Reply>; id: number } | undefined;

  constructor(
    readonly response: ServerResponse,
    readonly outbound: ResponseWriter,
  ) {}

  get open(): boolean {
    return !this.finished && !this.response.destroyed;
  }

  /** Called once it is clear that the answer is not immediate. */
  expectDelay(roster: TimedRoster<Reply>): void {
    if (!this.open || this.response.headersSent) return;
    this.waiting = { roster, id: roster.add(this) };
    roster.schedule(this, STREAM_AFTER_MS);
  }

  expire(): void {
    this.streaming();
  }

  event(text: Bytes): void {
    this.streaming()?.send(text);
  }

  answer(id: Json, outcome: Outcome, status = 200): void {
    if (outcome instanceof Fault || outcome.text.length < LARGE) return this.end(response(id, outcome), status);
    const head = resultHead(id);
    if (this.stream) return this.drop([head, ...outcome.pieces(), "}"]);
    if (!this.begin(status, head.length + outcome.text.length + 1)) return;
    if (!(outcome instanceof Prepared)) return this.outbound.end(this.response, [head, ...outcome.pieces(), "}"]);
    this.response.cork();
    this.response.write(head, "latin1");
    this.response.write(outcome.buffer);
    this.outbound.watch(this.response.end("}", "latin1"));
  }

  end(text: Bytes, status = 200): void {
    if (this.stream) this.drop([text]);
    else if (this.begin(status, text.length)) this.outbound.watch(this.response.end(text, "latin1"));
  }

  /** Ends it as a stream, after one last message if there is one. */
  drop(last?: Bytes[]): void {
    this.streaming()?.end(last);
    this.finished = true;
  }

  /** For notifications and responses, which get no answer. */
  accept(status = 202): void {
    this.finished = true;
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

  private streaming(): EventStream | undefined {
    this.waiting?.roster.take(this.waiting.id);
    return this.open ? (this.stream ??= new EventStream(this.response, this.outbound, this.headers)) : undefined;
  }

  /** False if it is too late. */
  private begin(status: number, length: number): boolean {
    this.waiting?.roster.take(this.waiting.id);
    if (!this.open) return false;
    this.finished = true;
    const headers = { "content-type": "application/json", "content-length": length };
    this.response.writeHead(status, this.headers ? { ...headers, ...this.headers } : headers);
    return true;
  }
}

/** The reply to a 2025-03-26 batch: one array, or an event for each answer if anything else has to be sent. */
export class BatchReply {
  private readonly answers: Bytes[] = [];
  private streamed = false;

  constructor(
    private readonly reply: Reply,
    private left: number,
  ) {}

  /** The outlet of one of its requests. */
  outlet(): Outlet {
    const { reply } = this;
    let done = false;
    const finish = (text?: Bytes) => {
      if (!done) this.collect(text);
      done = true;
    };
    return {
      get open() {
        return !done && reply.open;
      },
      event: (text) => {
        this.streamed = true;
        for (const earlier of [...this.answers.splice(0), text]) reply.event(earlier);
      },
      answer: (id, outcome) => finish(response(id, outcome)),
      drop: () => finish(),
    };
  }

  private collect(text: Bytes | undefined): void {
    if (text && this.streamed) this.reply.event(text);
    else if (text) this.answers.push(text);
    if (--this.left) return;
    if (this.answers.length) this.reply.end(`[${this.answers.join(",")}]`);
    else this.reply.drop();
  }
}
