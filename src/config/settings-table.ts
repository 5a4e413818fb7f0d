import { delimiter, resolve } from "node:path";
import { Fault } from "../util/fault.js";
import type { Environment } from "./resolve/environment.js";
import { flagOf, LIMITS } from "./settings.js";

/** A setting of the daemon, from which its flag, its variable and its key in `settings.json` all follow. */
export interface Setting {
  help: string;
  /** What its flag takes, as the help shows it. A switch takes nothing. */
  takes?: string;
  /** The JSON Schema of its value in the file. */
  schema: { type: string | string[]; enum?: string[]; items?: object };
  /** Of a list: what separates the items in a variable. */
  separator?: string;
  isPath?: boolean;
}

const word = (takes: string, help: string): Setting => ({ takes, help, schema: { type: "string" } });
const path = (takes: string, help: string): Setting => ({ ...word(takes, help), isPath: true });
const toggle = (help: string): Setting => ({ help, schema: { type: "boolean" } });
const choice = (values: string[], help: string, takes = values.join("|")): Setting => ({
  takes,
  help,
  schema: { type: "string", enum: values },
});
const list = (item: Setting, separator: string): Setting => ({
  ...item,
  separator,
  schema: { type: "array", items: item.schema },
});

export const SETTINGS: ReadonlyMap<string, Setting> = new Map([
  ...Object.entries({
    host: word("address", "the address to listen on (default: 127.0.0.1)"),
    port: {
      takes: "number",
      help: "the port; 0 picks a free one (default: 7420)",
      schema: { type: ["integer", "string"] },
    },
    config: path("file", "the global file (default: .mcp.json in the config folder)"),
    workspace: path("dir", "the workspace of clients that name none; trusts that folder alone"),
    trust: list(path("dir", "trust every file under it for this run"), delimiter),
    globalScope: choice(["session", "shared"], "the scope of global entries that name none (default: session)"),
    toolNames: word("template", "of {server}, {mount} and {tool} (default: {server}__{tool})"),
    guard: choice(["any", "affected"], "which running agents block a write (default: any)"),
    allowHost: list(word("name", "a further Host and Origin value"), ","),
    logLevel: choice(
      ["trace", "debug", "info", "warn", "error", "silent"],
      "trace, debug, info, warn, error or silent (default: info)",
      "level",
    ),
    auditLog: path("file", "append a JSON line for each call and each write"),
    auth: toggle("open /mcp without a token; on loopback only"),
    auditArguments: toggle("put each call's arguments in the audit log"),
    history: toggle("keep no history of calls"),
    historyArguments: toggle("keep each call's arguments in the history"),
    historyResults: toggle("keep each call's result in the history"),
    keepLaunchers: toggle("give servers the daemon's path, home and so on, whatever env a session brings"),
    poll: toggle("watch files by polling alone"),
    showToken: toggle("print the token even when the output is not a terminal"),
  }),
  ...Object.entries(LIMITS).map(([name, [takes, fallback, help]]): [string, Setting] => [
    name,
    { takes, help: `${help} (default: ${fallback})`, schema: { type: ["string", "number"] } },
  ]),
]);

/** The flag and the variable of such a setting switch it off. */
export const isOnByDefault = (name: string): boolean => name === "auth" || name === "history";

export const flagFor = (name: string): string => (isOnByDefault(name) ? `--no-${name}` : flagOf(name));

export const variableFor = (name: string): string =>
  `PATCHBAY${flagFor(name).slice(1).replaceAll("-", "_").toUpperCase()}`;

/** Returns the settings that `PATCHBAY_*` variables give. An empty variable counts as unset. */
export function settingsInVariables(env: Environment): Record<string, unknown> {
  const given = [...SETTINGS].flatMap(([name, { takes, separator }]): [string, unknown][] => {
    const text = env[variableFor(name)];
    if (!text) return [];
    if (takes) return [[name, separator ? text.split(separator).filter(Boolean) : text]];
    const isOn = /^(?:1|true|yes|on)$/i.test(text);
    if (!isOn && !/^(?:0|false|no|off)$/i.test(text))
      throw new Fault("invalid_config", `${variableFor(name)} must be true or false, not ${JSON.stringify(text)}`);
    return [[name, isOnByDefault(name) ? !isOn : isOn]];
  });
  return Object.fromEntries(given);
}

/** Returns the `PATCHBAY_*` variables, with absolute paths so that they mean the same in another folder. */
export function anchoredVariables(env: Environment): Environment {
  const own = Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith("PATCHBAY_")));
  for (const [name, { isPath, separator }] of SETTINGS) {
    const text = own[variableFor(name)];
    const paths = text && isPath ? (separator ? text.split(separator) : [text]).filter(Boolean) : undefined;
    if (paths) own[variableFor(name)] = paths.map((each) => resolve(each)).join(separator);
  }
  return own;
}
