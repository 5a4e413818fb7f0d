import { dirname } from "node:path";
import { readFields } from "../../../config/file/fields.js";
import { parseConfig } from "../../../config/file/parse.js";
import { Reader } from "../../../config/file/reader.js";
import { dotenvLayer, isBuiltIn, variablesIn } from "../../../config/resolve/variables.js";
import { splitGlobs } from "../../../mounts/policy/globs.js";
import { realPath } from "../../../util/paths.js";
import { isRemote } from "../../editing/files.js";
import { localSettings, notFromSecrets, workspaceAt } from "../../invocation.js";
import { isSame, plain, recordOf, stringsOf, type Written } from "../files/document.js";
import { asGlob, entryFor, type EntryOptions, helperEntryFor, withGlobs } from "../gateway-entry.js";
import type { Needs } from "../program.js";
import type { Effect } from "../rules/rule.js";
import { type Gap, restricts } from "../rules/twins.js";
import type { ClientState } from "./client-state.js";

/** The keys of an earlier entry that say how to reach the gateway, and those that only a command may have. */
const TRANSPORT_KEYS =
  /^(?:type|command|args|url|httpUrl|headers|headersHelper|http_headers|bearer_token_env_var|oauth)$/;
const COMMAND_KEYS = /^(?:env|env_vars|environment|envFile|cwd)$/;

/** What becomes of one of a client's rules. */
export interface RuleReport {
  file: string;
  rule: string;
  effect: Effect;
  isHook?: boolean | undefined;
  /** `twin`: it is written again for the new names. `hidden`: the gateway hides its tools. `lost`: it no longer applies. */
  result: "twin" | "hidden" | "lost";
  /** Globs over exposed names. */
  tools: string[];
}

const reportOf = ({ rule, exposed, write }: Gap): RuleReport => ({
  file: rule.file,
  rule: rule.written,
  effect: rule.effect,
  isHook: rule.isHook,
  result: write ? "twin" : restricts(rule) ? "hidden" : "lost",
  tools: exposed,
});

/** Whether the client's entry by URL gets its headers from `patchbay headers`, which needs the daemon's state folder. */
export const usesHelper = ({ client }: ClientState, { http }: EntryOptions): boolean =>
  Boolean(http && client.headersHelper && !isRemote());

/** The token that the client's entry holds, so that writing the entry again keeps it. */
export function tokenFor({ entry }: ClientState): string | undefined {
  const [header = ""] = stringsOf(recordOf(entry.headers ?? entry.http_headers).Authorization);
  return /^Bearer ([^${]+)$/.exec(header)?.[1];
}

/** Writes the gateway's entry. The user's own keys in it are kept. */
export function writeEntry(state: ClientState, options: EntryOptions, token?: string): void {
  const { id, client, document, entryPath, entry: old } = state;
  const entry = plain(
    usesHelper(state, options) ? helperEntryFor(id, client, options) : entryFor(id, client, options, token),
  );
  if (token) state.draft.setMode(document.file, 0o600);
  if (!state.isSetUp) return document.set(entryPath, entry);
  const isOurs = (key: string) => TRANSPORT_KEYS.test(key) || (options.http && COMMAND_KEYS.test(key));
  for (const key of Object.keys({ ...entry, ...old }))
    if ((isOurs(key) || !(key in old)) && !isSame(old[key], entry[key])) document.set([...entryPath, key], entry[key]);
}

/** Writes the twins of the client's rules, for all projects and for each that the client knows. */
export function writeTwins(state: ClientState): RuleReport[] {
  const reports = new Map<string, RuleReport>();
  for (const folder of state.folders) state.client.admit?.(state.context(folder), state.entry);
  for (const { rules } of state.ruleSets()) {
    for (const gap of rules.gaps()) {
      gap.write?.();
      const report = reportOf(gap);
      const key = JSON.stringify([report.file, report.rule, report.result]);
      reports.set(key, { ...report, tools: [...new Set([...(reports.get(key)?.tools ?? []), ...report.tools])] });
    }
  }
  return [...reports.values()];
}

/** What the gateway's servers need of the client. Its own entries for them count too: they name what it passed on. */
function needsOf(state: ClientState): Needs {
  const { servers, workspaces } = parseConfig(state.draft.readIfText(state.globalFile) ?? "{}");
  // A workspace's file may come from anyone, so it does not decide which of the user's secrets a client passes on.
  const served = [...servers.filter(({ name }) => !state.leavesOut(name)), ...[...workspaces.values()].flat()];
  const enabled = served.flatMap(({ fields }) => (fields && !fields.disabled ? [fields] : []));
  const own = state.ownServers.filter(
    ({ name, folder }) => folder === undefined && served.some((each) => each.name === name),
  );
  const named = [
    ...enabled.flatMap((fields) => [...variablesIn(JSON.stringify(fields)), ...stringsOf(fields.inheritEnv)]),
    ...own.flatMap(({ written }) => stringsOf(state.client.import(recordOf(written)).entry.inheritEnv)),
  ];
  const inFolders = state.folders.flatMap((folder) => [...state.gatewayServers(folder, { read: readFields }).values()]);
  return {
    variables: [...new Set(named)].filter((name) => !isBuiltIn(name)),
    timeout: Math.max(0, ...inFolders.map((fields) => fields?.timeout ?? 0)),
    usualTimeout: localSettings().callTimeout,
  };
}

/** What a client loses over HTTP, where servers get the daemon's variables and not the agent's. */
export function httpNote(state: ClientState): string | undefined {
  const dotenv = dotenvLayer(new Reader(localSettings()), dirname(state.globalFile));
  const missing = notFromSecrets(needsOf(state).variables).filter((name) => dotenv.get(name) === undefined);
  if (!missing.length) return undefined;
  return `warning: over HTTP the servers do not get the agent's ${missing.join(", ")}; start the daemon from a shell that has them with \`patchbay start\`, or set those that a server names with \${…} in ${dotenv.name}`;
}

/** The keys that the entry lacks for the gateway's servers to work: the variables to pass on, and a time-out. */
export function missingKeys(state: ClientState): [key: string, value: unknown][] {
  const { client, entry, document } = state;
  const wanted: Written = plain(client.provide?.(entry, needsOf(state), document) ?? {});
  return Object.entries(wanted).filter(([key, value]) => !isSame(value, entry[key]));
}

export function writeMissingKeys(state: ClientState): void {
  for (const [key, value] of missingKeys(state)) state.document.set([...state.entryPath, key], value);
}

/** Completes the entry once the servers and the rules are as they will be. Returns what the user must know. */
export function finishEntry(state: ClientState, options: EntryOptions, token?: string): string[] {
  const { client } = state;
  // The bridge and the helper read the client's rules at each start. A plain URL has to hold what they mean.
  if (options.http && !usesHelper(state, options)) {
    const filters = [...state.ruleSets()].map(({ rules }) => rules.filter(options.mode === "search"));
    // What a folder that cannot be read now had stays.
    const kept = state.warnings.length ? state.record.derived : undefined;
    const derive = (key: "exclude" | "direct") =>
      [...new Set([...(kept?.[key] ?? []), ...filters.flatMap((each) => each[key].map(asGlob))])].filter(
        (glob) => !splitGlobs(options[key] ?? "").includes(glob),
      );
    const folders = [...new Set(stringsOf([...(kept?.folders ?? []), ...state.folders]))];
    const derived = (state.record.derived = { exclude: derive("exclude"), direct: derive("direct"), folders });
    state.journal.clients[state.id] = state.record;
    const [exclude, direct] = [withGlobs(options.exclude, derived.exclude), withGlobs(options.direct, derived.direct)];
    writeEntry(state, { ...options, exclude, direct }, token);
  }
  writeMissingKeys(state);

  const { workspace = workspaceAt() } = options;
  const own =
    workspace && state.folders.includes(realPath(workspace))
      ? client.workspaceServers?.(state.context(realPath(workspace)))
      : undefined;
  own?.stop();
  const note = `${client.title} gets ${own?.started.join(", ")} through the gateway alone; approve with: patchbay trust`;
  return [...state.warnings.map((warning) => `warning: ${warning}`), ...(own?.started.length ? [note] : [])];
}

/** Drafts all that `setup` writes. */
export function planSetup(
  state: ClientState,
  options: EntryOptions,
  token?: string,
): { rules: RuleReport[]; notes: string[] } {
  writeEntry(state, options, token);
  const rules = writeTwins(state);
  return { rules, notes: finishEntry(state, options, token) };
}
