import { type Settings, showLimit } from "../config/settings.js";
import { runningTime } from "../util/clock.js";
import { Fault } from "../util/fault.js";
import { type GiveUpReason, type MemoryBudget, type Share, SMALL_MESSAGE } from "../util/memory-budget.js";

/** What the intake needs of a stream. */
interface Pausable {
  pause(): void;
  resume(): void;
  once(event: "close", listener: () => void): void;
}

/** Reads one server's messages within the memory budget. */
export class Intake {
  #pausedStreams = 0;
  #resumedAt = -Infinity;

  constructor(
    private readonly budget: MemoryBudget,
    private readonly settings: Settings,
  ) {}

  /** For how long every stream has been read without a pause. */
  get readingMs(): number {
    return this.#pausedStreams ? 0 : runningTime() - this.#resumedAt;
  }

  /**
   * Returns a function to call after each read of the stream, with the size of the unfinished message. It may pause the
   * stream. `drop` must let go of that message, and fail it with the fault.
   */
  watch(stream: Pausable, drop: (fault: Fault) => void): (size: number, most?: number) => void {
    let share: Share | undefined;
    const source = {
      pause: () => {
        this.#pausedStreams++;
        stream.pause();
      },
      resume: () => {
        this.#pausedStreams--;
        this.#resumedAt = runningTime();
        stream.resume();
      },
    };
    const giveUp = (reason: GiveUpReason) => {
      share = undefined;
      drop(this.#faultFor(reason));
    };
    const holds = (size: number, most = this.settings.maxMessage) => {
      if (size > SMALL_MESSAGE) {
        // A call's time-out ends a message that is in nobody's way.
        share ??= this.budget.share({ direction: "reply", owner: this, source, patience: Infinity, giveUp });
        share.arriving(size, most);
        // Whoever else pauses this stream also resumes it.
        if (share.isWaiting) stream.pause();
      } else if (share) {
        const ended = share;
        share = undefined;
        ended.release();
      }
    };
    stream.once("close", () => holds(0));
    return holds;
  }

  #faultFor(reason: GiveUpReason): Fault {
    const limit = showLimit(this.settings, "maxBuffered");
    return reason === "stalled"
      ? new Fault("upstream_failed", `the server stopped within a message while others waited for room in ${limit}`)
      : new Fault("limit_reached", `the reply found no room, as other large replies fill their part of ${limit}`);
  }
}
