import { setImmediate } from "node:timers/promises";
import type { Runtime } from "../../config/runtime.js";
import { showLimit } from "../../config/settings.js";
import { withTimeout } from "../../util/async.js";
import { RefusedStart } from "../catalog/shared-catalog.js";
import type { Yielding } from "./spec.js";

/** A start that takes longer than this is waiting on something other than the processor, and frees its turn. */
const TURN_MS = 1500;
/** Longer than the stop of a server that must be killed. */
const STOP_MS = 6000;

/** A server process, as the limiter sees it. */
export interface Evictable extends Yielding {
  /** It was started only for its catalog, or is already stopping. */
  readonly evictable: boolean;
  readonly isReady: boolean;
  readonly isStopped: boolean;
  /** Stops it as soon as it has done what it was started for. */
  evict(): Promise<void>;
}

/** Limits how many server processes live (`--max-processes`), and how many start at once (`--max-starting`). */
export class StartLimiter {
  readonly #live = new Set<Evictable>();
  /** The processes whose places are spoken for, so that starts side by side do not all wait for the same one. */
  readonly #awaited = new Set<Evictable>();
  readonly #queue: (() => void)[] = [];
  #starting = 0;
  #lastSpawn = Promise.resolve();

  constructor(private readonly runtime: Runtime) {}

  /** Runs `start` in its turn; an `urgent` one goes first. The caller must `leave` when the process is gone. */
  async run<T>(server: Evictable, urgent: boolean, start: () => Promise<T>): Promise<T> {
    if (this.#starting < this.runtime.settings.maxStarting) this.#starting++;
    else await new Promise<void>((go) => (urgent ? this.#queue.unshift(go) : this.#queue.push(go)));
    const started = this.#enter(server)
      .then(() => this.#nextSpawn())
      .then(start);
    void withTimeout(Promise.allSettled([started]), TURN_MS, this.runtime.clock).then(() => {
      const go = this.#queue.shift();
      if (go) go();
      else this.#starting--;
    });
    return started;
  }

  leave(server: Evictable): void {
    this.#live.delete(server);
  }

  /** A spawn blocks the daemon for some milliseconds, so each gets a turn of the event loop to itself. */
  #nextSpawn(): Promise<void> {
    return (this.#lastSpawn = this.#lastSpawn.then(() => setImmediate()));
  }

  async #enter(server: Evictable): Promise<void> {
    const { settings, clock } = this.runtime;
    const tooSlow = new Set<Evictable>();
    while (this.#live.size >= settings.maxProcesses) {
      const victim = server.isStopped ? undefined : this.#choose(tooSlow);
      if (!victim) {
        const reason = `the limit of ${showLimit(settings, "maxProcesses")} live processes is reached`;
        throw new RefusedStart(`${reason}; end a session, or give entries an "idleTimeout"`);
      }
      const limit = victim.isReady || victim.isStopped ? STOP_MS : 2 * TURN_MS;
      this.#awaited.add(victim);
      const evicted = victim.evict().then(() => true);
      if (!(await withTimeout(evicted, limit, clock).finally(() => this.#awaited.delete(victim)))) tooSlow.add(victim);
    }
    this.#live.add(server);
  }

  /** The process whose place a start waits for. If none is spare, the sessions of the quietest give way. */
  #choose(tooSlow: Set<Evictable>): Evictable | undefined {
    const others = [...this.#live].filter((each) => !tooSlow.has(each));
    // One slow server is waited for, not each of them in turn.
    const spare = others.filter((each) => each.evictable && (!tooSlow.size || each.isReady || each.isStopped));
    const free = spare.filter((each) => !this.#awaited.has(each));
    if (free.length) return free.find(({ isReady, isStopped }) => isReady || isStopped) ?? free[0];
    const quiet = others.flatMap((each) => (each.evictable ? [] : { each, silence: each.silence ?? -1 }));
    const quietest = quiet.filter(({ silence }) => silence >= 0).toSorted((a, b) => b.silence - a.silence)[0]?.each;
    quietest?.giveWay();
    return quietest?.evictable ? quietest : spare[0];
  }
}
