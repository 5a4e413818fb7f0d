import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { findNodeAtLocation, type Node, stripComments } from "jsonc-parser";
import { Fault, messageOf } from "../util/fault.js";
import { about, checker, closed, listOf, mapOf, SchemaError, text } from "../util/schema.js";
import { mergeVariables, variableIn } from "../util/system.js";
import { membersOf, showNote, treeOf, valueOf } from "./file/parse.js";
import { readText } from "./file/reader.js";
import { nearMiss } from "./file/spelling.js";
import type { Environment } from "./resolve/environment.js";
import { canBeSupplied } from "./resolve/variables.js";
import { isOnByDefault, SETTINGS, settingsInVariables, variableFor } from "./settings-table.js";
import { flagOf, foldersOf, ONE_WORD_EACH, type Options, resolveSettings } from "./settings.js";

export interface DaemonOptions extends Options {
  showToken?: boolean;
  env: Environment;
}

const ENV = about(mapOf(text), "Variables of the daemon, such as OTEL_* and HTTPS_PROXY, where its starter sets none");
const checkEnv = checker(closed({ env: ENV }));
const SECRETS = about(
  mapOf(listOf(text)),
  "For each ${NAME}, the program and arguments of a command that prints its value",
);
const checkSecrets = checker(closed({ secrets: SECRETS }));
/** The keys that only the file has. They have no flag and no variable. */
const FILE_KEYS = ["env", "secrets"];

/** The variables whose values are files or folders. */
const PATH_VARIABLE =
  /^(?:NODE_EXTRA_CA_CERTS|SSL_CERT_(?:FILE|DIR)|\w+_CA_BUNDLE|GIT_SSL_CAINFO|OTEL_\w+_(?:CERTIFICATE|CLIENT_KEY))$/;

const ADVICE = new Map([
  ["noAuth", 'write "auth": false'],
  ["noHistory", 'write "history": false'],
  ["home", "this file is found through the home; use --home or PATCHBAY_HOME"],
  ["mcpServers", "servers belong in .mcp.json"],
]);

export function settingsSchema(): object {
  const settings = [...SETTINGS].map(([name, { schema, help }]) => [
    name,
    about(schema, isOnByDefault(name) ? `false: ${help}` : help),
  ]);
  return {
    title: "Patchbay settings.json",
    ...closed({ $schema: about({}, "For editors"), ...Object.fromEntries(settings), env: ENV, secrets: SECRETS }),
  };
}

/**
 * Merges a daemon's settings: flags over `PATCHBAY_*` variables over `settings.json`. The result's `env` has the file's
 * variables under those of `env`. Throws for a mistake, and says where it is.
 */
export function loadSettings(flags: Omit<DaemonOptions, "env">, env: Environment): DaemonOptions {
  const file = readSettingsFile(flags.home);
  const variables = settingsInVariables(env);
  const options = { ...file.values, ...variables, ...flags, env: mergeVariables([file.env, env]) };
  // There is always a PATH, so the file's could never hold. Its folders come last instead.
  const [given, added] = [env, file.env].map((each) => variableIn(each, "PATH"));
  if (added) options.env.PATH = [given, added].filter(Boolean).join(delimiter);
  const nameOf = (name: string) =>
    name in flags ? flagOf(name) : name in variables ? variableFor(name) : `${file.places.get(name)}"${name}"`;
  resolveSettings(options, nameOf);
  return options;
}

/** Returns the variables that `settings.json` sets. */
export const variablesInSettings = (home: string | undefined): Environment => readSettingsFile(home, "env").env;

const withHome = (written: string) => written.replace(/^~(?=$|[\\/])/, homedir);

interface SettingsFile {
  values: Record<string, unknown>;
  env: Environment;
  /** For each setting, "FILE:LINE:COLUMN: " of its value. */
  places: Map<string, string>;
}

/** With `only`, the other keys are not looked at. They may be those of a later release. */
function readSettingsFile(home: string | undefined, only?: string): SettingsFile {
  const path = join(foldersOf(home).config, "settings.json");
  const source = readText(path, resolveSettings({})) ?? "";
  const placeOf = ({ offset }: Node) => {
    const lines = source.slice(0, offset).split(/\r\n?|\n/);
    return showNote(path, { line: lines.length, column: lines.at(-1)!.length + 1, message: "" });
  };
  const mistake = (node: Node, message: string) => new Fault("invalid_config", placeOf(node) + message);
  const absolute = (written: string) => resolve(dirname(path), withHome(written));
  const file: SettingsFile = { values: {}, env: {}, places: new Map() };

  const { root, error } = treeOf(source);
  if (!root && !stripComments(source).trim()) return file;
  if (error) throw new Fault("invalid_config", showNote(path, error));
  if (root && root.type !== "object") throw mistake(root, "expected an object of settings");
  for (const { name, key, value: node } of membersOf(root)) {
    if (name === "$schema" || name !== (only ?? name)) continue;
    if (file.places.has(name)) throw mistake(key, `"${name}" is set twice`);
    file.places.set(name, placeOf(node));
    const setting = SETTINGS.get(name);
    if (!setting && !FILE_KEYS.includes(name))
      throw mistake(key, `${JSON.stringify(name)} is not a setting; ${adviceFor(name)}`);
    const twice =
      name === "secrets" &&
      membersOf(node).find((each, index, all) => all.findIndex((other) => other.name === each.name) < index);
    if (twice) throw mistake(twice.key, `the secret ${JSON.stringify(twice.name)} is set twice`);
    try {
      const value = valueOf(node, source);
      if (name === "secrets") file.values.secrets = readSecrets(checkSecrets({ secrets: value }).secrets ?? {});
      else if (!setting) file.env = readVariables(checkEnv({ env: value }).env ?? {}, absolute);
      else {
        checker(closed({ [name]: setting.schema }))({ [name]: value });
        if ([value].flat().includes("")) throw new Error(`"${name}" must not be empty`);
        const anchor = (each: unknown) => (setting.isPath ? absolute(String(each)) : each);
        file.values[name] = Array.isArray(value) ? value.map(anchor) : anchor(value);
        resolveSettings({ [name]: file.values[name] }, () => `"${name}"`);
      }
    } catch (problem) {
      const inner = problem instanceof SchemaError ? findNodeAtLocation(node, problem.path.slice(1)) : undefined;
      throw mistake(inner ?? node, messageOf(problem));
    }
  }
  return file;
}

function readVariables(variables: Record<string, string>, absolute: (path: string) => string): Environment {
  const read = Object.entries(variables).map(([name, value]) => {
    if (name.startsWith("PATCHBAY_"))
      throw new Error(
        `"env" cannot hold ${JSON.stringify(name)}; a setting goes at the top of this file, in camel case`,
      );
    if (!/^[^=\0]+$/.test(name) || value.includes("\0"))
      throw new Error(`${JSON.stringify(name)} cannot be a variable`);
    if (name === "PATH") return [name, value.split(delimiter).filter(Boolean).map(absolute).join(delimiter)];
    return [name, value && PATH_VARIABLE.test(name) ? absolute(value) : value];
  });
  return Object.fromEntries(read);
}

function readSecrets(secrets: Record<string, string[]>): Record<string, string[]> {
  const read = Object.entries(secrets).map(([name, command]) => {
    const shown = JSON.stringify(name);
    if (!canBeSupplied(name))
      throw new Error(`${shown} cannot be a secret's name; use a variable's, such as API_TOKEN`);
    if (!command[0] || command.some((word) => word.includes("\0")))
      throw new Error(`the secret ${shown} needs a program and its arguments, such as ["pass", "show", "notion"]`);
    // A path may have a space in it.
    if (/^[^\s\\/]+\s/.test(command[0]))
      throw new Error(`the secret ${shown} has a command line in place of a program; ${ONE_WORD_EACH}`);
    return [name, command.map(withHome)];
  });
  return Object.fromEntries(read);
}

function adviceFor(unknown: string): string {
  const meant = nearMiss(unknown, [...SETTINGS.keys(), ...ADVICE.keys(), ...FILE_KEYS]) ?? unknown;
  if (meant !== unknown && !ADVICE.has(meant)) return `did you mean "${meant}"?`;
  const isVariable = /^[A-Z][A-Z\d_]+$/.test(unknown);
  return ADVICE.get(meant) ?? (isVariable ? 'variables go in "env"' : "`patchbay schema --settings` lists them");
}
