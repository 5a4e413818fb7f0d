import { GROUPS, type Resolved } from "../../config/entry.js";
import type { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import type { ClientRequest } from "../../transports/rpc/request.js";
import type { Clock } from "../../util/clock.js";
import { Fault, withFix } from "../../util/fault.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import { explainWithheld } from "../policy/visibility.js";
import type { MountSet } from "../sessions/mount-set.js";
import { mountIdOf } from "../upstreams/mount.js";
import { likelyOwners, prefixOf } from "../view/names.js";
import { BUILTIN, isBuiltin } from "../view/table.js";
import { Refusal } from "./refusal.js";
import { findNamed, subjectOf, type Target } from "./target.js";

/** A request for one of `CALL_METHODS`. */
export interface Asked {
  readonly set: MountSet;
  readonly method: string;
  readonly params: Json;
  readonly caller: ClientRequest & { readonly filter: ToolFilter; readonly tokenName: string | undefined };
}

interface Verdict {
  /** docs/history.md lists the values. */
  outcome: string;
  /** What the user should know, where that is more than the client was told. */
  reason?: string | undefined;
}

/** What a user allowed: one call, or its tool for the session. */
export type Allowed = "once" | "session";

/** A request that has ended, in whatever way. Its strings may be slices of a large message, so keep none of them. */
export interface EndedCall {
  asked: Asked;
  /** Absent if no server has the name or the URI. */
  target: Target | undefined;
  /** The target's entry, or else the one whose prefix the name has. */
  entry: Resolved | undefined;
  /** The server's own name for the tool or the prompt, or its URI. Without a target, what the client asked for. */
  name: string | undefined;
  viaSearch: boolean;
  confirmed?: Allowed | undefined;
  /** How far it got: it did not pass its checks, it passed them, or it was also written to its server. */
  stage: "unchecked" | "begun" | "sent";
  reply: Outcome;
  verdict: Verdict;
  ms: number;
}

const UNKNOWN = new Set(["unknown_tool", "unknown_prompt", "unknown_resource", "unknown_server"]);

export const msSince = (clock: Clock, since: number): number => Math.round((clock.now() - since) * 1000) / 1000;

/** The outcome as the client saw it: `ok`, `tool_error`, or the code of a Fault. */
export const outcomeOf = (reply: Outcome): string =>
  reply instanceof Fault ? reply.code : reply.get("isError")?.text === "true" ? "tool_error" : "ok";

function whyHidden(
  { set, method, caller }: Asked,
  { route, mount, name, exposed, viaSearch }: Target,
): string | undefined {
  if (method !== "tools/call" || !route) return "this client may use none of its server's tools";
  const code = set.view.withheld(route, viaSearch ? caller.filter.forModel : caller.filter, mount);
  const why = code && explainWithheld(set, mount, name, code, exposed);
  return why && withFix(why.reason, why.fix);
}

/** What became of a request with a target. A client is told that what is hidden from it is unknown. */
export function verdictOf(asked: Asked, target: Target, reply: Outcome, seen: string): Verdict {
  if (reply instanceof Fault)
    return UNKNOWN.has(seen) ? { outcome: "hidden", reason: whyHidden(asked, target) } : { outcome: seen };
  if (reply instanceof Refusal) return { outcome: reply.outcome };
  return { outcome: reply.get("resultType")?.text === '"input_required"' ? "input_required" : seen };
}

/** The entries, mounted or not, whose prefix a name has. */
function ownersOf({ groups, view }: MountSet, name: string): Resolved[] {
  const prefixed = GROUPS.flatMap((group) => groups?.[group].entries ?? []).filter((entry) => prefixOf(entry) !== "");
  return likelyOwners(prefixed, (entry) => view.namingOf(entry), name);
}

/** A name that no mount has is hidden if its server is off. */
function unknownVerdict(set: MountSet, owners: Resolved[], outcome: string): Verdict {
  const isOff = (entry: Resolved) =>
    !("skip" in entry) && !set.mounts.has(mountIdOf(entry)) && set.wants(entry, set.groups!);
  if (!owners.length || !owners.every(isOff)) return { outcome };
  const fix = set.switches.fixFor(set, owners.at(-1)!.name);
  return { outcome: "hidden", reason: withFix(fix ? "its server is switched off" : "its server is disabled", fix) };
}

/**
 * Describes a request that never became a `Call`: it was malformed, unknown, given up while its name was looked for, or
 * answered by one of the gateway's own tools. A `patchbay__call` counts as a call of the tool that it names.
 */
export function endedUnrouted(given: Asked, reply: Outcome, ms: number): EndedCall {
  const { set, method, caller } = given;
  const isTool = method === "tools/call";
  const { server } = caller.filter;
  const hasBuiltins = isTool && server === undefined;
  const inner =
    hasBuiltins && given.params.get("name")?.string === BUILTIN.call ? given.params.get("arguments") : undefined;
  const viaSearch = inner?.get("name")?.string !== undefined;
  const asked = inner && viaSearch ? { ...given, params: inner } : given;
  const { subject, key } = subjectOf(method, asked.params);
  const name = subject.get(key)?.string;
  const ended = { asked, name, viaSearch, reply, ms, stage: "unchecked" as const, target: undefined, entry: undefined };
  const seen = outcomeOf(reply);
  if (name === undefined || key === "uri" || (hasBuiltins && isBuiltin(name)))
    return { ...ended, verdict: { outcome: seen } };
  const target = findNamed(set, isTool ? "tools" : "prompts", name, caller.filter);
  if (!target) {
    const owners = server === undefined ? ownersOf(set, name) : [set.view.entryNamed(server) ?? []].flat();
    // Search mode answers a wrong name or wrong arguments with a tool error.
    const outcome = seen === "tool_error" ? "unknown_tool" : seen;
    return {
      ...ended,
      entry: owners.at(-1),
      verdict: UNKNOWN.has(outcome) ? unknownVerdict(set, owners, outcome) : { outcome },
    };
  }
  const known = { ...ended, target, entry: target.mount.entry, name: target.name };
  if (seen !== "tool_error") return { ...known, verdict: { outcome: seen } };
  if (!set.view.withheld(target.route, caller.filter.forModel))
    return { ...known, verdict: { outcome: "invalid_params" } };
  return { ...known, verdict: { outcome: "hidden", reason: whyHidden(asked, { ...target, viaSearch }) } };
}
