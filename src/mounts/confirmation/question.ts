import { asBytes, toBuffer } from "../../protocol/json/bytes.js";
import type { Json } from "../../protocol/json/json.js";
import { pastScalar, pastSpace, pastString } from "../../protocol/json/lexer.js";
import { decodeString } from "../../protocol/json/strings.js";

/** About how many characters of a call's arguments a question shows. */
export const QUESTION_LENGTH = 2000;
/** However many arguments there are, each one that is shown gets this many characters. */
const LEAST_PER_ARGUMENT = 50;

/** Whatever is invisible, breaks a line, turns the text's direction or only looks like a space. */
const UNSEEN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|[^\P{Z} ]/gu;

/** Text with every character that could mislead a reader written as a JSON escape. */
const spelledOut = (text: string): string =>
  text.replace(UNSEEN, (char) =>
    char
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );

const quoted = (text: string) => spelledOut(JSON.stringify(text));

/** A call's arguments as a user reads them. */
export interface ShownArguments {
  /** One for each argument. */
  lines: string[];
  /** Some of the text is left out. */
  isCut: boolean;
  /** An object has two keys that a server may take for the same. */
  repeatsKey: boolean;
}

/** Some servers match keys without regard to case. */
export const foldedKey = (key: string): string => key.toLowerCase().toUpperCase();

const PUNCTUATION = "{}[],:";

/**
 * Writes a value as JSON on one line, and stops soon after `limit` characters. Numbers and repeated keys stay as they came.
 * It reads tokens, since opening each level of a large value would take many times the value's time and memory.
 */
function write({ text: source }: Json, limit: number, keyRepeated: () => void): string {
  const bytes = toBuffer(source);
  /** The keys so far of each object that is open. */
  const open: Set<string>[] = [];
  let text = "";
  for (let at = 0; at < bytes.length && text.length <= limit;) {
    const mark = source.charAt(at);
    const end = PUNCTUATION.includes(mark)
      ? at + 1
      : mark === '"'
        ? pastString(bytes, at, false)
        : pastScalar(bytes, at);
    if (end < 0) throw new Error(`the arguments are not JSON at byte ${~end}`);
    const token = asBytes(source.slice(at, end));
    at = pastSpace(bytes, end);
    if (mark === "{") open.push(new Set());
    else if (mark === "}") open.pop();
    if (mark !== '"') text += mark === "," || mark === ":" ? `${mark} ` : token;
    else {
      const string = decodeString(token);
      const keys = source.charAt(at) === ":" ? open.at(-1) : undefined;
      if (keys?.has(foldedKey(string))) keyRepeated();
      keys?.add(foldedKey(string));
      text += quoted(string.slice(0, limit - text.length));
    }
  }
  return text;
}

/** The greatest length to which texts of these lengths can be cut so that together they fit `limit`. */
function fairShare(lengths: number[], limit: number): number {
  let left = limit;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - index));
    if (length > share) return share;
    left -= length;
  }
  return limit;
}

/** Shows arguments in about `limit` characters. The longest are cut first, so that one cannot push another out of sight. */
export function showArguments(given: Json, limit = Infinity): ShownArguments {
  const { entries } = given;
  let repeatsKey = new Set(entries.map(([key]) => foldedKey(key))).size < entries.length;
  const whole = entries.slice(0, limit / LEAST_PER_ARGUMENT).map(([key, value]) => {
    const name = /^[\w-]{1,40}$/.test(key) ? key : quoted(key.slice(0, limit));
    return `${name}: ${write(value, limit, () => (repeatsKey = true))}`;
  });
  const share = fairShare(
    whole.map(({ length }) => length),
    limit,
  );
  const lines = whole.map((line) => (line.length > share ? `${spelledOut(line.slice(0, share))}… (cut)` : line));
  const hidden = entries.length - whole.length;
  if (hidden) lines.push(`… (${hidden} more)`);
  return { lines, isCut: hidden > 0 || whole.some(({ length }) => length > share), repeatsKey };
}

/** What the user is asked about. */
export interface Subject {
  id: string;
  server: string;
  tool: string;
}

const headingOf = ({ server, tool }: Subject, { lines }: ShownArguments) =>
  `Run the tool ${quoted(tool)} of the server ${quoted(server)}${lines.length ? "" : ", with no arguments"}?`;

const REPEATED_KEY = "A key is given more than once, and the server may use either value.";

/** The question, as plain text. Its warnings stand before the arguments, where a client that shortens it keeps them. */
export function questionText(subject: Subject, shown: ShownArguments): string {
  return [
    headingOf(subject, shown),
    ...(shown.isCut ? [`The arguments are cut here. To see them whole, run: patchbay pending ${subject.id}`] : []),
    ...(shown.repeatsKey ? [REPEATED_KEY] : []),
    ...shown.lines.map((line) => `  ${line}`),
  ].join("\n");
}

/** What is sure to fit three rows of a terminal with 80 columns, and how much of the arguments a wide one has room for. */
const THREE_ROWS = { fits: 150, arguments: 600 };

/** The question on one line, for a client that shows only its start. The shortest arguments come first. */
export function briefQuestion(subject: Subject, given: Json): string {
  const shown = showArguments(given, THREE_ROWS.arguments);
  const heading = headingOf(subject, shown);
  const rest = shown.lines.toSorted((a, b) => a.length - b.length).join(", ");
  const warning = shown.repeatsKey ? REPEATED_KEY : "";
  // A character that takes two columns has more than two bytes.
  const mayBeCut = shown.isCut || Buffer.byteLength(heading + warning + rest) > THREE_ROWS.fits;
  return [heading, mayBeCut && `(See it whole: patchbay pending ${subject.id})`, warning, rest]
    .filter(Boolean)
    .join(" ");
}
