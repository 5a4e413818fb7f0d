import type { Runtime } from "../../config/runtime.js";
import type { Outcome } from "../../protocol/messages.js";
import { Fault } from "../../util/fault.js";
import type { Call } from "../calls/call.js";
import type { Allowed } from "../calls/ended.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { SessionEvent } from "../sessions/session.js";
import { Confirmation, refusalOf } from "./confirmation.js";
import { Grants } from "./grants.js";
import { foldedKey } from "./question.js";

/** How many calls may wait for an answer. One owner cannot use up the room of the others. */
const MOST_WAITING = { ofOwner: 64, inAll: 1024 };

/** A restricted token can open many sessions, so they count as one. */
const ownerOf = ({ set }: Call) => set.token ?? set;

/** A modern request that is parked has no connection, so nothing else counts its bytes. */
const bytesOf = (calls: Call[]) => calls.reduce((sum, { params }) => sum + params.size, 0);

/** The events that can outdate a waiting call, or end what a user has allowed. */
interface Events {
  on(name: "mounts", listener: (event: { sessionId?: string | undefined }) => void): unknown;
  on(name: "session", listener: (event: SessionEvent) => void): unknown;
}

/** The calls that wait for their users' answers, and what users have allowed for their sessions. */
export class Confirmations {
  readonly #waiting = new Map<string, Confirmation>();
  readonly #grants = new Map<string | undefined, Grants>();
  #state: "open" | "closed" = "open";

  constructor(
    events: Events,
    private readonly runtime: Runtime,
  ) {
    events.on("mounts", ({ sessionId }) => {
      for (const each of this.#waiting.values()) if (each.call.set.sessionId === sessionId) each.refuseIfOutdated();
    });
    events.on("session", ({ sessionId, state }) => {
      if (state === "idle" || state === "ended") this.#grants.delete(sessionId);
    });
  }

  /** The calls whose clients cannot ask, oldest first. */
  get queue(): Confirmation[] {
    this.#dropOutdated();
    return [...this.#waiting.values()].filter(({ state }) => state === "queued");
  }

  /** A call that waits, in the queue or at its client. */
  get(id: string): Confirmation {
    this.#waiting.get(id)?.refuseIfOutdated();
    const found = this.#waiting.get(id);
    if (found) return found;
    const reason = `no call waits under the id ${JSON.stringify(id.slice(0, 100))}; it may have been answered, cancelled or timed out`;
    throw new Fault("not_found", reason);
  }

  /** Holds a call until its user has answered. Returns, or resolves to, its refusal if it may not run. */
  confirm(call: Call): Outcome | undefined | Promise<Outcome | undefined> {
    const grants = this.#grantsOf(call.set);
    const allow = (allowed: Allowed) => {
      call.confirmation = {
        allowed,
        interrupted: () => undefined,
        ended: (outcome) => grants.allowNextRound(call, outcome),
      };
      return undefined;
    };
    // The server must not find other arguments than those that the user is shown.
    if (call.params.entries.filter(([key]) => foldedKey(key) === "ARGUMENTS").length > 1)
      return new Fault("invalid_params", '"arguments" is given more than once');
    const granted = grants.use(call);
    if (granted) return allow(granted);
    const why = this.#whyNoRoom(call);
    if (why) return refusalOf(call, { is: "unconfirmed", why });
    return new Promise((resolve) => {
      const confirmation: Confirmation = new Confirmation(call, this.runtime, (answer) => {
        this.#waiting.delete(confirmation.id);
        if (answer.is !== "allowed") return resolve(refusalOf(call, answer));
        const forSession = answer.forSession && call.set.session;
        if (forSession) grants.allowTool(call);
        resolve(allow(forSession ? "session" : "once"));
      });
      this.#waiting.set(confirmation.id, confirmation);
      confirmation.ask();
    });
  }

  /** Refuses the calls that wait, and any that would. */
  close(): void {
    this.#state = "closed";
    for (const { call } of this.#waiting.values()) call.settle(new Fault("cancelled", "the gateway is shutting down"));
  }

  #dropOutdated(): void {
    for (const each of this.#waiting.values()) each.refuseIfOutdated();
  }

  #grantsOf({ sessionId }: MountSet): Grants {
    if (!this.#grants.has(sessionId)) this.#grants.set(sessionId, new Grants(this.runtime));
    return this.#grants.get(sessionId)!;
  }

  #whyNoRoom(call: Call): string | undefined {
    if (this.#state === "closed") return "the gateway is shutting down";
    this.#dropOutdated();
    const calls = [call, ...[...this.#waiting.values()].map((each) => each.call)];
    const own = calls.filter((each) => ownerOf(each) === ownerOf(call));
    const { maxBuffered } = this.runtime.settings;
    const isFull =
      calls.length > MOST_WAITING.inAll ||
      own.length > MOST_WAITING.ofOwner ||
      bytesOf(calls) > maxBuffered ||
      (own.length > 1 && bytesOf(own) > maxBuffered / 2);
    return isFull ? "too many other calls are waiting for an answer" : undefined;
  }
}
