import type { Bytes } from "../../protocol/json/bytes.js";

/** How much of each end of an over-long line is kept. */
const END = 100;
const NEWLINE = 0x0a;

/** Cuts a byte stream into lines, holding no more than `limit` bytes. */
export class Lines {
  /** The current line so far; none of it once it is past the limit. */
  #pieces: Buffer[] = [];
  #length = 0;
  #ends = "";

  /** `overlong` gets the two ends of a line past the limit. */
  constructor(
    private readonly limit: number,
    private readonly line: (line: Buffer) => void,
    private readonly overlong: (ends: Bytes) => void,
  ) {}

  /** The length of the current line so far, dropped bytes included. */
  get length(): number {
    return this.#length;
  }

  push(chunk: Buffer): void {
    for (let from = 0; from < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, from);
      const piece = chunk.subarray(from, end < 0 ? chunk.length : end);
      if (end < 0) return this.#hold(piece);
      from = end + 1;
      if (this.#length || piece.length > this.limit) this.#finish(piece);
      else if (piece.length) this.line(piece);
    }
  }

  #finish(piece: Buffer): void {
    this.#hold(piece);
    const line = this.#length > this.limit ? this.#ends : Buffer.concat(this.#pieces);
    [this.#pieces, this.#length, this.#ends] = [[], 0, ""];
    if (typeof line === "string") this.overlong(line);
    else this.line(line);
  }

  #hold(piece: Buffer): void {
    this.#ends = endsOf(this.#ends + endsIn(piece));
    if ((this.#length += piece.length) > this.limit) this.#pieces = [];
    else this.#pieces.push(piece);
  }
}

const endsOf = (text: Bytes) => (text.length > 2 * END ? text.slice(0, END) + text.slice(-END) : text);
const endsIn = (bytes: Buffer) =>
  bytes.toString("latin1", 0, END) + bytes.toString("latin1", Math.max(END, bytes.length - END));
