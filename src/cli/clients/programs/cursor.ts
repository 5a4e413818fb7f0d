import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { parse } from "jsonc-parser";
import { TOKEN_VARIABLES } from "../../../state/tokens.js";
import * as translate from "../entries/translate.js";
import { type Document, recordOf, stringsOf } from "../files/document.js";
import type { ClientProgram, RuleContext } from "../program.js";
import { covers } from "../rules/globs.js";
import { extendInPlace, hookRules } from "../rules/hooks.js";
import { type Effect, type Rule, ruleOf, serverRule } from "../rules/rule.js";
import { fromEditor, toEditor } from "./editors.js";
import { namesakeRules, passing, remote, typedCommand } from "./shared.js";

const ownFolder = () => join(homedir(), ".cursor");
const cliFile = () => join(process.env.CURSOR_CONFIG_DIR || ownFolder(), "cli-config.json");

/** The rules of a list of `server:tool`, which the CLI wraps in `Mcp(…)`. */
function listRules(document: Document, path: string[], effect: Effect, isWrapped: boolean): Rule[] {
  const twin: Rule["twin"] = (server, tools) => () =>
    document.append(
      path,
      tools.map((tool) => (isWrapped ? `Mcp(${server}:${tool})` : `${server}:${tool}`)),
    );
  return stringsOf(document.value(...path)).flatMap((text) => {
    const [, servers, tools = "*"] = (isWrapped ? /^Mcp\(([^:]*)(?::(.*))?\)$/ : /^([^:]*):(.*)$/).exec(text) ?? [];
    const facts = { effect, file: document.file, written: `${path.at(-1)} ${text}`, list: path.join("."), twin };
    return servers
      ? [ruleOf(facts, (server) => (covers(servers.toLowerCase(), server.toLowerCase()) ? [tools] : []))]
      : [];
  });
}

function cursorRules({ draft, folder }: RuleContext): Rule[] {
  const project = folder === undefined || folder === homedir() ? undefined : join(folder, ".cursor");
  const homes = [
    { home: ownFolder(), cli: cliFile() },
    ...(project ? [{ home: project, cli: join(project, "cli.json") }] : []),
  ];
  const rules = homes.flatMap(({ home, cli }) => {
    const hooks = draft.open(join(home, "hooks.json"));
    return [
      ...listRules(draft.open(join(home, "permissions.json")), ["mcpAllowlist"], "allow", false),
      ...listRules(draft.open(cli), ["permissions", "allow"], "allow", true),
      ...listRules(draft.open(cli), ["permissions", "deny"], "deny", true),
      // A matcher has the name of a tool without that of its server.
      ...hookRules(
        draft,
        { document: hooks, folder: dirname(home) },
        { prefix: () => "MCP:", root: "MCP:" },
        extendInPlace(hooks),
      ),
    ];
  });
  if (!project) return rules;
  const disabled = join(
    ownFolder(),
    "projects",
    dirname(project)
      .replace(/[^A-Za-z\d]+/g, "-")
      .replace(/^-|-$/g, ""),
    "mcp-disabled.json",
  );
  const names = stringsOf(parse(draft.read(disabled) ?? "[]"));
  return [
    ...rules,
    serverRule(disabled, "the project's disabled servers", (server) => names.includes(server)),
    ...namesakeRules(draft.open(join(project, "mcp.json")), "mcpServers"),
  ];
}

export const cursor: ClientProgram = {
  title: "Cursor",
  file: () => join(ownFolder(), "mcp.json"),
  key: "mcpServers",
  maxTools: 40,
  notes: { moved: "What you switched off in Cursor's own menus is in no file that can be read: switch it off again." },
  stdio: typedCommand,
  http: remote(undefined, "${env:PATCHBAY_TOKEN}"),
  // By Cursor's manual, ${workspaceFolder} in the user's file is the home folder.
  workspaceFlag: "--roots",
  // Named in the entry, a restricted token reaches the bridge whichever variables Cursor passes on by itself.
  provide: (entry) => passing(entry, { [TOKEN_VARIABLES.agent]: `\${env:${TOKEN_VARIABLES.agent}}` }),
  import: (written) => fromEditor(written, "auth"),

  export: (fields) =>
    toEditor(fields, /^(?:userHome|workspaceFolder(?:Basename)?)$/, [], (own) => ({
      auth: translate.unlessEmpty({
        CLIENT_ID: recordOf(own.oauth).clientId,
        CLIENT_SECRET: recordOf(own.oauth).clientSecret,
        scopes: translate.scopesOf(own),
      }),
    })),
  rules: cursorRules,
};
