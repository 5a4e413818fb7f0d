import { timerDelay } from "../util/units.js";
import { Fault } from "../util/fault.js";
import { withTimeout } from "../util/async.js";
import type { Hub } from "./hub.js";
import type { Allowance } from "./policy/tool-filter.js";
import type { Session } from "./session.js";

/** What a write may do about running agents. */
export interface Leave {
  /** Seconds to wait for them. */
  wait?: number | undefined;
  force?: boolean | undefined;
  /** The writer has hung up. */
  gone?: () => boolean;
}

const BLOCKERS_SHOWN = 100;

/** Keeps writes from changing an agent's tools in the middle of its turn. */
export class Guard {
  constructor(private readonly hub: Hub) {}

  /** Marks a session as running, or ends the mark, which lets the file changes that waited take effect. */
  mark(session: Session, running: boolean, ttlSeconds = 300, allowance?: Allowance): void {
    const old = session.mark;
    clearTimeout(old?.timer);
    session.mark = undefined;
    if (running) {
      session.touch();
      const timer = setTimeout(() => this.mark(session, false), timerDelay(ttlSeconds * 1000)).unref();
      session.mark = { since: old?.since ?? Date.now(), timer, allowance };
      if (allowance ?? old?.allowance) session.changed();
    } else if (old) {
      if (!session.ended) this.hub.reconciler.reconcile(session);
      session.eased();
    }
  }

  /** Whose running blocks a refresh, an add or an unload that would change these sessions. */
  concerned(affected: Session[]): Session[] {
    return this.hub.settings.guard === "any" ? this.hub.awake() : affected;
  }

  /**
   * Runs `change` in the same step in which none of `concerned` is found running; `concerned` also throws for bad input.
   * Forced, it cancels the calls on the servers that the change unmounts.
   */
  async write(concerned: () => Session[], { wait = 0, force = false, gone }: Leave, change: () => void): Promise<void> {
    const deadline = Date.now() + wait * 1000;
    let sessions = concerned();
    for (; !force; sessions = concerned()) {
      const running = sessions.find((session) => session.blockers().length);
      if (!running) break;
      if (Date.now() >= deadline) throw refusal(sessions);
      await withTimeout(running.easing(), deadline - Date.now());
      if (gone?.()) throw new Fault("cancelled", "the request was given up");
    }
    const calls = sessions
      .flatMap((session) => session.calls.all())
      .filter(({ target }) => target.mount.upstream.holders.size);
    change();
    for (const call of force ? calls : []) {
      if (!call.target.mount.upstream.holders.size)
        call.settle(new Fault("cancelled", "the server was unmounted by a forced write"));
    }
  }
}

function refusal(sessions: Session[]): Fault {
  const running = sessions.flatMap((session) => session.blockers()).slice(0, BLOCKERS_SHOWN);
  const who = running[0]?.tool ? `is calling ${running[0].tool}` : "is in the middle of a turn";
  const advice = 'nothing was changed; try again, or send "wait": SECONDS or "force": true';
  return new Fault("agent_running", `the session ${running[0]?.sessionId} ${who}, so ${advice}`, { data: { running } });
}
