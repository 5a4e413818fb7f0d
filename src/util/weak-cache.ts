/** Finds a value again for as long as something else holds it. */
export class WeakCache<T extends object> {
  readonly #held = new Map<string, WeakRef<T>>();
  readonly #collected = new FinalizationRegistry((id: string) => this.#held.get(id)?.deref() ?? this.#held.delete(id));

  find(id: string): T | undefined {
    return this.#held.get(id)?.deref();
  }

  get(id: string, build: () => T): T {
    let value = this.find(id);
    if (value) return value;
    value = build();
    this.#held.set(id, new WeakRef(value));
    this.#collected.register(value, id);
    return value;
  }
}
