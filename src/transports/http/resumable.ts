import { backoff } from "../../util/backoff.js";
import { Fault } from "../../util/fault.js";
import { readEvents } from "../network/body.js";
import type { Response } from "../network/network.js";
import type { Remote } from "./remote.js";
import type { Stop } from "./stop.js";

const LONGEST_RETRY_MS = 60_000;
/** A stream that lasted this long was not failing in a loop. */
const STABLE_MS = 10_000;

/** An event stream of streamable HTTP, which can be taken up again where it broke off. */
export class Resumable {
  lastId: string | undefined;
  /** How often the server has answered 5xx since the stream was last open. */
  serverErrors = 0;
  /** The pause that the server asked for. */
  private retry = 0;

  constructor(
    private readonly remote: Remote,
    private readonly signal: Stop,
    public failures = 0,
  ) {}

  /** Resolves when the stream ends or breaks. Throws only for a message that is too large. */
  async read(response: Response, onMessage: (bytes: Buffer) => void): Promise<void> {
    const since = Date.now();
    this.serverErrors = 0;
    try {
      await readEvents(
        response,
        this.remote.services,
        ({ id, event = "message", data }) => {
          if (id) {
            this.lastId = id;
            this.failures = Math.min(this.failures, 1);
          }
          if (event === "message" && data) onMessage(this.remote.discreet(Buffer.from(data, "latin1")));
        },
        (ms) => (this.retry = Math.min(ms, LONGEST_RETRY_MS)),
      );
    } catch (error) {
      if (error instanceof Fault) throw error;
    }
    if (Date.now() - since > STABLE_MS) this.failures = 0;
  }

  /** After a pause, a GET from where it stands; `undefined` if that is worth another try. */
  async reopen(session: () => Record<string, string>): Promise<Response | undefined> {
    const { remote, signal, lastId } = this;
    await signal.pause(Math.max(this.retry, backoff(++this.failures)));
    const headers = { ...session(), accept: "text/event-stream", ...(lastId && { "last-event-id": lastId }) };
    const response = await remote.request({ method: "GET", headers, signal }).catch((error: unknown) => {
      if (signal.withdrawn || Fault.from(error).code === "needs_login") throw error;
      return undefined;
    });
    const status = response?.statusCode ?? 0;
    // 409: the server has not yet noticed that the last stream broke.
    if ((status < 500 || status === 501) && status !== 409 && status !== 429) return response;
    if (status >= 500) this.serverErrors++;
    void response?.body.dump();
    return undefined;
  }
}
