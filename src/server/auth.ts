import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Settings } from "../config/settings.js";
import type { TokenStore } from "../mounts/policy/token-store.js";
import { type Bearer, deadToken } from "../mounts/policy/token.js";
import { isRestricted, type Tokens } from "../state/tokens.js";
import { Fault } from "../util/fault.js";

/** Which token a route needs. */
export type TokenNeeded = "none" | "agent" | "admin";

const ADMIN: Bearer = { name: "admin", isAdmin: true, token: undefined };
const AGENT: Bearer = { name: "agent", isAdmin: false, token: undefined };
const NOBODY: Bearer = { name: undefined, isAdmin: false, token: undefined };

export const CHALLENGE = { "www-authenticate": 'Bearer realm="patchbay"' };

const howToAuthorize = (command: string) => `send "Authorization: Bearer TOKEN" with what \`${command}\` prints`;

/** Where a client that knows OAuth goes after a 401. It shows its user only an error in OAuth's form. */
export const OAUTH_PATH = /^\/(?:register|authorize|token|\.well-known\/(?:oauth|openid)-.*)$/;
export const NO_OAUTH = {
  error: "invalid_request",
  error_description: `Patchbay has no OAuth login; ${howToAuthorize("patchbay token")}`,
  code: "not_found",
};

/** The host name in a `Host` or `Origin` value, or in a flag. */
function hostOf(value: string): string | undefined {
  const url = value.includes("://")
    ? value
    : `http://${value.split(":").length > 2 && !value.startsWith("[") ? `[${value}]` : value}`;
  return URL.canParse(url) && !/[@\\]/.test(value) ? new URL(url).hostname : undefined;
}

const bearerOf = (authorization = "") => Buffer.from(/^bearer +(.*)$/i.exec(authorization)?.[1] ?? "");
const isToken = (given: Buffer, token: Buffer) => given.length === token.length && timingSafeEqual(given, token);

/** Checks a request's `Host`, `Origin` and token. */
export class Auth {
  readonly #hosts: Set<string | undefined>;
  readonly #agent: Buffer;
  readonly #admin: Buffer;

  constructor(
    private readonly settings: Settings,
    tokens: Tokens,
    private readonly restricted: TokenStore,
  ) {
    const bound = ["0.0.0.0", "::"].includes(settings.host) ? [] : [settings.host];
    this.#hosts = new Set(["localhost", "127.0.0.1", "[::1]", ...bound, ...settings.allowHost].map(hostOf));
    this.#hosts.delete(undefined);
    this.#agent = Buffer.from(tokens.agent);
    this.#admin = Buffer.from(tokens.admin);
  }

  isOwnHost(value: string): boolean {
    // Most values need no URL parser.
    return this.#hosts.has(value.replace(/:\d+$/, "")) || this.#hosts.has(hostOf(value));
  }

  /** Why a request is refused, if it is. */
  refusal(request: IncomingMessage, need: TokenNeeded): Fault | undefined {
    const bearer = this.admit(request, need);
    return bearer instanceof Fault ? bearer : undefined;
  }

  /** Returns whose request this is, or why it is refused. */
  admit({ headers }: IncomingMessage, need: TokenNeeded): Bearer | Fault {
    const { host, origin, authorization } = headers;
    if (origin !== undefined && !this.isOwnHost(origin)) return foreign("Origin", origin);
    if (!this.isOwnHost(host ?? "")) return foreign("Host", host ?? "");
    return need === "none" ? NOBODY : this.#checkToken(authorization, need);
  }

  isAdmin({ headers }: IncomingMessage): boolean {
    return isToken(bearerOf(headers.authorization), this.#admin);
  }

  #checkToken(authorization: string | undefined, need: TokenNeeded): Bearer | Fault {
    const given = bearerOf(authorization);
    if (isToken(given, this.#admin)) return ADMIN;
    const bearer = isToken(given, this.#agent) ? AGENT : this.#restrictedBearer(given.toString());
    if (bearer instanceof Fault) return bearer;
    if (need === "agent" && (bearer || !this.settings.auth)) return bearer ?? NOBODY;
    const command = `patchbay token${need === "admin" ? " --admin" : ""}`;
    if (bearer) return new Fault("forbidden", `this token opens /mcp alone; \`${command}\` prints the admin token`);
    return new Fault(
      "unauthorized",
      `${given.length ? "the token is wrong" : "no token was sent"}; ${howToAuthorize(command)}`,
    );
  }

  /** One that has ended is refused even with `--no-auth`, or its end would lift its limits. */
  #restrictedBearer(secret: string): Bearer | Fault | undefined {
    if (!isRestricted(secret)) return undefined;
    const token = this.restricted.find(secret);
    return token ? { name: token.name, isAdmin: false, token } : deadToken();
  }
}

const foreign = (header: string, value: string) =>
  new Fault(
    "forbidden",
    `the ${header} ${JSON.stringify(value.slice(0, 200))} is not this machine's; start the daemon with --allow-host to admit it`,
  );
