// A launcher such as npx fetches the server before it runs it, so a sandbox lets it reach its package registry.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { findProgram } from "../../../config/resolve/command.js";
import { isWithin, realPath, stampOf } from "../../../util/paths.js";
import type { Program } from "../containers.js";

interface Launcher {
  programs: string[];
  /** Where it fetches from unless it is told otherwise. */
  usual: string[];
  /** The variables, flags and lines of its config files that name a registry. */
  variable: RegExp;
  flag: RegExp;
  line: RegExp;
  files(program: Program, home: string): (string | undefined)[];
}

const LAUNCHERS: Launcher[] = [
  {
    programs: ["npx", "npm"],
    usual: ["https://registry.npmjs.org"],
    variable: /^npm_config_(?:@.+:)?registry$/i,
    flag: /^--registry(?:=|$)/,
    line: /^\s*(?:@[^:]+:)?registry\s*=/,
    files({ command, env, cwd }, home) {
      const setting = (name: string) => env[`npm_config_${name}`] ?? env[`NPM_CONFIG_${name.toUpperCase()}`];
      const prefix = setting("prefix") ?? join(dirname(findProgram(command, env.PATH, cwd) ?? "/"), "..");
      return [setting("userconfig") ?? join(home, ".npmrc"), setting("globalconfig") ?? join(prefix, "etc", "npmrc")];
    },
  },
  {
    programs: ["uvx", "uv"],
    usual: ["https://pypi.org", "https://files.pythonhosted.org"],
    variable: /^UV_(?:(?:DEFAULT_)?INDEX|(?:EXTRA_)?INDEX_URL|FIND_LINKS)$/,
    flag: /^--(?:(?:default-)?index|(?:extra-)?index-url|find-links)(?:=|$)/,
    line: /^\s*(?:url|index|(?:extra-)?index-url|find-links)\s*=/,
    files: ({ env }, home) => [
      env.UV_CONFIG_FILE,
      join(env.XDG_CONFIG_HOME ?? join(home, ".config"), "uv", "uv.toml"),
      "/etc/uv/uv.toml",
    ],
  },
];

/** The host and port of each URL in a text, as a sandbox's rule. */
function domainsIn(text: string): string[] {
  return (text.match(/https?:\/\/[^\s"',]+/g) ?? []).flatMap((written) => {
    const { hostname = "", port, protocol } = URL.canParse(written) ? new URL(written) : {};
    return /^[\w.:[\]-]+$/.test(hostname) ? [`${hostname}:${port || (protocol === "https:" ? 443 : 80)}`] : [];
  });
}

/** The registries that a command fetches from, if it is a launcher. A file that the server may write has no say. */
export function registriesOf(program: Program, writable: string[]): string[] {
  const { command, args, env } = program;
  const launcher = LAUNCHERS.find(({ programs }) => programs.includes(basename(command)));
  if (!launcher) return [];
  const { usual, variable, flag, line } = launcher;
  const lines = launcher
    .files(program, env.HOME ?? homedir())
    .flatMap((file) => (file && stampOf(file) ? [realPath(file)] : []))
    .filter((file) => !writable.some((folder) => isWithin(folder, file)))
    .flatMap((file) => readFileSync(file, "utf8").split("\n"));
  const texts = [
    ...usual,
    ...Object.entries(env).flatMap(([name, value]) => (variable.test(name) ? [value] : [])),
    ...args.flatMap((arg, index) => (flag.test(arg) ? [arg.includes("=") ? arg : (args[index + 1] ?? "")] : [])),
    ...lines.filter((each) => line.test(each)),
  ];
  return [...new Set(texts.flatMap(domainsIn))];
}
