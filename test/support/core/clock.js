/** A clock that moves only when a test says so. */
export class ManualClock {
  #now = 0;
  #timers = new Set();

  /** While this is set, time passes at each look at the clock, so work in turns takes one step in each turn. */
  isBusy = false;

  now() {
    return this.isBusy ? (this.#now += 5) : this.#now;
  }

  /** Runs `action` in a turn that has no time left, so that what may be put off is put off. */
  busy(action) {
    this.isBusy = true;
    try {
      return action();
    } finally {
      this.isBusy = false;
    }
  }

  after(ms, fire) {
    const timer = { at: this.#now + Math.max(ms, 0), fire };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Fires the timers that fall due, in order, and lets what each one starts run before the next. */
  async advance(ms = 0) {
    const end = this.#now + ms;
    for (;;) {
      // The second turn is for what promises have put off with `setImmediate` during the first.
      await new Promise(setImmediate);
      await new Promise(setImmediate);
      const [next] = [...this.#timers].filter(({ at }) => at <= end).toSorted((a, b) => a.at - b.at);
      this.#now = Math.max(this.#now, next?.at ?? end);
      if (!next) return;
      this.#timers.delete(next);
      next.fire();
    }
  }
}
