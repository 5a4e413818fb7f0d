import type { Writable } from "node:stream";
import { type Bytes, concat, oneLine, oneLineBuffer } from "./bytes.js";
import { Rope, type Text } from "./rope.js";

/** The most that is written at once. Other work is done in between, and each write shows that the reader still reads. */
const SLICE = 256 * 1024;
/** Strings up to this size are joined, to leave in one write. */
const SHORT = 16 * 1024;

/** A `Buffer` is one that many messages share. */
export type Piece = Text | Buffer;
export type Slice = Bytes | Buffer;

interface Entry {
  readonly parts: readonly Slice[];
  /** The memory that it keeps until all of it is taken. */
  readonly held: number;
  readonly length: number;
  readonly onOneLine: boolean;
  readonly id: number | undefined;
}

/** What has yet to be written to one stream. */
export class SliceQueue {
  #entries: Entry[] = [];
  /** How far the first entry has been taken. */
  #part = 0;
  #offset = 0;
  #begunId: number | undefined;
  #length = 0;
  #held = 0;

  /** The bytes that have not been taken. */
  get length(): number {
    return this.#length;
  }

  /** The memory that only this queue keeps. */
  get held(): number {
    return this.#held;
  }

  /** `onOneLine`: it is JSON, whose line breaks become spaces as it is taken. Pieces with one `id` are one message. */
  push(piece: Piece, onOneLine = false, id?: number): void {
    const { length } = piece;
    if (!length) return;
    const held = Buffer.isBuffer(piece) ? 0 : length;
    this.#entries.push({ parts: piece instanceof Rope ? piece.buffers : [piece], held, length, onOneLine, id });
    this.#length += length;
    this.#held += held;
  }

  /** Removes a message, unless some of it has been taken. */
  withdraw(id: number): void {
    if (id === this.#begunId) return;
    for (const { length, held } of this.#entries.filter((entry) => entry.id === id)) {
      this.#length -= length;
      this.#held -= held;
    }
    this.#entries = this.#entries.filter((entry) => entry.id !== id);
  }

  clear(): void {
    this.#entries = [];
    this.#part = this.#offset = this.#length = this.#held = 0;
  }

  /** The next bytes to write. */
  take(most = SLICE): Slice[] {
    const slices: Slice[] = [];
    let finished = 0;
    for (let room = most; room && finished < this.#entries.length;) {
      const { parts, held, length, onOneLine, id } = this.#entries[finished]!;
      // A short message is not begun unless it fits, so that it can still be withdrawn.
      if (length > room && length <= SHORT && id !== this.#begunId) break;
      const part = parts[this.#part]!;
      const end = Math.min(this.#offset + room, part.length);
      append(slices, cut(part, this.#offset, end, onOneLine));
      room -= end - this.#offset;
      this.#length -= end - this.#offset;
      this.#begunId = id;
      this.#offset = end < part.length ? end : 0;
      if (this.#offset || ++this.#part < parts.length) continue;
      this.#part = 0;
      this.#held -= held;
      finished++;
    }
    this.#entries = this.#entries.slice(finished);
    return slices;
  }
}

function cut(part: Slice, start: number, end: number, onOneLine: boolean): Slice {
  if (typeof part === "string") return onOneLine ? oneLine(part.slice(start, end)) : part.slice(start, end);
  const slice = end - start < part.length ? part.subarray(start, end) : part;
  return onOneLine ? oneLineBuffer(slice) : slice;
}

function append(slices: Slice[], next: Slice): void {
  const last = slices.at(-1);
  if (typeof last === "string" && typeof next === "string" && last.length <= SHORT && next.length <= SHORT)
    slices[slices.length - 1] = concat`${last}${next}`;
  else slices.push(next);
}

/** Writes slices in one system call. `written` is called once the last has left. */
export function writeSlices(stream: Writable, slices: Slice[], written?: () => void): void {
  if (slices.length === 1) return void stream.write(slices[0], "latin1", written);
  stream.cork();
  for (const [index, slice] of slices.entries())
    stream.write(slice, "latin1", index === slices.length - 1 ? written : undefined);
  stream.uncork();
}
