import { Fault } from "../../util/fault.js";
import { META } from "../meta-keys.js";
import { type Bytes, toText } from "./bytes.js";
import { byteAt, fail, pastScalar, pastSpace, pastString, QUOTE } from "./lexer.js";

const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
/** `]` and `}` both lie two past their opening bracket. */
const TO_CLOSE = 2;

/** The members that the relay looks into. They are opened in the one pass; any other value is only skipped. */
const isOpened = (key: string) =>
  key === "params" || key === "result" || key === "_meta" || key === "content" || key === "contents";
const OPENED_DEPTH = 4;
const MAX_MEMBERS = 10_000;

const COMMON_KEYS = "jsonrpc id method params result name uri arguments _meta content type text progress progressToken";
/** A key that is found here needs no copy, and compares by address. That is worth 6% of a modern client's small calls. */
const KEYS_BY_LENGTH = Array.from({ length: 64 }, (_, length) =>
  [...COMMON_KEYS.split(" "), ...Object.values(META)].filter((key) => key.length === length),
);

/**
 * Not a `[]` literal: once the lists of a large catalog have outlived a collection, V8 puts every later list from that
 * literal in the old generation, which costs a sixth of the small calls a second from then on.
 */
const newList = <T>(): T[] => NO_MEMBERS.slice();
const NO_MEMBERS: never[] = [];

export type Build<T> = (text: Bytes, keys?: string[], values?: T[]) => T;

/**
 * Finds where JSON values start and end without building them. The grammar is checked in full. With `strict`, so is the
 * inside of every string, and opened values are bounded in members; without it a string is only searched for its end.
 */
export class Scanner<T> {
  /** The end of the value read last. */
  #end = 0;

  /** `bytes` are scanned, and the same as `text` are sliced. */
  constructor(
    private readonly bytes: Buffer,
    private readonly text: Bytes,
    private readonly build: Build<T>,
    private readonly maxDepth: number,
    private readonly strict: boolean,
  ) {}

  document(): T {
    const value = this.#read(pastSpace(this.bytes, 0), 0, true);
    const end = pastSpace(this.bytes, this.#end);
    return end === this.bytes.length ? value : fail(this.bytes, end);
  }

  #read(start: number, depth: number, open: boolean): T {
    const bracket = byteAt(this.bytes, start);
    const opens = open && (bracket === OPEN_OBJECT || bracket === OPEN_ARRAY);
    const keys = opens && bracket === OPEN_OBJECT ? newList<string>() : undefined;
    const values = opens ? newList<T>() : undefined;
    this.#end = this.#past(start, depth, keys, values);
    return this.build(this.text.slice(start, this.#end), keys, values);
  }

  /** The end of the value at `start`. Its members are read into `keys` and `values`, if those are given. */
  #past(start: number, depth: number, keys: string[] | undefined, values: T[] | undefined): number {
    const { bytes, strict } = this;
    const bracket = byteAt(bytes, start);
    if (bracket === QUOTE) return pastString(bytes, start, strict);
    if (bracket !== OPEN_OBJECT && bracket !== OPEN_ARRAY) return pastScalar(bytes, start);
    if (depth >= this.maxDepth)
      throw new Fault("invalid_request", `JSON is nested deeper than ${this.maxDepth} levels (--max-depth)`);
    let at = pastSpace(bytes, start + 1);
    if (byteAt(bytes, at) === bracket + TO_CLOSE) return at + 1;
    for (; ; at = pastSpace(bytes, at + 1)) {
      let open = depth + 1 < OPENED_DEPTH;
      if (bracket === OPEN_OBJECT) {
        const end = byteAt(bytes, at) === QUOTE ? pastString(bytes, at, strict) : fail(bytes, at);
        if (keys) open = isOpened((keys[keys.length] = this.#key(at, end))) && open;
        at = pastSpace(bytes, end);
        at = byteAt(bytes, at) === COLON ? pastSpace(bytes, at + 1) : fail(bytes, at);
      }
      if (values && values.push(this.#read(at, depth + 1, open)) > MAX_MEMBERS && strict) {
        throw new Fault("invalid_request", `the envelope has more than ${MAX_MEMBERS} members in one place`);
      }
      at = pastSpace(bytes, values ? this.#end : this.#past(at, depth + 1, undefined, undefined));
      if (byteAt(bytes, at) !== COMMA) return byteAt(bytes, at) === bracket + TO_CLOSE ? at + 1 : fail(bytes, at);
    }
  }

  #key(start: number, end: number): string {
    const length = end - start - 2;
    for (const key of KEYS_BY_LENGTH[length] ?? NO_MEMBERS) {
      let same = 0;
      while (same < length && key.charCodeAt(same) === this.bytes[start + 1 + same]) same++;
      if (same === length) return key;
    }
    return decodeString(this.text.slice(start, end));
  }
}

const NEEDS_DECODING = /[\\\x80-\xff]/;

export function decodeString(quoted: Bytes): string {
  if (!NEEDS_DECODING.test(quoted)) return quoted.slice(1, -1);
  try {
    return String(JSON.parse(toText(quoted)));
  } catch {
    // Only a server's strings get here unchecked. Its client will judge the message; the relay just needs a name.
    return toText(quoted.slice(1, -1));
  }
}
