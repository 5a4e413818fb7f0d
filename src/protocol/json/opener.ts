import { flatten, SHORTEST_ROPE, type Text } from "./rope.js";
import { commonKey, decodeString } from "./strings.js";

/** The members that the relay looks into. With the document itself they are its envelope. */
const isEnvelopeKey = (key: string) =>
  key === "params" || key === "result" || key === "_meta" || key === "content" || key === "contents";
const OPENED_DEPTH = 4;
/** The most members that a client's envelope may have in one place, and in all. */
const MAX_MEMBERS = 10_000;
const MAX_VALUES = 250_000;
/** The most members that are opened in a large document without being needed: in one place, and in all. */
const SPARE_MEMBERS = 256;
const SPARE_VALUES = 10_000;

/**
 * Not a `[]` literal: once the lists of a large catalog have outlived a collection, V8 puts every later list from that
 * literal in the old generation, which costs a sixth of the small calls a second from then on.
 */
const newList = <T>(): T[] => NO_MEMBERS.slice();
const NO_MEMBERS: never[] = [];

/** `runs` come in place of the `values` of a long array. Each is the text of some of its items, with their commas. */
export type Build<T> = (text: Text, keys?: string[], values?: T[], runs?: Text[]) => T;

/** An object or an array that has begun, and is being opened. */
interface Level<T> {
  readonly outer: Level<T> | undefined;
  readonly start: number;
  readonly isEnvelope: boolean;
  /** Both are dropped if it turns out to be too long. */
  keys: string[] | undefined;
  values: T[] | undefined;
  /** Of an array in a large document. The run that is not yet among them lies between the two positions. */
  readonly runs: Text[] | undefined;
  runStart: number;
  runEnd: number;
}

/**
 * Builds the outer levels of a document from the positions that a `Scanner` finds. Of a `source` that is one string, it
 * opens the envelope. Of a rope, which would take long to scan again, it opens every outer level that is short.
 */
export class Opener<T> {
  /** How many levels are open. The scanner reports only what lies directly in the innermost. */
  depth = 0;
  document: T | undefined;
  /** The limit that a `strict` document has passed. */
  excess: string | undefined;
  #level: Level<T> | undefined;
  #values = 0;
  readonly #isLarge: boolean;

  constructor(
    private readonly source: Text,
    private readonly build: Build<T>,
    private readonly strict: boolean,
  ) {
    this.#isLarge = typeof source !== "string";
  }

  /** Takes a key by its positions in the source. `bytes` are the part of the source from `offset` on. */
  key(start: number, end: number, bytes: Buffer, offset: number): void {
    const keys = this.#level!.keys;
    if (!keys) return;
    const common = start >= offset ? commonKey(bytes, start - offset, end - offset) : undefined;
    keys[keys.length] = common ?? decodeString(flatten(this.source.slice(start, end)));
  }

  /** An object or an array begins. It becomes the innermost level if it is to be opened. */
  begin(start: number, isObject: boolean): void {
    const outer = this.#level;
    if (this.depth >= OPENED_DEPTH || (outer && !outer.values)) return;
    const keys = outer?.keys;
    const isEnvelope = !outer || (outer.isEnvelope && (!keys || isEnvelopeKey(keys[keys.length - 1]!)));
    if (this.#isLarge ? this.#values > SPARE_VALUES && !(isEnvelope && this.strict) : !isEnvelope) return;
    this.depth++;
    this.#level = {
      outer,
      start,
      isEnvelope,
      keys: isObject ? newList() : undefined,
      values: newList(),
      runs: this.#isLarge && !isObject ? newList() : undefined,
      runStart: 0,
      runEnd: 0,
    };
  }

  /** A value that was not opened has ended. */
  value(start: number, end: number): void {
    const level = this.#level;
    this.#add(!level || level.values ? this.build(this.source.slice(start, end)) : undefined, start, end);
  }

  /** The innermost level has ended. */
  end(end: number): void {
    const level = this.#level!;
    const { start, keys, values } = level;
    if (!values && level.runStart) this.#endRun(level);
    this.depth--;
    this.#level = level.outer;
    this.#add(this.build(this.source.slice(start, end), keys, values, values ? undefined : level.runs), start, end);
  }

  #add(value: T | undefined, start: number, end: number): void {
    const level = this.#level;
    if (!level) return void (this.document = value);
    if (level.runs) {
      level.runStart ||= start;
      level.runEnd = end;
      if (end - level.runStart >= SHORTEST_ROPE) this.#endRun(level);
    }
    if (value === undefined) return;
    const members = level.values!.push(value);
    if (++this.#values > SPARE_MEMBERS) this.#limit(level, members);
  }

  #endRun(level: Level<T>): void {
    level.runs!.push(this.source.slice(level.runStart, level.runEnd));
    level.runStart = 0;
  }

  #limit(level: Level<T>, members: number): void {
    if (this.strict && level.isEnvelope) {
      if (members > MAX_MEMBERS) this.excess = `${MAX_MEMBERS} members in one place`;
      else if (this.#values > MAX_VALUES) this.excess = `${MAX_VALUES} members in all`;
    } else if (this.#isLarge && level.outer && members > SPARE_MEMBERS) level.keys = level.values = undefined;
  }
}
