import { dirname, join, relative, sep } from "node:path";
import { isWithin, stampOf } from "../../util/paths.js";
import type { Command, Group } from "../entry.js";
import { type Sandboxable, type SandboxRules, sandboxRules } from "../file/sandbox.js";
import type { Settings } from "../settings.js";
import { argumentPath } from "./command.js";
import { sandboxCache } from "./own-folder.js";

const HOST = String.raw`(?:localhost|(?:\*\.)?[\w-]+(?:\.[\w-]+)+|\[[\da-f:.]+\])`;
const DOMAIN = new RegExp(String.raw`^(?:${HOST}|(?<any>\*))(?::(?<port>[1-9]\d*))?$`, "i");
const DOMAIN_KEYS = ["allowedDomains", "deniedDomains"] as const;
const SCRIPT = /\.(?:[cm]?[jt]s|py|rb|sh|jar)$/;

/**
 * Says which domain rule is not a host. Such a rule would never match, which for a denied domain nobody would notice.
 */
export function malformedDomain(rules: Pick<SandboxRules, (typeof DOMAIN_KEYS)[number]>): string | undefined {
  for (const key of DOMAIN_KEYS) {
    const bad = rules[key].find((domain) => {
      const groups = DOMAIN.exec(domain)?.groups;
      return !groups || Number(groups.port) > 65_535 || (groups.any && key === "allowedDomains");
    });
    const forms = "example.com, *.example.com or localhost:5432";
    if (bad !== undefined)
      return `"sandbox.network.${key}" has ${JSON.stringify(bad)}, which is not a host such as ${forms}`;
  }
  return undefined;
}

/** What a global server needs to read of the folder that holds its code, if that is the gateway's config folder. */
function ownCode({ command, args, cwd }: Command, settings: Settings): string[] {
  const { config } = settings.folders;
  const scripts = args.map((arg) => argumentPath(arg, cwd)).filter((path) => SCRIPT.test(path));
  const tops = [argumentPath(command, cwd), ...scripts]
    .filter((path) => isWithin(config, path) && stampOf(path))
    .map((path) => relative(config, path).split(sep)[0]!)
    .filter((name) => !/^\.|\.json$/.test(name))
    .map((name) => join(config, name))
    .filter((path) => !isWithin(path, dirname(settings.config)));
  return tops.length ? [...new Set(tops), join(config, "node_modules"), join(config, "package.json")] : [];
}

/** How a shell names a variable, a command's output or a home folder. */
const SHELL_FORM = /\$[A-Za-z_]\w*|\$\(|%[A-Za-z_][\w()]+%|^~[^/]+/;

/** Throws for a form that only a shell expands. The rule would name a path that does not exist, and so protect nothing. */
function refuseShellForms(key: string, written: string, expanded: string): void {
  const [form] = SHELL_FORM.exec(written) ?? [];
  const where = `${written} in the sandbox's "${key}"`;
  if (form) throw new Error(`${where} has ${form}, which is not expanded; write \${NAME}, ~/ or the full path`);
  if (expanded.startsWith("~") || SHELL_FORM.exec(expanded)?.index === 0)
    throw new Error(`${where} becomes a text with ~ or a variable, which is not expanded again; give the full path`);
}

/** An entry's rules with their variables resolved, or `undefined` if it has no sandbox. */
export function expandedRules(fields: Sandboxable, expand: (text: string) => string): SandboxRules | undefined {
  const written = sandboxRules(fields);
  if (!written) return undefined;
  const expanded = (key: keyof SandboxRules) =>
    written[key].map((text) => {
      const rule = expand(text);
      if (!rule) throw new Error(`${text} in the sandbox's "${key}" is empty`);
      refuseShellForms(key, text, rule);
      return rule;
    });
  const rules: SandboxRules = {
    allowWrite: expanded("allowWrite"),
    denyRead: expanded("denyRead"),
    denyWrite: expanded("denyWrite"),
    allowedDomains: expanded("allowedDomains"),
    deniedDomains: expanded("deniedDomains"),
  };
  const problem = malformedDomain(rules);
  if (problem) throw new Error(problem);
  return rules;
}

/** A command in a sandbox with these rules. `workspace` is the one that it works for, unless all share it. */
export function sandboxed(
  launch: Command,
  rules: SandboxRules,
  { name, workspace }: { name: string; workspace: string | undefined },
  { settings, group }: { settings: Settings; group: Group },
): Command {
  const cache = sandboxCache(settings, group === "global" ? group : `${group} ${workspace}`, name);
  const code = group === "global" ? ownCode(launch, settings) : [];
  return { ...launch, sandbox: { ...rules, workspace, cache, code } };
}
