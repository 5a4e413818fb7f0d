import { join } from "node:path";
import { Fault } from "../util/fault.js";
import { randomId } from "../util/hash.js";
import { textIn } from "./members.js";
import { load, store } from "./store.js";

/** `agent` opens `/mcp` alone; `admin` opens everything. */
export interface Tokens {
  agent: string;
  admin: string;
}

export const TOKEN_VARIABLES = { agent: "PATCHBAY_TOKEN", admin: "PATCHBAY_ADMIN_TOKEN" } as const;

/** What every restricted token starts with. */
export const RESTRICTED_PREFIX = "pbr_";
/** Finds the tokens that a gateway has made, of all three kinds. */
export const MADE_TOKENS = /pb[ar]?_[\da-f]{48}/g;
const HOLDS_RESTRICTED = new RegExp(`\\b${RESTRICTED_PREFIX}`);

export const isRestricted = (token: string | undefined): boolean => token?.startsWith(RESTRICTED_PREFIX) ?? false;

/** Throws unless a restricted token may have this name. */
export function checkTokenName(name: string): void {
  const rule = `a token's name has 1 to 64 letters, digits, "_", "." and "-", and starts with a letter or a digit`;
  // A name is stored, logged and shown, so this error does not repeat it.
  if (isRestricted(name))
    throw new Fault(
      "invalid_request",
      `a name cannot start with "${RESTRICTED_PREFIX}"; give the token's name, not the token`,
    );
  if (!/^[a-z\d][\w.-]{0,63}$/i.test(name)) throw new Fault("invalid_request", rule);
  if (Object.hasOwn(TOKEN_VARIABLES, name.toLowerCase()))
    throw new Fault("invalid_request", `"${name}" is the name of a built-in token, which no restricted token has`);
}

/**
 * The restricted token that an agent was given in place of the agent token, if it was. Throws for one in quotes or after
 * `Bearer`, which would pass for none, so that the stored admin token would be used.
 */
export function restrictedTokenIn(env: NodeJS.ProcessEnv): string | undefined {
  const token = env[TOKEN_VARIABLES.agent]?.trim();
  if (!token || !HOLDS_RESTRICTED.test(token)) return undefined;
  if (/^\w+$/.test(token) && isRestricted(token)) return token;
  throw new Fault(
    "invalid_config",
    `${TOKEN_VARIABLES.agent} must hold the restricted token alone, without quotes or other words`,
  );
}

const checkTokens = (tokens: object): Tokens => ({ agent: textIn(tokens, "agent"), admin: textIn(tokens, "admin") });
const fileIn = (state: string) => join(state, "tokens.json");

/** What some clients pass for a variable that is not set. Anyone could guess it, so it must never become a token. */
const UNEXPANDED = /^(?:\$(?:env:)?|\$?\{(?:env:)?|%)PATCHBAY_(?:ADMIN_)?TOKEN(?:(?::-)?\}|%)?$/;

/** A token from the environment, or else the stored one. */
export const findToken = (state: string, env: NodeJS.ProcessEnv, kind: keyof Tokens): string | undefined =>
  env[TOKEN_VARIABLES[kind]]?.trim().replace(UNEXPANDED, "") || load(fileIn(state), checkTokens)?.[kind];

/** Returns both tokens, and creates them if need be. Call it only while holding the home's lock. */
export function ensureTokens(state: string, env: NodeJS.ProcessEnv): Tokens {
  // An agent that starts the daemon must not make its restricted token the agent token.
  const own = Object.fromEntries(Object.entries(env).filter(([, value]) => !HOLDS_RESTRICTED.test(value ?? "")));
  const agent = findToken(state, own, "agent");
  const admin = findToken(state, own, "admin");
  if (!agent || !admin) {
    store(fileIn(state), { agent: `pb_${randomId()}`, admin: `pba_${randomId()}` });
    return ensureTokens(state, env);
  }
  if (agent === admin) {
    throw new Fault("invalid_config", "PATCHBAY_TOKEN equals the admin token, so agents could grant themselves trust");
  }
  return { agent, admin };
}
