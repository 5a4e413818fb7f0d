import { setTimeout as sleep } from "node:timers/promises";
import type { Bytes } from "../../protocol/json/bytes.js";
import { LISTS } from "../../protocol/capabilities.js";
import { notification } from "../../protocol/messages.js";
import type { Line, Link } from "./link.js";
import { type Headers, refusalOf, travel } from "./trip.js";

export const REOPEN_MS = 200;

/** What a legacy client has over HTTP and not over stdio: an `Mcp-Session-Id`, and a stream for notices. */
export class LegacyState {
  /** What later messages must wait for: an `initialize` under way. */
  greeting: Promise<unknown> | undefined;
  private initialize: Bytes | undefined;
  private clientId: string | undefined;
  private following = false;

  constructor(
    private readonly link: Link,
    private readonly write: (text: Bytes) => void,
  ) {}

  get isGreeted(): boolean {
    return this.clientId !== undefined;
  }

  get headers(): Headers {
    return this.clientId ? { "mcp-session-id": this.clientId } : {};
  }

  greeted(initialize: Bytes, clientId: string): void {
    this.initialize = initialize;
    this.clientId = clientId;
  }

  hold(greeting: Promise<unknown>): void {
    this.greeting = greeting.finally(() => (this.greeting = undefined));
  }

  /** Greets a daemon that has forgotten the id in `stale`, as the client did at first. */
  async renew(line: Line, stale: Headers): Promise<void> {
    if (!this.greeting && stale["mcp-session-id"] === this.clientId) this.hold(this.greetAgain(line));
    await this.greeting;
  }

  /** Keeps the stream for notices open from now on. */
  async follow(): Promise<void> {
    if (this.following || !this.clientId) return;
    for (this.following = true; ; await sleep(REOPEN_MS)) {
      const line = await this.link.reach(false);
      const { headers } = this;
      const ending = await travel(line, undefined, headers, this.write).ended;
      if (refusalOf(ending) === "unknown_session") await this.renew(line, headers);
    }
  }

  private async greetAgain(line: Line): Promise<void> {
    const { clientId } = await travel(line, this.initialize, {}, () => {}).ended;
    if (!clientId) return;
    this.clientId = clientId;
    for (const list of LISTS) this.write(notification(`notifications/${list}/list_changed`));
  }
}
