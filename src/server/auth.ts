import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Settings } from "../config/settings.js";
import type { Tokens } from "../state/tokens.js";
import { Fault } from "../util/fault.js";

/** Which token a route needs. */
export type Need = "none" | "agent" | "admin";

export const CHALLENGE = { "www-authenticate": 'Bearer realm="patchbay"' };

/** The host name in a `Host` or `Origin` value, or in a flag. */
function hostOf(value: string): string | undefined {
  const url = value.includes("://")
    ? value
    : `http://${value.split(":").length > 2 && !value.startsWith("[") ? `[${value}]` : value}`;
  return URL.canParse(url) && !/[@\\]/.test(value) ? new URL(url).hostname : undefined;
}

/** Who may talk to the daemon. */
export class Access {
  private readonly hosts: Set<string | undefined>;
  private readonly agent: Buffer;
  private readonly admin: Buffer;
  /** What each connection has shown before: its later requests need no second look. */
  private readonly admitted = new WeakMap<
    object,
    { host: string | undefined; authorization: string | undefined; need: Need }
  >();

  constructor(
    private readonly settings: Settings,
    tokens: Tokens,
  ) {
    const bound = ["0.0.0.0", "::"].includes(settings.host) ? [] : [settings.host];
    this.hosts = new Set(["localhost", "127.0.0.1", "[::1]", ...bound, ...settings.allowHost].map(hostOf));
    this.hosts.delete(undefined);
    this.agent = Buffer.from(tokens.agent);
    this.admin = Buffer.from(tokens.admin);
  }

  isOwnHost(value: string): boolean {
    return this.hosts.has(hostOf(value));
  }

  /** Why a request is refused, if it is. */
  refusal({ headers, socket }: IncomingMessage, need: Need): Fault | undefined {
    const { host, origin, authorization } = headers;
    if (origin !== undefined && !this.isOwnHost(origin)) return foreign("Origin", origin);
    const known = this.admitted.get(socket);
    // Behind a proxy one connection serves many, so even this comparison must not show where two tokens differ.
    if (known?.need === need && known.host === host && isSameText(known.authorization, authorization)) return undefined;
    if (!this.isOwnHost(host ?? "")) return foreign("Host", host ?? "");
    const refused =
      need === "none" || (need === "agent" && !this.settings.auth) ? undefined : this.checkToken(authorization, need);
    if (!refused) this.admitted.set(socket, { host, authorization, need });
    return refused;
  }

  private checkToken(authorization: string | undefined, need: Need): Fault | undefined {
    const given = Buffer.from(/^bearer +(.*)$/i.exec(authorization ?? "")?.[1] ?? "");
    const is = (token: Buffer) => given.length === token.length && timingSafeEqual(given, token);
    if (is(this.admin) || (need === "agent" && is(this.agent))) return undefined;
    const command = `patchbay token${need === "admin" ? " --admin" : ""}`;
    if (is(this.agent))
      return new Fault("forbidden", `this token opens /mcp alone; \`${command}\` prints the admin token`);
    return new Fault(
      "unauthorized",
      `${given.length ? "the token is wrong" : "no token was sent"}; send "Authorization: Bearer TOKEN" with what \`${command}\` prints`,
    );
  }
}

function isSameText(known = "", given = ""): boolean {
  let difference = known.length ^ given.length;
  for (let index = 0; index < known.length; index++) difference |= known.charCodeAt(index) ^ given.charCodeAt(index);
  return difference === 0;
}

const foreign = (header: string, value: string) =>
  new Fault(
    "forbidden",
    `the ${header} ${JSON.stringify(value.slice(0, 200))} is not this machine's; start the daemon with --allow-host to admit it`,
  );
