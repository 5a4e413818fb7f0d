import type { Logger } from "pino";
import type { Clock } from "./clock.js";

/** Work that yields wherever it may be paused. Anything may have changed when it goes on. */
export type Steps<T = void> = Generator<undefined, T, undefined>;

/** How much of one turn of the event loop all long jobs get together. A small call needs two or three turns. */
const TURN_MS = 2;

/** Shares the time of each turn of the event loop among the jobs that wait. */
class Turns {
  /** Each takes one step, and returns true if that was its last. */
  readonly #jobs: (() => boolean)[] = [];
  /** Set while the next turn is scheduled. */
  #endsAt: number | undefined;

  constructor(private readonly clock: Clock) {}

  get hasTime(): boolean {
    const endsAt = this.#begin();
    return this.clock.now() < endsAt;
  }

  add<T>(steps: Steps<T>): Promise<T> {
    this.#begin();
    return new Promise((resolve, reject) => {
      this.#jobs.push(() => {
        try {
          const step = steps.next();
          if (step.done) resolve(step.value);
          return step.done === true;
        } catch (error) {
          reject(error);
          return true;
        }
      });
    });
  }

  #begin(): number {
    if (this.#endsAt === undefined) setImmediate(() => this.#next());
    return (this.#endsAt ??= this.clock.now() + TURN_MS);
  }

  #next(): void {
    this.#endsAt = undefined;
    if (this.#jobs.length) this.#begin();
    for (let job = this.#jobs.shift(); job; job = this.hasTime ? this.#jobs.shift() : undefined)
      if (!job()) this.#jobs.push(job);
  }
}

const byClock = new WeakMap<Clock, Turns>();

const turnsOf = (clock: Clock) => byClock.get(clock) ?? byClock.set(clock, new Turns(clock)).get(clock)!;

/** Whether long work may go on in this turn of the event loop. */
export const hasTime = (clock: Clock): boolean => turnsOf(clock).hasTime;

/** Runs the steps without a pause. */
export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/**
 * Starts the steps now, and lets other work in between them once this turn's time is used up. Returns a promise only if
 * it had to pause, so work that never yields is done when this returns.
 */
export function inTurns<T>(steps: Steps<T>, clock: Clock): T | Promise<T> {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
    if (!turnsOf(clock).hasTime) return turnsOf(clock).add(steps);
  }
}

/** Runs `work` in a later turn that has time for it. */
export const inNextTurn = (work: () => void, clock: Clock): Promise<void> =>
  turnsOf(clock).add(eachInSteps([work], Infinity, (each) => each()));

/** Calls `action` for each item, and yields after every `perStep` of them. */
export function* eachInSteps<T>(items: Iterable<T>, perStep: number, action: (item: T) => void): Steps {
  let count = 0;
  for (const item of items) {
    action(item);
    if (++count % perStep === 0) yield;
  }
}

/** Items that each need the same short piece of work. It is done in their order, with other work in between. */
export class Backlog<T> {
  readonly #items = new Set<T>();
  #done: Promise<void> | undefined;

  /** An error of `work` is logged, and costs that item alone. */
  constructor(
    private readonly work: (item: T) => void,
    private readonly runtime: { clock: Clock; log: Logger },
  ) {}

  /** Resolves when no item is left. `undefined` if none is. */
  get whenEmpty(): Promise<void> | undefined {
    return this.#items.size ? this.#done : undefined;
  }

  /** An item that waits already keeps its place. Its work is not done before this returns. */
  add(item: T): void {
    this.#items.add(item);
    this.#done ??= turnsOf(this.runtime.clock).add(this.#steps());
  }

  /** Returns true if the item was waiting. */
  delete(item: T): boolean {
    return this.#items.delete(item);
  }

  /** Does as much of the work as this turn has time for. */
  start(): void {
    const turns = turnsOf(this.runtime.clock);
    for (const item of this.#items) {
      if (!turns.hasTime) return;
      this.#take(item);
    }
  }

  *#steps(): Steps {
    for (const item of this.#items) {
      this.#take(item);
      yield;
    }
    this.#done = undefined;
  }

  #take(item: T): void {
    this.#items.delete(item);
    try {
      this.work(item);
    } catch (error) {
      this.runtime.log.error({ err: error }, "work that was put off failed unexpectedly");
    }
  }
}
