// Where JSON tokens end. Nothing here throws, since a server may write millions of lines that are not JSON.

export const QUOTE = 0x22;
export const BACKSLASH = 0x5c;
/** As in `\u00e9`. */
export const LONGEST_ESCAPE = 6;
/** A string is walked for this many bytes before a faster search takes over. */
const WALK = 128;
/** After an escape, more of them are expected for this many bytes. */
const DENSE = 4096;
/** How far one native search may look, so that a search for a byte which never comes is not repeated over all of them. */
const WINDOW = 64 * 1024;

/** The byte at a position; -1 past the end. */
const byteAt = (bytes: Buffer, at: number): number => (at < bytes.length ? bytes[at]! : -1);

export const isSpace = (byte: number): boolean => byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;

export function pastSpace(bytes: Buffer, at: number): number {
  while (at < bytes.length && isSpace(bytes[at]!)) at++;
  return at;
}

/**
 * Goes through the inside of a string, and returns where it stopped: at the closing quote, at the end of the bytes, or at
 * an escape that is not whole. With `strict` it also stops at a control character and at an invalid escape.
 */
export function stringStop(bytes: Buffer, from: number, strict: boolean): number {
  const limit = Math.min(from + WALK, bytes.length);
  const at = walk(bytes, from, limit, strict);
  return at < limit || at === bytes.length ? at : longStringStop(bytes, at, strict);
}

function longStringStop(bytes: Buffer, at: number, strict: boolean): number {
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return strict ? checkLongString(bytes, words, at) : searchLongString(bytes, words, at);
}

/** The position after the string whose opening quote is at `start`, in valid JSON. */
export const pastString = (bytes: Buffer, start: number, strict: boolean): number =>
  stringStop(bytes, start + 1, strict) + 1;

/** Like `stringStop`, a byte at a time. It returns `limit` or more if nothing before that stopped it. */
function walk(bytes: Buffer, from: number, limit: number, strict: boolean): number {
  let at = from;
  while (at < limit) {
    const byte = bytes[at]!;
    if (byte > BACKSLASH) at++;
    else if (byte === BACKSLASH) {
      const length = strict ? escapeLength(bytes, at) : at + 1 < bytes.length ? 2 : 0;
      if (!length) break;
      at += length;
    } else if (byte === QUOTE || (byte < 0x20 && strict)) break;
    else at++;
  }
  return at;
}

const tableOf = (members: string) =>
  Uint8Array.from({ length: 256 }, (_, byte) => +Buffer.from(members).includes(byte));
const IS_ESCAPED = tableOf('"\\/bfnrt');
const IS_HEX = tableOf("0123456789abcdefABCDEF");

/** Zero unless a whole and valid escape begins at this backslash. */
function escapeLength(bytes: Buffer, at: number): number {
  if (at + 1 < bytes.length && IS_ESCAPED[bytes[at + 1]!]) return 2;
  if (at + LONGEST_ESCAPE > bytes.length || bytes[at + 1] !== 0x75) return 0;
  const isHex = IS_HEX[bytes[at + 2]!]! & IS_HEX[bytes[at + 3]!]! & IS_HEX[bytes[at + 4]!]! & IS_HEX[bytes[at + 5]!]!;
  return isHex ? LONGEST_ESCAPE : 0;
}

function searchLongString(bytes: Buffer, words: DataView, from: number): number {
  for (let at = from; ;) {
    const quote = bytes.indexOf(QUOTE, at);
    at = quote < 0 ? bytes.length : quote;
    let first = at;
    while (first > from && bytes[first - 1] === BACKSLASH) first--;
    if ((at - first) % 2 === 0) return at;
    if (quote < 0) return at - 1;
    at = pastEscapedQuotes(words, at + 1, Math.min(at + DENSE, bytes.length));
  }
}

function checkLongString(bytes: Buffer, words: DataView, from: number): number {
  let at = from;
  while (at < bytes.length) {
    at = pastPrintable(words, at, nextOf(bytes, BACKSLASH, at, nextOf(bytes, QUOTE, at, at + WINDOW)));
    for (const stop = Math.min(at + DENSE, bytes.length); at < stop;) {
      at = pastCheckedWords(words, at, stop - 4);
      const limit = Math.min(at + 8, bytes.length);
      at = walk(bytes, at, limit, true);
      if (at < limit) return at;
    }
  }
  return at;
}

/** Where a byte next occurs before `stop`, or else where the search ended. */
function nextOf(bytes: Buffer, byte: number, from: number, stop: number): number {
  const part = bytes.subarray(from, stop);
  const found = part.indexOf(byte);
  return from + (found < 0 ? part.length : found);
}

const TOP_BITS = 0x80808080 | 0;

/** The top bit of each of a word's bytes is clear where that byte is the one that `pattern` repeats, and only there. */
const differs = (word: number, pattern: number) => (((word & 0x7f7f7f7f) ^ pattern) + 0x7f7f7f7f) | 0 | word;
const backslashesIn = (word: number) => ~differs(word, 0x5c5c5c5c);
const quotesIn = (word: number) => ~differs(word, 0x22222222);
/** Moves each byte's mark on to the next byte. `earlier` are the marks of the word before. */
const following = (marks: number, earlier: number) => (marks << 8) | (earlier >>> 24);

/** Has one of `TOP_BITS` if any of a word's bytes is a control character. */
const controls = (word: number) => ((word - 0x20202020) | 0) & ~word;

/** Takes 16 bytes at a time, up to the first 16 with a control character. */
function pastPrintable(words: DataView, from: number, stop: number): number {
  let at = from;
  for (; at + 16 <= stop; at += 16) {
    const low = controls(words.getInt32(at, true)) | controls(words.getInt32(at + 4, true));
    const high = controls(words.getInt32(at + 8, true)) | controls(words.getInt32(at + 12, true));
    if ((low | high) & TOP_BITS) break;
  }
  return at;
}

/**
 * In JSON that is itself in a string, a native search would stop every few bytes. This takes eight bytes at a time, up to
 * the first eight with a quote that follows no backslash, or a backslash that follows one.
 */
function pastEscapedQuotes(words: DataView, from: number, stop: number): number {
  let at = from;
  for (let earlier = 0; at + 8 <= stop; at += 8) {
    const low = words.getInt32(at, true);
    const high = words.getInt32(at + 4, true);
    const lowSlashes = backslashesIn(low);
    const highSlashes = backslashesIn(high);
    const lowEscaped = following(lowSlashes, earlier);
    const highEscaped = following(highSlashes, lowSlashes);
    const doubled = (lowSlashes & lowEscaped) | (highSlashes & highEscaped);
    if ((doubled | (quotesIn(low) & ~lowEscaped) | (quotesIn(high) & ~highEscaped)) & TOP_BITS) break;
    earlier = highSlashes;
  }
  return at;
}

/** The same for a string that is checked: a word passes if it has no control character, and no escape but `\"`. */
function pastCheckedWords(words: DataView, from: number, stop: number): number {
  let at = from;
  let earlier = 0;
  for (; at < stop; at += 4) {
    const word = words.getInt32(at, true);
    const slashes = backslashesIn(word);
    if (((quotesIn(word) ^ following(slashes, earlier)) | controls(word)) & TOP_BITS) break;
    earlier = slashes;
  }
  // A backslash that ended the last word has not been judged.
  return earlier < 0 ? at - 1 : at;
}

const isDigit = (byte: number) => byte >= 0x30 && byte <= 0x39;

function pastDigits(bytes: Buffer, at: number): number {
  if (!isDigit(byteAt(bytes, at))) return ~at;
  while (isDigit(byteAt(bytes, ++at)));
  return at;
}

const [TRUE, FALSE, NULL] = [Buffer.from("true"), Buffer.from("false"), Buffer.from("null")];

function pastWord(bytes: Buffer, start: number, word: Buffer): number {
  for (let index = 1; index < word.length; index++)
    if (byteAt(bytes, start + index) !== word[index]) return ~(start + index);
  return start + word.length;
}

/** The position after a number, `true`, `false` or `null`. If there is none, `~` the position of the wrong byte. */
export function pastScalar(bytes: Buffer, start: number): number {
  const first = byteAt(bytes, start);
  if (first === 0x74 || first === 0x66 || first === 0x6e)
    return pastWord(bytes, start, first === 0x74 ? TRUE : first === 0x66 ? FALSE : NULL);
  let at = first === 0x2d ? start + 1 : start;
  at = byteAt(bytes, at) === 0x30 ? at + 1 : pastDigits(bytes, at);
  if (at >= 0 && byteAt(bytes, at) === 0x2e) at = pastDigits(bytes, at + 1);
  if (at < 0 || (byteAt(bytes, at) | 0x20) !== 0x65) return at;
  const sign = byteAt(bytes, ++at);
  return pastDigits(bytes, sign === 0x2b || sign === 0x2d ? at + 1 : at);
}
