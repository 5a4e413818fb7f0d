import { setTimeout as sleep } from "node:timers/promises";
import type { Bytes } from "../protocol/bytes.js";
import { Fault } from "../protocol/fault.js";
import { headerOf, isEventStream, type Remote, type Response, Stop } from "./remote.js";
import type { Receiver, Transport } from "./transport.js";
import { backoff, within } from "./within.js";

const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const MAX_RESUMES = 8;

/** Where an event stream stands, so that it can be taken up again. */
interface Position {
  lastId?: string;
  retry?: number;
  failures: number;
}

/** Streamable HTTP, of either era. */
export class HttpTransport implements Transport {
  readonly kind = "streamable-http";
  version?: string;
  session?: string;
  private renewing?: Promise<void>;
  private listening?: Stop;
  /** The requests whose replies are awaited. Not a Map, for the reason that Roster gives. */
  private readonly open: Record<number, Stop> = {};

  constructor(
    private readonly remote: Remote,
    private readonly receiver: Receiver,
  ) {}

  async send(text: Bytes, id?: number, headers?: Record<string, string>): Promise<void> {
    const abort = new Stop();
    if (id !== undefined) this.open[id] = abort;
    try {
      await this.post(text, id, { ...POST_HEADERS, ...headers }, abort);
    } catch (error) {
      if (id !== undefined) this.receiver.undelivered(id, this.remote.explain(error));
    } finally {
      if (id !== undefined) delete this.open[id];
    }
  }

  abort(id: number): void {
    this.open[id]?.abort();
  }

  /** Keeps the GET stream open, if the server has one. Resolves once it first answers. */
  async listen(): Promise<void> {
    this.listening?.abort();
    const signal = (this.listening = new Stop());
    await within(new Promise<void>((opened) => void this.follow(signal, opened).catch(() => {})), 1000);
  }

  async close(): Promise<void> {
    this.listening?.abort();
    for (const abort of Object.values(this.open)) abort.abort();
    if (this.session)
      await within(this.remote.request({ method: "DELETE", headers: this.headers() }), 1000).catch(() => {});
    await this.remote.close();
  }

  private headers(others?: Record<string, string>): Record<string, string> {
    const headers = { ...others };
    if (this.version) headers["mcp-protocol-version"] = this.version;
    if (this.session) headers["mcp-session-id"] = this.session;
    return headers;
  }

  private async post(
    text: Bytes,
    id: number | undefined,
    headers: Record<string, string>,
    signal: Stop,
    again = false,
  ): Promise<void> {
    const opening = id !== undefined && text.startsWith(`{"jsonrpc":"2.0","id":${id},"method":"initialize"`);
    if (id !== undefined && !opening && this.renewing) await this.renewing;
    const session = opening ? undefined : this.session;
    const response = await this.remote.request({
      method: "POST",
      headers: opening ? headers : this.headers(headers),
      body: text,
      signal,
    });
    if (opening && response.statusCode === 200) this.session = headerOf(response, "mcp-session-id") || undefined;
    if (id === undefined) return response.body.dump();
    if (isEventStream(response)) return this.stream(response, id, signal);
    const body = await this.remote.read(response);
    if (session && !again && forgotSession(response, body)) {
      await this.renew(session);
      return this.post(text, id, headers, signal, true);
    }
    // An upstream's refusal of the gateway's credentials is no answer to the agent's request.
    if (![401, 403].includes(response.statusCode) && /json/i.test(headerOf(response, "content-type")))
      this.receiver.receive(body, id);
    if (this.receiver.awaits(id))
      this.receiver.undelivered(id, this.remote.refusal(response, body), response.statusCode);
  }

  /** However many requests find a session gone, one new one is made. */
  private async renew(lost: string): Promise<void> {
    if (this.session === lost) this.renewing ??= this.receiver.renew().finally(() => (this.renewing = undefined));
    await this.renewing;
  }

  /** Reads a request's stream. One that ends early is resumed if it can be; the request is never sent again. */
  private async stream(first: Response, id: number, signal: Stop): Promise<void> {
    const position: Position = { failures: 0 };
    let response: Response | undefined = first;
    while (response) {
      await this.read(response, position, id);
      response = undefined;
      while (!response && this.receiver.awaits(id)) {
        if (!position.lastId || position.failures >= MAX_RESUMES) {
          throw new Fault("upstream_failed", "the server's stream ended before the reply; the call may have run");
        }
        response = await this.reopen(position, signal);
        if (response && !isEventStream(response)) throw this.remote.refusal(response, await this.remote.read(response));
      }
    }
  }

  private async follow(signal: Stop, opened: () => void): Promise<void> {
    const position: Position = { failures: 0 };
    for (let everOpen = false; ;) {
      const { session } = this;
      const response = await this.reopen(position, signal);
      opened();
      if (!response) continue;
      if (isEventStream(response)) {
        everOpen = true;
        const since = Date.now();
        await this.read(response, position);
        if (Date.now() - since > 10_000) position.failures = 0;
        continue;
      }
      const body = await this.remote.read(response);
      // A server with no such stream may refuse it with any status.
      if (!everOpen) return;
      if (session && forgotSession(response, body)) await this.renew(session).catch(() => {});
      position.lastId = undefined;
    }
  }

  /** After a pause, a GET from the position; `undefined` if it is worth another try. */
  private async reopen(position: Position, signal: Stop): Promise<Response | undefined> {
    await sleep(Math.max(position.retry ?? 0, backoff(++position.failures)), undefined, { ref: false });
    if (signal.aborted) throw new Fault("cancelled", "the stream is no longer wanted");
    const headers = this.headers({
      accept: "text/event-stream",
      ...(position.lastId && { "last-event-id": position.lastId }),
    });
    const response = await this.remote.request({ method: "GET", headers, signal }).catch(() => undefined);
    if (!response || (response.statusCode < 500 && response.statusCode !== 409) || response.statusCode === 501)
      return response;
    await response.body.dump();
    return undefined;
  }

  private async read(response: Response, position: Position, carrier?: number): Promise<void> {
    try {
      await this.remote.events(
        response,
        ({ id, event = "message", data }) => {
          if (id) Object.assign(position, { lastId: id, failures: Math.min(position.failures, 1) });
          if (event !== "message" || !data) return;
          this.receiver.receive(Buffer.from(data, "latin1"), carrier);
          // A server should end the stream after the reply; one that does not must not hold the socket.
          if (carrier !== undefined && !this.receiver.awaits(carrier))
            setTimeout(() => this.abort(carrier), 1000).unref();
        },
        (ms) => (position.retry = Math.min(ms, 60_000)),
      );
    } catch (error) {
      if (error instanceof Fault && carrier !== undefined) throw error;
    }
  }
}

/** The specification says 404; servers built from the SDK's examples say 400. */
const forgotSession = ({ statusCode }: Response, body: Buffer) =>
  statusCode === 404 || (statusCode === 400 && /session/i.test(body.toString()));
