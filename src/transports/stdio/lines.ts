import type { Bytes } from "../../protocol/json/bytes.js";

/** How much of each end of an over-long line is kept. */
const END = 100;
const NEWLINE = 0x0a;
/** Fresh memory is slow to touch, so the room for one long line is kept a moment for the next. */
const KEEP_MS = 1000;
const NO_ROOM = Buffer.alloc(0);

/** Cuts a byte stream into lines, holding no more than `limit` bytes. */
export class Lines {
  /** Bytes of the current line that were dropped. */
  dropped = 0;
  private room = NO_ROOM;
  private held = 0;
  private ends = "";
  private release?: NodeJS.Timeout;

  /** The bytes that `line` gets are good only during the call. `overlong` gets the two ends of a line past the limit. */
  constructor(
    private readonly limit: number,
    private readonly line: (line: Buffer) => void,
    private readonly overlong: (ends: Bytes) => void,
  ) {}

  push(chunk: Buffer): void {
    for (let from = 0; from < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, from);
      const piece = chunk.subarray(from, end < 0 ? chunk.length : end);
      if (end < 0) return this.hold(piece);
      from = end + 1;
      if (this.held || this.dropped || piece.length > this.limit) this.finish(piece);
      else if (piece.length) this.line(piece);
    }
  }

  private finish(piece: Buffer): void {
    this.hold(piece);
    const { held, dropped } = this;
    this.held = this.dropped = 0;
    this.release = this.release?.refresh() ?? setTimeout(() => this.held || (this.room = NO_ROOM), KEEP_MS).unref();
    if (dropped) this.overlong(this.ends);
    else this.line(this.room.subarray(0, held));
  }

  private hold(piece: Buffer): void {
    const size = this.held + piece.length;
    if (!this.dropped && size <= this.limit) {
      if (size > this.room.length) {
        const room = Buffer.allocUnsafeSlow(Math.min(8 * size, this.limit));
        this.room.copy(room, 0, 0, this.held);
        this.room = room;
      }
      this.held += piece.copy(this.room, this.held);
      return;
    }
    this.ends = endsOf((this.dropped ? this.ends : endsIn(this.room.subarray(0, this.held))) + endsIn(piece));
    this.dropped += piece.length;
    this.held = 0;
  }
}

const endsOf = (text: Bytes) => (text.length > 2 * END ? text.slice(0, END) + text.slice(-END) : text);
const endsIn = (bytes: Buffer) =>
  bytes.toString("latin1", 0, END) + bytes.toString("latin1", Math.max(END, bytes.length - END));
