import { ENTRY_SCHEMA, type Fields, isRecord } from "../file/fields.js";
import { REFERENCE } from "../resolve/variables.js";
import { MASK, SECRET_NAME, secretSpans, WORD } from "../secrets/mask.js";

/** These fields do not affect what runs or is contacted. Any other, also one added later, is a launch setting. */
const NOT_LAUNCH =
  /^(?:description|scope|stateless|prefix|era|tasks|(?:in|ex)cludeTools|confirm|overrides|disabled|eager|pin|sandbox(?:Enabled)?|(?:t|startT|idleT)imeout)$/;

/** A name whose value is only presented to a service, and names no file, address or program. */
export const CREDENTIAL = /(?:token|secret|password|key|authorization|[_-]pat)$/i;

/** Other names that say the same. Their values are masked, but may not change without a new approval. */
const LOGIN = /(?:^|[_-])(?:pass|passwd|passphrase|pwd|cookie)$|^-*auth$/i;
/** A path, a URL or a substitution. It can change what runs, so it is shown even after a credential's flag. */
const MAY_RUN = /^(?:\.\.?\/|~\/|\/[a-z]+\/)|:\/\/|\.(?:[cm]?[jt]s|py|sh)$|\$\(|`/;
const RANDOM = /^(?=.*\d)(?=.*[a-z])[\w=+-]{20,}$/i;
/** Stands for each character of a reference to a variable while secrets are looked for. */
const FILLER = "\uF8FD";

/** An entry's launch settings, as written. */
export function launchSettings(fields: Fields): [name: string, value: unknown][] {
  const given: Record<string, unknown> = { ...fields, type: fields.type === "sse" ? "sse" : undefined };
  return Object.keys(ENTRY_SCHEMA.properties)
    .filter((name) => !NOT_LAUNCH.test(name) && given[name] !== undefined)
    .toSorted()
    .map((name) => [name, given[name]]);
}

const namesCredential = (name: string) => CREDENTIAL.test(name) || LOGIN.test(name);

/** A host, a list of words or a piece of shell. Only a name that says so makes a credential of it. */
const isReadable = (value: string) =>
  /[\s;|<>]|&&/.test(value) || value.split(/[-_.,]/).every((part) => part.length < 3 || WORD.test(part));

/** Whether a part of a value that may be a secret is masked. A part that its form alone marks has no name. */
function isMasked(name: string | undefined, part: string): boolean {
  return !MAY_RUN.test(part) && (name === undefined || namesCredential(name) || !isReadable(part));
}

const isCredential = (name: string, value: string) =>
  namesCredential(name) || ((SECRET_NAME.test(name) || (name !== "" && RANDOM.test(value))) && isMasked(name, value));

/**
 * A value with its credentials masked, each in its own place alone: an entry must not be able to hide its host or its
 * program by repeating it as a "token". References to variables always show, since they tell what the server will get.
 */
export function shownValue(name: string, value: string, wordBefore?: string): string {
  const literal = value.replace(REFERENCE, (reference) => FILLER.repeat(reference.length));
  const [isWhole, spans] = [isCredential(name, literal), secretSpans(literal, wordBefore)];
  if (!isWhole && !spans.length && literal === value) return value;
  const hidden = new Uint8Array(value.length);
  const hasHttp = /https?:/i.test(literal);
  if (isWhole) hidden.fill(1, /^(?:Bearer|Basic) /i.exec(literal)?.[0].length);
  for (const { start, end, name: label } of spans) {
    const secret = literal.slice(start, end);
    // In an http URL these end the host, so what stands before a later "@" is no user name.
    const isHost = literal[end] === "@" && hasHttp && /[?#\\]/.test(secret);
    if (!isHost && isMasked(label, secret)) hidden.fill(1, start, end);
  }
  let shown = "";
  let at = 0;
  const addLiteral = (end: number) => {
    for (let start = at; at < end; start = at) {
      while (at < end && hidden[at] === hidden[start]) at++;
      shown += hidden[start] ? MASK : value.slice(start, at);
    }
  };
  for (const { 0: reference, 2: variable = "", 3: fallback, index } of value.matchAll(REFERENCE)) {
    addLiteral(index);
    const head = reference.slice(0, reference.length - (fallback?.length ?? 0) - 1);
    const isKey = fallback !== undefined && fallback.length >= 8 && !/[\s./]/.test(fallback);
    shown += `${head}${fallback ? shownValue(isKey ? (hidden[index] ? "key" : variable) : "", fallback) : ""}}`;
    at += reference.length;
  }
  addLiteral(value.length);
  return shown;
}

const shownWords = (words: string[]) => words.map((word, index) => shownValue("", word, words[index - 1]));

function shownSetting(name: string, value: unknown): unknown {
  if (Array.isArray(value)) return shownWords(value.map(String));
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, shownSetting(key, member)]));
  if (typeof value === "number") return CREDENTIAL.test(name) ? MASK : value;
  if (typeof value !== "string") return value;
  return name === "command" ? shownWords(value.split(" ")).join(" ") : shownValue(name, value);
}

/** The launch settings with credentials masked. */
export function shownLaunch(fields: Fields): Record<string, unknown> {
  const settings = launchSettings(fields).toSorted(([a], [b]) => Number(b === "command") - Number(a === "command"));
  return Object.fromEntries(settings.map(([name, value]) => [name, shownSetting(name, value)]));
}
