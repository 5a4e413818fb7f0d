import { dirname, isAbsolute, resolve } from "node:path";
import { messageOf } from "../../util/fault.js";
import { packageFile } from "../../util/package.js";
import { isSameVariable, mergeVariables, spellingIn } from "../../util/system.js";
import type { Command, Entry, Group, OAuth, RemoteLaunch, Resolved } from "../entry.js";
import { type Fields, isRecord, type OAuthFields } from "../file/fields.js";
import type { Declared } from "../file/parse.js";
import type { Reader, Variables } from "../file/reader.js";
import { sandboxTexts } from "../file/sandbox.js";
import { type HoldsToken, Mask, mayBeSecret, SECRET_NAME, secretsIn } from "../secrets/mask.js";
import type { Secret } from "../secrets/secrets.js";
import type { Settings } from "../settings.js";
import { anchored, anchoredArguments, commandWords, isBridge, isNpx, withoutCmd } from "./command.js";
import { entrySecrets } from "./entry-secrets.js";
import {
  type Environment,
  type Environments,
  inherit,
  type Inherited,
  pick,
  withoutProjectBins,
} from "./environment.js";
import { keyOf, sorted } from "./key.js";
import { emptyFolder, inEmptyFolder, ownFolder } from "./own-folder.js";
import { checkedHeaders, checkedUrl, SELF } from "./remote.js";
import { expandedRules, sandboxed } from "./sandbox.js";
import {
  Expander,
  type Layer,
  lostVariable,
  secretsAmong,
  secretsOf,
  Skip,
  unknownFormsSkip,
  variablesIn,
} from "./variables.js";

/** Everything outside an entry that its meaning depends on. */
export interface ResolveContext {
  settings: Settings;
  group: Group;
  /** Relative paths start here. */
  folder: string;
  workspace: string | undefined;
  layers: Layer[];
  environments: Environments;
  reader: Reader;
  holdsToken: HoldsToken;
  isGateway: (url: URL) => boolean;
}

/** A child process runs the module host, so this is the built file even when the gateway runs from source. */
const HOST = packageFile("dist/transports/in-process/host.js");

export function resolveEntry({ name, fields, problem, written }: Declared, context: ResolveContext): Resolved {
  const { group } = context;
  if (!fields) {
    const skip = new Skip("invalid", `${problem?.message} (line ${problem?.line}, column ${problem?.column})`);
    const prefix = isRecord(written) && typeof written.prefix === "string" ? written.prefix : undefined;
    return { name, group, skip, prefix };
  }
  const resolver = new Resolver(name, fields, context);
  try {
    const entry = resolver.entry();
    return { ...entry, preview: resolver.preview(entry) };
  } catch (error) {
    const skip = error instanceof Skip ? error : new Skip("invalid", resolver.mask().text(messageOf(error)));
    // A server that is never started needs no variable.
    if (fields.disabled && skip.code === "missing_variable")
      return new Resolver(name, { disabled: true, prefix: fields.prefix }, context).entry();
    return { name, group, skip: completed(skip, fields, context), prefix: fields.prefix };
  }
}

/** Resolving stops at an entry's first fault. This names all its unknown forms instead, or all its unset variables. */
function completed(first: Skip, fields: Fields, { layers, folder, workspace }: ResolveContext): Skip {
  if (first === SELF) return first;
  const texts = [...expandedTexts(fields), ...sandboxTexts(fields)];
  const unset = first.details.variables && new Expander(layers, folder, workspace).unsetSkip(texts);
  return unknownFormsSkip(texts) ?? unset ?? first;
}

/** The strings that the `Resolver` expands for a launch. */
function expandedTexts({ command, module, args = [], env, cwd, envFile, url, headers, oauth }: Fields): string[] {
  const { clientId, clientSecret, privateKey, clientMetadataUrl, scopes } = typeof oauth === "object" ? oauth : {};
  const program = command ?? module;
  const values = program
    ? [program, ...args, ...Object.values(env ?? {}), cwd, envFile]
    : [url, ...Object.values(headers ?? {}), clientId, clientSecret, privateKey, clientMetadataUrl, scopes];
  return values.flat().filter((value) => typeof value === "string");
}

/** What an entry that only hides its namesakes would run. It is never started. */
const NOTHING: Command = { transport: "stdio", command: "", args: [], cwd: "", env: {}, launcher: {} };

const DOT = /^\.[\\/]?$/;

const misplaced = ({ name }: Secret) =>
  new Error(`the secret ${name} can be used only in arguments, "env", "url", "headers" and OAuth credentials`);

class Resolver {
  readonly #expander: Expander;
  readonly #secrets: string[] = [];

  /** In a preview, the workspace is an empty folder, and has none of the files that the entry expects there. */
  constructor(
    private readonly name: string,
    private readonly fields: Fields,
    private readonly context: ResolveContext,
    private readonly isPreview = false,
  ) {
    this.#expander = new Expander(context.layers, context.folder, context.workspace);
  }

  entry(): Entry {
    const { name, fields } = this;
    const launch = this.#launch();
    const scope = this.#scope();
    const fromCommands = secretsAmong(this.#expander.supplied);
    return {
      name,
      group: this.context.group,
      fields: { ...fields, description: fields.description && this.#describe(fields.description) },
      scope,
      launch,
      key: keyOf(launch, scope, fields),
      mask: this.mask(),
      supplied: this.#expander.supplied,
      secrets: fromCommands.length ? entrySecrets(fromCommands, this.context.isGateway) : undefined,
    };
  }

  /** The entry as it runs in an empty folder, if it is a global command whose folder depends on the session. */
  preview(entry: Entry): Entry | undefined {
    const { name, fields, context } = this;
    const { usedWorkspace } = this.#expander;
    if (context.group !== "global" || entry.launch.transport !== "stdio") return undefined;
    if (!usedWorkspace && (fields.cwd || entry.scope === "shared")) return undefined;
    const empty = emptyFolder(context.settings, name);
    const moved = usedWorkspace ? new Resolver(name, fields, { ...context, workspace: empty }, true).entry() : entry;
    return inEmptyFolder(moved, empty, usedWorkspace ? context.workspace : undefined);
  }

  /** Final only once the entry's strings have been expanded. */
  #scope(): Entry["scope"] {
    const { group, settings } = this.context;
    const sharesGlobal = group === "global" && settings.globalScope === "shared";
    return this.fields.scope ?? (sharesGlobal ? (this.#expander.usedWorkspace ? "workspace" : "shared") : "session");
  }

  #launch(): Command | RemoteLaunch {
    const { command, module, url } = this.fields;
    if (command) return this.#command(command);
    if (module) return this.#module(module);
    return url ? this.#remote(url) : NOTHING;
  }

  #command(written: string): Command {
    const { folder } = this.context;
    if (isBridge(this.fields, folder)) throw SELF;
    const named = new Set(variablesIn(written));
    const expand = (word: string) => {
      // An approval covers the variables that it can see, and dropping the quotes of `$""{NAME}` would make another.
      const hidden = variablesIn(word).find((name) => !named.has(name));
      if (hidden) throw new Error(`"command" has quotes inside the reference to ${hidden}; write \${${hidden}}`);
      return this.#expandValue(word);
    };
    const words = [...commandWords(written, folder, expand), ...this.#args()];
    this.#secrets.push(...secretsIn(words));
    const [command = "", ...given] = withoutCmd(words, folder);
    this.#refusePlaceholders([command, ...given].join(" "), words.join(" "));
    const inProgram = secretsAmong(this.#expander.supplied).find(({ placeholder }) => command.includes(placeholder));
    if (inProgram) throw misplaced(inProgram);
    const args = given.map((arg) => this.#dotAsWorkspace(arg));
    return this.#process(/[\\/]/.test(command) && !isAbsolute(command) ? resolve(folder, command) : command, args);
  }

  #module(written: string): Command {
    const path = resolve(this.context.folder, this.#expand(written));
    const module = this.context.reader.open(path).asModule();
    if (!module && !this.isPreview) throw new Error(`its module ${path} does not exist`);
    return { ...this.#process(process.execPath, [HOST, path, ...this.#args()]), module };
  }

  #args(): string[] {
    return (this.fields.args ?? []).map((arg) => this.#expandValue(String(arg)));
  }

  /** In the global file, "." is where the agent works, not where the file lies. */
  #dotAsWorkspace(path: string): string {
    return this.context.group === "global" && DOT.test(path) ? this.#expander.workspace() : path;
  }

  #process(command: string, args: string[]): Command {
    const { fields, context } = this;
    const { settings, group, folder, workspace } = context;
    const own = mergeVariables([Object.fromEntries(this.#envFile()), this.#values(fields.env)]);
    const given = fields.cwd && resolve(folder, this.#dotAsWorkspace(this.#expand(fields.cwd)));
    const rules = expandedRules(fields, (text) => this.#expand(text));
    const isEveryones = group === "global" && this.#scope() === "shared";
    const { chosen, launcher } = this.#inherit(isEveryones || settings.keepLaunchers, own);
    const usual = given || (isEveryones ? undefined : workspace);
    const cwd = usual ?? ownFolder(settings, group, this.name);
    const moves = !given && (group === "global" || workspace === undefined);
    const paths = Object.entries(own).flatMap(([name, value]) =>
      moves && value?.match(/[./\\]/) ? [[name, anchored(value, folder)]] : [],
    );
    const ignoresProject = (isNpx(command) && this.#mayRunInAnyProject()) || undefined;
    const launch: Command = {
      transport: "stdio",
      command,
      args: moves ? anchoredArguments(args, folder, folder === settings.folders.config) : args,
      cwd,
      makeFolders: usual ? undefined : [cwd],
      env: mergeVariables([Object.fromEntries(sorted(chosen)), own, Object.fromEntries(paths)]),
      launcher: ignoresProject ? withoutProjectBins(launcher, cwd) : launcher,
      ignoresProject,
    };
    const owner = { name: this.name, workspace: isEveryones ? undefined : workspace };
    return rules ? sandboxed(launch, rules, owner, context) : launch;
  }

  /** Whether the entry is global, and its folder is neither one that it fixes nor the one that holds the global file. */
  #mayRunInAnyProject(): boolean {
    const { group, layers, folder, workspace, settings } = this.context;
    const { cwd } = this.fields;
    if (group !== "global" || workspace === dirname(settings.config)) return false;
    const expander = new Expander(layers, folder, workspace);
    return !cwd || DOT.test(expander.expand(cwd)) || expander.usedWorkspace;
  }

  #inherit(daemonsLaunchers: boolean, own: Command["env"]): Pick<Inherited, "chosen" | "launcher"> {
    const { inheritEnv } = this.fields;
    const inherited = inherit(this.context.environments, inheritEnv, daemonsLaunchers);
    const lost = inherited.lost.find((name) => spellingIn(own, name) === undefined);
    if (lost) throw lostVariable(lost);
    const safe = (env: Environment) => pick(env, (_, value) => !this.context.holdsToken(value));
    const [chosen, launcher] = [safe(inherited.chosen), safe(inherited.launcher)];
    for (const [name, value = ""] of Object.entries({ ...launcher, ...chosen })) {
      const isAsked = Array.isArray(inheritEnv)
        ? inheritEnv.some((each) => isSameVariable(each, name))
        : inheritEnv && SECRET_NAME.test(name);
      if (isAsked) this.#noteValue(name, value);
      else if (value.includes("@")) this.#secrets.push(...secretsIn([value]));
    }
    return { chosen, launcher };
  }

  #remote(written: string): RemoteLaunch {
    // Check before expanding too: the entry that `setup` writes has variables that only the client knows.
    if (URL.canParse(written) && this.context.isGateway(new URL(written))) throw SELF;
    const { type, headers, oauth, network } = this.fields;
    const text = this.#expandValue(written).trim();
    this.#secrets.push(...secretsIn([text]));
    const hasSecret = secretsAmong(this.#expander.supplied).length > 0;
    // A secret may be the whole URL, or its port. Any other mistake shows without the value.
    const isCheckable = !hasSecret || (URL.canParse(text) && !/^[^:]*\$\{/.test(written));
    const url = isCheckable ? checkedUrl(text, network, this.context.isGateway) : text;
    return {
      transport: type === "sse" ? "sse" : "streamable-http",
      url: hasSecret ? text : url,
      headers: checkedHeaders(this.#values(headers)),
      oauth: oauth && this.#oauth(oauth === true ? {} : oauth),
      network: network === "public" ? network : undefined,
    };
  }

  #oauth(written: OAuthFields): OAuth {
    const { clientId, clientSecret, privateKey, clientMetadataUrl, scopes = [] } = written;
    const expand = (text = "") => this.#expandValue(text).trim() || undefined;
    const oauth = {
      ...written,
      clientId: expand(clientId),
      clientSecret: expand(clientSecret),
      privateKey: expand(privateKey),
      clientMetadataUrl: this.#expand(clientMetadataUrl ?? "").trim() || undefined,
      scopes:
        [scopes]
          .flat()
          .map((scope) => this.#expand(scope))
          .join(" ")
          .trim() || undefined,
    };
    this.#secrets.push(oauth.clientSecret ?? "", oauth.privateKey ?? "");
    const proof = oauth.clientSecret ?? oauth.privateKey;
    if (proof && !oauth.clientId) throw new Error('"oauth" has a secret or a key, but no "clientId"');
    if (oauth.grantType === "client_credentials") {
      if (!proof) throw new Error('"oauth" needs "clientSecret" or "privateKey" for client credentials');
    } else if (oauth.privateKey) throw new Error('"oauth.privateKey" needs "grantType": "client_credentials"');
    if (oauth.clientMetadataUrl && !/^https:\/\/[^/]+\/./.test(oauth.clientMetadataUrl))
      throw new Error('"oauth.clientMetadataUrl" must be an https URL with a path');
    return oauth;
  }

  /** A description is only shown, so a variable that is missing does not cost the server. */
  #describe(written: string): string {
    const expander = new Expander(this.context.layers, this.context.folder, this.context.workspace);
    try {
      const text = expander.expand(written);
      // Masking takes time for each value.
      if (expander.supplied.length > 100) return written;
      return new Mask(expander.supplied.map(({ value }) => value)).config(text);
    } catch {
      return written;
    }
  }

  mask(): Mask {
    const supplied = this.#expander.supplied.filter(({ variable, value }) => mayBeSecret(variable, value));
    return new Mask([...this.#secrets, ...supplied.map(({ value }) => value)], secretsAmong(this.#expander.supplied));
  }

  #noteValue(name: string, value: string): void {
    this.#secrets.push(...(mayBeSecret(name, value) ? [value] : []), ...secretsIn([value]));
  }

  /** Expands a text that is needed now, such as a path. A secret from a command has no value before the start. */
  #expand(written: string): string {
    const { supplied } = this.#expander;
    const earlier = supplied.length;
    const text = this.#expandValue(written);
    const [secret] = secretsAmong(supplied.slice(earlier));
    if (secret) throw misplaced(secret);
    return text;
  }

  /** Expands a text that is only handed to the server. */
  #expandValue(written: string): string {
    const { supplied } = this.#expander;
    const earlier = supplied.length;
    const text = this.#expander.expand(written);
    const referenced = supplied.slice(earlier).filter(({ layer }) => layer.secrets);
    this.#refusePlaceholders(text, referenced.map(({ value }) => value).join(" "));
    if (text.includes("\0")) throw new Error("a value holds a NUL character");
    if (this.context.holdsToken(text))
      throw new Error("it holds one of the gateway's own tokens, which no server is given");
    return text;
  }

  /** Only a reference may put a secret somewhere. Throws if `text` has a placeholder more often than `allowed` has. */
  #refusePlaceholders(text: string, allowed = ""): void {
    for (const { name, placeholder } of secretsOf(this.context.layers)?.values() ?? [])
      if (text.split(placeholder).length > allowed.split(placeholder).length)
        throw new Error(`it spells out the text that stands for the secret ${name}; write \${${name}}`);
  }

  #values(written: Fields["env"]): Record<string, string | null> {
    return Object.fromEntries(
      sorted(written).map(([name, value]) => {
        if (value === null) return [name, null];
        const text = this.#expandValue(String(value));
        this.#noteValue(name, text);
        return [name, text];
      }),
    );
  }

  #envFile(): Variables {
    if (!this.fields.envFile) return new Map();
    const path = resolve(this.context.folder, this.#expand(this.fields.envFile));
    const all = this.context.reader.open(path).asVariables();
    if (!all && !this.isPreview) throw new Error(`its envFile ${path} does not exist`);
    const variables = new Map([...(all ?? [])].filter(([, value]) => !this.context.holdsToken(value)));
    this.#refusePlaceholders([...variables.values()].join(" "));
    for (const [name, value] of variables) this.#noteValue(name, value);
    return variables;
  }
}
