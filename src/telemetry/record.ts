import type { Mask } from "../config/secrets/mask.js";
import type { EndedCall } from "../mounts/calls/ended.js";
import { programOf } from "../mounts/sessions/clients.js";
import { NO_SESSION } from "../mounts/sessions/mount-set.js";
import { Json } from "../protocol/json/json.js";
import { itemsOf } from "../protocol/json/steps.js";
import type { Outcome } from "../protocol/messages.js";
import { Fault } from "../util/fault.js";
import { about, flag, number, open, text, type Valid } from "../util/schema.js";
import type { Steps } from "../util/turns.js";
import { cut, MASKED, redact, secretArguments } from "./redact.js";

const LONGEST_NAME = 512;
const LONGEST_ERROR = 300;
/** The gateway's own errors quote no more than this of an unknown name or URI. */
const QUOTED = 200;

export const RECORD = open(
  {
    id: text,
    time: about(text, "When the call ended"),
    sessionId: text,
    client: about(text, "The client program, as it names itself"),
    workspace: text,
    token: about(text, "The token's name"),
    server: text,
    method: text,
    tool: about(text, "The server's own name for it; for an unknown tool, the name that was asked for"),
    name: about(text, "The same for a prompt, or the URI"),
    viaSearch: about(flag, "It was called through patchbay__call"),
    confirmed: about(text, "Its user allowed this call `once`, or its tool for the `session`"),
    sent: about(flag, "A server got the call"),
    ms: number,
    requestBytes: number,
    resultBytes: number,
    outcome: text,
    error: about(text, "The start of the error's text, masked"),
    arguments: about({}, "With --history-arguments"),
    result: about({}, "With --history-results"),
  },
  "id",
  "time",
  "sessionId",
  "method",
  "ms",
  "outcome",
);

export type CallRecord = Valid<typeof RECORD>;

/** A record before the history has given it an id. Its strings may be slices of a large message, so keep none of them. */
export type NewRecord = Required<
  Pick<CallRecord, "time" | "sessionId" | "method" | "ms" | "requestBytes" | "resultBytes" | "outcome">
> &
  Partial<CallRecord>;

export const isFailure = (outcome: string): boolean => outcome !== "ok" && outcome !== "input_required";

let latest = { epoch: 0, text: "" };

/** The date as text. Formatting one would be a third of a record's cost, and many calls end in each millisecond. */
export function timeNow(): string {
  const epoch = Date.now();
  if (epoch !== latest.epoch) latest = { epoch, text: new Date(epoch).toISOString() };
  return latest.text;
}

/** The masks of the session's servers. The target may no longer be among them. */
const allMasksOf = ({ target, asked }: EndedCall): Mask[] =>
  [...asked.set.mounts.values(), ...(target ? [target.mount] : [])].map(({ entry }) => entry.mask);

/** A call that no server has may hold the secrets of any. */
export const masksOf = (ended: EndedCall): Mask[] =>
  ended.target ? [ended.target.mount.entry.mask] : allMasksOf(ended);

function errorText(reply: Outcome): string | undefined {
  if (reply instanceof Fault) return reply.message;
  for (const block of itemsOf(reply.get("content") ?? Json.EMPTY))
    if (block.get("type")?.text === '"text"') return block.get("text")?.stringStart(MASKED);
  return undefined;
}

/** A failed call's `error`. It takes more than one step only if the arguments are large. */
export function* errorIn(ended: EndedCall): Steps<string | undefined> {
  const { verdict, reply, target, name = "", asked } = ended;
  // A name that was cut before it was masked may end in half a secret.
  const said = verdict.reason ?? (target || name.length <= QUOTED ? errorText(reply) : undefined);
  // A server that runs commands or reads files may quote the secrets of another.
  const masks = allMasksOf(ended);
  const given = asked.params.get("arguments");
  return said && redact(said, masks, LONGEST_ERROR, given && (yield* secretArguments(given)));
}

function nameIn(ended: EndedCall): string | undefined {
  const { name, target } = ended;
  if (name === undefined) return undefined;
  return target?.route ? cut(name, LONGEST_NAME) : redact(name, masksOf(ended), LONGEST_NAME);
}

/** A REST caller has no `clientInfo`, and is known by the product in its `User-Agent`. */
function clientOf({ info, headers }: EndedCall["asked"]["caller"]): string | undefined {
  return info ? programOf(info) : /^[\w.-]{1,80}/.exec(headers["user-agent"] ?? "")?.[0];
}

/** All of a record but its `error`. */
export function recordOf(ended: EndedCall): NewRecord {
  const { set, method, params, caller } = ended.asked;
  const { reply } = ended;
  const name = nameIn(ended);
  const isTool = method === "tools/call";
  return {
    time: timeNow(),
    sessionId: set.sessionId ?? NO_SESSION,
    client: clientOf(caller),
    workspace: set.config.workspace,
    token: caller.tokenName,
    server: ended.entry && cut(ended.entry.name, LONGEST_NAME),
    method,
    tool: isTool ? name : undefined,
    name: isTool ? undefined : name,
    viaSearch: ended.viaSearch || undefined,
    confirmed: ended.confirmed,
    sent: ended.stage === "sent",
    ms: ended.ms,
    requestBytes: params.size,
    resultBytes: reply instanceof Fault ? 0 : reply.size,
    outcome: ended.verdict.outcome,
  };
}
