import { join } from "node:path";
import { secretsIn } from "../../../config/secrets/mask.js";
import { TOKEN_VARIABLES } from "../../../state/tokens.js";
import { Fault } from "../../../util/fault.js";
import { isFolder } from "../../../util/paths.js";
import * as translate from "../entries/translate.js";
import { recordOf, stringsOf, type Written } from "../files/document.js";
import type { ClientProgram, Imported } from "../program.js";
import { GATEWAY } from "../rules/rule.js";
import { geminiRules, inOwnFolder, isSwitchedOff, limitsGateway, settingsFiles, userFile } from "./gemini-rules.js";
import { longerTimeout, passing, plainCommand, remote, serversAt } from "./shared.js";

const TIMEOUT_MS = 600_000;
/** The names of the variables that Gemini CLI keeps from a server unless its entry's `env` has them. */
const REDACTED =
  /TOKEN|SECRET|PASSW(?:OR)?D|KEY|AUTH|CRED(?:ENTIAL|S)|PRIVATE|CERT|^(?:(?:AZURE_)?(?:CLIENT|TENANT)_ID|DB_URI|DATABASE_URL|CONNECTION_STRING|AWS_DEFAULT_REGION|SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID|GOOGLE_CLOUD_(?:PROJECT|ACCOUNT)|FIREBASE_PROJECT_ID)$/i;
/** The variables that Gemini CLI does not let an entry set, since they load code. */
const IGNORED =
  /^(?:NODE_(?:OPTIONS|CLI_FLAGS|PATH)|_FORCE_NODE_OPTIONS|ELECTRON_RUN_AS_NODE|PYTHON(?:PATH|STARTUP)|RUBY(?:OPT|LIB)|PERL5(?:OPT|LIB|DB)|LD_(?:PRELOAD|AUDIT|DEBUG|PROFILE|LIBRARY_PATH)|DYLD_\w+|(?:BASH_)?ENV|JAVA_TOOL_OPTIONS|_JAVA_OPTIONS|CLASSPATH|DOTNET_STARTUP_HOOKS|CORECLR_\w+)$/i;

/** Gemini CLI expands `$NAME` too, but leaves it as it is if it is not set. A variable from its `.env` is in capitals. */
const withBraces = (text: string) =>
  text.replace(/\$([A-Za-z_]\w*)/g, (whole, name: string) =>
    name in process.env || /^[A-Z_\d]+$/.test(name) ? translate.reference(name) : whole,
  );

function fromGemini(written: Written): Imported {
  const { type, command, args, env, cwd, url, httpUrl, headers, timeout, includeTools, excludeTools, ...more } =
    translate.mapStrings(written, withBraces);
  const { oauth: login, authProviderType: provider = "dynamic_discovery", ...rest } = more;
  const { oauth, dropped } = translate.oauthOf(login);
  const ignored = Object.keys(recordOf(env)).filter((name) => IGNORED.test(name));
  const own = ignored.length
    ? Object.fromEntries(Object.entries(recordOf(env)).filter(([name]) => !ignored.includes(name)))
    : env;
  const launch =
    (httpUrl ?? url)
      ? { type: !httpUrl && type === "sse" ? type : undefined, url: httpUrl ?? url, headers, oauth }
      : { ...translate.commandIn(translate.WORKSPACE, { command, args, env: own, cwd }), inheritEnv: true };
  // `name(…)` includes the whole tool.
  const included = Array.isArray(includeTools)
    ? stringsOf(includeTools).map((name) => name.split("(")[0])
    : includeTools;
  const filters = { includeTools: translate.exactly(included), excludeTools: translate.exactly(excludeTools) };
  const obstacle =
    (provider !== "dynamic_discovery" && "it logs in with Google's credentials") ||
    (!(httpUrl ?? url ?? command) && "it only overrides an extension's server") ||
    undefined;
  const left = [...dropped, ...ignored.map((name) => `env.${name}`)];
  return translate.imported({ ...launch, ...filters, timeout: translate.milliseconds(timeout) }, rest, {
    dropped: left,
    obstacle,
  });
}

export const gemini: ClientProgram = {
  title: "Gemini CLI",
  file: userFile,
  key: "mcpServers",
  excludeKey: "excludeTools",
  // The limit of the Gemini API on function declarations.
  maxTools: 512,
  notes: { any: "Gemini CLI connects to servers only in folders that you have trusted in it." },
  stdio: plainCommand,
  http: remote("http", "${PATCHBAY_TOKEN}"),

  provide(entry, needs) {
    const hidden = [...needs.variables, TOKEN_VARIABLES.agent].filter(
      (name) => REDACTED.test(name) || secretsIn([process.env[name] ?? ""]).length,
    );
    return {
      ...passing(entry, Object.fromEntries(hidden.map((name) => [name, translate.reference(name)]))),
      timeout: longerTimeout(Number(entry.timeout), TIMEOUT_MS, needs),
    };
  },

  admit(context, entry) {
    for (const { file, isSystem } of settingsFiles(context.folder)) {
      const document = context.draft.open(file);
      const allowed = stringsOf(document.value("mcp", "allowed"));
      // An empty list allows every server.
      if (allowed.length && !allowed.includes(GATEWAY)) {
        if (isSystem) throw new Fault("forbidden", `mcp.allowed in ${file} does not let Gemini CLI start "${GATEWAY}"`);
        document.append(["mcp", "allowed"], [GATEWAY]);
      }
      if (entry.url && limitsGateway(document, context))
        throw new Fault(
          "invalid_request",
          `a URL cannot keep mcp.allowed in ${file} for servers that come later; run: patchbay setup gemini --bridge --write`,
        );
    }
  },

  servers: (draft) =>
    serversAt(draft.open(userFile()), "mcpServers").map((server) => ({
      ...server,
      isOff: isSwitchedOff(draft, server.name),
    })),
  import: fromGemini,

  export: (fields) =>
    translate.exported(
      fields,
      translate.AS_IN_A_SHELL,
      ["url", "headers", "cwd", "includeTools", "excludeTools"],
      (own) => ({
        ...translate.launchOf(own),
        cwd: own.cwd,
        // Gemini CLI tries `url` as streamable HTTP and then as SSE, as the gateway does.
        url: own.url,
        headers: own.headers,
        includeTools: own.includeTools,
        excludeTools: own.excludeTools,
        timeout: own.timeout,
      }),
    ),

  projects: (draft) =>
    Object.keys(draft.open(inOwnFolder("trustedFolders.json")).at()).filter((folder) =>
      isFolder(join(folder, ".gemini")),
    ),
  rules: geminiRules,
};
