import { tryLock } from "../../state/lock.js";
import { ensureTokens, findToken, type Tokens } from "../../state/tokens.js";
import { Fault } from "../../util/fault.js";
import { stateFolder } from "../invocation.js";

/** Returns one of the daemon's tokens. Before the daemon's first start, this makes them. */
export async function tokenOf(kind: keyof Tokens): Promise<string> {
  const state = stateFolder();
  const token =
    findToken(state, process.env, kind) ?? (await tryLock(state, () => ensureTokens(state, process.env)))?.result[kind];
  if (token) return token;
  throw new Fault(
    "not_found",
    "the daemon has its tokens from PATCHBAY_TOKEN and PATCHBAY_ADMIN_TOKEN, and stores none",
  );
}
