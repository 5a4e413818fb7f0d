import { Backoff } from "../../util/backoff.js";
import type { Clock } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import type { OnEvent } from "../network/event-order.js";
import type { ServerEvent } from "../network/event-parser.js";
import type { Remote } from "../network/remote.js";
import type { RequestSignal } from "../network/request-signal.js";
import type { Response } from "../network/response.js";

const LONGEST_RETRY_MS = 60_000;
/** A stream that lasted this long was not failing in a loop. */
const STABLE_MS = 10_000;

/** An event stream of streamable HTTP, which can be resumed where it broke off. */
export class ResumableStream {
  readonly #backoff: Backoff;
  #lastId: string | undefined;
  #serverErrors = 0;
  /** The pause that the server asked for. */
  #retry = 0;

  constructor(
    private readonly remote: Remote,
    readonly signal: RequestSignal,
    private readonly clock: Clock,
    failures = 0,
  ) {
    this.#backoff = new Backoff(clock);
    this.#setFailures(failures);
  }

  get failures(): number {
    return this.#backoff.failures;
  }

  get canReplay(): boolean {
    return this.#lastId !== undefined;
  }

  /** Gives up the missed events, if the server has answered 5xx this often since the stream was last open. */
  skipReplay(serverErrors = 0): void {
    if (this.#serverErrors >= serverErrors) this.#lastId = undefined;
  }

  /** Resolves when the stream ends or breaks. Throws only for a message that is too large. */
  async read(response: Response, onEvent: OnEvent): Promise<void> {
    const { network } = this.remote;
    const since = this.clock.now();
    this.#serverErrors = 0;
    const take = (event: ServerEvent) => {
      if (event.id) {
        this.#lastId = event.id;
        if (this.failures > 1) this.#setFailures(1);
      }
      return onEvent(event);
    };
    try {
      await network.reader.events(response, take, (ms) => (this.#retry = Math.min(ms, LONGEST_RETRY_MS)));
    } catch (error) {
      if (error instanceof Fault) throw error;
      logFailure(network.log, "an event stream broke")(error);
    }
    if (this.clock.now() - since > STABLE_MS) this.#backoff.reset();
  }

  /** Backs off, and asks for the events after the last one. Resolves to `undefined` if that is worth another try. */
  async reopen(
    session: () => Record<string, string>,
    refusesSession?: () => Promise<boolean>,
  ): Promise<Response | undefined> {
    const { remote, signal } = this;
    this.#backoff.failed();
    await signal.sleep(Math.max(this.#retry, this.#backoff.delay()), this.clock);
    const replay = this.#lastId && { "last-event-id": this.#lastId };
    const headers = { ...session(), accept: "text/event-stream", ...replay };
    const response = await remote
      .request({ method: "GET", headers, signal, refusesSession })
      .catch((error: unknown) => {
        if (!signal.active || Fault.from(error).code === "needs_login") throw error;
        return logFailure(remote.network.log, "retrying an event stream")(error);
      });
    const status = response?.statusCode ?? 0;
    // A server answers 409 until it notices that the last stream broke.
    if ((status < 500 || status === 501) && status !== 409 && status !== 429) return response;
    remote.network.log.debug({ status }, "retrying an event stream");
    if (status >= 500) this.#serverErrors++;
    if (response) remote.network.reader.discard(response);
    return undefined;
  }

  #setFailures(count: number): void {
    this.#backoff.reset();
    while (this.failures < count) this.#backoff.failed();
  }
}
