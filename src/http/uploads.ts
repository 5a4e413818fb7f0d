/** The most that one upload remembers. */
const MOST_ACTIONS = 1024;

/** The request bodies that are still being read. A short message on another connection of their client can overtake them. */
export class Uploads {
  readonly #byClient = new Map<string, Set<(() => void)[]>>();

  /** Returns the function to call once the body has been handled or given up. Only its first call counts. */
  begin(client: string): () => void {
    const uploads = this.#byClient.get(client) ?? new Set();
    const actions: (() => void)[] = [];
    this.#byClient.set(client, uploads.add(actions));
    return () => {
      if (!uploads.delete(actions)) return;
      if (!uploads.size) this.#byClient.delete(client);
      for (const action of actions.splice(0)) action();
    };
  }

  /** Calls `action` after each of the client's bodies that are being read now. */
  afterEach(client: string, action: () => void): void {
    for (const actions of this.#byClient.get(client) ?? []) if (actions.length < MOST_ACTIONS) actions.push(action);
  }
}
