import { dirname, join, resolve } from "node:path";
import { Command, Option } from "commander";
import { findProgram } from "../config/command.js";
import { withMember } from "../config/edit.js";
import { isRecord } from "../config/fields.js";
import { parseConfig } from "../config/file.js";
import { SECRET_NAME } from "../config/mask.js";
import { neededBy } from "../config/variables.js";
import { type Common, rest } from "./daemon.js";
import { examples } from "./examples.js";
import { globalFile, openConfig, rewrite } from "./files.js";
import { resolverFor } from "./inspect.js";
import { show, waiting } from "./output.js";
import { PRESETS } from "./presets.js";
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
  const { text, path, servers } = openConfig(flags, file);
  if (!flags.replace && servers.some((server) => server.name === name))
    throw new Error(`${file} already has ${JSON.stringify(name)}; add --replace, or choose another name`);

  const edited = withMember(text, [...path, name], entry);
  const declared = parseConfig(edited).servers.find((server) => server.name === name);
  if (!declared) throw new Error(`${JSON.stringify(name)} cannot be a server's name in ${file}`);
  const resolved = resolverFor(flags, file, global)(declared);
  const skip = "skip" in resolved ? resolved.skip : undefined;
  if (skip && skip.code !== "missing_variable")
    throw new Error(`nothing was added: ${(declared.problem ?? skip).message}`);
  if (flags.workspace) await ensureDaemon(flags);
  rewrite(file, edited, { mode: flags.workspace ? 0o644 : 0o600 });
  if (flags.workspace)
    await waiting("Approving", rest(flags, "POST", "/api/trust", { path: dirname(file), trusted: true, server: name }));

  const needs = neededBy(JSON.stringify(entry));
  const literal = Object.entries({ ...declared.fields?.env, ...declared.fields?.headers }).flatMap(([key, value]) =>
    flags.workspace && SECRET_NAME.test(key) && !String(value).includes("${") ? [key] : [],
  );
  const program = typeof entry.command === "string" && /^[\w.-]+$/.test(entry.command) ? entry.command : undefined;
  const warnings = [
    ...literal.map(
      (key) => `${key} is written out in a file that projects commit; write \${NAME}, and set that in .env`,
    ),
    ...(program && !findProgram(program, process.env.PATH) ? [`${program} is not on the path; install it`] : []),
  ];
  show(flags.json, { name, file, needs, warnings }, () => [
    `Added ${name} to ${file}${flags.workspace ? ", and approved it" : ""}.`,
    ...needs.map((variable) => `It needs ${variable}: set it in ${join(dirname(file), ".env")}`),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
}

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
  const placed = (word: string) => (!flags.workspace && /^\.\.?[\\/]./.test(word) ? resolve(word) : word);
  return { command: placed(first), ...(args.length > 0 && { args: args.map(placed) }) };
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
