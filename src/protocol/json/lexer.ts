// Where JSON tokens end. Each function takes the position of a token's first byte and returns the one after its last.
import { Fault } from "../../util/fault.js";

export const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** A string is walked for this many bytes before a faster search takes over. */
const WALK = 128;

export function fail(bytes: Buffer, at: number): never {
  const found = at < bytes.length ? JSON.stringify(bytes.toString("latin1", at, at + 1)) : "end of input";
  throw new Fault("parse_error", `invalid JSON: unexpected ${found} at byte ${Math.min(at, bytes.length)}`);
}

/** The byte at a position; -1 past the end. */
export const byteAt = (bytes: Buffer, at: number): number => (at < bytes.length ? bytes[at]! : -1);

export function pastSpace(bytes: Buffer, at: number): number {
  for (let byte = byteAt(bytes, at); byte <= 0x20; byte = byteAt(bytes, ++at)) {
    if (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09) break;
  }
  return at;
}

/** With `strict` the inside is checked; without, only its end is sought. */
export function pastString(bytes: Buffer, start: number, strict: boolean): number {
  const stop = strict ? bytes.length : Math.min(start + WALK, bytes.length);
  let at = start + 1;
  while (at < stop) {
    const byte = bytes[at++]!;
    if (byte > BACKSLASH) continue;
    if (byte === QUOTE) return at;
    if (byte === BACKSLASH) at = strict && byteAt(bytes, at) !== QUOTE ? pastEscape(bytes, at) : at + 1;
    else if (byte < 0x20 && strict) fail(bytes, at - 1);
  }
  return pastLongString(bytes, at);
}

function pastEscape(bytes: Buffer, at: number): number {
  const letter = String.fromCharCode(byteAt(bytes, at));
  if (letter === "u" && /^[\da-f]{4}$/i.test(bytes.toString("latin1", at + 1, at + 5))) return at + 5;
  return "nrt\\/bf".includes(letter) ? at + 1 : fail(bytes, at);
}

function pastLongString(bytes: Buffer, from: number): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = from; ;) {
    at = bytes.indexOf(QUOTE, at);
    if (at < 0) fail(bytes, bytes.length);
    let before = at - 1;
    while (bytes[before] === BACKSLASH) before--;
    if ((at - before) % 2) return at + 1;
    at = pastEscapedQuotes(words, at + 1, Math.min(at + 4096, bytes.length - 4));
  }
}

/** The top bit of each of a word's bytes is clear where that byte is zero, and only there. */
const nonZero = (word: number) => ((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word;

/**
 * In JSON that is itself in a string, a native search would stop every few bytes. This takes four bytes at a time, up to
 * the first word with a quote that does not follow exactly one backslash.
 */
function pastEscapedQuotes(words: DataView, from: number, stop: number): number {
  let at = from;
  for (let earlier = 0; at < stop; at += 4) {
    const word = words.getInt32(at, true);
    const slashes = ~nonZero(word ^ 0x5c5c5c5c);
    const escaped = ((slashes << 8) | (earlier >>> 24)) & ~((slashes << 16) | (earlier >>> 16));
    if (~(nonZero(word ^ 0x22222222) | escaped) & 0x80808080) break;
    earlier = slashes;
  }
  return at;
}

const isDigit = (byte: number) => byte >= 0x30 && byte <= 0x39;

function pastDigits(bytes: Buffer, at: number): number {
  if (!isDigit(byteAt(bytes, at))) fail(bytes, at);
  while (isDigit(byteAt(bytes, ++at)));
  return at;
}

/** A number, `true`, `false` or `null`. */
export function pastScalar(bytes: Buffer, start: number): number {
  const first = byteAt(bytes, start);
  const word = first === 0x74 ? "true" : first === 0x66 ? "false" : first === 0x6e ? "null" : "";
  for (let index = 1; index < word.length; index++) {
    if (byteAt(bytes, start + index) !== word.charCodeAt(index)) fail(bytes, start + index);
  }
  if (word) return start + word.length;
  let at = first === 0x2d ? start + 1 : start;
  at = byteAt(bytes, at) === 0x30 ? at + 1 : pastDigits(bytes, at);
  if (byteAt(bytes, at) === 0x2e) at = pastDigits(bytes, at + 1);
  if ((byteAt(bytes, at) | 0x20) !== 0x65) return at;
  const sign = byteAt(bytes, ++at);
  return pastDigits(bytes, sign === 0x2b || sign === 0x2d ? at + 1 : at);
}
