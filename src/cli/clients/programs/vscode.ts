import { join } from "node:path";
import { isRecord } from "../../../config/file/fields.js";
import { sandboxRules, withFileRules } from "../../../config/file/sandbox.js";
import { variablesIn } from "../../../config/resolve/variables.js";
import { Fault } from "../../../util/fault.js";
import { appData } from "../../../util/system.js";
import { itemsOf, recordOf } from "../files/document.js";
import type { Draft } from "../files/draft.js";
import type { ClientProgram, RuleContext } from "../program.js";
import { GATEWAY, type Rule, ruleOf, serverRule } from "../rules/rule.js";
import { isAdmitted, isListed } from "../rules/server-lists.js";
import { fromEditor, toEditor } from "./editors.js";
import { namesakeRules, passing, remote, serversAt, typedCommand } from "./shared.js";

const inProfile = (name: string) => join(appData(), "Code", "User", name);
const ALWAYS_ASK = "chat.tools.eligibleForAutoApproval";

function serverLists(draft: Draft) {
  const settings = draft.open(inProfile("settings.json"));
  return { allowed: settings.value("chat.mcp.allowedServers"), denied: settings.value("chat.mcp.deniedServers") };
}

/** VS Code's own tools, which the setting mostly names. */
const BUILT_IN = /^[a-z]+(?:[A-Z][a-z]+)+$|^fetch$/;

function vscodeRules({ draft, folder, servers }: RuleContext): Rule[] {
  const settings = draft.open(inProfile("settings.json"));
  const { file } = settings;
  const asked = Object.entries(settings.at(ALWAYS_ASK)).flatMap(([name, isEligible]) => {
    if (isEligible !== false || BUILT_IN.test(name)) return [];
    // A key is a tool's name, with or without its server's and a slash.
    const [tool = "", owner] = name.split("/").toReversed();
    const twin: Rule["twin"] = (server, tools) => () => {
      for (const each of tools) settings.set([ALWAYS_ASK, owner === undefined ? each : `${server}/${each}`], false);
    };
    const facts = {
      effect: "check",
      file,
      written: `${ALWAYS_ASK} ${name}`,
      list: String(owner === undefined),
      twin,
    } as const;
    return [ruleOf(facts, (server) => ((owner ?? server).toLowerCase() === server.toLowerCase() ? [tool] : []))];
  });
  const { denied } = serverLists(draft);
  return [
    ...asked,
    serverRule(file, "chat.mcp.deniedServers", (server) => isListed(denied, server, servers.get(server))),
    ...(folder === undefined ? [] : namesakeRules(draft.open(join(folder, ".vscode", "mcp.json")), "servers")),
  ];
}

/** An entry with the deny rules at the top of its file, which do not move with it otherwise. */
function withSharedRules(written: unknown, shared: unknown): unknown {
  if (!isRecord(written)) return written;
  try {
    return withFileRules(written, shared);
  } catch {
    // Under this key, the entry is kept from moving as one with a restriction that cannot be carried.
    return { ...written, "the file's sandbox": shared };
  }
}

export const vscode: ClientProgram = {
  title: "VS Code",
  file: () => inProfile("mcp.json"),
  key: "servers",
  maxTools: 128,
  notes: { moved: "What you switched off in VS Code's own menus is in no file that can be read: switch it off again." },
  stdio: typedCommand,
  http: remote("http", "${env:PATCHBAY_TOKEN}"),
  // VS Code does not resolve ${workspaceFolder} in the user's file.
  workspaceFlag: "--roots",

  // Only VS Code has the answers to its inputs, so its entry hands them to the bridge.
  provide(entry, needs, document) {
    const inputs = itemsOf(document.value("inputs")).map((input) => `\${input:${String(recordOf(input).id)}}`);
    const values = inputs.flatMap((input) => variablesIn(input).map((name) => [name, input] as const));
    return passing(entry, Object.fromEntries(values.filter(([name]) => needs.variables.includes(name))));
  },

  admit({ draft }, entry) {
    if (isAdmitted(serverLists(draft), GATEWAY, entry)) return;
    throw new Fault("forbidden", `chat.mcp.allowedServers or deniedServers keeps VS Code from starting "${GATEWAY}"`);
  },

  servers(draft) {
    const document = draft.open(inProfile("mcp.json"));
    return serversAt(document, "servers").map((server) => ({
      ...server,
      written: withSharedRules(server.written, document.value("sandbox")),
      isOff: !isAdmitted(serverLists(draft), server.name, server.written),
    }));
  },

  import: (written) => fromEditor(written, "oauth"),

  export: (fields) =>
    toEditor(fields, /^(?:userHome|input:.*)$/, ["cwd", "sandbox"], (own) => ({
      type: own.command ? "stdio" : own.type === "sse" ? "sse" : "http",
      cwd: own.cwd,
      sandboxEnabled: sandboxRules(own) ? true : own.sandboxEnabled,
      sandbox: own.sandbox,
    })),
  rules: vscodeRules,
};
