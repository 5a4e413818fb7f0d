import { Json } from "../../protocol/json/json.js";

export const MASK = "***";

/** Below this length a value is too likely to be an ordinary word of a log line. */
const SHORTEST_IN_TEXT = 8;

export const SECRET_NAME = /token|secret|passw|_pwd|credential|auth|key|bearer|cookie|signature|\bpat\b|_pat$/i;

const PATTERNS = [
  // scheme://user:password@host, scheme://token@host
  /\/\/[^\s/:@]*:([^\s/]+)@/g,
  /https?:\/\/([^\s/:@]+)@/g,
  // Every query value: a key may go by any name.
  /(?<=:\/\/\S*)[?&][^\s=&#]+=([^\s&#]+)/g,
  // A long random path segment, as hosted servers hand out.
  /(?<=https?:\/\/\S+)\/((?=[\w=-]*\d)(?=[\w=-]*[a-z])[\w=-]{24,})(?=[/?#]|$)/gi,
  /\b(?:Bearer|Basic) +(\S+)/gi,
  // Well-known token prefixes.
  /\b((?:gh[pousr]_|github_pat_|glpat-|sk[-_]|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{8,})/g,
];
const NAMED_VALUE = /([\w.-]+)"?(?:=|: ?)"?([^\s;&",=]+=*)/g;
/** Longer words are searched up to here, which bounds the patterns' time. */
const SEARCHED = 4096;

/** The secrets in a command line or a URL, recognized by their form or by the name in front of them. */
export function secretsIn(words: string[]): string[] {
  return words.flatMap((whole, index) => {
    const word = whole.slice(0, SEARCHED);
    const before = words[index - 1] ?? "";
    const flagged = /^-[^=]+$/.test(before) && SECRET_NAME.test(before) && !word.startsWith("-");
    const header = /^(?:-H|--headers?|-e|--env)$/.test(before) ? /^[\w-]+(?:=|: ?)(.+)/.exec(whole)?.[1] : undefined;
    return [
      ...(flagged ? [whole] : []),
      ...(header ? [header] : []),
      ...PATTERNS.flatMap((pattern) => [...word.matchAll(pattern)].map((match) => match[1]!)),
      ...[...word.matchAll(NAMED_VALUE)].flatMap(([, key, value]) => (SECRET_NAME.test(key!) ? [value!] : [])),
    ];
  });
}

/** Hides an entry's secrets. */
export class Mask {
  /** Longest first, so that no secret is cut up by one that it contains. */
  readonly #all: string[];
  /** The forms that are looked for in free text. */
  readonly long: string[];

  constructor(secrets: string[]) {
    const forms = secrets.flatMap((secret) => [
      secret,
      JSON.stringify(secret).slice(1, -1),
      encodeURIComponent(Buffer.from(secret).toString()),
      ...secret.split(/\r?\n/),
    ]);
    this.#all = [...new Set(forms)].filter(Boolean).toSorted((a, b) => b.length - a.length);
    this.long = this.#all.filter((secret) => secret.length >= SHORTEST_IN_TEXT);
  }

  /** Masks a log line or an error message. */
  text(text: string): string {
    return hide(text, this.long);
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
    return hide(text, this.#all);
  }
}

const hide = (text: string, secrets: string[]) => secrets.reduce((left, secret) => left.replaceAll(secret, MASK), text);
