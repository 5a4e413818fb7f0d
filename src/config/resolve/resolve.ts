import { validateHeaderName, validateHeaderValue } from "node:http";
import { isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../../util/fault.js";
import { commandWords, isBridge, withoutCmd } from "./command.js";
import { digest } from "../../util/hash.js";
import type { Command, Group, OAuth, RemoteLaunch, Resolved } from "../entry.js";
import { type Environment, inheritedPart, launcherPart, pick } from "./environment.js";
import type { Fields, OAuthFields } from "../file/fields.js";
import type { Declared } from "../file/parse.js";
import { Mask, SECRET_NAME, secretsIn } from "../secrets/mask.js";
import type { Reader, Variables } from "../file/reader.js";
import { Expander, type Layer, Skip } from "./variables.js";

/** Everything outside an entry that its meaning depends on. */
export interface ResolveContext {
  group: Group;
  /** Relative paths start here. */
  folder: string;
  workspace: string | undefined;
  layers: Layer[];
  /** The variables that a child process may inherit. */
  environment: Environment;
  reader: Reader;
  tokens: string[];
  isGateway: (url: URL) => boolean;
}

/** A child process runs the module host, so this is the built file even when the gateway runs from source. */
const HOST = fileURLToPath(new URL("../../../dist/transports/in-process/host.js", import.meta.url));
const SELF = new Skip("self", "it points at this gateway");

export function resolveEntry({ name, fields, problem }: Declared, context: ResolveContext): Resolved {
  const { group } = context;
  if (!fields) {
    const skip = new Skip("invalid", `${problem?.message} (line ${problem?.line}, column ${problem?.column})`);
    return { name, group, skip };
  }
  const resolver = new Resolver(fields, context);
  try {
    const launch = fields.command
      ? resolver.command(fields.command)
      : fields.module
        ? resolver.module(fields.module)
        : resolver.remote(fields.url ?? "");
    const description = fields.description && resolver.describe(fields.description);
    const globalScope = resolver.expander.usedWorkspace ? "workspace" : "shared";
    return {
      name,
      group,
      fields: { ...fields, description },
      scope: fields.scope ?? (group === "global" ? globalScope : "session"),
      launch,
      key: digest([launch, fields.era]),
      mask: resolver.mask(),
      supplied: resolver.expander.supplied,
    };
  } catch (error) {
    const skip = error instanceof Skip ? error : new Skip("invalid", resolver.mask().text(messageOf(error)));
    return { name, group, skip };
  }
}

export const sorted = <T>(map: Record<string, T> = {}) => Object.entries(map).toSorted(([a], [b]) => (a < b ? -1 : 1));

class Resolver {
  readonly expander: Expander;
  readonly #secrets: string[] = [];

  constructor(
    private readonly fields: Fields,
    private readonly context: ResolveContext,
  ) {
    this.expander = new Expander(context.layers, context.folder, context.workspace);
  }

  command(written: string): Command {
    const { folder } = this.context;
    if (isBridge(this.fields, folder)) throw SELF;
    const words = [...commandWords(written, folder, (word) => this.#expand(word)), ...this.#args()];
    this.#secrets.push(...secretsIn(words));
    const [command = "", ...given] = withoutCmd(words, folder);
    const args = given.map((arg) => this.#dotAsWorkspace(arg));
    return this.#process(/[\\/]/.test(command) && !isAbsolute(command) ? resolve(folder, command) : command, args);
  }

  module(written: string): Command {
    const path = resolve(this.context.folder, this.#expand(written));
    const module = this.context.reader.open(path).asModule();
    if (!module) throw new Error(`its module ${path} does not exist`);
    return { ...this.#process(process.execPath, [HOST, path, ...this.#args()]), module };
  }

  #args(): string[] {
    return (this.fields.args ?? []).map((arg) => this.#expand(String(arg)));
  }

  /** In the global file, "." is where the agent works, not where the file lies. */
  #dotAsWorkspace(path: string): string {
    return this.context.group === "global" && /^\.[\\/]?$/.test(path) ? this.expander.workspace() : path;
  }

  #process(command: string, args: string[]): Command {
    const { fields, context } = this;
    const environment = pick(context.environment, (_, value) => !this.#holdsToken(value));
    const inherited = inheritedPart(environment, fields.inheritEnv);
    const own = { ...Object.fromEntries(this.#envFile()), ...this.#values(fields.env) };
    const launcher = launcherPart(environment);
    for (const [name, value = ""] of Object.entries({ ...launcher, ...inherited })) {
      const asked = Array.isArray(fields.inheritEnv) && name in inherited;
      if (asked || SECRET_NAME.test(name)) this.#secrets.push(value);
      else if (value.includes("@")) this.#secrets.push(...secretsIn([value]));
    }
    return {
      transport: "stdio",
      command,
      args,
      cwd: resolve(context.folder, this.#dotAsWorkspace(this.#expand(fields.cwd ?? ""))),
      env: { ...inherited, ...own },
      launcher,
    };
  }

  remote(written: string): RemoteLaunch {
    // Check before expanding too: the entry that `setup` writes has variables that only the client knows.
    if (URL.canParse(written) && this.context.isGateway(new URL(written))) throw SELF;
    const text = this.#expand(written).trim();
    this.#secrets.push(...secretsIn([text]));
    const url = URL.canParse(text) ? new URL(text) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) throw new Error('"url" must start with http:// or https://');
    if (this.context.isGateway(url)) throw SELF;
    if (url.username || url.password) {
      throw new Error('"url" must not hold a user or password; send an Authorization header with "headers"');
    }
    const headers: Record<string, string> = {};
    for (const [name, value] of Object.entries(this.#values(this.fields.headers))) {
      validateHeaderName(name);
      validateHeaderValue(name, (headers[name.toLowerCase()] = String(value).trim()));
    }
    const { type, oauth, network } = this.fields;
    if (network === "public" && url.protocol !== "https:")
      throw new Error('"url" must start with https://, since "network" is "public"');
    return {
      transport: type === "sse" ? "sse" : "streamable-http",
      url: url.href,
      headers,
      oauth: oauth && this.#oauth(oauth === true ? {} : oauth),
      network: network === "public" ? network : undefined,
    };
  }

  #oauth(written: OAuthFields): OAuth {
    const { clientId, clientSecret, privateKey, clientMetadataUrl, scopes = [] } = written;
    const expand = (text = "") => this.#expand(text).trim() || undefined;
    const oauth = {
      ...written,
      clientId: expand(clientId),
      clientSecret: expand(clientSecret),
      privateKey: expand(privateKey),
      clientMetadataUrl: expand(clientMetadataUrl),
      scopes: expand([scopes].flat().join(" ")),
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
  describe(written: string): string {
    const expander = new Expander(this.context.layers, this.context.folder, this.context.workspace);
    try {
      const text = expander.expand(written);
      return new Mask(expander.supplied.map(({ value }) => value)).config(text);
    } catch {
      return written;
    }
  }

  mask(): Mask {
    return new Mask([...this.#secrets, ...this.expander.supplied.map(({ value }) => value)]);
  }

  #expand(written: string): string {
    const text = this.expander.expand(written);
    if (text.includes("\0")) throw new Error("a value holds a NUL character");
    if (this.#holdsToken(text)) throw new Error("it holds one of the gateway's own tokens, which no server is given");
    return text;
  }

  #values(written: Fields["env"]): Record<string, string | null> {
    return Object.fromEntries(
      sorted(written).map(([name, value]) => {
        if (value === null) return [name, null];
        const text = this.#expand(String(value));
        this.#secrets.push(text, ...secretsIn([text]));
        return [name, text];
      }),
    );
  }

  #envFile(): Variables {
    if (!this.fields.envFile) return new Map();
    const path = resolve(this.context.folder, this.#expand(this.fields.envFile));
    const all = this.context.reader.open(path).asVariables();
    if (!all) throw new Error(`its envFile ${path} does not exist`);
    const variables = new Map([...all].filter(([, value]) => !this.#holdsToken(value)));
    for (const value of variables.values()) this.#secrets.push(value, ...secretsIn([value]));
    return variables;
  }

  #holdsToken(value: string): boolean {
    return this.context.tokens.some((token) => (token.length < 8 ? value === token : value.includes(token)));
  }
}
