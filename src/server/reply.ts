import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { Bytes } from "../protocol/bytes.js";
import { Fault } from "../protocol/fault.js";
import { type Json, Prepared } from "../protocol/json.js";
import { type Outcome, response, resultHead } from "../protocol/message.js";
import { EventStream, watchStall } from "../routes/stream.js";

/** Clients give up on a reply whose first byte takes a minute. */
const STREAM_AFTER_MS = 5000;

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
export class Reply implements Outlet {
  headers: OutgoingHttpHeaders | undefined;
  private stream: EventStream | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    readonly response: ServerResponse,
    private readonly maxBacklog: number,
  ) {}

  get open(): boolean {
    return !this.response.writableEnded && !this.response.destroyed;
  }

  /** Called once it is clear that the answer is not immediate. */
  expectDelay(): void {
    if (this.open && !this.stream) this.timer = setTimeout(startStream, STREAM_AFTER_MS, this);
  }

  streaming(): EventStream | undefined {
    clearTimeout(this.timer);
    return this.open ? (this.stream ??= new EventStream(this.response, this.maxBacklog, this.headers)) : undefined;
  }

  event(text: Bytes): void {
    this.streaming()?.send(text);
  }

  answer(id: Json, outcome: Outcome, status = 200): void {
    if (!(outcome instanceof Prepared) || this.stream || !this.open) return this.end(response(id, outcome), status);
    const head = resultHead(id);
    this.begin(200, head.length + outcome.buffer.length + 1);
    this.response.cork();
    this.response.write(head, "latin1");
    this.response.write(outcome.buffer);
    this.response.end("}", "latin1");
    watchStall(this.response);
  }

  end(text: Bytes, status = 200): void {
    if (this.stream || !this.open) {
      this.event(text);
      return this.stream?.end();
    }
    this.begin(status, text.length);
    this.response.end(text, "latin1");
    watchStall(this.response);
  }

  drop(): void {
    this.streaming()?.end();
  }

  /** Refuses the request as a whole. The fault's own code is in `error.data.code`. */
  refuse(id: Json, fault: Fault): void {
    this.answer(id, new Fault(fault.code, fault.message, { code: fault.code, ...fault.data }), fault.status);
  }

  private begin(status: number, length: number): void {
    clearTimeout(this.timer);
    this.response.writeHead(status, { "content-type": "application/json", "content-length": length, ...this.headers });
  }
}

const startStream = (reply: Reply) => reply.streaming();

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
