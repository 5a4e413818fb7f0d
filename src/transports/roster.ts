/**
 * The things in flight, by their number, oldest first. It is not a Map because a Map that is filled and emptied at this
 * rate chains its outgrown tables together, which carries every finished request into the old generation of the heap.
 */
export class Roster<T> {
  size = 0;
  private readonly items: Record<number, T> = {};
  private last = 0;

  /** Returns the item's number, which no other has had. */
  add(item: T): number {
    this.items[++this.last] = item;
    this.size++;
    return this.last;
  }

  get(id: number): T | undefined {
    return this.items[id];
  }

  /** Removes an item, and returns it if it was there. */
  take(id: number): T | undefined {
    const item = this.items[id];
    if (item === undefined) return undefined;
    delete this.items[id];
    this.size--;
    return item;
  }

  all(): T[] {
    return Object.values(this.items);
  }
}
