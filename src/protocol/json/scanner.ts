import { Fault } from "../../util/fault.js";
import { BACKSLASH, isSpace, LONGEST_ESCAPE, pastScalar, pastSpace, QUOTE, stringStop } from "./lexer.js";
import type { Opener } from "./opener.js";

const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
/** `]` and `}` both lie two past their opening bracket. */
const TO_CLOSE = 2;
/** Stands for the closing bracket outside of all brackets. No byte equals it. */
const NO_BRACKET = -1;

// What the scanner expects next. A `FIRST_` state takes the closing bracket too.
const VALUE = 0;
const FIRST_VALUE = 1;
const KEY = 2;
const FIRST_KEY = 3;
const AFTER_KEY = 4;
const AFTER_VALUE = 5;
const IN_KEY = 6;
const IN_STRING = 7;
const IN_SCALAR = 8;

/** Why bytes are not JSON. It is no `Fault`, since making one costs far more than scanning a line. */
export class Malformed {
  constructor(
    readonly code: "parse_error" | "invalid_request",
    readonly reason: string,
  ) {}

  get fault(): Fault {
    return new Fault(this.code, this.reason);
  }
}

function unexpected(bytes: Buffer, at: number, offset: number): Malformed {
  const found = at < bytes.length ? JSON.stringify(String.fromCharCode(bytes[at]!)) : "end of input";
  return new Malformed("parse_error", `invalid JSON: unexpected ${found} at byte ${offset + at}`);
}

/** The start of a scalar, with no more digits than decide how it may go on. */
const shortened = (scalar: Buffer) => Buffer.from(scalar.toString("latin1").replace(/(\d\d)\d+/g, "$1"), "latin1");

/**
 * Finds where JSON values start and end, in bytes that may come in any number of chunks. The grammar is checked in full.
 * With `strict`, so is the inside of every string; without it a string is only searched for its end.
 */
export class Scanner<T> {
  #state = VALUE;
  #depth = 0;
  /** By depth, the bracket that closes it. */
  readonly #closers = [NO_BRACKET, 0, 0, 0, 0, 0, 0, 0];
  /** How many bytes have come. */
  #length = 0;
  /** Where the latest key or value of the opener's innermost level began. */
  #start = 0;
  /** An escape or a scalar that the last chunk ended in. It is read again with the next. */
  #unfinished: Buffer | undefined;
  #malformed: Malformed | undefined;

  constructor(
    private readonly opener: Opener<T>,
    private readonly maxDepth: number,
    private readonly strict: boolean,
  ) {}

  push(chunk: Buffer): void {
    this.#malformed ??= this.#scan(chunk, false);
  }

  /** Takes the last chunk, and returns the document. */
  end(chunk: Buffer): T | Malformed {
    return this.#malformed ?? this.#scan(chunk, true) ?? this.opener.document!;
  }

  #scan(chunk: Buffer, isLast: boolean): Malformed | undefined {
    const { opener, strict } = this;
    const closers = this.#closers;
    const bytes = this.#unfinished ? Buffer.concat([this.#unfinished, chunk]) : chunk;
    const { length } = bytes;
    const offset = (this.#length += chunk.length) - length;
    let state = this.#state;
    let depth = this.#depth;
    let closer = closers[depth]!;
    let opened = opener.depth;
    let at = 0;
    this.#unfinished = undefined;

    while (at < length) {
      if (state < IN_KEY) {
        const byte = bytes[at]!;
        if (byte <= 0x20 && isSpace(byte)) {
          at = pastSpace(bytes, at + 1);
          continue;
        }
        if (byte === closer && (state === AFTER_VALUE || state === FIRST_VALUE || state === FIRST_KEY)) {
          at++;
          state = AFTER_VALUE;
          closer = closers[--depth]!;
          if (depth > opened) continue;
          if (depth === opened) opener.value(this.#start, offset + at);
          else opener.end(offset + at);
          if (opener.excess) break;
          opened = opener.depth;
          continue;
        }
        if (state >= AFTER_KEY) {
          if (byte !== (state === AFTER_KEY ? COLON : COMMA) || !depth) return unexpected(bytes, at, offset);
          state = state === AFTER_VALUE && closer === OPEN_OBJECT + TO_CLOSE ? KEY : VALUE;
          at++;
          continue;
        }
        if (depth === opened) this.#start = offset + at;
        if (byte === QUOTE) {
          state = state >= KEY ? IN_KEY : IN_STRING;
          at++;
        } else if (state >= KEY) return unexpected(bytes, at, offset);
        else if (byte !== OPEN_OBJECT && byte !== OPEN_ARRAY) state = IN_SCALAR;
        else {
          if (depth >= this.maxDepth)
            return new Malformed("invalid_request", `JSON is nested deeper than ${this.maxDepth} levels (--max-depth)`);
          if (depth === opened) {
            opener.begin(offset + at, byte === OPEN_OBJECT);
            opened = opener.depth;
          }
          closers[++depth] = closer = byte + TO_CLOSE;
          state = byte === OPEN_OBJECT ? FIRST_KEY : FIRST_VALUE;
          at++;
          continue;
        }
      }

      if (state === IN_SCALAR) {
        const end = pastScalar(bytes, at);
        if (!isLast && (end === length || ~end === length)) {
          this.#unfinished = shortened(bytes.subarray(at));
          break;
        }
        if (end < 0) return unexpected(bytes, ~end, offset);
        at = end;
      } else {
        at = stringStop(bytes, at, strict);
        if (at === length) break;
        if (bytes[at] !== QUOTE) {
          if (bytes[at] !== BACKSLASH) return unexpected(bytes, at, offset);
          if (isLast || at + LONGEST_ESCAPE <= length) return unexpected(bytes, at + 1, offset);
          this.#unfinished = bytes.subarray(at);
          break;
        }
        at++;
      }
      if (state === IN_KEY) {
        if (depth === opened) opener.key(this.#start, offset + at, bytes, offset);
        state = at < length && bytes[at] === COLON ? VALUE : AFTER_KEY;
        if (state === VALUE) at++;
      } else {
        state = AFTER_VALUE;
        if (depth !== opened) continue;
        opener.value(this.#start, offset + at);
        if (opener.excess) break;
      }
    }

    this.#state = state;
    this.#depth = depth;
    if (opener.excess) return new Malformed("invalid_request", `the envelope has more than ${opener.excess}`);
    return isLast && (depth || state !== AFTER_VALUE) ? unexpected(bytes, length, offset) : undefined;
  }
}
