import { isUtf8 } from "node:buffer";
import { atOnce, type Steps } from "../../util/turns.js";
import { withoutByteOrderMark } from "./bytes.js";
import { Json } from "./json.js";
import { Opener } from "./opener.js";
import { bufferOf, Rope } from "./rope.js";
import { Malformed, Scanner } from "./scanner.js";

/** A message up to this size is scanned in one go when it is whole. */
const LONGEST_WHOLE = 64 * 1024;
/** Shorter chunks are joined, so that a sender cannot make each byte cost a buffer. */
const SHORTEST_CHUNK = 4096;
const MOST_JOINED = 64;
const NOT_UTF8 = new Malformed("parse_error", "the body is not valid UTF-8");

/** A message that has come whole: a short one as its bytes, a long one as what has scanned it. */
export type Received = Buffer | IncomingJson;

/** How many bytes at the end of a chunk may belong to a character that goes on in the next. */
function unfinishedCharacter(bytes: Buffer): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back]!;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return back;
  }
  return 0;
}

/**
 * A message that is scanned as its chunks arrive, so that no step takes long and nothing is left to do at its end. The
 * chunks are kept and not copied, so nobody may write to them afterwards.
 */
export class IncomingJson {
  readonly #rope = new Rope();
  readonly #scanner: Scanner<Json>;
  /** The chunks that are not yet scanned. */
  #waiting: Buffer[] = [];
  #waitingSize = 0;
  #length = 0;
  #uncheckedUtf8: Buffer | undefined;
  #isUtf8 = true;

  /** With `strict`, it must be UTF-8 too. */
  constructor(
    maxDepth: number,
    private readonly strict: boolean,
  ) {
    this.#scanner = new Scanner(new Opener(this.#rope, Json.build, strict), maxDepth, strict);
  }

  get length(): number {
    return this.#length;
  }

  /** What has come so far. */
  get bytes(): Rope {
    return [...this.#rope.buffers, ...this.#waiting].reduce((rope, buffer) => rope.append(buffer), new Rope());
  }

  push(chunk: Buffer): void {
    this.#length += chunk.length;
    this.#waitingSize += chunk.length;
    if (this.#waiting.push(chunk) > MOST_JOINED) this.#waiting = [Buffer.concat(this.#waiting)];
    if (this.#length > LONGEST_WHOLE && this.#waitingSize >= SHORTEST_CHUNK) this.#scanWaiting();
  }

  /** Call it once the last chunk has come. */
  received(): Received {
    if (this.#length > LONGEST_WHOLE) return this;
    return this.#waiting.length === 1 ? this.#waiting[0]! : Buffer.concat(this.#waiting);
  }

  /** The document. It can be asked for once. */
  end(): Json | Malformed {
    this.#scanWaiting();
    if (!this.#isUtf8 || (this.#uncheckedUtf8 && !isUtf8(this.#uncheckedUtf8))) return NOT_UTF8;
    return this.#scanner.end(Buffer.alloc(0));
  }

  #scanWaiting(): void {
    const waiting = this.#waiting;
    const hasShort = waiting.length > 1 && waiting.some(({ length }) => length < SHORTEST_CHUNK);
    this.#waiting = [];
    this.#waitingSize = 0;
    for (const given of hasShort ? [Buffer.concat(waiting)] : waiting) {
      const chunk = this.#rope.length ? given : withoutByteOrderMark(given);
      if (this.strict) this.#checkUtf8(chunk);
      this.#rope.append(chunk);
      this.#scanner.push(chunk);
    }
  }

  #checkUtf8(chunk: Buffer): void {
    const bytes = this.#uncheckedUtf8 ? Buffer.concat([this.#uncheckedUtf8, chunk]) : chunk;
    const end = bytes.length - unfinishedCharacter(bytes);
    this.#isUtf8 &&= isUtf8(bytes.subarray(0, end));
    this.#uncheckedUtf8 = end < bytes.length ? bytes.subarray(end) : undefined;
  }
}

/** Scans a long message that has come whole. */
export function* scanned(buffers: Buffer[], maxDepth: number, strict: boolean): Steps<IncomingJson> {
  const incoming = new IncomingJson(maxDepth, strict);
  for (const buffer of buffers) {
    for (let at = 0; at < buffer.length; at += LONGEST_WHOLE) {
      incoming.push(buffer.subarray(at, at + LONGEST_WHOLE));
      yield;
    }
  }
  return incoming;
}

/** A message's JSON. A long one was scanned by the limits that its `IncomingJson` was given. */
export function readJson(message: Received, maxDepth: number, strict: boolean): Json | Malformed {
  if (message instanceof IncomingJson) return message.end();
  if (message.length > LONGEST_WHOLE) return atOnce(scanned([message], maxDepth, strict)).end();
  return strict && !isUtf8(message) ? NOT_UTF8 : Json.read(withoutByteOrderMark(message), maxDepth, strict);
}

export const bufferIn = (message: Received): Buffer =>
  message instanceof IncomingJson ? bufferOf(message.bytes) : message;
