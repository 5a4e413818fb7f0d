import type { Json } from "../../protocol/json/json.js";

export type UpdateHandler = (update: Json) => void;

/** Who subscribes to which of an upstream's resources. The server sees one subscription for each URI. */
export class Subscribers {
  #byUri: Map<string, Set<UpdateHandler>> | undefined;
  /** Of every URI that has been subscribed to. An update is looked up under its starts of these lengths. */
  #lengths: Set<number> | undefined;

  get uris(): string[] {
    return [...(this.#byUri?.keys() ?? [])];
  }

  get any(): boolean {
    return Boolean(this.#byUri?.size);
  }

  has(uri: string): boolean {
    return this.#byUri?.has(uri) ?? false;
  }

  add(uri: string, handler: UpdateHandler): void {
    this.#byUri ??= new Map();
    (this.#lengths ??= new Set()).add(uri.length);
    this.#byUri.set(uri, (this.#byUri.get(uri) ?? new Set<UpdateHandler>()).add(handler));
  }

  /** Returns true if that was the URI's last subscriber. */
  remove(uri: string, handler: UpdateHandler): boolean {
    const handlers = this.#byUri?.get(uri);
    return Boolean(handlers?.delete(handler) && !handlers.size && this.#byUri?.delete(uri));
  }

  /** An update may name a part of the resource that was subscribed to. */
  notify(update: Json): void {
    const uri = update.get("uri")?.string ?? "";
    for (const length of this.#lengths ?? []) {
      if (length !== uri.length && (length > uri.length || !/[/?#]/.test(uri.slice(length - 1, length + 1)))) continue;
      for (const handler of this.#byUri?.get(uri.slice(0, length)) ?? []) handler(update);
    }
  }
}
