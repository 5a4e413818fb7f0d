import { Json } from "../../protocol/json/json.js";
import { MADE_TOKENS } from "../../state/tokens.js";

export const MASK = "***";

/** Below this length a value is too likely to be an ordinary word of a log line. */
const SHORTEST_IN_TEXT = 8;
/** The same for a value that the user has declared to be a secret. */
const SHORTEST_FETCHED = 4;

export const SECRET_NAME =
  /token|secret|passw|_pwd|credential|auth|key(?!space|board|word|cloak)|bearer|cookie|signature|\bpat\b|_pat$|(?:^|[_-])pass(?:$|phrase)/i;

export const SETTING_NAME =
  /(?:^|[_-])(?:env|environment|mode|level|region|zone|host|port|name|type|format|version|lang|locale|tz|dir|path|profile|db|database|schema|user|accept)$/i;
export const WORD = /^(?:[A-Za-z][a-z]{0,13}|[A-Z]{1,14}|\d{1,5})$/;

/**
 * Whether the value of a variable, a header or a query parameter is treated as a secret. A key may go by any name, so
 * the only exceptions are plain words such as `production`, and settings such as `AWS_REGION=eu-west-1`.
 */
export function mayBeSecret(name: string, value: string): boolean {
  if (SETTING_NAME.test(name) && !/^(?:passw|secret)/i.test(name))
    return !value.split(/[-_./:, ]+/).every((part) => part.length < 5 || WORD.test(part));
  const words = value.split(" ", 4);
  const isPlain = (words.length < 4 && words.every((word) => WORD.test(word))) || /^[a-z]{2,6}-[a-z]{2,6}$/.test(value);
  return !isPlain || SECRET_NAME.test(name) || /secret|passw|token/i.test(value);
}

interface Pattern {
  /** Its last group is the secret. It must take linear time: no run of characters may be read from many starts. */
  pattern: RegExp;
  /** It counts only inside the matches of this. */
  within?: RegExp;
  /** With this, the first group is the secret's name. */
  only?: (name: string, secret: string) => boolean;
}

const PATTERNS: Pattern[] = [
  // scheme://user:password@host, scheme://token@host
  { pattern: /\/\/[^\s/:@]*:([^\s/]+)@/dg },
  { pattern: /https?:\/\/([^\s/:@]+)@/dg },
  { pattern: /[?&]([^=&#]+)(?:=([^&#]+))?/dg, within: /:\/\/\S+/g, only: mayBeSecret },
  // A long random path segment, as hosted servers hand out.
  { pattern: /\/((?=[\w=-]*\d)(?=[\w=-]*[a-z])[\w=-]{24,})(?=[/?#]|$)/dgi, within: /(?<=https?:\/\/)\S+/gi },
  { pattern: /\b(?:Bearer|Basic) +(\S+)/dgi },
  // Well-known token prefixes.
  { pattern: /\b((?:gh[pousr]_|github_pat_|glpat-|sk[-_]|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{8,})/dg },
  { pattern: /(?<![\w.-])([\w.-]+)"?(?:=|: ?)"?([^\s;&",=]+=*)/dg, only: (name) => SECRET_NAME.test(name) },
];
/** Longer words are searched up to here, which bounds the number of secrets in one. */
const SEARCHED = 4096;

export interface Span {
  start: number;
  end: number;
  /** The flag, parameter or variable that it is the value of, unless its form alone marks it. */
  name: string | undefined;
}

function* spansIn(text: string, offset: number, { pattern, only }: Pattern): Generator<Span> {
  for (const match of text.matchAll(pattern)) {
    const [start, end] = match.indices!.at(-1) ?? [];
    if (start !== undefined && end !== undefined && only?.(match[1]!, match.at(-1)!) !== false)
      yield { start: offset + start, end: offset + end, name: only && match[1] };
  }
}

/** Where a word of a command line, or a URL, has secrets. They are recognised by their form, or by the name before them. */
export function secretSpans(word: string, wordBefore = ""): Span[] {
  const searched = word.slice(0, SEARCHED);
  const spans: Span[] = [];
  for (const each of PATTERNS) {
    // Most words have no match, and `search` costs a tenth of `matchAll`.
    if (searched.search(each.pattern) < 0) continue;
    const parts = each.within ? searched.matchAll(each.within) : [{ 0: searched, index: 0 }];
    for (const { 0: part, index } of parts) spans.push(...spansIn(part, index, each));
  }
  const end = word.length;
  if (/^-[^=]+$/.test(wordBefore) && SECRET_NAME.test(wordBefore) && !word.startsWith("-"))
    spans.push({ start: 0, end, name: wordBefore });
  const isPair = /^(?:-H|--headers?|-e|--env)$/.test(wordBefore);
  const [, name, value] = (isPair && /^([\w-]+)(?:=|: ?)(.+)/s.exec(word)) || [];
  if (name && value && mayBeSecret(name, value)) spans.push({ start: end - value.length, end, name });
  return spans;
}

export const secretsIn = (words: string[]): string[] =>
  words.flatMap((word, index) => secretSpans(word, words[index - 1]).map(({ start, end }) => word.slice(start, end)));

/** Whether a text has one of the gateway's own tokens in it. */
export type HoldsToken = (text: string) => boolean;

export const holdsAny = (text: string, tokens: string[]): boolean =>
  tokens.some((token) => (token.length < SHORTEST_IN_TEXT ? text === token : text.includes(token)));

const escapedForms = (secret: string) => [
  secret,
  JSON.stringify(secret).slice(1, -1),
  encodeURIComponent(Buffer.from(secret).toString()),
];

/** How a URL's parser spells a text as a host, in a path and in a query. */
function formsInUrl(text: string): string[] {
  const url = Object.assign(new URL("http://host"), { pathname: text, search: text });
  return [text.toLowerCase(), url.pathname.slice(1), url.search.slice(1)];
}

/** What is looked for in free text, of a value that a secret's command has printed. */
export function formsOfFetched(value: string): string[] {
  const wholes = [value, value.trim()].filter((each) => each.length >= SHORTEST_FETCHED);
  return [
    ...wholes.flatMap((each) => [...escapedForms(each), ...formsInUrl(each)]),
    ...new Mask([value, ...secretsIn([value])]).long,
  ].filter((form) => form.length >= SHORTEST_FETCHED);
}

const longestFirst = (secrets: string[]) => secrets.toSorted((a, b) => b.length - a.length);

/** Hides an entry's secrets. */
export class Mask {
  /** Longest first, so that no secret is cut up by one that it contains. */
  readonly #all: string[];
  /** The forms that are looked for in free text, of the secrets that are known from the start. */
  readonly long: string[];

  /** `fromCommands` get their values later, and may get further ones. */
  constructor(
    secrets: string[],
    private readonly fromCommands: readonly { readonly forms: string[] }[] = [],
  ) {
    const forms = secrets.flatMap((secret) => [...escapedForms(secret), ...secret.split(/\r?\n/)]);
    this.#all = longestFirst([...new Set(forms)].filter(Boolean));
    this.long = this.#all.filter((secret) => secret.length >= SHORTEST_IN_TEXT);
  }

  /** The forms of the values that commands have printed so far. */
  get fetched(): string[] {
    return this.fromCommands.flatMap(({ forms }) => forms);
  }

  /** All the forms that are looked for in free text, longest first. */
  get inText(): string[] {
    return this.#withFetched(this.long);
  }

  /** Masks a log line or an error message. */
  text(text: string): string {
    return hideInText(text, this.inText);
  }

  /** Masks only the values that commands have printed, in a text that is stored. */
  withoutFetched(text: string): string {
    return hide(text, this.#withFetched([]));
  }

  /** Masks every string of a JSON value. A string without a secret keeps its bytes. */
  json(value: Json): Json {
    const text = value.string;
    if (text === undefined) return value.map((member) => this.json(member));
    const hidden = this.text(text);
    return hidden === text ? value : Json.of(hidden);
  }

  /** Masks config that is shown, where even short secrets are hidden. */
  config(text: string): string {
    return hide(text, this.#withFetched(this.#all));
  }

  #withFetched(forms: string[]): string[] {
    return this.fromCommands.length ? longestFirst([...forms, ...this.fetched]) : forms;
  }
}

const hide = (text: string, secrets: string[]) => secrets.reduce((left, secret) => left.replaceAll(secret, MASK), text);

/** A server may also repeat a gateway's token that an agent has passed it. */
const hideInText = (text: string, secrets: string[]) => hide(text, secrets).replace(MADE_TOKENS, MASK);

/** Like `Mask.text`, for several entries at once, so that no secret is cut up by another entry's that it contains. */
export const maskedByAll = (text: string, masks: Mask[]): string =>
  hideInText(text, longestFirst([...new Set(masks.flatMap(({ inText }) => inText))]));
