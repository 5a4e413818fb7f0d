import { setTimeout as sleep } from "node:timers/promises";
import { listChangedMethod, LISTS } from "../../protocol/capabilities.js";
import type { Bytes } from "../../protocol/json/bytes.js";
import { notification } from "../../protocol/messages.js";
import { type Headers, httpCall, isRefused } from "./http-call.js";
import { type AttachedDaemon, type Link, RETRY_MS } from "./link.js";
import type { StdioClient } from "./stdio-client.js";

/** What a legacy client needs over HTTP and not over stdio: an `Mcp-Session-Id`, and a stream for notifications. */
export class LegacySession {
  #initializing: Promise<unknown> | undefined;
  #initialized: { request: Bytes; clientId: string } | undefined;
  #stream: Promise<void> | undefined;

  constructor(
    private readonly link: Link,
    private readonly client: StdioClient,
  ) {}

  /** An `initialize` in flight, which later messages must wait for. */
  get initializing(): Promise<unknown> | undefined {
    return this.#initializing;
  }

  /** `undefined` until `initialize` has been answered. */
  get headers(): Headers | undefined {
    return this.#initialized && { "mcp-session-id": this.#initialized.clientId };
  }

  beginInitialize(answered: Promise<unknown>): void {
    this.#initializing = answered.finally(() => (this.#initializing = undefined));
  }

  initialized(request: Bytes, clientId: string): void {
    this.#initialized = { request, clientId };
  }

  /** Repeats the client's `initialize` for a daemon that has forgotten the id in `stale`. */
  async renew(endpoint: AttachedDaemon, stale: Headers): Promise<void> {
    const old = this.#initialized;
    if (!this.#initializing && old && stale["mcp-session-id"] === old.clientId)
      this.beginInitialize(this.#initializeAgain(endpoint, old.request));
    await this.#initializing;
  }

  /** Keeps the notification stream open from now on. */
  listen(): void {
    if (this.#initialized && !this.#stream) this.#stream = this.#keepStreamOpen();
  }

  async #keepStreamOpen(): Promise<void> {
    for (; ; await sleep(RETRY_MS)) {
      // A token that has ended gets no stream again. The client's next request is told why.
      const endpoint = await this.link.reach(false).catch(() => undefined);
      if (!endpoint) return;
      const headers = this.headers!;
      const result = await httpCall(endpoint, undefined, headers, this.client.write, this.client).result;
      if (isRefused(result, "unknown_session")) await this.renew(endpoint, headers);
    }
  }

  async #initializeAgain(endpoint: AttachedDaemon, request: Bytes): Promise<void> {
    const { clientId } = await httpCall(endpoint, request, {}, () => {}).result;
    if (!clientId) return;
    this.initialized(request, clientId);
    for (const list of LISTS) this.client.write(notification(listChangedMethod(list)));
  }
}
