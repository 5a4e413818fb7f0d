import { nearest } from "../config/file/spelling.js";
import type { Json } from "../protocol/json/json.js";
import type { Diagnosis } from "../routes/diagnosis.js";
import { type Fix, shellWord, showFix } from "../util/fault.js";
import { get } from "./daemon/client.js";
import { catalogOf, OWN_SESSION_PREFIX, serversOf } from "./daemon/session.js";

export const nameOf = (tool: Json): string => tool.get("name")?.string ?? "";
export const serverOf = (tool: Json): string => tool.get("server")?.string ?? "";
export const isSandboxed = (tool: Json): boolean => tool.get("sandboxed")?.text === "true";
export const needsConfirmation = (tool: Json): boolean => tool.get("needsConfirmation")?.text === "true";

/** `memory__` of `memory__read_graph`. */
const prefixOf = (name: string) => /^.*?__/s.exec(name)?.[0];

/** Returns a session's tools, without waiting for other servers once the server of this exposed name has listed. */
export async function toolsAround(name: string, sessionId: string | undefined): Promise<Json[]> {
  const isAlike = (other: string) => other === name || (prefixOf(other) ?? other) === prefixOf(name);
  const toolsOf = (answer: Json) => answer.get("tools")?.items ?? [];
  const isEnough = (answer: Json) => toolsOf(answer).map(nameOf).some(isAlike);
  return toolsOf(await catalogOf("tools", sessionId, undefined, isEnough));
}

/** Why nothing that is served has this name: the tool is withheld, its server is down, or one of `known` was meant. */
export async function whyUnknown(name: string, known: string[], sessionId: string | undefined): Promise<string> {
  // A session that this command opened ends with it.
  const session = sessionId?.startsWith(OWN_SESSION_PREFIX) ? undefined : sessionId;
  const withheld = await whyWithheld(name, sessionId);
  if (withheld) {
    const { reason, fix } = withheld;
    // A reason of several lines ends with a server's stderr.
    const joint = reason.includes("\n") ? "\n" : "; ";
    return fix ? `${reason}${joint}run: ${showFix({ ...fix, session: session && fix.session })}` : reason;
  }
  const meant = nearest(name, known);
  if (meant.length) return `did you mean ${meant.map(shellWord).join(" or ")}?`;
  const run = (verb: string) => showFix({ args: sessionId === undefined ? [verb, "--global"] : [verb], session });
  return `\`${run("tools")}\` lists the tools, and \`${run("doctor")}\` says why one is missing`;
}

async function whyWithheld(
  name: string,
  sessionId: string | undefined,
): Promise<{ reason: string; fix?: Fix } | undefined> {
  const { problems } = await get<Diagnosis>("/api/diagnosis", { sessionId });
  const ofTool = problems.findLast(({ tool, exposed }) => name === exposed || name === tool);
  if (ofTool) return { reason: `${ofTool.server} has it, but ${ofTool.reason}`, fix: ofTool.fix };

  const belongsTo = (server: string | undefined, prefix = server) => name === server || name.startsWith(`${prefix}__`);
  const outages = problems.filter(
    ({ tool, code }) => tool === undefined && code !== "unmatched" && code !== "unapproved",
  );
  const outage = outages.findLast(({ server, prefix }) => belongsTo(server, prefix));
  if (outage) return { reason: `the server ${outage.server} is not available: ${outage.reason}`, fix: outage.fix };

  const owner = serversOf(await get("/api/mounts", { sessionId })).findLast((server) => belongsTo(server.name));
  if (owner?.status !== "disabled") return undefined;
  const how = owner.fix ? `is switched off; run: ${owner.fix}` : 'has "disabled": true in its entry';
  return { reason: `the server ${owner.name} ${how}` };
}
