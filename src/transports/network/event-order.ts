import type { MemoryBudget } from "../../util/memory-budget.js";
import type { ServerEvent } from "./event-parser.js";

/** Takes an event. If it returns a promise, the stream's later events wait for that. */
export type OnEvent = (event: ServerEvent) => void | Promise<void>;

/** Keeps one stream's events in order while one of them takes more than a turn. Those that wait count in the budget. */
export class EventOrder {
  #last: Promise<void> | undefined;

  constructor(
    private readonly onEvent: OnEvent,
    private readonly budget: MemoryBudget,
  ) {}

  /** Resolves when every event so far has been taken, and rejects if taking one failed. */
  get done(): Promise<void> | undefined {
    return this.#last;
  }

  add(event: ServerEvent): void {
    const taken = this.#last ? this.#takeAfter(this.#last, event) : this.onEvent(event);
    if (!(taken instanceof Promise)) return;
    this.#last = taken;
    const forget = () => {
      if (this.#last === taken) this.#last = undefined;
    };
    // A failure stays in `done`.
    taken.then(forget, () => {});
  }

  #takeAfter(earlier: Promise<void>, event: ServerEvent): Promise<void> {
    const share = this.budget.keep("reply", event.data.length);
    return earlier.finally(() => share.release()).then(() => this.onEvent(event));
  }
}
