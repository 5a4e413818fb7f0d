import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { withMember } from "../../config/file/edit.js";
import { type Fields, isRecord } from "../../config/file/fields.js";
import { type Declared, parseConfig } from "../../config/file/parse.js";
import { findProgram } from "../../config/resolve/command.js";
import { neededBy } from "../../config/resolve/variables.js";
import { approvedVariables } from "../../config/trust/approval.js";
import type { Listing } from "../../mounts/listing.js";
import type { TrustReport } from "../../routes/trust.js";
import { clearDeadClaims } from "../../state/claims.js";
import { Fault } from "../../util/fault.js";
import { realFolder, stampOf } from "../../util/paths.js";
import type { Written } from "../clients/files/document.js";
import { command } from "../command.js";
import { get, post } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { olderDaemon } from "../daemon/older.js";
import { guardedWrite, type GuardFlags, onceStarted } from "../daemon/session.js";
import { editing, globalFile, globalFileToEdit, openConfig, withoutServer } from "../editing/files.js";
import { rewrite, rewriteWithBackup } from "../editing/rewrite.js";
import { resolverFor } from "../editing/inspect.js";
import { IN_SANDBOX, PRESETS, presetWarnings } from "../editing/presets.js";
import { isCommittable, mayHoldSecret, writtenSecrets } from "../editing/secrets.js";
import { showLostGuards } from "../findings.js";
import { localSettings, notFromSecrets, stateFolder, workspaceAt, workspaceFile } from "../invocation.js";
import { count, print, waiting } from "../output.js";

interface Flags extends GuardFlags {
  session?: string;
  workspace?: boolean;
  preset?: string;
  env?: string[];
  header?: string[];
  scope?: string;
  sandbox?: boolean;
  replace?: boolean;
}

const NAMES = [...PRESETS.keys()];
const collect = (value: string, earlier: string[] = []) => [...earlier, value];

export default command("add a server to the global file, to this folder's, or to one session")
  .argument("<name>", `its name; alone, one of the presets ${NAMES.join(", ")}`)
  .argument("[target...]", "a URL, or after -- a command and its arguments")
  .option("-w, --workspace", "edit this folder's .mcp.json, and approve the entry")
  .exclusive("--session <id>", "mount it in this session alone; no file is changed", "workspace")
  .choice("--preset <preset>", "use this preset under another name", NAMES)
  .option("-e, --env <NAME[=VALUE]>", "a variable for a command; NAME alone passes it on; repeatable", collect)
  .option("-H, --header <'NAME: VALUE'>", "a header for a URL; repeatable", collect)
  .choice("--scope <scope>", "who shares one running server", ["shared", "workspace", "session"])
  .option("--sandbox", "run it in a sandbox, where it writes only to its workspace and reaches only its registry")
  .option("--replace", "replace a server of the same name, after a backup of the file")
  .guardOptions()
  .examples(
    "add memory",
    "add docs https://example.com/mcp -H 'Authorization: Bearer ${DOCS_TOKEN}'",
    "add db --workspace -e DATABASE_URL -- node ./tools/db.js",
    "add scratch --preset memory --session demo",
  )
  .action(run);

async function run(name: string, target: string[], flags: Flags): Promise<void> {
  const entry = entryOf(name, target, flags);
  if (flags.sandbox) await refuseOlderDaemon();
  const warnings = target.length ? [] : presetWarnings(presetOf(name, flags), entry);
  if (flags.session !== undefined) return addToSession(flags.session, name, entry, flags, warnings);
  if (flags.wait !== undefined || flags.force)
    throw new Fault("invalid_request", "--wait and --force go with --session; an edit of a file cuts no call");
  const global = await (flags.workspace ? globalFile() : globalFileToEdit());
  const file = flags.workspace ? workspaceFile() : global;
  const draft = () => withEntry(file, name, entry, flags.replace);
  const { declared } = draft();
  refuseUnusable(declared, file, global);
  const { fields = {} } = declared;
  const secret = mayHoldSecret(fields);
  // A refused entry starts no daemon. Starting one takes a while, so the text is drafted again afterwards.
  if (flags.workspace) await ensureDaemon();
  const backup = await editing(async () => {
    const { original, text, replaces } = draft();
    const mode = secret ? 0o600 : flags.workspace && original === undefined ? 0o644 : undefined;
    const saved = replaces ? rewriteWithBackup({ file, original, text, mode }) : undefined;
    if (!replaces) rewrite({ file, original, text, mode });
    if (flags.workspace) warnings.push(...(await waiting("Approving", approve(file, name, entry))));
    return saved;
  });

  const needs = notFromSecrets(neededBy(JSON.stringify(entry)));
  const thenTrust = (variable: string) =>
    flags.workspace && approvedVariables(fields).includes(variable) ? ", then run: patchbay trust" : "";
  warnings.push(...warningsFor(fields, file, flags.workspace));
  print({ name, file, backup, needs, warnings }, [
    `Added ${name} to ${file}${flags.workspace ? ", and approved it" : ""}.`,
    ...(backup ? [`The file as it was is in ${backup}`] : []),
    ...needs.map((variable) => `It needs ${variable}: set it in ${join(dirname(file), ".env")}${thenTrust(variable)}`),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
}

/** An older daemon may not know the fields of a sandbox, and would then run the server without one. */
async function refuseOlderDaemon(): Promise<void> {
  await clearDeadClaims(stateFolder());
  const older = await olderDaemon();
  if (older) throw new Fault("unavailable", `nothing was added: ${older.problem}; fix: ${older.fix}`);
}

/** A variable that is missing here may be set later, or where the agent runs. */
function refuseUnusable(declared: Declared, file: string, global: string): void {
  const resolved = resolverFor(file, global)(declared);
  if ("skip" in resolved && resolved.skip.code !== "missing_variable")
    throw new Fault("invalid_config", `nothing was added: ${(declared.problem ?? resolved.skip).message}`);
}

/** Uploads the entry to the session's manual group. The entry stays there even if its server does not come up. */
async function addToSession(
  sessionId: string,
  name: string,
  entry: Written,
  flags: Flags,
  warnings: string[],
): Promise<void> {
  const content = { mcpServers: { [name]: entry } };
  const { config } = localSettings();
  refuseUnusable(parseConfig(JSON.stringify(content)).servers[0]!, config, config);
  const { manual } = await get<Listing>("/api/mounts", { sessionId });
  if (!flags.replace && [...manual.servers, ...manual.skipped].some((each) => each.name === name)) {
    const reason = `the session ${sessionId} already has ${JSON.stringify(name)}`;
    throw new Fault("invalid_request", `${reason}; add --replace, or choose another name`);
  }
  const listing = await onceStarted(await guardedWrite(flags, "POST", "/api/add", { sessionId, content }), name);
  const server = listing.manual.servers.find((each) => each.name === name);
  const problem = server ? server.error : listing.manual.skipped.find((each) => each.name === name)?.reason;
  const added = `Added ${name} to the session ${sessionId}`;
  print(
    listing,
    problem ? [`${added}.`, `error: ${problem}`] : `${added}, with ${count(server?.tools.length ?? 0, "tool")}.`,
  );
  for (const warning of warnings) console.error(`warning: ${warning}`);
  if (problem) process.exitCode = 1;
}

function warningsFor(fields: Fields, file: string, inWorkspace = false): string[] {
  const { command: program = "", args = [] } = fields;
  const secrets = writtenSecrets(fields);
  const exposed = secrets.length && (inWorkspace || isCommittable(file)) ? secrets : [];
  const unplaced = inWorkspace ? [] : args.map(String).filter(isHere);
  const missing = /^[\w.-]+$/.test(program) && !findProgram(program, process.env.PATH);
  const advice = "write ${NAME}, and set that in .env";
  return [
    ...exposed.map((place) => `${place} seems to hold a secret, in a file that git could commit; ${advice}`),
    ...unplaced.map(
      (arg) =>
        `${arg} is in this folder, but the server runs in each agent's workspace; if you mean this one, write ./${arg}`,
    ),
    ...(missing ? [`${program} is not on the path; install it`] : []),
  ];
}

/** Finds the server of this name, if it is written exactly as `entry`. */
const declaredAs = (servers: Declared[], name: string, entry: object) =>
  servers.find((server) => server.name === name && isDeepStrictEqual(server.written, entry));

/** Returns the file's text with this entry as the only one of its name. */
function withEntry(file: string, name: string, entry: object, replace = false) {
  const config = openConfig(file);
  const { path, servers } = config;
  const quoted = JSON.stringify(name);
  const replaces = servers.some((server) => server.name === name);
  if (replaces && !replace)
    throw new Fault("invalid_request", `${file} already has ${quoted}; add --replace, or choose another name`);
  const text = withMember(path.length ? withoutServer(config, name, path[0]) : config.text, [...path, name], entry);
  const declared = declaredAs(parseConfig(text).servers, name, entry);
  if (declared) return { original: config.original, text, declared, replaces };
  throw new Fault("invalid_request", `nothing was added: ${file} would not read ${quoted} as a server; rename it`);
}

/** The file is checked after the digest is taken, so the digest stands for the entry that the user gave. Returns warnings. */
async function approve(file: string, server: string, entry: object): Promise<string[]> {
  const path = dirname(file);
  const { digest, entries } = await get<TrustReport>("/api/trust", { path });
  const fix = { args: ["trust"] };
  if (!declaredAs(openConfig(file).servers, server, entry))
    throw new Fault("invalid_config", `${file} changed meanwhile, so nothing was approved`, { fix });
  await post("/api/trust", { path, trusted: true, server, digest });
  return entries.find(({ name }) => name === server)?.lostGuards?.map(showLostGuards) ?? [];
}

/** Whether a word names a file in this folder. `.` stands for the workspace. */
const isHere = (word: string) => word !== "." && !isAbsolute(word) && existsSync(word);

function entryOf(name: string, target: string[], flags: Flags): Written {
  const entry = { ...targetOf(name, target, flags) };
  if (flags.scope) entry.scope = flags.scope;
  if (flags.sandbox) entry.sandboxEnabled = true;
  const [field, given, other] =
    "url" in entry ? ["headers", flags.header, flags.env] : ["env", flags.env, flags.header];
  if (other) throw new Fault("invalid_request", "--env goes with a command, and --header with a URL");
  if (!given) return entry;
  const own = entry[field];
  const pairs = given.map(field === "env" ? readVariable : readHeader);
  return { ...entry, [field]: { ...(isRecord(own) && own), ...Object.fromEntries(pairs) } };
}

const presetOf = (name: string, flags: Flags) => flags.preset ?? name.toLowerCase();

function targetOf(name: string, [first, ...args]: string[], flags: Flags): Written {
  if (first === undefined) {
    const preset = PRESETS.get(presetOf(name, flags));
    if (preset) return { ...preset, ...(flags.sandbox && IN_SANDBOX.get(presetOf(name, flags))) };
    const reason = `there is no preset ${JSON.stringify(name)} (there are: ${NAMES.join(", ")})`;
    throw new Fault("not_found", `${reason}; give a URL, or -- and a command`);
  }
  if (flags.preset) throw new Fault("invalid_request", "give a preset or a target, not both");
  if (/^\w+:\/\//.test(first) && !args.length) return { type: "http", url: first };
  // A relative path in the file would not start from where it was typed.
  const isPath = (word: string) => /^\.\.?[\\/]./.test(word) || (/[./\\]/.test(word) && stampOf(word) !== "");
  const top = flags.workspace ? workspaceAt() : undefined;
  const placed = (word: string) => {
    if (!isPath(word) || isAbsolute(word) || top === realFolder(".")) return word;
    return top === undefined ? resolve(word) : `./${relative(top, word)}`;
  };
  return { command: /[/\\]/.test(first) ? placed(first) : first, ...(args.length > 0 && { args: args.map(placed) }) };
}

function readVariable(word: string): [string, string] {
  const [, name, value] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(word) ?? [];
  if (!name) throw new Fault("invalid_request", "--env takes NAME or NAME=VALUE");
  return [name, value ?? `\${${name}}`];
}

function readHeader(word: string): [string, string] {
  const [, name, value = ""] = /^([^\s:]+):\s*(.*)$/s.exec(word) ?? [];
  if (!name) throw new Fault("invalid_request", "--header takes 'NAME: VALUE'");
  return [name, value];
}
