import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Command, Option } from "commander";
import { withMember, withoutMember } from "../../config/file/edit.js";
import { isRecord } from "../../config/file/fields.js";
import { type Declared, parseConfig } from "../../config/file/parse.js";
import { findProgram } from "../../config/resolve/command.js";
import { neededBy } from "../../config/resolve/variables.js";
import { approvedVariables } from "../../config/trust/trust.js";
import type { TrustReport } from "../../routes/trust.js";
import { stampOf } from "../../util/paths.js";
import { type Common, rest, withQuery } from "../daemon/client.js";
import { containersOf, globalFile, openConfig, rewrite } from "../editing/files.js";
import { resolverFor } from "../editing/inspect.js";
import { editing } from "../editing/locks.js";
import { PRESETS } from "../editing/presets.js";
import { isCommittable, writtenSecrets } from "../editing/secrets.js";
import { examples } from "../examples.js";
import { show, waiting } from "../output.js";
import { ensureDaemon } from "./start.js";

interface Flags extends Common {
  workspace?: boolean;
  preset?: string;
  env?: string[];
  header?: string[];
  scope?: string;
  replace?: boolean;
}

const NAMES = [...PRESETS.keys()];
const collect = (value: string, earlier: string[] = []) => [...earlier, value];

export const add = (): Command =>
  new Command("add")
    .description("add a server to the global file, or to this folder's")
    .argument("<name>", `its name; alone, one of the presets ${NAMES.join(", ")}`)
    .argument("[target...]", "a URL, or after -- a command and its arguments")
    .option("-w, --workspace", "edit this folder's .mcp.json, and approve the entry")
    .addOption(new Option("--preset <preset>", "use this preset under another name").choices(NAMES))
    .option("-e, --env <NAME[=VALUE]>", "a variable for a command; NAME alone passes it on; repeatable", collect)
    .option("-H, --header <'NAME: VALUE'>", "a header for a URL; repeatable", collect)
    .addOption(
      new Option("--scope <scope>", "who shares one running server").choices(["shared", "workspace", "session"]),
    )
    .option("--replace", "replace a server of the same name")
    .option("--json", "print JSON")
    .addHelpText(
      "after",
      examples(
        "add memory",
        "add docs https://example.com/mcp -H 'Authorization: Bearer ${DOCS_TOKEN}'",
        "add db --workspace -e DATABASE_URL -- node ./tools/db.js",
      ),
    )
    .action(run);

async function run(name: string, target: string[], flags: Flags): Promise<void> {
  const entry = entryOf(name, target, flags);
  const global = await globalFile(flags);
  const file = flags.workspace ? resolve(".mcp.json") : global;
  const draft = () => {
    const made = withEntry(flags, file, name, entry);
    const resolved = resolverFor(flags, file, global)(made.declared);
    if ("skip" in resolved && resolved.skip.code !== "missing_variable")
      throw new Error(`nothing was added: ${(made.declared.problem ?? resolved.skip).message}`);
    return made;
  };
  // What is refused starts no daemon. That takes a while, so the text to write is drafted after it.
  const { declared } = draft();
  const secrets = writtenSecrets(declared.fields ?? {});
  if (flags.workspace) await ensureDaemon(flags);
  await editing(flags, async () => {
    rewrite(file, draft().text, flags.workspace ? { mode: 0o644 } : { secret: secrets.length > 0 });
    if (flags.workspace) await waiting("Approving", approve(flags, file, name, entry));
  });

  const needs = neededBy(JSON.stringify(entry));
  const thenTrust = (variable: string) =>
    flags.workspace && approvedVariables(declared.fields ?? {}).includes(variable) ? ", then run: patchbay trust" : "";
  const exposed = secrets.length > 0 && (flags.workspace || isCommittable(file)) ? secrets : [];
  const unplaced = flags.workspace ? [] : (declared.fields?.args ?? []).map(String).filter(isHere);
  const program = typeof entry.command === "string" && /^[\w.-]+$/.test(entry.command) ? entry.command : undefined;
  const warnings = [
    ...exposed.map(
      (place) =>
        `${place} seems to hold a secret, in a file that git could commit; write \${NAME}, and set that in .env`,
    ),
    ...unplaced.map(
      (word) => `${word} is in this folder, but the server runs in ${dirname(file)}; if you mean it, write ./${word}`,
    ),
    ...(program && !findProgram(program, process.env.PATH) ? [`${program} is not on the path; install it`] : []),
  ];
  show(flags.json, { name, file, needs, warnings }, () => [
    `Added ${name} to ${file}${flags.workspace ? ", and approved it" : ""}.`,
    ...needs.map((variable) => `It needs ${variable}: set it in ${join(dirname(file), ".env")}${thenTrust(variable)}`),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
}

/** What counts under a name, if that is this very entry. */
const declaredAs = (servers: Declared[], name: string, entry: object) =>
  servers.find((server) => server.name === name && isDeepStrictEqual(server.written, entry));

/** The file's text with this entry as the only one of its name. */
function withEntry(flags: Flags, file: string, name: string, entry: object): { text: string; declared: Declared } {
  const { text: old, path, servers } = openConfig(flags, file);
  if (!flags.replace && servers.some((server) => server.name === name))
    throw new Error(`${file} already has ${JSON.stringify(name)}; add --replace, or choose another name`);
  const others = containersOf(path).filter(([key]) => key !== path[0]);
  const cleared = others.reduce((left, keys) => withoutMember(left, [...keys, name]), old);
  const text = withMember(cleared, [...path, name], entry);
  const declared = declaredAs(parseConfig(text).servers, name, entry);
  if (declared) return { text, declared };
  throw new Error(
    `nothing was added: in ${file}, ${JSON.stringify(name)} would not name this entry; choose another name`,
  );
}

/** The file is checked after the digest is taken, so the digest stands for the entry that the user gave. */
async function approve(flags: Flags, file: string, server: string, entry: object): Promise<void> {
  const path = dirname(file);
  const { digest } = await rest<TrustReport>(flags, "GET", withQuery("/api/trust", { path }));
  if (!declaredAs(openConfig(flags, file).servers, server, entry))
    throw new Error(`${file} changed meanwhile, so nothing was approved; run: patchbay trust`);
  await rest(flags, "POST", "/api/trust", { path, trusted: true, server, digest });
}

/** Whether a word names something from this folder. `.` stands for the workspace. */
const isHere = (word: string) => word !== "." && !isAbsolute(word) && existsSync(word);

function entryOf(name: string, target: string[], flags: Flags): Record<string, unknown> {
  const entry = { ...targetOf(name, target, flags), ...(flags.scope && { scope: flags.scope }) };
  const [field, given, other] =
    "url" in entry ? ["headers", flags.header, flags.env] : ["env", flags.env, flags.header];
  if (other) throw new Error("--env goes with a command, and --header with a URL");
  if (!given) return entry;
  const own: unknown = Reflect.get(entry, field);
  const pairs = given.map(field === "env" ? readVariable : readHeader);
  return { ...entry, [field]: { ...(isRecord(own) && own), ...Object.fromEntries(pairs) } };
}

function targetOf(name: string, [first, ...args]: string[], flags: Flags): Record<string, unknown> {
  if (first === undefined) {
    const preset = PRESETS.get(flags.preset ?? name.toLowerCase());
    if (preset) return preset;
    throw new Error(`${JSON.stringify(name)} is no preset (${NAMES.join(", ")}); give a URL, or -- and a command`);
  }
  if (flags.preset) throw new Error("give a preset or a target, not both");
  if (/^\w+:\/\//.test(first) && !args.length) return { type: "http", url: first };
  // In the global file a relative path would start from the config folder, not from where it was typed.
  const isPath = (word: string) => /^\.\.?[\\/]./.test(word) || (/[./\\]/.test(word) && stampOf(word) !== "");
  const placed = (word: string) => (!flags.workspace && isPath(word) ? resolve(word) : word);
  return { command: /[/\\]/.test(first) ? placed(first) : first, ...(args.length > 0 && { args: args.map(placed) }) };
}

function readVariable(word: string): [string, string] {
  const [, name, value] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(word) ?? [];
  if (!name) throw new Error("--env takes NAME or NAME=VALUE");
  return [name, value ?? `\${${name}}`];
}

function readHeader(word: string): [string, string] {
  const [, name, value = ""] = /^([^\s:]+):\s*(.*)$/s.exec(word) ?? [];
  if (!name) throw new Error("--header takes 'NAME: VALUE'");
  return [name, value];
}
