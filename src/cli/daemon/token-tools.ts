import { matcher, prefixMatcher } from "../../mounts/policy/globs.js";
import type { CreatedToken } from "../../routes/tokens.js";
import { randomId } from "../../util/hash.js";
import { restrictedHolder } from "../bridge/holders.js";
import { workspaceAt } from "../invocation.js";
import { waiting } from "../output.js";
import { nameOf } from "../tool-lookup.js";
import { DaemonError, withQuery } from "./client.js";
import { allSessions, listOnce, OWN_SESSION_PREFIX } from "./session.js";

/**
 * The globs of a token that match none of the tools that it gets here. The token opens the session itself, since one
 * that the admin opened would name the folder, and so open it to the agent token.
 */
export async function unmatchedGlobsOf({ token, name, workspace, tools: globs = [] }: CreatedToken): Promise<string[]> {
  if (!globs.length) return [];
  const session = OWN_SESSION_PREFIX + randomId(6);
  const holder = restrictedHolder(token, workspace ? undefined : workspaceAt(), { keep: false, awaitsRoot: undefined });
  try {
    const held = await holder.hold(await holder.locate(), withQuery("/mcp", { session }));
    held.on("error", () => {}).socket.unref();
    const own = (await allSessions()).find((each) => each.tokenName === name && each.sessionId.endsWith(session));
    if (!own) return [];
    const answer = await waiting("Waiting for the servers", listOnce("tools", own.sessionId));
    const names = answer.get("tools")?.items.map(nameOf) ?? [];
    const awaited = answer.get("starting")?.items.map(({ string }) => `${string}__`) ?? [];
    return globs.filter((glob) => !names.some(matcher([glob])) && !awaited.some(prefixMatcher([glob])));
  } catch (error) {
    // The token exists, and may be meant for a folder that it can open.
    if (error instanceof DaemonError) return [];
    throw error;
  }
}
