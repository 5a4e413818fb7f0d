import {
  about,
  checker,
  closed,
  flag,
  listOf,
  mapOf,
  name,
  oneOf,
  open,
  SchemaError,
  text,
  type Valid,
} from "../../util/schema.js";
import { hasLookAround, isPlainName } from "../../util/globs.js";
import { EXAMPLES, readAmount } from "../../util/units.js";
import { SANDBOX_SCHEMA, sandboxRules, strayRule } from "./sandbox.js";
import { nearMiss } from "./spelling.js";

const scalar = { type: ["string", "number", "boolean"] } as const;
const duration = { type: ["string", "number"] } as const;

const OAUTH_SCHEMA = open({
  clientId: about(name, "A client that is registered with the authorization server"),
  clientSecret: about(text, "Its secret"),
  privateKey: about(name, "Instead of a secret, for client credentials: a PKCS #8 key in PEM form"),
  algorithm: about(name, "The key's signing algorithm; ES256 by default"),
  clientMetadataUrl: about(name, "The https URL of a client id metadata document"),
  grantType: about(oneOf("authorization_code", "client_credentials"), "With client_credentials, nobody logs in"),
  scopes: about({ type: ["string", "array"], items: name }, "The scopes to ask for; by default what the server names"),
  callbackPort: about({ type: "integer", minimum: 1, maximum: 65_535 }, "Redirect to http://localhost:PORT/callback"),
  assumePkce: about(flag, "The issuer supports PKCE with S256, although its metadata does not say so"),
  issuer: about(name, "The issuer that the metadata names, if that is not the address where the metadata is found"),
  authorizationParams: about(mapOf(scalar), 'Further parameters of the login page, such as {"access_type": "offline"}'),
});

/** The parameters of a login page that make the login safe, or that would override those. */
const OWN_PARAMETER =
  /^(?:client_id|redirect_uri|response_(?:type|mode)|state|code_challenge(?:_method)?|scope|resource|request(?:_uri)?)$/i;

/** As `confirm`, or as an item of its list, this word stands for every tool whose hints do not say that it is harmless. */
export const DESTRUCTIVE = "destructive";

export const confirmList = (confirm: string | string[] = []): string[] => [confirm].flat();

/** The annotations of a tool that the specification defines. */
export const TOOL_HINTS = {
  title: text,
  readOnlyHint: flag,
  destructiveHint: flag,
  idempotentHint: flag,
  openWorldHint: flag,
};

export const ENTRY_SCHEMA = open({
  type: about(text, 'Only "sse" has an effect: it selects HTTP+SSE. Otherwise `command` or `url` decides'),
  command: about(name, "The program of a stdio server"),
  args: about(listOf(scalar), "Its arguments; no shell sees them"),
  env: about(mapOf({ type: ["string", "number", "boolean", "null"] }), "Its variables; null unsets one"),
  cwd: about(name, "Its folder; by default the workspace"),
  envFile: about(name, "A file of further variables"),
  inheritEnv: about({ type: ["boolean", "array"], items: name }, "Further variables to inherit: true, or their names"),
  url: about(name, "The endpoint of a remote server"),
  headers: about(mapOf(scalar), "Headers sent to its origin"),
  oauth: about({ ...OAUTH_SCHEMA, type: ["object", "boolean"] } as const, "How to log in; false: never"),
  network: about(oneOf("any", "public"), '"public" admits only https to public addresses'),
  module: about(name, "A JavaScript file of tools, hosted in a child process"),
  description: about(text, "Shown in the listing"),
  scope: about(oneOf("shared", "workspace", "session"), "Who shares one running server; nobody by default"),
  stateless: about(flag, "It holds nothing between calls, so agents need not be told when it is replaced"),
  prefix: about(text, 'Replaces the server\'s name in exposed names; "" leaves them bare'),
  era: about(oneOf("auto", "legacy", "modern"), "The protocol era; probed by default"),
  includeTools: about(listOf(name), "Globs: only these tools"),
  excludeTools: about(listOf(name), "Globs: never these tools"),
  confirm: about(
    { type: ["string", "array"], items: name, pattern: `^${DESTRUCTIVE}$` },
    'Ask the user before a call: "destructive", or globs of tools',
  ),
  overrides: about(
    mapOf(closed({ description: text, annotations: closed(TOOL_HINTS) })),
    "By a tool's name: a description and annotations that correct the server's",
  ),
  disabled: about(flag, "Never start it"),
  eager: about(flag, "Start it without waiting for a call"),
  pin: about(flag, "Withhold a tool whose definition changed until it is approved"),
  sandboxEnabled: about(flag, "Run it in a sandbox, where it writes only to its workspace"),
  sandbox: about(SANDBOX_SCHEMA, "The rules of its sandbox; they switch it on unless sandboxEnabled is false"),
  tasks: about(oneOf("gateway", "client"), "Who runs a task for a client that has none; client refuses the call"),
  timeout: about(duration, 'How long a call may go without progress, such as "90s"'),
  startTimeout: about(duration, "How long its start may take"),
  idleTimeout: about(duration, "Stop it after this long without a call"),
});

/** Other clients' spellings, each with the field that it stands for. */
export const ALIASES: Record<string, [field: string, convert?: (value: unknown) => unknown]> = {
  serverUrl: ["url"],
  httpUrl: ["url"],
  disabledTools: ["excludeTools"],
  disabled_tools: ["excludeTools"],
  enabledTools: ["includeTools"],
  enabled_tools: ["includeTools"],
  enabled: ["disabled", (value) => (typeof value === "boolean" ? !value : value)],
  timeout_ms: ["timeout", (value) => `${String(value)}ms`],
  tool_timeout_sec: ["timeout", (value) => `${String(value)}s`],
  startup_timeout_ms: ["startTimeout", (value) => `${String(value)}ms`],
  startup_timeout_sec: ["startTimeout", (value) => `${String(value)}s`],
};

export const KEYS = [...Object.keys(ENTRY_SCHEMA.properties), ...Object.keys(ALIASES)];

/** The fields that restrict a server. An entry in which one is misspelt is not run without it. */
export const isGuard = (key: string): boolean =>
  /^(?:includeTools|excludeTools|confirm|overrides|disabled|pin|network|sandbox|sandboxEnabled)$/.test(
    ALIASES[key]?.[0] ?? key,
  );

const DURATIONS = ["timeout", "startTimeout", "idleTimeout"] as const;
const checkEntry = checker(ENTRY_SCHEMA);

/** An entry as written, under this product's field names, with durations in milliseconds. */
export type Fields = Omit<Valid<typeof ENTRY_SCHEMA>, (typeof DURATIONS)[number] | "oauth"> &
  Partial<Record<(typeof DURATIONS)[number], number>> & { oauth?: OAuthFields | boolean };

export type OAuthFields = Valid<typeof OAUTH_SCHEMA>;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Reads one entry. Throws with the reason if it cannot be used. */
export function readFields(written: unknown, warn: (message: string) => void): Fields {
  if (!isRecord(written)) throw new Error("an entry must be an object");
  // Editors and generators leave null or "" in the fields that they do not use.
  const unused = (key: string, value: unknown) =>
    value === null || (value === "" && (key === "url" ? written.command : /^(?:command|cwd|envFile)$/.test(key)));
  const given = Object.fromEntries(Object.entries(written).filter(([key, value]) => !unused(key, value)));
  for (const key of Object.keys(given)) {
    const meant = nearMiss(key, KEYS);
    if (meant && isGuard(meant))
      throw invalid(key, `is not a field; did you mean "${meant}"? An entry with a misspelt restriction is not run`);
  }
  for (const [alias, [field, convert = (value: unknown) => value]] of Object.entries(ALIASES)) {
    if (alias in given) given[field] = merge(field, given[field], convert(given[alias]));
  }
  if (isRecord(given.oauth)) given.oauth = oauthFields(given.oauth);
  if ("confirm" in given && given.confirm !== DESTRUCTIVE && !Array.isArray(given.confirm))
    throw invalid("confirm", `must be "${DESTRUCTIVE}" or a list of globs, such as ["delete_*"]`);
  const { timeout, startTimeout, idleTimeout, ...fields } = checkEntry(given);
  const slip = confirmList(fields.confirm).find((glob) => isPlainName(glob) && nearMiss(glob, [DESTRUCTIVE]));
  if (slip) throw invalid("confirm", `has ${JSON.stringify(slip)}; did you mean "${DESTRUCTIVE}"?`);
  const unmatchable = (["includeTools", "excludeTools", "confirm"] as const).find((key) =>
    [fields[key] ?? []].flat().some(hasLookAround),
  );
  if (unmatchable) throw invalid(unmatchable, "has a look-around such as (?!…), which a glob cannot have");
  const parameters = typeof fields.oauth === "object" ? fields.oauth.authorizationParams : undefined;
  const taken = Object.keys(parameters ?? {}).find((key) => OWN_PARAMETER.test(key));
  if (taken) throw invalid(`oauth/authorizationParams/${taken}`, "is for Patchbay to set");
  if (sandboxRules(fields)) {
    const stray = strayRule(given);
    if (stray) throw invalid(stray, 'is a rule of a sandbox, and belongs inside "sandbox"');
    if (fields.url && !fields.command && !fields.module) throw new Error("a sandbox cannot hold a remote server");
  }
  if (!hasServer(fields) && !fields.disabled) throw new Error('it has neither "command" nor "url"');
  return {
    ...fields,
    timeout: readDuration("timeout", timeout, warn),
    startTimeout: readDuration("startTimeout", startTimeout, warn),
    idleTimeout: readDuration("idleTimeout", idleTimeout, warn),
  };
}

/** False for `{"disabled": true}`, which only hides a server of the same name. */
export const hasServer = ({ command, url, module }: Pick<Fields, "command" | "url" | "module">): boolean =>
  Boolean(command ?? url ?? module);

const invalid = (field: string, message: string) =>
  new SchemaError({ instancePath: `/${field}`, schemaPath: "", keyword: "format", params: {}, message });

/** Joins two spellings of one field. Whatever either switches off stays off. */
function merge(field: string, own: unknown, other: unknown): unknown {
  if (own === undefined) return other;
  if (!isGuard(field)) return own || other;
  if (field === "excludeTools" && Array.isArray(own) && Array.isArray(other)) return [...own, ...other];
  if (typeof own === "boolean" && typeof other === "boolean") return own || other;
  if (JSON.stringify(own) === JSON.stringify(other)) return own;
  throw invalid(field, "is given in two spellings that differ; keep one");
}

/** The members of `oauth` that are in use, in a fixed order, from camelCase or snake_case. */
function oauthFields(written: Record<string, unknown>): Record<string, unknown> {
  const members = Object.keys(OAUTH_SCHEMA.properties).map((key) => {
    const other = key === "scopes" ? "scope" : key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return [key, written[key] ?? written[other] ?? ""] as const;
  });
  return Object.fromEntries(members.filter(([, value]) => value !== ""));
}

/** Clients disagree on the unit of a plain number: up to 3600 it is taken as seconds, above as milliseconds. */
function readDuration(field: string, value: string | number | undefined, warn: (message: string) => void) {
  if (value === undefined || value === 0) return undefined;
  const plain = Number(value);
  if (plain >= 1000 && plain <= 3600)
    warn(`"${field}": ${plain} was taken as seconds; write "${plain}s" or "${plain}ms"`);
  const amount = readAmount(plain > 3600 ? `${plain}ms` : value, "duration");
  if (amount !== undefined) return amount;
  throw invalid(field, `must be ${EXAMPLES.duration}`);
}
