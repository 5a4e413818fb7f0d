import type { Json } from "./json/json.js";

/** What is known of agents' programs, by the name in their `clientInfo`. */

const nameOf = (clientInfo: Json | undefined) => clientInfo?.get("name")?.string ?? "";

/** Claude Code begins its first turn about 2 s after its start, without any server that has yet to answer a list. */
export const isHurried = (clientInfo: Json | undefined): boolean => nameOf(clientInfo) === "claude-code";

/** These send the calls of one turn one after another, and their model sees no result before the last. */
export const sendsCallsInTurns = (clientInfo: Json | undefined): boolean =>
  /^(?:claude|codex|gemini|opencode|cursor|visual studio code)/i.test(nameOf(clientInfo));

/** Claude Code shows three rows of an elicitation's message. It wraps a message of one line, and cuts each line of any other. */
export const showsThreeRows = (clientInfo: Json | undefined): boolean => nameOf(clientInfo) === "claude-code";
