import { timerDelay } from "./units.js";

/**
 * The things in flight, by their number, oldest first. It is not a Map because a Map that is filled and emptied at this
 * rate chains its outgrown tables together, which carries every finished request into the old generation of the heap.
 */
export class InFlight<T> {
  size = 0;
  /** An item lies at its number modulo the length, which is a power of two; numbers whose place is taken are skipped. */
  private places: ({ id: number; item: T } | undefined)[] = [undefined];
  /** The number given last. */
  last = 0;

  /** Returns the item's number, which no other has had. */
  add(item: T): number {
    if (this.size * 2 > this.places.length || this.size === this.places.length) this.grow();
    while (this.places[this.placeOf(++this.last)]);
    this.places[this.placeOf(this.last)] = { id: this.last, item };
    this.size++;
    return this.last;
  }

  get(id: number): T | undefined {
    const found = this.places[this.placeOf(id)];
    return found?.id === id ? found.item : undefined;
  }

  /** Removes an item, and returns it if it was there. */
  take(id: number): T | undefined {
    const item = this.get(id);
    if (item === undefined) return undefined;
    this.places[this.placeOf(id)] = undefined;
    this.size--;
    return item;
  }

  all(): T[] {
    const held = this.size ? this.places.filter((place) => place !== undefined) : [];
    return held.sort((a, b) => a.id - b.id).map(({ item }) => item);
  }

  private placeOf(id: number): number {
    return id & (this.places.length - 1);
  }

  private grow(): void {
    const old = this.places;
    this.places = Array.from({ length: old.length * 2 }, () => undefined);
    for (const place of old) if (place) this.places[this.placeOf(place.id)] = place;
  }
}

export interface Timed {
  /** When it expires, on the clock of `performance.now()`. */
  due: number;
  /** Must take it from its roster, or put `due` off. */
  expire(): void;
}

/** A roster whose items expire. One timer serves them all, as a timer each is a notable part of a small call's cost. */
export class TimedRoster<T extends Timed> extends InFlight<T> {
  private timer: NodeJS.Timeout | undefined;
  private next = Infinity;

  /** Sets an item to expire this long from now. */
  schedule(item: T, ms: number): void {
    item.due = performance.now() + ms;
    if (item.due < this.next) this.wakeAt(item.due);
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private wakeAt(time: number): void {
    this.stop();
    this.next = time;
    if (time === Infinity) return;
    this.timer = setTimeout(() => this.wake(), timerDelay(Math.max(time - performance.now(), 10))).unref();
  }

  private wake(): void {
    const now = performance.now();
    for (const item of this.all()) if (item.due <= now) item.expire();
    this.wakeAt(this.all().reduce((first, { due }) => Math.min(first, due), Infinity));
  }
}
