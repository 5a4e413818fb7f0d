import type { Entry } from "../../config/entry.js";
import type { Runtime } from "../../config/runtime.js";
import { RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import type { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import type { Call } from "../calls/call.js";
import type { Allowed } from "../calls/ended.js";
import type { Mount } from "../upstreams/mount.js";
import { showArguments } from "./question.js";

const digests = new WeakMap<Entry, string>();

/** Changes with any edit of an entry. */
export function entryVersion({ id, entry }: Mount): string {
  if (!digests.has(entry)) digests.set(entry, digest([entry.key, entry.fields]));
  return `${digests.get(entry)} ${id}`;
}

const toolKey = ({ target, caller }: Call) =>
  JSON.stringify([entryVersion(target.mount), target.name, caller.tokenName]);

/** A retry may spell its arguments in another way, but has the same values in the same order. */
const roundKey = (call: Call, requestState: Json | undefined) =>
  digest([toolKey(call), showArguments(call.params.get("arguments")!).lines, requestState?.string]);

/** What the users of one session have allowed beyond a single request. None of it is stored. */
export class Grants {
  readonly #tools = new Set<string>();
  /** The allowed calls whose servers want more input. Each may be continued once. */
  readonly #rounds = new Set<{ key: string; cancelTimer: CancelTimer }>();

  constructor(private readonly runtime: Runtime) {}

  /** Allows the call's tool from now on, for the call's token and for as long as its entry is not edited. */
  allowTool(call: Call): void {
    this.#tools.add(toolKey(call));
  }

  /** If an allowed call has ended with its server's request for input, allows the retry that brings it. */
  allowNextRound(call: Call, outcome: Outcome): void {
    const { clock, settings } = this.runtime;
    const isFault = outcome instanceof Fault;
    const wantsInput = isFault
      ? rpcCodeOf(outcome) === RpcCode.UrlElicitationRequired
      : outcome.get("resultType")?.string === "input_required";
    if (!wantsInput) return;
    const round = {
      key: roundKey(call, isFault ? undefined : outcome.get("requestState")),
      cancelTimer: clock.after(settings.callTimeout, () => this.#rounds.delete(round)),
    };
    this.#rounds.add(round);
  }

  /** What allows the call without a question, if anything does. Uses up the round that it continues. */
  use(call: Call): Allowed | undefined {
    const key = this.#rounds.size ? roundKey(call, call.params.get("requestState")) : undefined;
    const round = [...this.#rounds].find((each) => each.key === key);
    round?.cancelTimer();
    if (round) this.#rounds.delete(round);
    return this.#tools.has(toolKey(call)) ? "session" : round && "once";
  }
}
