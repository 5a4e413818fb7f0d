import type { Runtime } from "../../config/runtime.js";
import { showLimit } from "../../config/settings.js";
import { showsThreeRows } from "../../protocol/agents.js";
import { Json } from "../../protocol/json/json.js";
import type { Outcome } from "../../protocol/messages.js";
import { type CancelTimer, every, toEpoch } from "../../util/clock.js";
import type { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import type { Call } from "../calls/call.js";
import { Refusal } from "../calls/refusal.js";
import { type Answer, canAsk, elicit } from "./elicitation.js";
import { entryVersion } from "./grants.js";
import {
  briefQuestion,
  QUESTION_LENGTH,
  questionText,
  showArguments,
  type ShownArguments,
  type Subject,
} from "./question.js";

/** Clients give up on a call that reports no progress, some after a minute. */
const PROGRESS_MS = 5000;
/** Progress must grow, so the steps of the wait stay below the first step that a server is likely to report after 0. */
const PROGRESS_STEP = 1e-6;

/** The tool error that tells a model that its call has not run, and what to do about that. */
export function refusalOf({ target }: Call, { is, why }: Exclude<Answer, { is: "allowed" }>): Refusal {
  const message =
    is === "denied"
      ? `${why}. Do not try again, or do the same in another way, unless the user asks for it.`
      : `it needs the user's confirmation, and ${why}. Tell the user, and call it again only if they want that.`;
  return new Refusal(is, `${target.exposed} was not run: ${message}`);
}

/** One call's wait for its user. The call is parked meanwhile: it is at no server, and does not count as running. */
export class Confirmation implements Subject {
  readonly id = randomId(8);
  /** The arguments as the question shows them. */
  readonly shown: ShownArguments;
  /** When the call is refused, in milliseconds since 1970. */
  readonly expires: number;
  /** `asking`: the client shows the question. `queued`: it cannot, so the answer must come over REST. */
  #state: "asking" | "queued" | "answered" = "asking";
  readonly #withdrawal = new AbortController();
  readonly #timers: CancelTimer[] = [];
  #steps = 0;

  /** `answered` is called once, however the wait ends. */
  constructor(
    readonly call: Call,
    private readonly runtime: Runtime,
    private readonly answered: (answer: Answer) => void,
  ) {
    const { clock, settings } = runtime;
    this.expires = toEpoch(clock, clock.now() + settings.confirmTimeout);
    this.shown = showArguments(this.arguments, QUESTION_LENGTH);
  }

  get state(): "asking" | "queued" | "answered" {
    return this.#state;
  }

  get server(): string {
    return this.call.target.mount.entry.name;
  }

  get tool(): string {
    return this.call.target.name;
  }

  get arguments(): Json {
    return this.call.params.get("arguments") ?? Json.EMPTY;
  }

  /** Asks the call's client, or else joins the queue. */
  ask(): void {
    const { call } = this;
    const { clock, settings } = this.runtime;
    const why = `nobody answered within ${showLimit(settings, "confirmTimeout")}`;
    call.confirmation = {
      interrupted: (fault) => this.#interrupted(fault),
      ended: () => this.#end({ is: "unconfirmed", why: "the call was cancelled" }),
    };
    call.park();
    this.#timers.push(
      clock.after(settings.confirmTimeout, () => this.#end({ is: "unconfirmed", why })),
      every(clock, PROGRESS_MS, () => this.#reportProgress()),
    );
    if (!canAsk(call.caller)) return this.#enqueue();
    const question = showsThreeRows(call.caller.info)
      ? briefQuestion(this, this.arguments)
      : questionText(this, this.shown);
    void elicit(call, question, this.#withdrawal.signal).then((answer) =>
      answer ? this.answer(answer) : this.#enqueue(),
    );
  }

  /** Takes the user's answer. Only the first counts. */
  answer(answer: Answer): void {
    this.refuseIfOutdated();
    this.#end(answer);
  }

  /** Refuses the call if its tool is no longer the one that was asked about, may no longer be called, or has no client left. */
  refuseIfOutdated(): void {
    const why = this.#whatChanged();
    if (why) this.#end({ is: "unconfirmed", why: `${why} while it waited` });
  }

  #whatChanged(): string | undefined {
    const { set, target, caller } = this.call;
    // Streams cannot be resumed, so nobody could get the result.
    if (caller.isUnheard) return "its client hung up";
    const mount = set.mounts.get(target.mount.id);
    if (!mount) return "its server was unmounted or switched off";
    if (entryVersion(mount) !== entryVersion(target.mount)) return "its server's entry was edited";
    if (mount.upstream !== target.mount.upstream) return "its server was replaced";
    const route = set.view.table("tools").routes.get(target.exposed);
    const isSame = route?.mountId === mount.id && route.item.name === target.name;
    return isSame && !set.view.withheld(route, caller.filter, mount) ? undefined : "the tool became unavailable";
  }

  #interrupted({ reason }: Fault): Outcome {
    const answer = { is: "unconfirmed", why: `its wait was ended (${reason})` } as const;
    this.#end(answer);
    return refusalOf(this.call, answer);
  }

  #enqueue(): void {
    if (this.#state !== "asking") return;
    this.#state = "queued";
    const { id, server, tool } = this;
    const details = { id, sessionId: this.call.set.sessionId, server, tool };
    this.runtime.log.warn(details, "a call waits for confirmation; run: patchbay pending");
    this.#reportProgress();
  }

  #reportProgress(): void {
    const message = `Waiting for the user's confirmation${this.#state === "queued" ? "; see: patchbay pending" : ""}`;
    this.call.caller.notify("notifications/progress", Json.of({ progress: this.#steps++ * PROGRESS_STEP, message }));
  }

  #end(answer: Answer): void {
    if (this.#state === "answered") return;
    this.#state = "answered";
    for (const cancel of this.#timers) cancel();
    this.#withdrawal.abort();
    this.call.unpark();
    const { id, server, tool } = this;
    this.runtime.log.info({ id, sessionId: this.call.set.sessionId, server, tool, ...answer }, "a confirmation ended");
    this.answered(answer);
  }
}
