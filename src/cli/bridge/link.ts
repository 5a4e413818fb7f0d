import { Agent, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";
import { ATTACHED_HEADER, PID_HEADER } from "../../protocol/daemon-headers.js";
import { type Daemon, DaemonError } from "../daemon/client.js";
// Not loaded on demand, since an upgrade may have replaced or removed the file by then.
import { launchUnlessAlive } from "../daemon/ensure.js";

/** The `/mcp` of a daemon that holds this session. */
export interface AttachedDaemon extends Daemon {
  requestOptions: object;
}

/** How a bridge finds a daemon, and has it hold the session. */
export interface Holder {
  /** A restricted token that is refused once is refused for good. */
  readonly isRestricted: boolean;
  locate(): Promise<Daemon>;
  /** Resolves once the response begins, which lasts as long as the session. `path` is that of the session's `/mcp`. */
  hold(daemon: Daemon, path: string): Promise<IncomingMessage>;
}

type LinkState =
  | { is: "detached"; since: number }
  | { is: "attaching"; endpoint: Promise<AttachedDaemon> }
  | { is: "attached"; endpoint: AttachedDaemon }
  | { is: "refused"; error: DaemonError };

export const RETRY_MS = 200;
/** How long a daemon that went away has to come back, with its own flags, before a request starts one. */
const GRACE_MS = 3000;
const REQUEST_WAIT_MS = 30_000;

/**
 * Holds a session open on whichever daemon serves the home. The request that holds it ends when that daemon does, so no
 * message reaches a successor that has not been sent the environment.
 */
export class Link {
  #state: LinkState = { is: "detached", since: -Infinity };

  constructor(
    private readonly holder: Holder,
    private readonly path: Promise<string>,
  ) {}

  get endpoint(): AttachedDaemon | undefined {
    return this.#state.is === "attached" ? this.#state.endpoint : undefined;
  }

  /** Waits for a daemon. An `urgent` request starts one, and may give up. A stream retries after any error but a dead token. */
  async reach(urgent: boolean): Promise<AttachedDaemon> {
    for (const deadline = performance.now() + REQUEST_WAIT_MS; ; await sleep(RETRY_MS)) {
      if (this.#state.is === "refused") throw this.#state.error;
      const graceIsOver = this.#state.is === "detached" && performance.now() - this.#state.since > GRACE_MS;
      if (urgent && graceIsOver) await launchUnlessAlive();
      try {
        return await ("endpoint" in this.#state ? this.#state.endpoint : this.#attach());
      } catch (error) {
        const temporary = error instanceof DaemonError && (error.code === "no_daemon" || error.code === "unavailable");
        if (urgent && (!temporary || performance.now() > deadline)) throw error;
      }
    }
  }

  /** Stops using a daemon that is gone or shutting down. */
  drop(endpoint: AttachedDaemon): void {
    if (this.endpoint === endpoint) this.#state = { is: "detached", since: performance.now() };
  }

  #attach(): Promise<AttachedDaemon> {
    const detached = this.#state;
    const endpoint = this.#open();
    this.#state = { is: "attaching", endpoint };
    // `reach` handles the error.
    endpoint.catch((error: unknown) => {
      const isFinal = this.holder.isRestricted && error instanceof DaemonError && error.code === "unauthorized";
      this.#state = isFinal ? { is: "refused", error } : detached;
    });
    return endpoint;
  }

  async #open(): Promise<AttachedDaemon> {
    const daemon = await this.holder.locate();
    // Before the request that holds the session, which would keep a bridge alive that has no path.
    const path = await this.path;
    const url = new URL(path, daemon.url);
    const held = await this.holder.hold(daemon, path);
    // Idle sockets are closed here first: a call written to one that the daemon is closing could not be sent again.
    const agent = url.protocol === "http:" ? new Agent({ keepAlive: true, timeout: 30_000 }) : undefined;
    const id = (held.headers[ATTACHED_HEADER] ?? held.headers[PID_HEADER])?.toString();
    const headers = { ...daemon.headers, ...(id && { [ATTACHED_HEADER]: id }) };
    const endpoint = { ...daemon, headers, requestOptions: { ...urlToHttpOptions(url), agent } };
    const drop = () => this.drop(endpoint);
    held.on("error", drop).on("close", drop).resume();
    this.#state = { is: "attached", endpoint };
    return endpoint;
  }
}
