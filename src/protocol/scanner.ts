import { type Bytes, toText } from "./bytes.js";
import { Fault } from "./fault.js";

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const OPEN_OBJECT = 0x7b;
/** `]` and `}` both lie two past their opening bracket. */
const TO_CLOSE = 2;

const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
const ESCAPE = /["\\/bfnrt]|u[\da-fA-F]{4}/y;
const PLAIN_RUN = /[ !#-[\]-\xff]*/y;
/** A string is walked for this many bytes without an escape before a native search takes over. */
const WALK = 64;

/** The members that the relay looks into. They are opened in the one pass; any other value is only skipped. */
const isOpened = (key: string) =>
  key === "params" || key === "result" || key === "_meta" || key === "content" || key === "contents";
const OPENED_DEPTH = 4;
const MAX_MEMBERS = 10_000;

export type Build<T> = (text: Bytes, keys?: string[], values?: T[]) => T;

/**
 * Finds where JSON values start and end without building them. The grammar is checked in full. With `strict`, so is the
 * inside of every string, and opened values are bounded in members; without it a string is only searched for its end.
 */
export class Scanner<T> {
  private at = 0;
  /** Whether the last string was ASCII without escapes. */
  private plain = true;

  constructor(
    private readonly text: Bytes,
    private readonly build: Build<T>,
    private readonly maxDepth: number,
    private readonly strict: boolean,
  ) {}

  document(): T {
    const value = this.open(0);
    if (this.peek() !== -1) this.fail();
    return value;
  }

  private open(depth: number): T {
    const bracket = this.peek();
    if (bracket !== OPEN_OBJECT && bracket !== OPEN_ARRAY) return this.closed(depth);
    const start = this.at;
    const keys: string[] | undefined = bracket === OPEN_OBJECT ? [] : undefined;
    const values: T[] = [];
    for (let more = this.enter(bracket, depth); more; more = this.next(bracket)) {
      let opened = depth + 1 < OPENED_DEPTH;
      if (keys) {
        const key = this.key();
        keys.push(key);
        opened &&= isOpened(key);
      }
      if (values.push(opened ? this.open(depth + 1) : this.closed(depth + 1)) > MAX_MEMBERS && this.strict) {
        throw new Fault("invalid_request", `the envelope has more than ${MAX_MEMBERS} members in one place`);
      }
    }
    return this.build(this.text.slice(start, this.at), keys, values);
  }

  private closed(depth: number): T {
    this.peek();
    const start = this.at;
    this.skip(depth);
    return this.build(this.text.slice(start, this.at));
  }

  private skip(depth: number): void {
    const first = this.peek();
    if (first === QUOTE) return this.string();
    if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
      for (let more = this.enter(first, depth); more; more = this.next(first)) {
        if (first === OPEN_OBJECT) {
          if (this.peek() !== QUOTE) this.fail();
          this.string();
          this.expect(COLON);
        }
        this.skip(depth + 1);
      }
      return;
    }
    this.at = this.match(SCALAR, this.at);
  }

  /** Steps into a container; false if it is empty. */
  private enter(bracket: number, depth: number): boolean {
    if (depth >= this.maxDepth) {
      throw new Fault("invalid_request", `JSON is nested deeper than ${this.maxDepth} levels (--max-depth)`);
    }
    this.at++;
    if (this.peek() !== bracket + TO_CLOSE) return true;
    this.at++;
    return false;
  }

  /** Steps past a member's comma, or out of the container. */
  private next(bracket: number): boolean {
    const found = this.peek();
    if (found !== COMMA && found !== bracket + TO_CLOSE) this.fail();
    this.at++;
    return found === COMMA;
  }

  private key(): string {
    if (this.peek() !== QUOTE) this.fail();
    const start = this.at;
    this.string();
    const key = this.plain ? this.text.slice(start + 1, this.at - 1) : decodeString(this.text.slice(start, this.at));
    this.expect(COLON);
    return key;
  }

  private string(): void {
    const { text, strict } = this;
    let at = this.at + 1;
    let plain = true;
    for (;;) {
      let stop = Math.min(at + WALK, text.length);
      while (at < stop) {
        const byte = text.charCodeAt(at++);
        if (byte === QUOTE) {
          this.at = at;
          this.plain = plain;
          return;
        }
        if (byte === BACKSLASH) {
          at = strict && text.charCodeAt(at) !== QUOTE ? this.match(ESCAPE, at) : at + 1;
          stop = Math.min(at + WALK, text.length);
          plain = false;
        } else if (byte > 0x7f) plain = false;
        else if (byte < 0x20 && strict) this.fail(at - 1);
      }
      if (at >= text.length) this.fail(text.length);
      plain = false;
      at = strict ? this.match(PLAIN_RUN, at) : this.beforeQuote(at);
    }
  }

  /** The next quote, or the first of the backslashes in front of it. */
  private beforeQuote(from: number): number {
    let at = this.text.indexOf('"', from);
    if (at < 0) this.fail(this.text.length);
    while (at > from && this.text.charCodeAt(at - 1) === BACKSLASH) at--;
    return at;
  }

  private match(pattern: RegExp, at: number): number {
    pattern.lastIndex = at;
    return pattern.test(this.text) ? pattern.lastIndex : this.fail(at);
  }

  private expect(byte: number): void {
    if (this.peek() !== byte) this.fail();
    this.at++;
  }

  /** The next byte that is not spacing; -1 at the end. */
  private peek(): number {
    for (; this.at < this.text.length; this.at++) {
      const byte = this.text.charCodeAt(this.at);
      if (byte > 0x20 || (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09)) return byte;
    }
    return -1;
  }

  private fail(at = this.at): never {
    const found = at < this.text.length ? JSON.stringify(this.text[at]) : "end of input";
    throw new Fault("parse_error", `invalid JSON: unexpected ${found} at byte ${at}`);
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
