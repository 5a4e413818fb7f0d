import { asBytes, type Bytes, bytesOf, toBuffer } from "./bytes.js";

/** A part of a rope that is shorter than this is copied out as `Bytes`. */
export const SHORTEST_ROPE = 16 * 1024;

/**
 * Long text as the buffers in which it was read, so that it is passed on without a copy. One string of it would cost
 * more than the copy: V8 answers every 64 MiB of such strings with a full collection.
 */
export class Rope {
  readonly buffers: Buffer[] = [];
  #length = 0;

  /** The parts one after another. That is a rope if any of them is one. */
  static join(parts: Text[]): Text {
    let rope: Rope | undefined;
    let short = "";
    for (const part of parts) {
      if (typeof part === "string") short += part;
      else {
        rope ??= new Rope();
        for (const buffer of [Buffer.from(short, "latin1"), ...part.buffers]) rope.append(buffer);
        short = "";
      }
    }
    return rope?.append(Buffer.from(short, "latin1")) ?? asBytes(short);
  }

  static of(text: Bytes): Rope {
    return new Rope().append(toBuffer(text));
  }

  get length(): number {
    return this.#length;
  }

  /** The buffer is kept, so nobody may write to it afterwards. */
  append(buffer: Buffer): this {
    if (buffer.length) this.buffers.push(buffer);
    this.#length += buffer.length;
    return this;
  }

  includes(wanted: Buffer): boolean {
    let before: Buffer = Buffer.alloc(0);
    return this.buffers.some((buffer) => {
      const seam = Buffer.concat([before, buffer.subarray(0, wanted.length)]);
      before = (buffer.length < wanted.length ? seam : buffer).subarray(-wanted.length);
      return seam.includes(wanted) || buffer.includes(wanted);
    });
  }

  /** Takes the longer, the further `start` lies from the end. */
  slice(start: number, end: number): Text {
    const { buffers } = this;
    let index = buffers.length;
    let offset = this.#length;
    while (offset > start) offset -= buffers[--index]!.length;
    const first = buffers[index];
    if (first && end - start < SHORTEST_ROPE && end - offset <= first.length)
      return bytesOf(first, start - offset, end - offset);
    const part = new Rope();
    for (; offset < end; offset += buffers[index++]!.length)
      part.append(buffers[index]!.subarray(Math.max(start - offset, 0), end - offset));
    return part.length < SHORTEST_ROPE ? flatten(part) : part;
  }
}

/** Bytes of any length. */
export type Text = Bytes | Rope;

/** The text in one buffer, which may be the rope's own. */
export function bufferOf(text: Text | Buffer): Buffer {
  if (typeof text === "string") return toBuffer(text);
  if (Buffer.isBuffer(text)) return text;
  return text.buffers.length === 1 ? text.buffers[0]! : Buffer.concat(text.buffers, text.length);
}

export const flatten = (text: Text): Bytes => (typeof text === "string" ? text : bytesOf(bufferOf(text)));
