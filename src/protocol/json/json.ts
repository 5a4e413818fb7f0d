import { asBytes, type Bytes, concat, toBuffer, toBytes, toText } from "./bytes.js";
import { type Build, Opener } from "./opener.js";
import { bufferOf, flatten, Rope, type Text } from "./rope.js";
import { Malformed, Scanner } from "./scanner.js";
import { decodeStart, decodeString } from "./strings.js";

const NEEDS_ENCODING = /[^ !#-[\]-~]/;
const quote = (text: string): Bytes =>
  NEEDS_ENCODING.test(text) ? toBytes(JSON.stringify(text)) : asBytes(`"${text}"`);

/** Members to set, or with `undefined` to remove. */
export type Edits = Record<string, Json | undefined>;

/**
 * A JSON value as the bytes that arrived. Reading a member opens one level, and an edit rebuilds one level around the
 * untouched bytes of the others: numbers, unknown fields and key order survive. Values are immutable.
 */
export class Json {
  static readonly EMPTY = new Json(concat`{}`, [], []);
  static readonly NULL = new Json(concat`null`);
  static readonly build: Build<Json> = (text, keys, values, runs) =>
    runs ? new LongArray(text, runs) : new Json(text, keys, values);

  /** `bytes` must be valid JSON with no spacing around it. */
  constructor(
    private bytes: Text,
    private keys?: string[],
    private values?: Json[],
    /** Its text was joined from its members', and reading it would copy them all. */
    private readonly joined = false,
  ) {}

  /** See Scanner for `strict`. */
  static read(source: Buffer | Bytes, maxDepth: number, strict: boolean): Json | Malformed {
    const bytes = typeof source === "string" ? toBuffer(source) : source;
    const text = typeof source === "string" ? source : asBytes(source.toString("latin1"));
    return new Scanner(new Opener(text, Json.build, strict), maxDepth, strict).end(bytes);
  }

  /** Like `read`, but throws a Fault unless `source` is JSON. */
  static parse(source: Buffer | Bytes, maxDepth: number, strict: boolean): Json {
    return wellFormed(Json.read(source, maxDepth, strict));
  }

  static of(value: unknown): Json {
    return new Json(typeof value === "string" ? quote(value) : toBytes(JSON.stringify(value)));
  }

  static array(items: Json[]): Json {
    return Json.join(undefined, items);
  }

  static object(members: Edits): Json {
    return Json.EMPTY.with(members);
  }

  /** Copies a large value. To pass one on, take its `source`; to measure it, its `size`. */
  get text(): Bytes {
    return typeof this.bytes === "string" ? this.bytes : (this.bytes = flatten(this.bytes));
  }

  get source(): Text {
    return this.bytes;
  }

  get size(): number {
    return this.bytes.length;
  }

  get isNull(): boolean {
    return this.bytes === "null";
  }

  get isObject(): boolean {
    return this.values ? this.keys !== undefined : this.firstByte === 0x7b;
  }

  get isArray(): boolean {
    return this.values ? this.keys === undefined : this.firstByte === 0x5b;
  }

  get string(): string | undefined {
    return this.firstByte === 0x22 ? decodeString(this.text) : undefined;
  }

  get number(): number | undefined {
    const first = this.firstByte;
    return first === 0x2d || (first >= 0x30 && first <= 0x39) ? Number(this.text) : undefined;
  }

  /** The value as objects. For reading only: large integers are rounded. */
  get value(): unknown {
    return JSON.parse(toText(this.text));
  }

  /** The start of the text, for an error message. No string is cut, since half a secret would not be masked. */
  get excerpt(): string {
    const start = toText(this.start(200));
    return this.size > 200 ? `${/^(?:[^"]|"(?:[^"\\]|\\.)*")*/.exec(start)![0]}…` : start;
  }

  /** The first bytes of its text. */
  start(most: number): Bytes {
    return flatten(this.bytes.slice(0, Math.min(most, this.size)));
  }

  /** Like `string`, but only as much of it as is written in its first bytes. */
  stringStart(most: number): string | undefined {
    return this.size > most && this.firstByte === 0x22 ? decodeStart(this.start(most)) : this.string;
  }

  /** An array's items; none for any other value. */
  get items(): Json[] {
    return this.isArray ? this.open() : [];
  }

  /** An object's members; none for any other value. */
  get entries(): [string, Json][] {
    return this.isObject ? this.open().map((value, index) => [this.keys![index]!, value]) : [];
  }

  /** An object's member. Of a repeated key the last counts, as in JSON.parse. */
  get(key: string): Json | undefined {
    if (!this.isObject) return undefined;
    const values = this.open();
    const keys = this.keys!;
    for (let index = keys.length - 1; index >= 0; index--) if (keys[index] === key) return values[index];
    return undefined;
  }

  /** This object with members replaced in place, added at the end, or removed. An edited key occurs once. */
  with(edits: Edits): Json {
    if (!this.isObject) return this;
    const names = Object.keys(edits);
    const done: boolean[] = [];
    const keys: string[] = [];
    const values: Json[] = [];
    const old = this.open();
    let changed = false;
    for (let index = 0; index < old.length; index++) {
      const key = this.keys![index]!;
      const edit = names.indexOf(key);
      const value = edit < 0 ? old[index] : done[edit] ? undefined : edits[key];
      if (edit >= 0) done[edit] = true;
      changed ||= value !== old[index];
      if (value) values[keys.push(key) - 1] = value;
    }
    for (let edit = 0; edit < names.length; edit++) {
      const value = done[edit] ? undefined : edits[names[edit]!];
      if (value) values[keys.push(names[edit]!) - 1] = value;
    }
    return changed || keys.length !== old.length ? Json.join(keys, values) : this;
  }

  /** This object or array with each member passed through `change`; `undefined` removes it. */
  map(change: (value: Json, key: string) => Json | undefined): Json {
    if (!this.isObject && !this.isArray) return this;
    const old = this.open();
    const next = old.map((value, index) => change(value, this.keys?.[index] ?? ""));
    if (next.every((value, index) => value === old[index])) return this;
    const values = next.filter((value) => value !== undefined);
    const keys = this.keys?.filter((_, index) => next[index]);
    return Json.join(keys, values);
  }

  /** This object with the member at `key`, if it has one, passed through `change`. */
  edit(key: string, change: (value: Json) => Json | undefined): Json {
    const old = this.get(key);
    const value = old && change(old);
    return value === old ? this : this.with({ [key]: value });
  }

  /** Its text in pieces that are each in memory already, so that a large value can be sent without a copy. */
  pieces(): Text[] {
    if (!this.joined || this.size < 4096) return [this.bytes];
    return piecesOf(this.keys, this.open(), (value) => value.pieces());
  }

  private get firstByte(): number {
    return typeof this.bytes === "string" ? this.bytes.charCodeAt(0) : this.bytes.buffers[0]![0]!;
  }

  private open(): Json[] {
    if (!this.values) ({ keys: this.keys, values: this.values } = Json.parse(this.text, Infinity, false));
    return this.values!;
  }

  private static join(keys: string[] | undefined, values: Json[]): Json {
    let text = keys ? "{" : "[";
    for (let index = 0; index < values.length; index++) {
      const { bytes } = values[index]!;
      if (typeof bytes !== "string")
        return new Json(Rope.join(piecesOf(keys, values, (value) => [value.bytes])), keys, values);
      text += `${index ? "," : ""}${keys ? `${quote(keys[index]!)}:` : ""}${bytes}`;
    }
    return new Json(asBytes(text + (keys ? "}" : "]")), keys, values, true);
  }
}

function piecesOf(keys: string[] | undefined, values: Json[], inside: (value: Json) => Text[]): Text[] {
  const members = values.flatMap((value, index) => [
    asBytes((index ? "," : "") + (keys ? `${quote(keys[index]!)}:` : "")),
    ...inside(value),
  ]);
  return keys ? [concat`{`, ...members, concat`}`] : [concat`[`, ...members, concat`]`];
}

export function wellFormed(read: Json | Malformed): Json {
  if (read instanceof Malformed) throw read.fault;
  return read;
}

/** An array that is too long to open in one go. Each run is the text of some of its items; see steps.ts. */
export class LongArray extends Json {
  constructor(
    text: Text,
    readonly runs: Text[],
  ) {
    super(text);
  }
}

/** A value that is sent many times, with its bytes ready for the socket. */
export class Prepared extends Json {
  readonly buffer = bufferOf(this.source);
}
