import { toBuffer } from "../../protocol/json/bytes.js";
import type { Rope } from "../../protocol/json/rope.js";
import type { CancelTimer, Clock } from "../../util/clock.js";
import { logFailure } from "../../util/log.js";
import type { ServerEvent } from "../network/event-parser.js";
import { MissingScope, type Remote } from "../network/remote.js";
import { RequestSignal } from "../network/request-signal.js";
import { UNATTENDED_MS } from "../network/response.js";
import type { OutgoingMessage, Receiver } from "../transport.js";

/** Whether no time-out of the receiver's ends the wait for a message. The handshake times its own notification. */
export const isUnattended = ({ id, method }: OutgoingMessage): boolean =>
  id === undefined && method !== "notifications/initialized";

/** What both HTTP transports do with a message: track it while it is under way, and report its failure. */
export abstract class HttpTransport {
  /** The requests under way, by id. It is no Map, for the reason that `InFlight` gives. */
  protected readonly signals: Record<number, RequestSignal> = {};
  #cancelSweep: CancelTimer | undefined;

  constructor(
    protected readonly remote: Remote,
    protected readonly receiver: Receiver,
  ) {}

  protected get clock(): Clock {
    return this.remote.clock;
  }

  get readingMs(): number {
    return this.remote.network.reader.intake.readingMs;
  }

  get isThrottled(): boolean {
    return this.remote.pauseMs > 0;
  }

  protected abstract post(message: OutgoingMessage, signal: RequestSignal): Promise<void>;

  async send(message: OutgoingMessage): Promise<void> {
    const { id, cancels } = message;
    const signal = new RequestSignal();
    if (id !== undefined) {
      this.signals[id] = signal;
      this.#cancelSweep ??= this.clock.after(UNATTENDED_MS, this.#sweep);
    }
    // The cancelled request may be waiting to be sent again.
    if (cancels !== undefined) this.signals[cancels]?.cancel();
    try {
      await this.post(message, signal);
    } catch (error) {
      // A server that does not take a cancellation is told by a hang-up.
      if (cancels !== undefined && signal.aborted) this.signals[cancels]?.abort();
      // A cancelled request stays in flight after its hang-up, since the server may still send messages about it.
      this.report(signal.aborted ? undefined : id, error);
    } finally {
      if (id !== undefined) delete this.signals[id];
    }
  }

  protected report(id: number | undefined, error: unknown): void {
    const { network, credentials } = this.remote;
    const fault = network.explain(error);
    const bearer = credentials?.bearer;
    if (fault.code === "needs_login" && !(fault instanceof MissingScope))
      this.receiver.needsLogin(id, fault, () => credentials?.bearer !== bearer);
    else if (id !== undefined) this.receiver.undelivered(id, fault);
    else logFailure(network.log, "an HTTP request failed")(fault);
  }

  /** Passes on a message. Returns a promise if it is a long one that has yet to be scanned. */
  protected deliver(message: Buffer | Rope, viaRequest?: number): void | Promise<void> {
    const { remote, receiver } = this;
    return remote.network.reader.deliver(remote.hideTokens(message), (read) => void receiver.receive(read, viaRequest));
  }

  /** The same for the message that an event holds, if it holds one. */
  protected receive({ event = "message", data }: ServerEvent, viaRequest?: number): void | Promise<void> {
    if (event !== "message" || !data.length) return undefined;
    return this.deliver(typeof data === "string" ? toBuffer(data) : data, viaRequest);
  }

  protected abortAll(): void {
    for (const signal of Object.values(this.signals)) signal.abort();
    this.#cancelSweep?.();
  }

  /** Aborts the requests that are still open although they were given up, or answered on another stream. */
  readonly #sweep = (): void => {
    const open = Object.entries(this.signals);
    for (const [id, signal] of open) if (!this.receiver.awaits(Number(id))) signal.abort();
    this.#cancelSweep = open.length ? this.clock.after(UNATTENDED_MS, this.#sweep) : undefined;
  };
}
