// Reads the arguments of `npx` as its own `npx-cli.js` does, but only the forms whose meaning is certain.

/** What an `npx` command line asks for. */
export interface NpxRequest {
  /** It has `--yes`. */
  yes: boolean;
  /** Its other options, apart from `--package`, each as one word. */
  options: string[];
  /** The package, as `name` or `name@version`. A version may be a range or a tag. */
  spec: string;
  /** The program that follows `--package`. Without that option, npm chooses one of the package's. */
  bin: string | undefined;
  /** The server's own arguments. */
  args: string[];
}

const SWITCH = /^(?:-[qs]|--(?:quiet|silent|offline|prefer-offline|ignore-scripts))$/;
const WITH_VALUE = /^(-p|--package|--registry|--loglevel)(?:=(.*))?$/s;
const REGISTRY_SPEC = /^((?:@\w[\w.-]*\/)?\w[\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*|+ -]*))?$/;
const TARBALL = /\.(?:tgz|tar|tar\.gz)$/i;
const BIN_NAME = /^\w[\w.-]*$/;
const EXACT_VERSION = /^\d+\.\d+\.\d+(?:-[\w.-]+)?$/;
/** npm leaves an argument unquoted for its shell unless it has one of these. */
const QUOTED = /[\t\n\r "#$&'()*;<>?\\`|~]/;
/** A glob's class, or a list in braces. */
const EXPANDED = /\[.*\]|\{.*(?:,|\.\.).*\}/;

const isRegistrySpec = (spec: string) => REGISTRY_SPEC.test(spec) && !TARBALL.test(spec);

/** Whether an argument reaches the server unchanged through the shell that npm runs it in. */
const survivesShell = (arg: string) => QUOTED.test(arg) || !EXPANDED.test(arg);

export const nameOf = (spec: string): string => REGISTRY_SPEC.exec(spec)?.[1] ?? spec;

/** Whether the registry may answer a request with another version later. */
export const isUnpinned = ({ spec }: NpxRequest): boolean => !EXACT_VERSION.test(spec.slice(nameOf(spec).length + 1));

/** Returns `undefined` for a command line that must be left to `npx`. */
export function readRequest(words: string[]): NpxRequest | undefined {
  const rest = [...words];
  const options: string[] = [];
  const packages: string[] = [];
  let yes = false;
  while (rest[0]?.startsWith("-")) {
    const word = rest.shift()!;
    if (word === "--") break;
    const [, option, joined] = WITH_VALUE.exec(word) ?? [];
    const value = option && (joined ?? rest.shift());
    if (word === "-y" || word === "--yes") yes = true;
    else if (SWITCH.test(word)) options.push(word);
    else if (!value || value.startsWith("-")) return undefined;
    else if (option === "-p" || option === "--package") packages.push(value);
    else options.push(`${option}=${value}`);
  }
  const [first, ...args] = rest;
  // Of several packages, a project may have some itself. An update by exact versions would pass over those copies.
  if (first === undefined || packages.length > 1 || !args.every(survivesShell)) return undefined;
  const [spec, bin] = packages[0] ? [packages[0], first] : [first, undefined];
  const isUnderstood = isRegistrySpec(spec) && (bin === undefined || BIN_NAME.test(bin));
  return isUnderstood ? { yes, options, spec, bin, args } : undefined;
}

/** The arguments with which `npx` runs the request's program, without the server's own. */
export const wordsOf = ({ yes, options, spec, bin }: NpxRequest): string[] => [
  ...(yes ? ["--yes"] : []),
  ...options,
  ...(bin === undefined ? ["--", spec] : [`--package=${spec}`, "--", bin]),
];
