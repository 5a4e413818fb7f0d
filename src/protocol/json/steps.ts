// Work on values of any length, in steps. A long array is taken a run of items at a time, and most runs need not be opened.
import type { Steps } from "../../util/turns.js";
import { asBytes, type Bytes, bytesOf, concat } from "./bytes.js";
import { Json, LongArray } from "./json.js";
import { flatten, Rope, SHORTEST_ROPE, type Text } from "./rope.js";

/** A run's items as an array of their own. */
const arrayOf = (run: Text) => new Json(concat`[${flatten(run)}]`);

function fromRuns(runs: Text[]): Json {
  const parts = runs.flatMap((run, index) => (index ? [concat`,`, run] : [run]));
  return new LongArray(Rope.join([concat`[`, ...parts, concat`]`]), runs);
}

/** An array's items, opened only as far as they are read. */
export function* itemsOf(list: Json): Generator<Json> {
  if (list instanceof LongArray) for (const run of list.runs) yield* arrayOf(run).items;
  else yield* list.items;
}

/** Whether any item passes `test`. Only a part whose text matches `hint` can hold one. */
export function* someItem(list: Json, hint: RegExp, test: (item: Json) => boolean): Steps<boolean> {
  if (!(list instanceof LongArray)) return list.items.some(test);
  for (const run of list.runs) {
    const part = arrayOf(run);
    if (hint.test(part.text) && part.items.some(test)) return true;
    yield;
  }
  return false;
}

/** A long array with each part whose text matches `hint` passed through `change`, which must keep at least one item. */
export function* mapParts(list: LongArray, hint: RegExp, change: (part: Json) => Json): Steps<Json> {
  const runs: Text[] = [];
  for (const run of list.runs) {
    const part = arrayOf(run);
    const changed = hint.test(part.text) ? change(part) : part;
    runs.push(changed === part ? run : Rope.of(changed.text.slice(1, -1)));
    yield;
  }
  return runs.every((run, index) => run === list.runs[index]) ? list : fromRuns(runs);
}

/** The same as `Json.array(items.map(toJson))`, a run at a time. */
export function* arrayInSteps<T>(items: Iterable<T>, toJson: (item: T) => Json): Steps<Json> {
  const runs: Text[] = [];
  let run = "";
  for (const item of items) {
    run += (run && ",") + toJson(item).text;
    if (run.length < SHORTEST_ROPE) continue;
    runs.push(Rope.of(asBytes(run)));
    run = "";
    yield;
  }
  return runs.length ? fromRuns(run ? [...runs, asBytes(run)] : runs) : arrayOf(asBytes(run));
}

export const withItem = (list: Json, item: Json): Json =>
  list instanceof LongArray ? fromRuns([...list.runs, item.source]) : Json.array([...list.items, item]);

const escaped = (text: Bytes) => asBytes(JSON.stringify(text).slice(1, -1));

/** The JSON string that holds a value's text. */
export function* quoted({ source }: Json): Steps<Json> {
  if (typeof source === "string") return new Json(concat`"${escaped(source)}"`);
  const rope = Rope.of(concat`"`);
  for (const buffer of source.buffers) yield void rope.append(Buffer.from(escaped(bytesOf(buffer)), "latin1"));
  return new Json(rope.append(Buffer.from('"')));
}
