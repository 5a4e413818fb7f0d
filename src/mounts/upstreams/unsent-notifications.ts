import type { ClientNotification } from "../../transports/rpc/request.js";
import { Fault } from "../../util/fault.js";

/** Nothing answers a notification, so no client waits before its next. These bound what is held for a slow server. */
const MAX_BYTES = 4 * 1024 * 1024;
const OVERHEAD = 4096;

/** The clients' notifications that a server has yet to take. */
export class UnsentNotifications {
  readonly #all = new Set<ClientNotification>();
  #bytes = 0;

  [Symbol.iterator](): Iterator<ClientNotification> {
    return this.#all.values();
  }

  /** Holds a notification until `send` settles. Rejects without calling it if too many wait. */
  async during(sent: ClientNotification, send: () => Promise<void>): Promise<void> {
    const size = sent.params.size + OVERHEAD;
    if (this.#bytes && this.#bytes + size > MAX_BYTES)
      throw new Fault("limit_reached", "too many notifications wait for the server");
    this.#bytes += size;
    this.#all.add(sent);
    try {
      await send();
    } finally {
      this.#all.delete(sent);
      this.#bytes -= size;
    }
  }
}
