import { Json } from "../../protocol/json/json.js";
import { bufferOf, Rope } from "../../protocol/json/rope.js";
import { request } from "../../protocol/messages.js";
import { withTimeout } from "../../util/async.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";
import { logFailure } from "../../util/log.js";
import { SMALL_MESSAGE } from "../../util/memory-budget.js";
import type { ServerEvent } from "../network/event-parser.js";
import { POST_HEADERS } from "../network/remote.js";
import { RequestSignal } from "../network/request-signal.js";
import { beginsAsJson, headerOf, isEventStream, type Response } from "../network/response.js";
import type { OutgoingMessage, Transport } from "../transport.js";
import { HttpTransport, isUnattended } from "./base.js";
import { forgotSession, lacksMethod, listsVersions } from "./refusals.js";
import { ResumableStream } from "./resumable.js";

const MAX_RESUMES = 8;
/** After this many server errors in a row, the notification stream does without a replay. */
const MAX_REPLAYS = 2;
/** How long a server has for a step that nothing depends on. */
const GRACE_MS = 1000;

/** Streamable HTTP, of either era. */
export class StreamableTransport extends HttpTransport implements Transport {
  readonly kind = "streamable-http";
  version?: string;
  session?: string;
  #state: { is: "open" } | { is: "renewing" | "closed"; done: Promise<void> } = { is: "open" };
  #notifications?: ResumableStream;

  abort(id: number): void {
    this.signals[id]?.abort();
  }

  /** Keeps the notification stream open, if the server has one. Resolves once the server first answers. */
  async listen(): Promise<void> {
    if (this.#state.is === "closed") return;
    this.#notifications?.signal.abort();
    // The backoff carries over, so that a server which forgets every session is not initialised in a tight loop.
    const failures = (this.#notifications?.failures ?? 0) - 1;
    const stream = (this.#notifications = new ResumableStream(this.remote, new RequestSignal(), this.clock, failures));
    const answered = new Promise<void>((done) => void this.#readNotifications(stream, done).finally(done));
    await withTimeout(answered, GRACE_MS, this.clock);
  }

  close(): Promise<void> {
    if (this.#state.is !== "closed") this.#state = { is: "closed", done: this.#endSession() };
    return this.#state.done;
  }

  protected async post(message: OutgoingMessage, signal: RequestSignal, again = false): Promise<void> {
    const { remote, receiver } = this;
    const { text, id, method } = message;
    const opening = method === "initialize";
    if (id !== undefined && !opening && this.#state.is === "renewing") {
      await this.#state.done;
      if (!receiver.mayResend(id)) return;
    }
    const session = opening ? undefined : this.session;
    const headers = opening ? POST_HEADERS : this.#withSession(POST_HEADERS, message.headers);
    const renewable = again || id === undefined ? undefined : session;
    const response = await remote.request({
      method: "POST",
      headers,
      body: text,
      rpcMethod: method,
      signal,
      unattended: isUnattended(message),
      refusesSession: renewable ? () => this.#refusesSession(renewable) : undefined,
    });
    const status = response.statusCode;
    if (opening && status === 200) this.session = headerOf(response, "mcp-session-id") || undefined;
    if (id === undefined) return remote.network.reader.discard(response);
    if (isEventStream(response)) return this.#readReply(response, id, signal);
    const reply = await remote.network.reader.message(response);
    // Only a refusal is read here. Of any other body the start is enough.
    const body = bufferOf(reply instanceof Rope && status < 400 ? reply.slice(0, SMALL_MESSAGE) : reply);
    // A server may answer 404 to a ping that it does not know, but one that has tools can list them.
    const check = method === "tools/call" ? "tools/list" : "ping";
    if (
      renewable &&
      (forgotSession(response, body, id) || (status === 404 && (await this.#refusesSession(renewable, 404, check))))
    ) {
      await this.#renew(renewable);
      return receiver.mayResend(id) ? this.post(message, signal, true) : undefined;
    }
    // An upstream's refusal of the gateway's credentials is no answer to the agent's request.
    if (status !== 401 && status !== 403 && (beginsAsJson(body) || /json/i.test(headerOf(response, "content-type")))) {
      // An error without an id is reported with its HTTP status, which the handshake goes by, unless it lists versions.
      const scanning = this.deliver(reply, status < 400 || listsVersions(body) ? id : undefined);
      if (scanning) await scanning;
    }
    if (receiver.awaits(id)) throw remote.refusal(response, body);
  }

  readonly #withSession = (common?: Record<string, string>, own?: Record<string, string>): Record<string, string> => {
    // Adding members to an object that a spread has made is many times slower.
    const headers: Record<string, string> = Object.assign({}, common, own);
    if (this.version) headers["mcp-protocol-version"] = this.version;
    if (this.session) headers["mcp-session-id"] = this.session;
    return headers;
  };

  async #endSession(): Promise<void> {
    const { remote } = this;
    this.#notifications?.signal.abort();
    this.abortAll();
    if (this.session) {
      const ended = remote
        .request({ method: "DELETE", headers: this.#withSession(), signal: new RequestSignal() })
        .then((response) => remote.network.reader.discard(response))
        .catch(logFailure(remote.network.log, "ending the session failed"));
      await withTimeout(ended, GRACE_MS, this.clock);
    }
    await remote.network.close();
  }

  /** After a 401 or a 404, finds out with a harmless request whether the server refuses the whole session, and not just one request. */
  async #refusesSession(session: string, status = 401, method = "ping"): Promise<boolean> {
    const { remote } = this;
    const response = await remote
      .request({
        method: "POST",
        headers: { ...this.#withSession(POST_HEADERS), "mcp-session-id": session },
        body: request(Json.of(randomId()).text, method, Json.EMPTY),
        signal: new RequestSignal(),
        unattended: true,
        refusesSession: () => Promise.resolve(true),
      })
      .catch(logFailure(remote.network.log, "checking the session failed"));
    if (!response) return false;
    const { reader, log } = remote.network;
    if (response.statusCode !== status) {
      reader.discard(response);
      return false;
    }
    const body = await reader.whole(response).catch(logFailure(log, "a refusal broke off"));
    return !body || !lacksMethod(body);
  }

  /** Makes one new session, however many requests find the old one gone. If that fails, the connection is lost. */
  async #renew(lost: string): Promise<void> {
    if (this.#state.is === "open" && this.session === lost) {
      this.remote.network.log.debug("renewing a session that the server forgot");
      const done = this.receiver
        .renewSession()
        .catch((error: unknown) => this.receiver.lost(Fault.from(error)))
        .finally(() => {
          if (this.#state.is === "renewing") this.#state = { is: "open" };
        });
      this.#state = { is: "renewing", done };
    }
    if (this.#state.is === "renewing") await this.#state.done;
  }

  /** Reads a request's stream, and resumes it if it ends early. The request is never sent again. */
  async #readReply(first: Response, id: number, signal: RequestSignal): Promise<void> {
    const { remote, receiver, clock } = this;
    const stream = new ResumableStream(remote, signal, clock);
    const broken = (why = "") =>
      new Fault("upstream_failed", `the server's stream ended before the reply${why}; the call may have run`);
    let cancelAbort: CancelTimer | undefined;
    // A server should end the stream after the reply; one that does not must not hold the socket.
    const limitRest = () => {
      if (!receiver.awaits(id)) cancelAbort ??= clock.after(GRACE_MS, () => signal.abort());
    };
    const take = (event: ServerEvent) => this.receive(event, id)?.then(limitRest) ?? limitRest();
    await stream.read(first, take);
    while (receiver.awaits(id)) {
      if (!stream.canReplay || stream.failures >= MAX_RESUMES) throw broken();
      const response = await stream.reopen(this.#withSession);
      if (!response) continue;
      if (isEventStream(response)) await stream.read(response, take);
      else throw broken(` (${remote.refusal(response, await remote.network.reader.whole(response)).message})`);
    }
    cancelAbort?.();
  }

  /** Ends when the stream is aborted, when a login is wanted, or if the server has no such stream. */
  async #readNotifications(stream: ResumableStream, answered: () => void): Promise<void> {
    const { network } = this.remote;
    const unreadable = logFailure(network.log, "the notification stream is unreadable");
    let everOpen = false;
    try {
      for (let gap = false; ; gap = true) {
        stream.skipReplay(MAX_REPLAYS);
        const { session } = this;
        const refusesSession = everOpen && session ? () => this.#refusesSession(session) : undefined;
        const response = await stream.reopen(this.#withSession, refusesSession);
        answered();
        if (!response) continue;
        if (isEventStream(response)) {
          everOpen = true;
          if (gap && !stream.canReplay) this.receiver.missedNotifications();
          await stream
            .read(response, (event) => this.receive(event))
            .catch((error: unknown) => (unreadable(error), stream.skipReplay()));
          continue;
        }
        const body = (await network.reader.whole(response).catch(unreadable)) ?? Buffer.alloc(0);
        // A server with no such stream may refuse it with any status.
        if (!everOpen) return;
        if (session && forgotSession(response, body)) await this.#renew(session);
        stream.skipReplay();
      }
    } catch (error) {
      if (everOpen) this.report(undefined, error);
      else unreadable(error);
    }
  }
}
