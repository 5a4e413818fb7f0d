import { isRecord } from "../../../config/file/fields.js";
import { WORKSPACES } from "../../../config/file/parse.js";
import { neededBy, unknownFormsSkip } from "../../../config/resolve/variables.js";
import { matcher, splitGlobs } from "../../../mounts/policy/globs.js";
import { messageOf } from "../../../util/fault.js";
import { isFolder, realPath } from "../../../util/paths.js";
import { notFromSecrets } from "../../invocation.js";
import { fieldsOf, hasSameSandbox } from "../entries/merge.js";
import { mapStrings } from "../entries/translate.js";
import { plain } from "../files/document.js";
import { withGlobs } from "../gateway-entry.js";
import type { ClientServer } from "../program.js";
import { restricts } from "../rules/twins.js";
import { type ClientState, isGateway } from "./client-state.js";
import { addEntry, isAt, mergeEntry, pathInGlobal } from "./global-entries.js";
import { finishEntry, type RuleReport, writeEntry, writeMissingKeys, writeTwins } from "./setup.js";

/** What becomes of one of a client's servers. `kept`: it cannot leave its client, which does not stop the others. */
export interface ServerReport {
  client: string;
  name?: string;
  /** The one project that it is for. */
  folder?: string | undefined;
  result: "imported" | "present" | "skipped" | "kept" | "failed";
  reason?: string;
  /** The client has it switched off. */
  off?: boolean | undefined;
  /** The keys of its entry that were left out. */
  dropped?: string[];
  /** The fields of the entry that was present which were changed, so that it serves this client too. */
  changed?: string[];
  /** The variables that it names and this shell lacks. */
  unset?: string[];
  /** The client's login for it, if it has one, stays behind. */
  mayNeedLogin?: boolean | undefined;
}

export interface ImportChoices {
  /** The servers to leave in their clients. */
  except: string[];
  /** By client, the names of its own servers for all projects, for each client that moves or is set up. */
  namesByClient: Map<string, string[]>;
  /** The global servers that the client is not to get. */
  leaveOut: string[];
}

type Outcome = Omit<ServerReport, "client" | "name" | "folder">;

export const isCopied = ({ result }: Outcome): boolean => result === "imported" || result === "present";

/** The names of the servers that the other clients have, or have had moved. `undefined` if no other uses the gateway. */
function namesOfOthers({ id, journal }: ClientState, { namesByClient }: ImportChoices): string[] | undefined {
  const others = [...namesByClient].filter(([client]) => client !== id);
  const moved = others.flatMap(([client]) => journal.clients[client]?.moved ?? []);
  return others.length ? [...others.flatMap(([, names]) => names), ...moved.map(({ name }) => name)] : undefined;
}

/** Why servers must stay in their client, other than for their entries. */
function obstaclesOf(state: ClientState, servers: ClientServer[], choices: ImportChoices): Map<ClientServer, string> {
  const obstacles = new Map<ClientServer, string>();
  const located = servers.map((server) => ({ server, folder: server.folder && realPath(server.folder) }));
  const inFolder = (folder: string | undefined) =>
    located.flatMap((each) => ((each.folder ?? folder) === folder ? [each.server] : []));
  const asIfMoved = (folder: string | undefined) => {
    const known = state.gatewayServers(folder);
    return new Map(inFolder(folder).map(({ name }) => [name, known.get(name)]));
  };
  // A rule that neither the client nor the gateway could keep.
  for (const { folder, rules } of state.ruleSets(asIfMoved)) {
    for (const { rule, server: name, write } of rules.gaps()) {
      if (write || !restricts(rule) || rules.isPlainDeny(rule, name)) continue;
      const server = inFolder(folder).findLast((each) => each.name === name)!;
      if (!obstacles.has(server)) obstacles.set(server, `${rule.written} in ${rule.file} cannot be carried`);
    }
  }
  for (const { server, folder } of located)
    if (folder !== undefined && !state.folders.includes(folder))
      obstacles.set(server, "the rules of its project cannot be read");
  // A server for one project replaces its namesake there for every client.
  const others = namesOfOthers(state, choices);
  for (const { server, folder } of others ? located : []) {
    const isPresent =
      state.draft.open(state.globalFile).value(WORKSPACES, server.folder ?? "", server.name) !== undefined;
    if (folder === undefined || isPresent || !isFolder(folder)) continue;
    if (others!.includes(server.name) || state.gatewayServers(folder).has(server.name))
      obstacles.set(server, `it would replace the other clients' ${server.name} in that project; rename it`);
  }
  return obstacles;
}

/** Copies one server into the draft of the global file. Throws with the reason if it has no meaning there. */
function copy(state: ClientState, server: ClientServer, obstacle: string | undefined): Outcome {
  if (!isRecord(server.written)) throw new Error("an entry must be an object");
  const translated = state.client.import(server.written);
  const reason = translated.obstacle ?? obstacle;
  if (reason) return { result: "kept", reason };
  const fields = fieldsOf({ ...translated.entry, ...(server.isOff && { disabled: true }) });
  const texts: string[] = [];
  mapStrings({ ...fields, description: undefined }, (text) => (texts.push(text), text));
  const unknown = unknownFormsSkip(texts);
  if (unknown) throw unknown;

  const path = pathInGlobal(state, server);
  const isPresent = state.draft.open(state.globalFile).value(...path) !== undefined;
  if (isPresent && !hasSameSandbox(fields, state.draft.open(state.globalFile).at(...path)))
    return { result: "kept", reason: "the global file has a server of this name with another sandbox, or with none" };
  if (server.folder === undefined) refuseProjectsNamesake(state, server.name);
  if (!isPresent)
    addEntry(state, path, plain({ ...translated.entry, enabled: undefined, disabled: fields.disabled || undefined }));
  const sendsToken = Object.keys(fields.headers ?? {}).some((name) => /auth|key|token/i.test(name));
  const needed = fields.disabled ? [] : neededBy(texts.join(" ").replaceAll("${input:", ""));
  return {
    result: isPresent ? "present" : "imported",
    off: fields.disabled || undefined,
    dropped: translated.dropped,
    changed: isPresent ? mergeEntry(state, path, fields) : [],
    unset: notFromSecrets(needed.filter((name) => !(name in process.env))),
    mayNeedLogin: (fields.url !== undefined && !fields.disabled && fields.oauth !== false && !sendsToken) || undefined,
  };
}

/** Another client's server for one project would replace this one there. */
function refuseProjectsNamesake({ id, journal, draft, globalFile }: ClientState, name: string): void {
  const namesake = journal.imported.find(
    ({ path, clients }) => path[0] === WORKSPACES && path[2] === name && !clients.includes(id),
  );
  if (namesake && draft.open(globalFile).value(...namesake.path) !== undefined)
    throw new Error(`another client's server for ${namesake.path[1]} has this name; rename one of them`);
}

/** Drafts the copies of a client's servers. */
export function planCopies(
  state: ClientState,
  choices: ImportChoices,
): { server: ClientServer; report: ServerReport }[] {
  const servers = state.ownServers;
  const obstacles = obstaclesOf(
    state,
    servers.filter((server) => !isGateway(server)),
    choices,
  );
  const outcomeOf = (server: ClientServer): Outcome => {
    if (isGateway(server)) return { result: "skipped", reason: "it is this gateway" };
    if (choices.except.includes(server.name)) return { result: "skipped", reason: "--except names it" };
    if (server.folder !== undefined && !isFolder(server.folder))
      return { result: "skipped", reason: "its folder is gone" };
    try {
      return copy(state, server, obstacles.get(server));
    } catch (error) {
      return { result: "failed", reason: messageOf(error) };
    }
  };
  return servers.map((server) => ({
    server,
    report: { client: state.id, name: server.name, folder: server.folder, ...outcomeOf(server) },
  }));
}

export interface MovePlan {
  servers: ServerReport[];
  rules: RuleReport[];
  notes: string[];
}

/** Drafts a client's move: its servers copied and removed, and the client set up. Stops at the copies if one fails. */
export function planMove(state: ClientState, choices: ImportChoices, token?: string): MovePlan {
  const { draft, globalFile, journal, record, options: old } = state;
  state.refuseNamesake();
  const copies = planCopies(state, choices);
  const servers = copies.map(({ report }) => report);
  if (servers.some(({ result }) => result === "failed")) return { servers, rules: [], notes: [] };

  const global = draft.open(globalFile);
  const others = namesOfOthers(state, choices) ?? [];
  const isElsewhere = (name: string) =>
    others.includes(name) || global.value(...pathInGlobal(state, { name })) !== undefined;
  const ofUser = copies.filter(({ server }) => server.folder === undefined && !isGateway(server));
  const wanted = ofUser.flatMap(({ server, report }) => (isCopied(report) && !report.off ? [server.name] : []));
  // A server that stays in the client, or is off there, must not reach it as another client's copy.
  const unwanted = ofUser
    .map(({ server }) => server.name)
    .filter((name) => !wanted.includes(name) && isElsewhere(name));
  const stillOut = splitGlobs(old.without ?? "").filter((glob) => glob && !wanted.some(matcher([glob])));
  const options = { ...old, without: withGlobs(stillOut.join(","), [...unwanted, ...choices.leaveOut]) };

  writeEntry(state, options, token);
  // Some rules and variables are written inside the entries, and so are carried before those go.
  const carried = writeTwins(state).filter(({ result }) => result !== "hidden");
  writeMissingKeys(state);
  for (const { server } of copies.filter(({ report }) => isCopied(report))) {
    const { name, folder, places } = server;
    const path = pathInGlobal(state, server);
    for (const place of places) draft.open(place.file).set(place.path, undefined);
    const others = record.moved.filter((each) => each.name !== name || each.folder !== folder);
    record.moved = [...others, { name, folder, places, config: globalFile, path, entry: global.at(...path) }];
    for (const noted of journal.imported.filter(isAt(globalFile, path))) noted.moved = true;
  }
  journal.clients[state.id] = record;
  const rules = [...carried, ...writeTwins(state).filter(({ result }) => result === "hidden")];
  return { servers, rules, notes: finishEntry(state, options, token) };
}
