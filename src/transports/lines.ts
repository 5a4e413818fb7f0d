import type { Bytes } from "../protocol/bytes.js";

/** How much of each end of an over-long line is kept. */
const END = 100;

/** Cuts a byte stream into lines, holding no more than `limit` bytes. */
export class Lines {
  private partial = "";
  /** Bytes of the current line that were dropped. */
  dropped = 0;

  /** `overlong` gets the two ends of a line past the limit, joined. */
  constructor(
    private readonly limit: number,
    private readonly line: (line: Bytes) => void,
    private readonly overlong: (ends: Bytes) => void,
  ) {}

  push(chunk: Bytes): void {
    let from = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n", from)) {
      this.hold(chunk.slice(from, end));
      const { partial, dropped } = this;
      this.partial = "";
      this.dropped = 0;
      from = end + 1;
      if (dropped) this.overlong(partial);
      else if (partial) this.line(partial);
    }
    if (from < chunk.length) this.hold(chunk.slice(from));
  }

  private hold(piece: Bytes): void {
    this.partial += piece;
    if (!this.dropped && this.partial.length <= this.limit) return;
    this.dropped += piece.length || 1;
    if (this.partial.length > 2 * END) this.partial = this.partial.slice(0, END) + this.partial.slice(-END);
  }
}
