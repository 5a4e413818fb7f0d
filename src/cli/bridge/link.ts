import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";
import { begin, type Common, type Daemon, daemonUrl, locate, Refusal } from "../daemon/client.js";

/** What `POST /api/attach` takes. */
export interface Attachment {
  sessionId: string;
  workspace: string | undefined;
  env: NodeJS.ProcessEnv;
  keep: boolean;
}

/** One daemon that has this session's environment. */
export interface Line extends Daemon {
  target: object;
  /** Lets go of a daemon that is gone or going. */
  drop(): void;
}

const RETRY_MS = 200;
/** How long a daemon that went away has to come back, with its own flags, before a request starts one. */
const GRACE_MS = 3000;
/** How long a request waits for a daemon. */
const PATIENCE_MS = 30_000;

/**
 * Holds a session open on whichever daemon serves the home. The request that holds it ends when that daemon does, so no
 * message reaches a successor that has not been sent the environment.
 */
export class Link {
  line: Line | undefined;
  private attaching: Promise<Line> | undefined;
  private lostAt = -Infinity;

  constructor(
    readonly common: Common,
    readonly attachment: Attachment,
    private readonly path: string,
  ) {}

  /** Waits for a daemon. For a client's request it starts one or gives up; for a stream it waits for as long as it takes. */
  async reach(urgent: boolean): Promise<Line> {
    const deadline = Date.now() + PATIENCE_MS;
    for (; !this.line; await sleep(RETRY_MS)) {
      if (urgent && Date.now() - this.lostAt > GRACE_MS && !daemonUrl(this.common))
        await (await import("../daemon/launch.js")).launch(this.common);
      try {
        return this.line ?? (await (this.attaching ??= this.attach().finally(() => (this.attaching = undefined))));
      } catch (error) {
        const passing = error instanceof Refusal && (error.code === "no_daemon" || error.code === "unavailable");
        if (urgent && (!passing || Date.now() > deadline)) throw error;
      }
    }
    return this.line;
  }

  private async attach(): Promise<Line> {
    const daemon = await locate(this.common);
    const held = await begin(daemon, "POST", "/api/attach", this.attachment);
    const url = new URL(this.path, daemon.url);
    // Idle sockets are closed here first: a call written to one that the daemon is closing could not be sent again.
    const agent = url.protocol === "http:" ? new Agent({ keepAlive: true, timeout: 30_000 }) : undefined;
    const drop = () => {
      if (this.line !== line) return;
      this.line = undefined;
      this.lostAt = Date.now();
    };
    const line: Line = { ...daemon, target: { ...urlToHttpOptions(url), agent }, drop };
    held.on("error", drop).on("close", drop).resume();
    return (this.line = line);
  }
}
