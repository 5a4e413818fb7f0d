import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isRecord } from "../../../config/file/fields.js";
import { literal } from "../../../config/resolve/variables.js";
import { TOKEN_VARIABLES } from "../../../state/tokens.js";
import { Fault } from "../../../util/fault.js";
import { isFolder } from "../../../util/paths.js";
import * as translate from "../entries/translate.js";
import { type Document, itemsOf, recordOf, stringsOf, type Written } from "../files/document.js";
import type { ClientProgram, Imported, RuleContext } from "../program.js";
import { isExact } from "../rules/globs.js";
import { hookRules } from "../rules/hooks.js";
import { GATEWAY, type Rule, ruleOf } from "../rules/rule.js";
import { longerTimeout, projectFolders } from "./shared.js";

const KEY = "mcp_servers";
const TIMEOUT_MS = 300_000;
/** What the bridge needs to find Codex's files and its own, and to keep to a restricted token. */
const BRIDGE_VARIABLES = ["CODEX_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", TOKEN_VARIABLES.agent];
const ownFolder = () => process.env.CODEX_HOME || join(homedir(), ".codex");
const configFile = () => join(ownFolder(), "config.toml");

const clean = (name: string) => name.replace(/[^\w*?]/g, "_");
const HOOKS = { prefix: (server: string) => `mcp__${clean(server)}__`, root: "mcp__", clean, plain: /^[\w|]+$/ };

const nameOf = (variable: unknown) => (isRecord(variable) ? variable.name : variable);
const seconds = (value: unknown) => translate.milliseconds(Number(value) * 1000);

function obstacleIn({
  env_vars,
  auth,
  http_headers_helper,
  omit_tools_from,
  environment_id,
  experimental_environment,
}: Written) {
  if (itemsOf(env_vars).some((each) => (recordOf(each).source ?? "local") !== "local"))
    return "it takes a variable from a remote executor";
  if ((environment_id ?? experimental_environment ?? "local") !== "local") return "it runs in a remote environment";
  if ((auth ?? "oauth") !== "oauth") return "it logs in with Codex's own account";
  if (http_headers_helper !== undefined) return "it gets its headers from an http_headers_helper";
  return itemsOf(omit_tools_from).length ? "omit_tools_from cannot be carried" : undefined;
}

function fromCodex(written: Written): Imported {
  // Codex expands nothing.
  const { command, args, env, cwd, env_vars, url, http_headers, env_http_headers, bearer_token_env_var, ...more } =
    translate.mapStrings(written, literal);
  const { enabled_tools, disabled_tools, tool_timeout_sec, startup_timeout_sec, startup_timeout_ms, ...others } = more;
  // The approval modes are rules, and get twins.
  const { oauth: login, scopes, tools, default_tools_approval_mode: _, auth: _auth, name: _name, ...rest } = others;
  const { oauth, dropped } = translate.oauthOf(scopes ? { ...recordOf(login), scopes } : login);
  const headers = {
    ...recordOf(http_headers),
    ...Object.fromEntries(
      Object.entries(recordOf(env_http_headers)).map(([key, name]) => [key, translate.reference(String(name))]),
    ),
    ...(typeof bearer_token_env_var === "string" && {
      Authorization: `Bearer ${translate.reference(bearer_token_env_var)}`,
    }),
  };
  const entry = {
    ...translate.commandIn(translate.WORKSPACE, { command, args, env, cwd }),
    inheritEnv: translate.unlessEmpty(itemsOf(env_vars).map(nameOf)),
    url,
    headers: translate.unlessEmpty(headers),
    oauth,
    includeTools: translate.exactly(enabled_tools),
    excludeTools: translate.exactly(disabled_tools),
    timeout: seconds(tool_timeout_sec),
    startTimeout: seconds(startup_timeout_sec) ?? translate.milliseconds(startup_timeout_ms),
  };
  const ofTools = Object.entries(recordOf(tools)).flatMap(([tool, settings]) =>
    Object.keys(recordOf(settings)).flatMap((key) => (key === "approval_mode" ? [] : [`tools.${tool}.${key}`])),
  );
  return translate.imported(entry, rest, { dropped: [...dropped, ...ofTools], obstacle: obstacleIn(written) });
}

/** Codex cannot expand a variable, but it can pass one on under its own name, or send one as a header. */
const toCodex: ClientProgram["export"] = ({ env = {}, headers = {}, ...fields }) => {
  const variableIn = (value: unknown, before = "") =>
    new RegExp(`^${before}\\$\\{(?:env:)?(\\w+)\\}$`).exec(String(value))?.[1];
  const passed = Object.keys(env).filter((name) => variableIn(env[name]) === name);
  const bearer = variableIn(headers.Authorization, "Bearer ");
  const fromVariables = Object.entries(headers).flatMap(([key, value]) =>
    variableIn(value) ? [[key, variableIn(value)]] : [],
  );
  const isLiteral = ([key, value]: [string, unknown]) => !variableIn(value) && !(bearer && key === "Authorization");
  const literals = {
    env: translate.unlessEmpty(Object.fromEntries(Object.entries(env).filter(([name]) => !passed.includes(name)))),
    headers: translate.unlessEmpty(Object.fromEntries(Object.entries(headers).filter(isLiteral))),
  };
  const has = ["url", "headers", "cwd", "includeTools", "excludeTools", "disabled"];
  return translate.exported(
    { ...fields, ...literals },
    () => undefined,
    has,
    (own) => ({
      ...translate.launchOf(own),
      cwd: own.cwd,
      env_vars: translate.unlessEmpty([...stringsOf(own.inheritEnv), ...passed]),
      url: own.url,
      http_headers: own.headers,
      env_http_headers: translate.unlessEmpty(Object.fromEntries(fromVariables)),
      bearer_token_env_var: bearer,
      scopes: translate.scopesOf(own),
      enabled: own.disabled ? false : undefined,
      enabled_tools: own.includeTools,
      disabled_tools: own.excludeTools,
      tool_timeout_sec: own.timeout && own.timeout / 1000,
      startup_timeout_sec: own.startTimeout && own.startTimeout / 1000,
    }),
  );
};

/** The modes that ask, by how often. */
const STRICTNESS = ["auto", "writes", "prompt"];

/** The rule for the approval mode of one of a server's tools, or with `*` of all. */
function approvalRule(document: Document, name: string, tool: string, mode: string): Rule {
  const pathOf = (server: string, own: string) => [
    KEY,
    server,
    ...(own === "*" ? ["default_tools_approval_mode"] : ["tools", own, "approval_mode"]),
  ];
  const write = (path: string[]) => {
    const old = document.value(...path);
    // Two modes that ask in different cases add up to the one that always asks.
    const stricter = old === undefined || old === "approve" || old === mode ? mode : "prompt";
    if (document.value(...path.slice(0, -1))) document.set(path, stricter);
    else document.set(path.slice(0, -1), { approval_mode: stricter });
  };
  const twin: Rule["twin"] = (server, tools) => {
    const paths = tools.map((own) => pathOf(server, own));
    // Codex has no pattern for some of a server's tools.
    const canSay = tools.every((own) => isExact(own) || (own === "*" && server !== GATEWAY));
    const loosens = mode === "approve" && paths.some((path) => document.value(...path) !== undefined);
    return canSay && !loosens ? () => paths.forEach(write) : undefined;
  };
  const written = `${name}'s ${pathOf(name, tool).slice(2).join(".")} = "${mode}"`;
  const facts = { file: document.file, written, list: "approval", twin };
  const toolsOf = (server: string) => (server === name ? [tool] : []);
  return ruleOf(
    mode === "approve" ? { ...facts, effect: "allow" } : { ...facts, effect: "check", rank: STRICTNESS.indexOf(mode) },
    toolsOf,
  );
}

const entryRules = (document: Document): Rule[] =>
  Object.entries(document.at(KEY)).flatMap(([name, entry]) => {
    const { default_tools_approval_mode: usual, tools } = recordOf(entry);
    const modes = Object.entries(recordOf(tools)).map(
      ([tool, settings]) => [tool, recordOf(settings).approval_mode] as const,
    );
    return [["*", usual === "auto" ? undefined : usual] as const, ...modes].flatMap(([tool, mode]) =>
      typeof mode === "string" ? [approvalRule(document, name, tool, mode)] : [],
    );
  });

function codexRules({ draft, folder }: RuleContext): Rule[] {
  const user = draft.open(configFile());
  const projects = projectFolders(folder)
    .map((each) => join(each, ".codex"))
    .filter((each) => each !== ownFolder());
  const profiles = isFolder(ownFolder())
    ? readdirSync(ownFolder()).filter((name) => name.endsWith(".config.toml"))
    : [];
  // A later layer's table is merged into the user's. Without that one it changes its meaning, or stops Codex.
  const overrides = (file: string, counts: (name: string) => boolean) =>
    Object.keys(draft.open(file).at(KEY))
      .filter((name) => name !== GATEWAY && counts(name))
      .map((name) =>
        ruleOf({ effect: "check", file, written: `[${KEY}.${name}]`, list: file }, (server) =>
          server === name ? ["*"] : [],
        ),
      );
  // A changed matcher loses the user's trust, and Codex then skips the hook without a word. So none is changed.
  const hooks = [ownFolder(), ...projects].flatMap((home) =>
    ["hooks.json", "config.toml"].flatMap((name) =>
      hookRules(draft, { document: draft.open(join(home, name)), folder: dirname(home) }, HOOKS),
    ),
  );
  return [
    ...entryRules(user),
    ...projects.flatMap((home) => overrides(join(home, "config.toml"), () => true)),
    ...profiles.flatMap((name) => overrides(join(ownFolder(), name), (server) => server in user.at(KEY))),
    ...hooks,
  ];
}

export const codex: ClientProgram = {
  title: "Codex",
  file: configFile,
  key: KEY,
  excludeKey: "disabled_tools",
  maxTools: 2048,
  notes: {
    any: "Codex does not follow changes to the tool list: start it again after changing servers.",
    bridge:
      "Codex passes on only the variables in env_vars: run `patchbay setup codex --write` again when a server needs another.",
    http: "Codex names no workspace over HTTP: without --workspace it gets only the global servers that need none, and they run in one folder for all projects.",
  },
  // Without `required`, Codex begins its first turn after 1 s, with none of the gateway's tools if one server is late.
  stdio: (command, args) => ({ command, args, required: true }),
  http: (url, token) =>
    token
      ? { url, http_headers: { Authorization: `Bearer ${token}` }, required: true }
      : { url, bearer_token_env_var: "PATCHBAY_TOKEN", required: true },

  provide(entry, needs) {
    const own = itemsOf(entry.env_vars);
    const wanted = [...BRIDGE_VARIABLES, ...needs.variables];
    const timeout = longerTimeout(Number(entry.tool_timeout_sec) * 1000, TIMEOUT_MS, needs);
    return {
      env_vars: entry.url ? undefined : [...own, ...new Set(wanted.filter((name) => !own.map(nameOf).includes(name)))],
      tool_timeout_sec: timeout && Math.ceil(timeout / 1000),
    };
  },

  admit({ draft }) {
    const requirements = draft.open("/etc/codex/requirements.toml");
    if (requirements.value(KEY) && !requirements.value(KEY, GATEWAY))
      throw new Fault("forbidden", `${requirements.file} does not let Codex start "${GATEWAY}"`);
  },

  import: fromCodex,
  export: toCodex,
  projects: (draft) =>
    Object.keys(draft.open(configFile()).at("projects")).filter((folder) => isFolder(join(folder, ".codex"))),
  rules: codexRules,
};
