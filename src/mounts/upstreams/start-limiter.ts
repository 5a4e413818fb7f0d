import type { Runtime } from "../../config/runtime.js";
import { showLimit } from "../../config/settings.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";

/** A start that takes longer than this is waiting on something other than the processor, and frees its turn. */
const TURN_MS = 1500;

/** A server process, as the limiter sees it. */
export interface Evictable {
  /** It was started only for its catalog, or is already stopping. */
  readonly evictable: boolean;
  readonly isReady: boolean;
  /** Stops it as soon as it has done what it was started for. */
  evict(): Promise<void>;
}

/** Limits how many server processes live (`--max-processes`), and how many start at once (`--max-starting`). */
export class StartLimiter {
  readonly #live = new Set<Evictable>();
  readonly #queue: (() => void)[] = [];
  #starting = 0;

  constructor(private readonly runtime: Runtime) {}

  /** Runs `start` in its turn; an `urgent` one goes first. The caller must `leave` when the process is gone. */
  async run<T>(server: Evictable, urgent: boolean, start: () => Promise<T>): Promise<T> {
    if (this.#starting < this.runtime.settings.maxStarting) this.#starting++;
    else await new Promise<void>((go) => (urgent ? this.#queue.unshift(go) : this.#queue.push(go)));
    const started = this.#enter(server).then(start);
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

  async #enter(server: Evictable): Promise<void> {
    const { settings, clock } = this.runtime;
    while (this.#live.size >= settings.maxProcesses) {
      const candidates = [...this.#live].filter(({ evictable }) => evictable);
      const evicted = (candidates.find(({ isReady }) => isReady) ?? candidates[0])?.evict().then(() => true);
      if (evicted && (await withTimeout(evicted, 2 * TURN_MS, clock))) continue;
      const reason = `the limit of ${showLimit(settings, "maxProcesses")} live processes is reached`;
      throw new Fault("limit_reached", `${reason}; end a session, or give entries an "idleTimeout"`);
    }
    this.#live.add(server);
  }
}
