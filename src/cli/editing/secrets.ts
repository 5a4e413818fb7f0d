import { spawnSync } from "node:child_process";
import { dirname } from "node:path";
import type { Fields } from "../../config/file/fields.js";
import { REFERENCE } from "../../config/resolve/variables.js";
import { mayBeSecret, SECRET_NAME, secretsIn, SETTING_NAME, WORD } from "../../config/secrets/mask.js";
import { nearestWith } from "../../config/workspace.js";
import { resolvedPath } from "../../util/paths.js";

/** Whether a file lies in a git checkout, as dotfiles often do, that does not ignore it. */
export function isCommittable(file: string): boolean {
  const real = resolvedPath(file);
  const top = nearestWith(dirname(real), ".git");
  return top !== undefined && spawnSync("git", ["check-ignore", "--quiet", real], { cwd: top }).status !== 0;
}

type Scalar = string | number | boolean;

/** Stands for a reference to a variable, in the patterns below too. */
const VARIABLE = "\uF8FD";
/** References alone, with what joins them or comes before a token. */
const NO_LITERAL = /^(?:(?:Bearer|Basic|Token) (?=\uF8FD))?(?:\uF8FD[\uF8FD :;,/]*)?$/i;

const FLAG = /^(?:true|false|yes|no|on|off|none|null|auto|default|(?:en|dis)abled?|[01*])$/i;
const COMMON_WORD =
  /^(?:trace|debug|verbose|info|notice|warn(?:ing)?|error|fatal|critical|silent|quiet|prod(?:uction)?|dev(?:elopment)?|staging|local(?:host)?|stdio|https?|sse|json|utf-?8|require|read-?only|127\.0\.0\.1|0\.0\.0\.0)$/i;
const MEDIA_TYPES = /^(?:(?:application|text)\/[a-z.+-]{1,30}(?:, ?|$))+$/;
const SMALL_NUMBER = /^-?\d{1,5}(?:\.\d{1,3}){0,2}(?:ms|[smhd]|[kmg]b?)?$/i;
const AMOUNT_NAME = /(?:^|[_-])(?:max|min|timeout|limit|size|ttl|interval|retries|ms|seconds)(?:$|[_-])/i;
/** Names of secrets that are often short, which `SECRET_NAME` does not know. */
const CODE_NAME = /(?:^|[_-])(?:pin|otp|code|salt|seed)(?:$|[_-])|pwd?$|pass$/i;
const PATH_NAME = /(?:file|path|dir|folder|home)s?$/i;
const PATH = /^(?:(?:~|\.{1,2}|[A-Za-z]:|\uF8FD)?[\\/]|\uF8FD[:;])[\p{L}\d\uF8FD .,:;@~()_\\/-]*$/u;
/** An address with no password but a variable. Its groups are its path and its query. */
const ADDRESS = /^[a-z][a-z\d+]*:\/\/(?:(?:[\w.\uF8FD-]*:)?\uF8FD@)?[\w.:[\]\uF8FD-]*(\/[^?#]*)?(?:\?([^#]*))?$/;

const partsOf = (text: string) => text.split(/[^\p{L}\d]+/u);
const isWordy = (text: string) => partsOf(text).every((part) => part.length < 4 || WORD.test(part));
/** Whether a text has a long run of letters and digits, as a key has and a file's name has not. */
const hasRandomPart = (text: string) => partsOf(text).some((part) => part.length >= 16 && /\d\D+\d/.test(part));

/** Whether the value of a variable, a header or a query parameter is plainly no secret. When in doubt, it is one. */
function isHarmless(name: string, value: string): boolean {
  if (NO_LITERAL.test(value) || FLAG.test(value)) return true;
  if (holdsSecret([value])) return false;
  if (AMOUNT_NAME.test(name) && /^\d{1,10}$/.test(value)) return true;
  const namesSecret = SECRET_NAME.test(name) || CODE_NAME.test(name);
  if (PATH.test(value))
    return !hasRandomPart(value) && (!namesSecret || PATH_NAME.test(name) || /\.[a-z]{2,5}$/.test(value));
  const [address, path = "", query] = ADDRESS.exec(value) ?? [];
  if (address) return isWordy(path) && [...new URLSearchParams(query)].every((pair) => isHarmless(...pair));
  if (SETTING_NAME.test(name)) return !mayBeSecret(name, value) || (!namesSecret && MEDIA_TYPES.test(value));
  return !namesSecret && [COMMON_WORD, SMALL_NUMBER, MEDIA_TYPES].some((pattern) => pattern.test(value));
}

/** A value with `VARIABLE` for each reference and then, if it has fallbacks, as it reads when they are used. */
function readingsOf(written: Scalar | null | undefined): string[] {
  const text = String(written ?? "");
  const withFallbacks = (part: string): string =>
    part.replace(REFERENCE, (_, _kind, _name, fallback?: string) =>
      fallback && !FLAG.test(fallback) ? withFallbacks(fallback) : VARIABLE,
    );
  return [text.replace(REFERENCE, VARIABLE), withFallbacks(text)];
}

const holdsSecret = (words: string[]) => secretsIn(words).some((secret) => secret && !secret.includes(VARIABLE));

/** Whether a command line has a secret by its flag or its form, or a word that looks like a key. */
function lineHoldsSecret(written: Scalar[]): boolean {
  const words = written.map((word) => readingsOf(word).at(-1)!);
  return holdsSecret(words) || words.some((word) => /^[\w=+-]+$/.test(word) && hasRandomPart(word));
}

/** The fields, variables and headers of an entry that seem to have a secret written out. */
export function writtenSecrets({ command = "", args = [], url = "", env, headers, oauth }: Fields): string[] {
  const { clientSecret, privateKey } = typeof oauth === "object" ? oauth : {};
  const named = [env, headers, { clientSecret, privateKey }].flatMap((values) => Object.entries(values ?? {}));
  return [
    ...(lineHoldsSecret([...command.split(" "), ...args]) ? ["the command line"] : []),
    ...(lineHoldsSecret([url]) ? ["the URL"] : []),
    ...named.flatMap(([name, value]) => (readingsOf(value).every((each) => isHarmless(name, each)) ? [] : [name])),
  ];
}

/** Whether the file that holds an entry must be its owner's alone. Any literal in `env` or `headers` may be a secret. */
export function mayHoldSecret(fields: Fields): boolean {
  const values = [fields.env, fields.headers].flatMap((each) => Object.values(each ?? {}));
  return values.flatMap(readingsOf).some((value) => !NO_LITERAL.test(value)) || writtenSecrets(fields).length > 0;
}
