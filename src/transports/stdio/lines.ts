import { type Bytes, bytesOf, concat, toBuffer } from "../../protocol/json/bytes.js";
import { IncomingJson, type Received } from "../../protocol/json/incoming.js";
import { flatten, Rope } from "../../protocol/json/rope.js";

/** How much of each end of an over-long line is kept. */
const END = 100;
const NEWLINE = 0x0a;

/** Cuts a byte stream into lines, holding no more than `limit` bytes. A long line is scanned as it arrives. */
export class Lines {
  #dropped = 0;
  #unfinished: IncomingJson | undefined;
  #ends = concat``;

  /** `overlong` gets the two ends of a line past the limit. */
  constructor(
    private readonly limit: number,
    private readonly line: (line: Received) => void,
    private readonly overlong: (ends: Bytes) => void,
    private readonly maxDepth = Infinity,
  ) {}

  /** The length of the current line so far, dropped bytes included. */
  get length(): number {
    return this.held + this.#dropped;
  }

  /** How much of the current line is in memory. */
  get held(): number {
    return this.#unfinished?.length ?? 0;
  }

  /** Treats the current line as past the limit. */
  dropLine(): void {
    // These lack the byte order mark that `held` counts.
    const bytes = this.#unfinished?.bytes ?? new Rope();
    const { length } = bytes;
    const part = (start: number, end: number) => (start < end ? flatten(bytes.slice(start, end)) : concat``);
    this.#ends = concat`${part(0, Math.min(END, length))}${part(Math.max(END, length - END), length)}`;
    this.#dropped += this.held;
    this.#unfinished = undefined;
  }

  /** Takes up to `most` lines of a chunk, and returns the rest of it. Nobody may write to the chunk afterwards. */
  push(chunk: Buffer, most = Infinity): Buffer | undefined {
    for (let from = 0, left = most; from < chunk.length; left--) {
      if (left <= 0) return chunk.subarray(from);
      const end = chunk.indexOf(NEWLINE, from);
      if (end < 0) this.#hold(from ? chunk.subarray(from) : chunk);
      else if (this.length || end - from > this.limit) this.#finish(chunk.subarray(from, end));
      else if (end > from) this.line(chunk.subarray(from, end));
      from = end < 0 ? chunk.length : end + 1;
    }
    return undefined;
  }

  #finish(piece: Buffer): void {
    this.#hold(piece);
    const whole = this.#unfinished;
    this.#unfinished = undefined;
    this.#dropped = 0;
    if (whole) this.line(whole.received());
    else this.overlong(this.#ends);
  }

  #hold(piece: Buffer): void {
    if (!this.#dropped && this.held + piece.length <= this.limit)
      return (this.#unfinished ??= new IncomingJson(this.maxDepth, false)).push(piece);
    if (!this.#dropped) this.dropLine();
    this.#ends = endsIn(toBuffer(concat`${this.#ends}${endsIn(piece)}`));
    this.#dropped += piece.length;
  }
}

const endsIn = (bytes: Buffer) => concat`${bytesOf(bytes, 0, END)}${bytesOf(bytes, Math.max(END, bytes.length - END))}`;
