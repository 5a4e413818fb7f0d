import { sep } from "node:path";
import { ALIASES, type Fields, isGuard, isRecord, KEYS } from "../../../config/file/fields.js";
import { sandboxRules } from "../../../config/file/sandbox.js";
import { nearMiss } from "../../../config/file/spelling.js";
import { malformedDomain } from "../../../config/resolve/sandbox.js";
import { isBuiltIn, REFERENCE } from "../../../config/resolve/variables.js";
import { skippedGlob, whyUnsupported } from "../../../transports/stdio/sandbox/requirements.js";
import { plain, recordOf, stringsOf, type Written } from "../files/document.js";
import type { Imported } from "../program.js";

/** What the translations of all clients' entries share. */

export const mapStrings = <T>(value: T, change: (text: string) => string): T =>
  JSON.parse(JSON.stringify(value), (_, each: unknown) => (typeof each === "string" ? change(each) : each));

export const reference = (name: string): string => `\${${name}}`;

export const milliseconds = (value: unknown): string | undefined =>
  Number(value) > 0 ? durationOf(Number(value)) : undefined;

export const durationOf = (ms: number): string => (ms % 1000 ? `${Math.round(ms)}ms` : `${ms / 1000}s`);

export const unlessEmpty = <T extends object>(value: T): T | undefined =>
  Object.keys(plain(value)).length ? value : undefined;

/** Globs that match exactly these names. Anything but a list is passed on, for the entry's validation to refuse. */
export const exactly = (names: unknown): unknown =>
  Array.isArray(names)
    ? names.map((name) => (typeof name === "string" ? name.replace(/[\\*?[\]{}()!+@|]/g, "\\$&") : name))
    : names;

/** A relative path, which the client reads from `base`. In the global file it would start at that file's folder. */
export const from = (base: string, path: unknown): unknown =>
  typeof path === "string" && /^(?![\\/~$]|[A-Za-z]:|$)/.test(path)
    ? `${base}/${path}`.replace(/\/\.(?=\/|$)/, "")
    : path;

/** The fields that start a command, with its relative paths read from `base`, where the client runs it. */
export function commandIn(base: string, { command, args, env, cwd, envFile }: Written): Written {
  const folder = from(base, cwd);
  const isPath = typeof command === "string" && /^\S*[\\/]/.test(command);
  return {
    command: isPath ? from(typeof folder === "string" && folder ? folder : base, command) : command,
    args: Array.isArray(args) && !args.length ? undefined : args,
    env: isRecord(env) ? unlessEmpty(env) : env,
    cwd: folder,
    envFile: from(base, envFile),
  };
}

export const WORKSPACE = "${workspaceFolder}";

/** Keys that restrict a server in some client, and that no field can stand for. */
const RESTRICTION = /sandbox|permission|approval|confirm|policy|deny|block|restrict/i;

/** Why the gateway would refuse to start an entry, for its sandbox. */
function sandboxObstacle(entry: Written): string | undefined {
  const rules = sandboxRules(entry);
  if (!rules) return undefined;
  // The entry is not validated yet, and its variables have no values.
  const literal = (list: unknown) => stringsOf(list).filter((rule) => !rule.includes("${"));
  const paths = {
    allowWrite: stringsOf(rules.allowWrite),
    denyRead: stringsOf(rules.denyRead),
    denyWrite: stringsOf(rules.denyWrite),
  };
  const domains = { allowedDomains: literal(rules.allowedDomains), deniedDomains: literal(rules.deniedDomains) };
  const [command = "", ...args] = stringsOf([entry.command, entry.args].flat());
  const reason = command ? (whyUnsupported({ command, args }) ?? skippedGlob(paths)) : "cannot hold a remote server";
  return reason ? `its sandbox ${reason}` : malformedDomain(domains);
}

/**
 * Completes a translation with the keys that the client's own format does not have. A restriction among them is carried
 * under any spelling that `.mcp.json` knows, or else is an obstacle. `dropped` are keys that the caller left out.
 */
export function imported(entry: Written, rest: Written, { dropped = [], obstacle }: Partial<Imported> = {}): Imported {
  const others = Object.keys(rest).filter((key) => rest[key] !== undefined);
  const carried = others.filter((key) => key === "description" || (isGuard(key) && !(key in ALIASES && key in entry)));
  const unknown = others.filter((key) => !carried.includes(key));
  const restriction = unknown.find(
    (key) => rest[key] !== false && (RESTRICTION.test(key) || isGuard(nearMiss(key, KEYS) ?? "")),
  );
  return {
    entry: plain({ ...Object.fromEntries(carried.map((key) => [key, rest[key]])), ...plain(entry) }),
    dropped: [...dropped, ...unknown],
    obstacle:
      obstacle ??
      sandboxObstacle({ ...rest, ...entry }) ??
      (restriction && `"${restriction}" seems to restrict it, and cannot be carried`),
  };
}

/** Splits a client's OAuth settings into those that `oauth` has, and the names of the others. */
export function oauthOf(written: unknown, key = "oauth"): { oauth: unknown; dropped: string[] } {
  if (!isRecord(written)) return { oauth: written, dropped: [] };
  const names: Record<string, string> = {
    clientid: "clientId",
    clientsecret: "clientSecret",
    scope: "scopes",
    scopes: "scopes",
    callbackport: "callbackPort",
  };
  const nameOf = (member: string) => names[member.toLowerCase().replace("_", "")];
  const members = Object.entries(written).filter(([member]) => member !== "enabled");
  return {
    oauth: unlessEmpty(
      Object.fromEntries(members.flatMap(([member, value]) => (nameOf(member) ? [[nameOf(member), value]] : []))),
    ),
    dropped: members.flatMap(([member]) => (nameOf(member) ? [] : [`${key}.${member}`])),
  };
}

/** The fields that an entry must not lose on its way back: they say what runs, or restrict it. */
const ESSENTIAL = [
  "module",
  "url",
  "headers",
  "cwd",
  "envFile",
  "includeTools",
  "excludeTools",
  "confirm",
  "overrides",
  "disabled",
  "pin",
  "network",
] as const;

/** How a client writes a variable. It returns `undefined` for one that the client cannot expand. */
export type Spelling = (name: string, fallback: string | undefined) => string | undefined;

/**
 * Translates an entry back. `build` gets the fields with their variables in the client's spelling, and `has` names
 * those of the essential fields that it writes.
 */
export function exported(fields: Fields, spell: Spelling, has: string[], build: (fields: Fields) => Written) {
  const lost = new Set<string>(ESSENTIAL.filter((key) => fields[key] && fields[key] !== "any" && !has.includes(key)));
  if (sandboxRules(fields) && !has.includes("sandbox")) lost.add("sandbox");
  const respell = (text: string) =>
    text
      .replace(/^\$\{workspaceFolder\}(?:\/(?=.)|$)/, (whole) =>
        spell("workspaceFolder", undefined) ? whole : whole.endsWith("/") ? "./" : ".",
      )
      .replace(/^~(?=\/|$)/, "${userHome}")
      .replace(REFERENCE, (whole, kind: string | undefined, name: string, fallback?: string) => {
        if (name === "~") return name;
        if (name === "/" || name === "pathSeparator") return sep;
        const spelled =
          spell(kind === "input:" ? kind + name : name, fallback) ??
          (name === "userHome" ? process.env.HOME : undefined);
        if (spelled === undefined) lost.add(whole);
        return spelled ?? whole;
      })
      .replaceAll("$${", "${");
  const { includeTools, excludeTools } = fields;
  const entry = plain(
    build({ ...mapStrings(fields, respell), includeTools: namesIn(includeTools), excludeTools: namesIn(excludeTools) }),
  );
  for (const key of ["includeTools", "excludeTools"] as const)
    if (fields[key]?.some((glob) => /[*?[{]/.test(glob.replace(/\\./g, "")))) lost.add(key);
  return { entry, lost: [...lost] };
}

const namesIn = (globs: string[] | undefined) => globs?.map((glob) => glob.replace(/\\(.)/g, "$1"));

/** The spelling of a client that expands the variables of its environment, and none of Patchbay's own. */
export const ofEnvironment =
  (write: Spelling): Spelling =>
  (name, fallback) =>
    isBuiltIn(name) || name.startsWith("input:") ? undefined : write(name, fallback);

export const AS_IN_A_SHELL = ofEnvironment((name, fallback) =>
  reference(fallback === undefined ? name : `${name}:-${fallback}`),
);

/** `args` and `env` as clients take them: as text. */
export const launchOf = ({ command, args, env }: Fields): Written => ({
  command,
  args: args?.map(String),
  env:
    env &&
    Object.fromEntries(Object.entries(env).flatMap(([name, value]) => (value === null ? [] : [[name, String(value)]]))),
});

export const scopesOf = (fields: Fields): string[] | undefined =>
  unlessEmpty(stringsOf(recordOf(fields.oauth).scopes).flatMap((each) => each.split(" ")));
