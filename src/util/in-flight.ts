/**
 * Requests in flight, by number. A Map that is filled and emptied at this rate keeps every finished request alive into
 * the heap's old generation: with a Map here, the gateway serves about a fifth fewer small calls a second.
 */
export class InFlight<T> {
  #size = 0;
  /** An item lies at its number modulo the length, which is a power of two. A number whose place is taken is skipped. */
  #places: ({ id: number; item: T } | undefined)[] = [undefined];

  /** Numbers start above `lastId`. */
  constructor(private lastId = 0) {}

  get size(): number {
    return this.#size;
  }

  /** Returns the item's number, which no other item has had. */
  add(item: T): number {
    if (this.#size * 2 > this.#places.length || this.#size === this.#places.length) this.#grow();
    while (this.#places[this.#placeOf(++this.lastId)]);
    this.#places[this.#placeOf(this.lastId)] = { id: this.lastId, item };
    this.#size++;
    return this.lastId;
  }

  get(id: number): T | undefined {
    const found = this.#places[this.#placeOf(id)];
    return found?.id === id ? found.item : undefined;
  }

  /** Removes an item, and returns it if it was there. */
  take(id: number): T | undefined {
    const item = this.get(id);
    if (item === undefined) return undefined;
    this.#places[this.#placeOf(id)] = undefined;
    this.#size--;
    return item;
  }

  /** Oldest first. */
  all(): T[] {
    const held = this.#size ? this.#places.filter((place) => place !== undefined) : [];
    return held.sort((a, b) => a.id - b.id).map(({ item }) => item);
  }

  #placeOf(id: number): number {
    return id & (this.#places.length - 1);
  }

  #grow(): void {
    const old = this.#places;
    this.#places = Array.from({ length: old.length * 2 }, () => undefined);
    for (const place of old) if (place) this.#places[this.#placeOf(place.id)] = place;
  }
}
