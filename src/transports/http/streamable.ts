import type { Bytes } from "../../protocol/json/bytes.js";
import { withTimeout } from "../../util/async.js";
import { Fault } from "../../util/fault.js";
import { isEventStream } from "../network/body.js";
import { headerOf, type Response } from "../network/network.js";
import type { OutgoingMessage, Receiver, Transport } from "../transport.js";
import type { Remote } from "./remote.js";
import { Resumable } from "./resumable.js";
import { Stop, Stops } from "./stop.js";

const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const MAX_RESUMES = 8;
/** After this many server errors in a row, the stream of notices does without a replay. */
const MAX_REPLAYS = 2;
const LOST_SESSION =
  /session[ _-]?id|(?:invalid|unknown|no valid) session|session (?:not found|expired)|not initialized/i;

/** Streamable HTTP, of either era. */
export class HttpTransport implements Transport {
  readonly kind = "streamable-http";
  version?: string;
  session?: string;
  private renewing?: Promise<void>;
  private listening?: { signal: Stop; stream: Resumable };
  private readonly stops = new Stops();
  private closing?: Promise<void>;

  constructor(
    private readonly remote: Remote,
    private readonly receiver: Receiver,
  ) {}

  async send({ text, id, headers }: OutgoingMessage): Promise<void> {
    try {
      await this.post(text, id, { ...POST_HEADERS, ...headers }, this.stops.begin(text, id));
    } catch (error) {
      this.remote.report(this.receiver, id, error);
    } finally {
      this.stops.end(id);
    }
  }

  abort(id: number): void {
    this.stops.abort(id);
  }

  /** Keeps the GET stream open, if the server has one. Resolves once it first answers. */
  async listen(): Promise<void> {
    if (this.closing) return;
    this.listening?.signal.abort();
    const signal = new Stop();
    // A server that forgets every session at once must not be greeted in a tight loop.
    const stream = new Resumable(this.remote, signal, Math.max((this.listening?.stream.failures ?? 0) - 1, 0));
    this.listening = { signal, stream };
    await withTimeout(new Promise<void>((opened) => void this.follow(stream, opened).finally(opened)), 1000);
  }

  close(): Promise<void> {
    return (this.closing ??= this.end());
  }

  private async end(): Promise<void> {
    this.listening?.signal.abort();
    this.stops.abortAll();
    if (this.session) {
      const farewell = this.remote.request({ method: "DELETE", headers: this.headers(), signal: new Stop() });
      await withTimeout(
        farewell.then(({ body }) => body.dump()),
        1000,
      ).catch(() => {});
    }
    await this.remote.close();
  }

  private readonly headers = (others?: Record<string, string>): Record<string, string> => {
    const headers = { ...others };
    if (this.version) headers["mcp-protocol-version"] = this.version;
    if (this.session) headers["mcp-session-id"] = this.session;
    return headers;
  };

  private async post(
    text: Bytes,
    id: number | undefined,
    headers: Record<string, string>,
    signal: Stop,
    again = false,
  ): Promise<void> {
    const { remote, receiver } = this;
    const opening = id !== undefined && text.startsWith(`{"jsonrpc":"2.0","id":${id},"method":"initialize"`);
    if (id !== undefined && !opening && this.renewing) await this.renewing;
    const session = opening ? undefined : this.session;
    const all = opening ? headers : this.headers(headers);
    const response = await remote.request({ method: "POST", headers: all, body: text, signal });
    const status = response.statusCode;
    if (opening && status === 200) this.session = headerOf(response, "mcp-session-id") || undefined;
    if (id === undefined) return response.body.dump();
    if (isEventStream(response)) return this.stream(response, id, signal);
    const body = await remote.read(response);
    if (session && !again && forgotSession(response, body) && !answers(response, body, id)) {
      await this.renew(session);
      return this.post(text, id, headers, signal, true);
    }
    // An upstream's refusal of the gateway's credentials is no answer to the agent's request.
    if (status !== 401 && status !== 403 && /json/i.test(headerOf(response, "content-type")))
      receiver.receive(remote.discreet(body), id);
    if (receiver.awaits(id))
      receiver.undelivered(
        id,
        new Fault("upstream_failed", remote.refusal(response, body).message, { httpStatus: status }),
      );
  }

  /** However many requests find a session gone, one new one is made. Failing that, the server is probed anew. */
  private async renew(lost: string): Promise<void> {
    if (this.session === lost) {
      this.renewing ??= this.receiver
        .renewSession()
        .catch((error: unknown) => this.receiver.lost(Fault.from(error)))
        .finally(() => (this.renewing = undefined));
    }
    await this.renewing;
  }

  /** Reads a request's stream. One that ends early is resumed if it can be; the request is never sent again. */
  private async stream(first: Response, id: number, signal: Stop): Promise<void> {
    const { remote, receiver } = this;
    const stream = new Resumable(remote, signal);
    const broken = (why = "") =>
      new Fault("upstream_failed", `the server's stream ended before the reply${why}; the call may have run`);
    let linger: NodeJS.Timeout | undefined;
    const take = (bytes: Buffer) => {
      receiver.receive(bytes, id);
      // A server should end the stream after the reply; one that does not must not hold the socket.
      if (!receiver.awaits(id)) linger ??= setTimeout(() => signal.abort(), 1000).unref();
    };
    await stream.read(first, take);
    while (receiver.awaits(id)) {
      if (!stream.lastId || stream.failures >= MAX_RESUMES) throw broken();
      const response = await stream.reopen(this.headers);
      if (!response) continue;
      if (!isEventStream(response)) throw broken(` (${remote.refusal(response, await remote.read(response)).message})`);
      await stream.read(response, take);
    }
    clearTimeout(linger);
  }

  /** Ends when it is stopped, when a login is wanted, or if the server has no such stream. */
  private async follow(stream: Resumable, opened: () => void): Promise<void> {
    const { remote, receiver } = this;
    let everOpen = false;
    try {
      for (let gap = false; ; gap = true) {
        if (stream.serverErrors >= MAX_REPLAYS) stream.lastId = undefined;
        const { session } = this;
        const response = await stream.reopen(this.headers);
        opened();
        if (!response) continue;
        if (isEventStream(response)) {
          everOpen = true;
          if (gap && !stream.lastId) receiver.missedNotifications();
          await stream.read(response, (bytes) => receiver.receive(bytes)).catch(() => (stream.lastId = undefined));
          continue;
        }
        const body = await remote.read(response).catch(() => Buffer.alloc(0));
        // A server with no such stream may refuse it with any status.
        if (!everOpen) return;
        if (session && forgotSession(response, body)) await this.renew(session);
        stream.lastId = undefined;
      }
    } catch (error) {
      if (everOpen) remote.report(receiver, undefined, error);
    }
  }
}

/** A refusal under the request's own id may come from its handler, which has then run, unless a 404 names the session. */
function answers({ statusCode }: Response, body: Buffer, id: number): boolean {
  const text = body.toString();
  return new RegExp(`"id"\\s*:\\s*"?${id}\\b`).test(text) && !(statusCode === 404 && LOST_SESSION.test(text));
}

/** The specification says 404; servers built from the SDK's examples say 400. */
const forgotSession = ({ statusCode }: Response, body: Buffer) =>
  statusCode === 404 || (statusCode === 400 && LOST_SESSION.test(body.toString()));
