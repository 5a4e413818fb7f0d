import { type Settings, showLimit } from "../config/settings.js";
import { Fault } from "../util/fault.js";
import { withTimeout } from "../util/async.js";

/** A start that takes longer than this is waiting on something other than the processor, and frees its turn. */
const TURN_MS = 1500;

export interface Occupant {
  /** Started only for its catalog, or already stopping. */
  readonly spare: boolean;
  readonly open: boolean;
  /** Stops as soon as it has done what it was started for. */
  giveWay(): Promise<void>;
}

/** Bounds the processes that live, and those that start at once. */
export class Starts {
  private readonly live = new Set<Occupant>();
  private readonly queue: (() => void)[] = [];
  private starting = 0;

  constructor(private readonly settings: Settings) {}

  /** Runs `start` in its turn; an `urgent` one goes first. The occupant must `leave` when its process is gone. */
  async run<T>(occupant: Occupant, urgent: boolean, start: () => Promise<T>): Promise<T> {
    if (this.starting < this.settings.maxStarting) this.starting++;
    else await new Promise<void>((go) => (urgent ? this.queue.unshift(go) : this.queue.push(go)));
    const started = this.enter(occupant).then(start);
    void withTimeout(
      started.catch(() => {}),
      TURN_MS,
    ).then(() => {
      const go = this.queue.shift();
      if (go) go();
      else this.starting--;
    });
    return started;
  }

  leave(occupant: Occupant): void {
    this.live.delete(occupant);
  }

  private async enter(occupant: Occupant): Promise<void> {
    while (this.live.size >= this.settings.maxProcesses) {
      const spares = [...this.live].filter(({ spare }) => spare);
      const first = spares.find(({ open }) => open) ?? spares[0];
      if (
        first &&
        (await withTimeout(
          first.giveWay().then(() => true),
          2 * TURN_MS,
        ))
      )
        continue;
      const reason = `the limit of ${showLimit(this.settings, "maxProcesses")} live processes is reached`;
      throw new Fault("limit_reached", `${reason}; end a session, or give entries an "idleTimeout"`);
    }
    this.live.add(occupant);
  }
}
