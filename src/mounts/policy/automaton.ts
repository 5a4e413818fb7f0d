/**
 * Globs as a finite automaton. A name is read once while all possible states are followed, so no glob can make a match
 * take longer than the product of the two lengths. A regular expression would backtrack.
 */

/** What a state reads, if it is not one code point. A state that reads nothing leads on at once. */
const [NOTHING, ANY, SET] = [-1, -2, -3];

interface State {
  reads: number;
  set: ((code: number) => boolean) | undefined;
  next: State[];
  /** The latest step of a match that reached it. */
  step: number;
}

const state = (reads = NOTHING, set?: State["set"]): State => ({ reads, set, next: [], step: 0 });

/** An escape, a class, a range such as `{1..9}`, braces with no choice in them, stars, or one character. */
const TOKEN = /\\[^]|\[[!^]?\]?(?:\[:\w{1,8}:\]|\\[^]|[^\][\\]){0,256}\]|\{\w\.\.\w\}|\{[\w.-]{0,64}\}|\*+|[^]/gu;
const CLOSERS = new Map([
  ["{", "}"],
  ["(", ")"],
]);
const SEPARATORS = new Map([
  ["}", ","],
  [")", "|"],
]);
const NAMED_CLASSES: Record<string, string> = {
  alnum: "a-zA-Z0-9",
  alpha: "a-zA-Z",
  ascii: "\\x00-\\x7f",
  blank: " \\t",
  cntrl: "\\x00-\\x1f\\x7f",
  graph: "!-~",
  print: " -~",
  punct: "!-/:-@[-`{-~",
  space: "\\s",
  digit: "0-9",
  lower: "a-z",
  upper: "A-Z",
  word: "\\w",
  xdigit: "a-fA-F0-9",
};

/** The test of a token that stands for a set of characters, if it is a valid one. */
function classOf(token: string): State["set"] {
  const range = /^\{(\w)\.\.(\w)\}$/.exec(token)?.slice(1).toSorted().join("-");
  const written = range ?? /^\\[dws]$/i.exec(token)?.[0] ?? /^\[([^]+)\]$/.exec(token)?.[1];
  if (written === undefined) return undefined;
  const members = written
    .replace(/^!/, "^")
    .replace(/(?<=^\^?)\]/, "\\]")
    // No bracket may end the class early, or the rest would be run as a regular expression.
    .replace(/\\[^]|\[:(\w+):\]/g, (whole, name?: string) =>
      name === undefined ? whole : Object.hasOwn(NAMED_CLASSES, name) ? NAMED_CLASSES[name]! : `\\[:${name}:\\]`,
    );
  try {
    const set = new RegExp(`^[${members}]$`);
    const has = (code: number) => set.test(String.fromCodePoint(code));
    const ascii = Uint8Array.from({ length: 128 }, (_, code) => Number(has(code)));
    return (code) => (code < ascii.length ? ascii[code] === 1 : has(code));
  } catch {
    // A range that runs backwards is plain text.
    return undefined;
  }
}

/** The indexes of the tokens that open or close a group. A bracket without its partner is plain text. */
function groupMarks(tokens: string[]): Set<number> {
  const marks = new Set<number>();
  const open: number[] = [];
  for (const [index, token] of tokens.entries()) {
    if (CLOSERS.has(token)) open.push(index);
    else if (open.length && CLOSERS.get(tokens[open.at(-1)!]!) === token) marks.add(open.pop()!).add(index);
  }
  return marks;
}

/** Adds a glob's states after `start`, and returns the last. A final `*` leads to `rest`, which takes whatever follows. */
function build(glob: string, start: State, rest: State): State {
  const tokens = glob.replaceAll("(?:", "(").match(TOKEN) ?? [];
  const marks = groupMarks(tokens);
  const groups: { start: State; end: State; separator: string | undefined }[] = [];
  let last = start;
  /** Where the class, the group or the character begins that has just ended. A `+` repeats it. */
  let repeatable: State | undefined;
  const append = (next: State) => (last.next.push(next), (last = next));
  for (const [index, token] of tokens.entries()) {
    const [group, before] = [groups.at(-1), repeatable];
    const set = classOf(token);
    repeatable = undefined;
    if (marks.has(index) && CLOSERS.has(token)) {
      groups.push({ start: append(state()), end: state(), separator: SEPARATORS.get(CLOSERS.get(token)!) });
      append(state());
    } else if (group && marks.has(index)) {
      append(group.end);
      repeatable = groups.pop()!.start;
    } else if (group && token === group.separator) {
      append(group.end);
      last = group.start;
      append(state());
    } else if (token === "+" && before) append(state()).next.push(before);
    else if (token === "?" && before && tokens[index - 1] === ")") before.next.push(append(state()));
    else if (token.startsWith("*") && index === tokens.length - 1) last.next.push(rest);
    else if (token.startsWith("*")) {
      const [loop, any] = [append(state()), state(ANY)];
      loop.next.push(any);
      any.next.push(loop);
    } else if (set) repeatable = append(state(SET, set));
    else if (token === "?") append(state(ANY));
    else
      for (const own of token.replace(/^\\(?=[^])/, "")) {
        const literal = append(state(own.codePointAt(0)));
        // Inside parentheses a glob is read as a regular expression.
        if (group?.separator === "|") repeatable = literal;
      }
  }
  return last;
}

/** Returns the test for names that match one of the globs as a whole, or for texts that a match can start with. */
export function compileGlobs(globs: string[], extent: "whole" | "start" = "whole"): (name: string) => boolean {
  const [start, end, rest] = [state(), state(), state()];
  for (const glob of globs) build(glob, start, rest).next.push(end);
  let step = 0;
  const pending: State[] = [];
  /** Adds to `readers` the states that read, of those that `from` leads to. Each is added once in a step. */
  const follow = (from: State, readers: State[]) => {
    for (let at: State | undefined = from; at; at = pending.pop()) {
      for (const next of at.next) {
        if (next.step === step) continue;
        next.step = step;
        (next.reads === NOTHING ? pending : readers).push(next);
      }
    }
  };
  return (name) => {
    let readers: State[] = [];
    step++;
    follow(start, readers);
    for (const char of name) {
      const [code, before] = [char.codePointAt(0)!, readers];
      if (rest.step === step) return true;
      if (!before.length) return false;
      readers = [];
      step++;
      for (const at of before) if (at.reads === code || at.reads === ANY || at.set?.(code)) follow(at, readers);
    }
    return end.step === step || rest.step === step || (extent === "start" && readers.length > 0);
  };
}
