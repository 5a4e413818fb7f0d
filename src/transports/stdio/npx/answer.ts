// What npm has answered, for how long that holds, and the command that it stands for.
import { readFileSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import type { Command } from "../../../config/entry.js";
import { findProgram } from "../../../config/resolve/command.js";
import { digest } from "../../../util/hash.js";
import { selfAndParents, stampOf } from "../../../util/paths.js";
import { listOf, mapOf, number, open, text, type Valid } from "../../../util/schema.js";
import { folderVariables, type Report } from "./preloaded.js";
import { keyOf, type Question } from "./question.js";
import { nameOf } from "./request.js";

const PROGRAM = open(
  {
    file: text,
    /** The package that it belongs to, as `name@version`. */
    label: text,
    /** The folders that npm puts before the PATH. */
    path: listOf(text),
    /** The other variables that npm sets. */
    variables: mapOf(text),
  },
  "file",
  "label",
  "path",
  "variables",
);

export const ANSWER = open(
  {
    /** Absent if only `npx` can run what it has chosen. */
    program: PROGRAM,
    /** What the answer depends on outside the folder that npm was asked in: npm's config files, and other paths. */
    configs: listOf(text),
    paths: listOf(text),
    stamp: text,
    /** The date at which the registry was last asked. */
    checkedAt: number,
  },
  "configs",
  "paths",
  "stamp",
  "checkedAt",
);

export type Answer = Valid<typeof ANSWER>;
export type NpxProgram = Valid<typeof PROGRAM>;

/** The shell's script, as npm 10 and npm 11 quote it. */
const SCRIPT = /^(["']?)(\w[\w.-]*)\1$/;

export function textOf(file: string): string {
  try {
    return stampOf(file) && readFileSync(file, "utf8");
  } catch {
    // npm passes over a file that it cannot read, too.
    return "";
  }
}

/** Like `stampOf`, but a folder has one too, which changes with the names in it. */
function stampOfAny(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
  } catch {
    // A path that cannot be examined counts as missing.
    return "";
  }
}

/** A config file's state, with the values of the variables that it names. */
const configState = (file: string, { env }: Question) => [
  stampOf(file),
  [...textOf(file).matchAll(/\$\{([^${}?]+)\??\}/g)].map(([, name = ""]) => env[name]),
];

/** Changes with whatever npm would find in the folder that it is asked in, or above it. Take it before asking. */
export function projectStamp(question: Question): string {
  const manifest = join(nameOf(question.request.spec), "package.json");
  const states = selfAndParents(question.folder).map((folder) => {
    const modules = join(folder, "node_modules");
    const installed = stampOfAny(modules) ? [".", ".bin", ".package-lock.json", manifest] : [];
    const paths = [join(folder, "package.json"), ...installed.map((name) => join(modules, name))];
    return [configState(join(folder, ".npmrc"), question), paths.map(stampOfAny)];
  });
  return digest(states);
}

/** The question counts too: an answer is stored under a key in which a secret from a command is only a placeholder. */
const wholeStamp = (question: Question, project: string, configs: string[], paths: string[]) =>
  digest([keyOf(question), project, configs.map((file) => configState(file, question)), paths.map(stampOfAny)]);

/** Whether every file that decided an answer is as it was. */
export const stillHolds = ({ configs, paths, stamp }: Answer, question: Question): boolean =>
  stamp === wholeStamp(question, projectStamp(question), configs, paths);

/** Where a request's `package.json` may lie if `file` is its program, in a `node_modules/.bin` or npm's global `bin`. */
const manifestsBeside = (file: string, { request }: Question) =>
  ["..", "../lib/node_modules"].map((way) => join(dirname(file), way, nameOf(request.spec), "package.json"));

export function labelOf(manifest: string): string | undefined {
  try {
    const { name, version }: Record<string, unknown> = JSON.parse(textOf(manifest));
    return typeof name === "string" && typeof version === "string" ? `${name}@${version}` : undefined;
  } catch {
    // There is no such package.
    return undefined;
  }
}

function programOf({ shell, args, cwd, variables: all }: Report, question: Question): NpxProgram | undefined {
  const { PATH = "", ...variables } = all;
  const inherited = `${delimiter}${question.env.PATH}`;
  const bin = shell === "sh" && args.length === 2 && args[0] === "-c" && SCRIPT.exec(args[1]!)?.[2];
  // Below a package of a monorepo, npm runs the program in that package's folder.
  if (!bin || cwd !== question.folder || !PATH.endsWith(inherited)) return undefined;
  const path = PATH.slice(0, -inherited.length);
  const file = findProgram(bin, path);
  if (!file) return undefined;
  const label = manifestsBeside(file, question).map(labelOf).find(Boolean) ?? bin;
  return { file, label, path: path.split(delimiter), variables };
}

/** `project` is the `projectStamp` from before npm was asked. */
export function answerOf(report: Report | undefined, question: Question, project: string, checkedAt: number): Answer {
  const { npm, node, request, env } = question;
  const program = report && programOf(report, question);
  const seen = Object.entries({ ...env, ...report?.variables });
  const setting = (name: string) =>
    seen.flatMap(([each, value]) => (each.toLowerCase() === `npm_config_${name}` ? value : []));
  const configs = [join(npm, "npmrc"), ...setting("userconfig"), ...setting("globalconfig")];
  // npx prefers a package that is installed globally.
  const globals = setting("global_prefix").flatMap((prefix) => [
    join(prefix, "bin", request.spec),
    join(prefix, "lib/node_modules", nameOf(request.spec), "package.json"),
  ]);
  const own = program ? [program.file, ...manifestsBeside(program.file, question)] : [];
  const paths = [node, join(npm, "package.json"), ...globals, ...own];
  return { program, configs, paths, stamp: wholeStamp(question, project, configs, paths), checkedAt };
}

/**
 * The command that runs a program as `npx` would. It goes through a shell as npm's does, which sets `PWD` and runs a
 * script that names no interpreter. The shell does not read the arguments, and does not stay.
 */
export function directLaunch(
  launch: Command,
  { file, path, variables }: NpxProgram,
  { request, env }: Question,
): Command {
  const folder = launch.ignoresProject ? folderVariables(launch.cwd) : {};
  return {
    ...launch,
    command: "/bin/sh",
    args: ["-c", 'exec "$0" "$@"', file, ...request.args],
    env: { ...launch.env, ...variables, ...folder, PATH: [...path, env.PATH].join(delimiter) },
    ignoresProject: undefined,
  };
}
