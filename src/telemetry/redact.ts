// Makes what clients and servers wrote fit to be kept: without secrets, and short.
import { type Mask, MASK, maskedByAll, SECRET_NAME, secretSpans, type Span } from "../config/secrets/mask.js";
import { asBytes, toText } from "../protocol/json/bytes.js";
import { Json } from "../protocol/json/json.js";
import { flatten } from "../protocol/json/rope.js";
import type { Steps } from "../util/turns.js";

/** How much of a text is searched for secrets that are known by their form. No more than this is kept of any. */
const SEARCHED = 4096;
/** How much is searched for known secrets. That is far more, since a text shrinks as they are masked. */
export const MASKED = 2 ** 20;
const LONGEST_PAYLOAD = 16 * 1024;
const MAX_SECRET_ARGUMENTS = 64;
const VALUE_START = 256;
/** How much of the arguments is searched in one step, and how far past that a `STRING_MEMBER` may reach. */
const STEP = 64 * 1024;
const LONGEST_MEMBER = 100 + 6 * VALUE_START;

/** A member with a string value, and that value's start. The last group is there if the value ends with that. */
const STRING_MEMBER = new RegExp(
  String.raw`"([\w.-]{1,64})"\s{0,8}:\s{0,8}"((?:[^"\\]|\\u....|\\[^u]){4,${VALUE_START}})(")?`,
  "g",
);

type Stretch = Pick<Span, "start" | "end">;

/** The start of the value of an argument that has the name of a secret, such as `password`. */
interface SecretArgument {
  written: string;
  isWhole: boolean;
}

/** Searches arguments of any size. It stops at one more than `MAX_SECRET_ARGUMENTS`. */
export function* secretArguments({ source, size }: Json): Steps<SecretArgument[]> {
  const found: SecretArgument[] = [];
  for (let from = 0; from < size;) {
    if (from) yield;
    let taken = STEP;
    const part = flatten(source.slice(from, Math.min(from + STEP + LONGEST_MEMBER, size)));
    for (const { 0: member, 1: name, 2: written, 3: end, index } of part.matchAll(STRING_MEMBER)) {
      if (index >= STEP) break;
      taken = Math.max(taken, index + member.length);
      if (!SECRET_NAME.test(name!)) continue;
      if (found.push({ written: written!, isWhole: end !== undefined }) > MAX_SECRET_ARGUMENTS) return found;
    }
    from += taken;
  }
  return found;
}

/** Where a text repeats one of these arguments. */
function* echoesIn(text: string, given: SecretArgument[]): Generator<Stretch> {
  if (given.length > MAX_SECRET_ARGUMENTS) return yield { start: 0, end: text.length };
  for (const { written, isWhole } of given) {
    const quoted = new Json(asBytes(`"${written}"`));
    for (const whole of new Set([quoted.string!, toText(quoted.text).slice(1, -1)])) {
      // The last characters of a value's start may be a part of one that was cut.
      const value = isWhole ? whole : whole.slice(0, -4);
      for (let start = text.indexOf(value); value && start >= 0; start = text.indexOf(value, start + value.length))
        yield { start, end: isWhole ? start + value.length : text.length };
    }
  }
}

function hide(text: string, stretches: Stretch[]): string {
  let [kept, at] = ["", 0];
  for (const { start, end } of stretches.toSorted((a, b) => a.start - b.start)) {
    if (start >= at) kept += text.slice(at, start) + MASK;
    at = Math.max(at, end);
  }
  return kept + text.slice(at);
}

export const cut = (text: string, longest: number): string =>
  text.length > longest ? `${text.slice(0, longest - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;

/**
 * The start of a text without the secrets of these masks, those that their form gives away, and those among the `given`
 * arguments. The text is masked before it is cut, since half a secret would not be found.
 */
export function redact(text: string, masks: Mask[], longest: number, given: SecretArgument[] = []): string {
  const masked = cut(maskedByAll(text.slice(0, MASKED), masks), SEARCHED);
  return cut(hide(masked, [...secretSpans(masked), ...echoesIn(masked, given)]), longest);
}

/** Arguments or a result without the secrets of these masks. One that is too large becomes the start of its text. */
export function redactPayload(value: Json, masks: Mask[]): Json {
  if (value.size <= LONGEST_PAYLOAD) return masks.reduce((left, mask) => mask.json(left), value);
  return Json.of(redact(toText(value.start(MASKED)), masks, SEARCHED));
}
