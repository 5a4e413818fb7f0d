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

export const isRestricted = (token: string | undefined): boolean => token?.startsWith(RESTRICTED_PREFIX) ?? false;

/** Throws unless a restricted token may have this name. */
export function checkTokenName(name: string): void {
  const rule = `a token's name has 1 to 64 letters, digits, "_", "." and "-", and starts with a letter or a digit`;
  if (!/^[a-z\d][\w.-]{0,63}$/i.test(name)) throw new Fault("invalid_request", rule);
  if (Object.hasOwn(TOKEN_VARIABLES, name.toLowerCase()))
    throw new Fault("invalid_request", `"${name}" is the name of a built-in token, which no restricted token has`);
}

/** The restricted token that an agent was given in place of the agent token, if it was. */
export function restrictedTokenIn(env: NodeJS.ProcessEnv): string | undefined {
  const token = env[TOKEN_VARIABLES.agent]?.trim();
  return isRestricted(token) ? token : undefined;
}

const checkTokens = (tokens: object): Tokens => ({ agent: textIn(tokens, "agent"), admin: textIn(tokens, "admin") });
const fileIn = (state: string) => join(state, "tokens.json");

/** A token from the environment, or else the stored one. */
export const findToken = (state: string, env: NodeJS.ProcessEnv, kind: keyof Tokens): string | undefined =>
  env[TOKEN_VARIABLES[kind]]?.trim() || load(fileIn(state), checkTokens)?.[kind];

/** Returns both tokens, and creates them if need be. Call it only while holding the home's lock. */
export function ensureTokens(state: string, env: NodeJS.ProcessEnv): Tokens {
  // An agent that starts the daemon must not make its restricted token the agent token.
  const own = Object.fromEntries(Object.entries(env).filter(([, value]) => !isRestricted(value?.trim())));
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
