import { sendsCallsInTurns } from "../../protocol/agents.js";
import type { Outcome } from "../../protocol/messages.js";
import { sleep } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import type { Notice } from "../sessions/called.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { Call } from "./call.js";
import { Refusal } from "./refusal.js";

/** How long a notice waits for calls that were made together with its own. They must not be sent either. */
const PARALLEL_CALLS_MS = 100;
/** A call that follows a notice sooner than this was made before any model could read it. */
const SAME_TURN_MS = 400;
/** No turn is held back for longer, so that a model which answers faster than that is not refused for ever. */
const LONGEST_TURN_MS = 5000;

/** An agent's turn in which it was given notices. By mount id, it has each one's text and the call that it replaced. */
interface Turn {
  notices: Map<string, { text: string; call: string }>;
  began: number;
  until: number;
}

const turns = new WeakMap<MountSet, Turn>();

function turnOf(set: MountSet): Turn | undefined {
  const turn = turns.get(set);
  return turn && set.view.runtime.clock.now() <= turn.until ? turn : undefined;
}

const contentOf = ({ target, params }: Call) => digest([target.exposed, params.get("arguments")?.text]);

function noticeFor(call: Call): Notice | undefined {
  const { set, target, method } = call;
  if (!set.session || method === "completion/complete") return undefined;
  const isTool = call.mayLeaveState;
  const notice = set.session.called.noticeFor(target.mount, isTool, set.mounts);
  const notices = notice || !isTool ? undefined : turnOf(set)?.notices;
  const given = notices?.get(target.mount.id);
  if (!given) return notice;
  // The same call once more is what the notice asked for.
  if (contentOf(call) !== given.call) return { text: given.text, delivered() {} };
  notices?.delete(target.mount.id);
  return undefined;
}

function deliver(call: Call, notice: Notice): Outcome {
  const { set, target, method, caller, state } = call;
  if (state !== "settled" && !caller.isUnheard) notice.delivered();
  if (method !== "tools/call") return new Fault("cancelled", notice.text);
  if (sendsCallsInTurns(caller.info)) {
    const now = set.view.runtime.clock.now();
    const { notices, began }: Omit<Turn, "until"> = turnOf(set) ?? { notices: new Map(), began: now };
    if (!notices.has(target.mount.id)) notices.set(target.mount.id, { text: notice.text, call: contentOf(call) });
    turns.set(set, { notices, began, until: Math.min(now + SAME_TURN_MS, began + LONGEST_TURN_MS) });
  }
  return new Refusal("state_lost", notice.text);
}

/** The check that holds a call back if its session has yet to learn that the server was replaced. */
export function stateWasNotLost(call: Call): Promise<Outcome> | undefined {
  const notice = noticeFor(call);
  return notice && sleep(PARALLEL_CALLS_MS, call.set.view.runtime.clock).then(() => deliver(call, notice));
}

/** The same without the wait, for a call that has waited for its server. */
export function lostStateNow(call: Call): Outcome | undefined {
  const notice = noticeFor(call);
  return notice && deliver(call, notice);
}
