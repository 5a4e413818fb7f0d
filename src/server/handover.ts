import type { IncomingMessage, ServerResponse } from "node:http";
import { isIP, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { FastifyInstance } from "fastify";
import type { Runtime } from "../config/runtime.js";
import type { ResponseWriter } from "../http/response-writer.js";
import { ATTACHED_HEADER, HOLD_HEADER, VERSION_HEADER } from "../protocol/daemon-headers.js";
import { Json } from "../protocol/json/json.js";
import { type Deferred, deferred, withTimeout } from "../util/async.js";
import { Fault } from "../util/fault.js";
import { randomId } from "../util/hash.js";
import { SYSTEM } from "../util/system.js";
import { VERSION } from "../util/version.js";
import type { Auth } from "./auth.js";
import { Reply } from "./reply.js";
import { type Inheritance, portOf } from "./succession.js";

/** How long open connections stay at least. A client whose call has just ended may be writing its next one. */
const LINGER_MS = 200;

/** Passes a daemon's port to its successor so that no request is refused: each is answered by one of the two. */
export class Handover {
  #state: { is: "unused" } | { is: "serving" | "passed on"; server: Server } = { is: "unused" };
  /** The requests to `/mcp` that await their replies. Notification streams are not counted. */
  #unanswered = 0;
  #allAnswered: Deferred | undefined;

  constructor(
    private readonly auth: Auth,
    private readonly writer: ResponseWriter,
    private readonly runtime: Runtime,
  ) {}

  /** Call this before the app listens. */
  watch(app: FastifyInstance, inherited: Inheritance | undefined): void {
    this.#state = { is: "serving", server: app.server };
    // Two daemons in containers may have the same process id.
    const id = `daemon-${randomId(8)}`;
    const predecessor = inherited && String(inherited.predecessor);
    app.addHook("onRequest", ({ raw: request }, reply, done) => {
      const { method, url = "", headers } = request;
      if (!url.startsWith("/mcp")) {
        if (url.startsWith("/api/attach")) reply.raw.setHeader(ATTACHED_HEADER, id);
        return done();
      }
      // This daemon lacks the environment of a bridge that is attached to its predecessor, or to another behind a proxy.
      const attachedTo = String(headers[ATTACHED_HEADER] ?? id);
      const isStale = attachedTo.startsWith("daemon-") ? attachedTo !== id : attachedTo === predecessor;
      if (isStale || this.#state.is === "passed on") {
        const response = reply.hijack().raw;
        return void request.resume().once("end", () => this.#sendOn(request, response));
      }
      if (HOLD_HEADER in headers) reply.raw.setHeader(ATTACHED_HEADER, id).setHeader(VERSION_HEADER, VERSION);
      if (method === "POST" && headers["mcp-method"] !== "subscriptions/listen") {
        this.#unanswered++;
        reply.raw.on("close", this.#answered);
      }
      done();
    });
  }

  /**
   * Returns the listening socket, if a successor with this address can use it. Windows cannot send a socket, and a
   * host's name may stand for several.
   */
  listenerFor({ host, port }: { host: string; port: number }): Server | undefined {
    if (this.#state.is !== "serving" || !SYSTEM.hasUnixSockets || !isIP(host)) return undefined;
    const { server } = this.#state;
    return host === this.runtime.settings.host && (port === 0 || port === portOf(server)) ? server : undefined;
  }

  /** Takes no request from now on. Resolves once the socket has been `sent`, and earlier requests have their replies. */
  async passOn(server: Server, sent: Promise<void>): Promise<void> {
    this.#state = { is: "passed on", server };
    await sent;
    // An HTTP server's own `close` would also end the idle connections.
    Server.prototype.close.call(server);
    const { settings, clock } = this.runtime;
    const answered = this.#unanswered ? (this.#allAnswered = deferred()).promise : Promise.resolve();
    await Promise.all([withTimeout(answered, settings.drainTimeout, clock), sleep(LINGER_MS)]);
  }

  readonly #answered = (): void => {
    if (--this.#unanswered === 0) this.#allAnswered?.resolve();
  };

  /** Has the client repeat its request on a new connection. A bridge must first attach again, which a 503 makes it do. */
  #sendOn(request: IncomingMessage, response: ServerResponse): void {
    const { url = "", headers } = request;
    // The bridge of release 0.1.0 is known only by its admin token and its named session.
    const isBridge =
      ATTACHED_HEADER in headers || HOLD_HEADER in headers || (this.auth.isAdmin(request) && /[?&]session=/.test(url));
    response.setHeader("connection", "close");
    if (!isBridge) response.writeHead(307, { location: url, "content-length": 0 }).end();
    else
      new Reply(response, this.writer).refuse(
        Json.NULL,
        new Fault("unavailable", "the daemon is restarting; try again"),
      );
  }
}
