import type { IncomingMessage, ServerResponse } from "node:http";
import { type Settings, showLimit } from "../config/settings.js";
import { IncomingJson, readJson, type Received } from "../protocol/json/incoming.js";
import { type Json, wellFormed } from "../protocol/json/json.js";
import { systemClock } from "../util/clock.js";
import { Fault } from "../util/fault.js";
import { type GiveUpReason, type MemoryBudget, type Share, SMALL_MESSAGE } from "../util/memory-budget.js";
import { hasTime } from "../util/turns.js";
import { Uploads } from "./uploads.js";

/** How many bytes a body may have, and that limit as a refusal names it. */
export interface BodyLimit {
  bytes: number;
  shown: string;
}

/** Gets a body, or why it is refused. Whoever is given a `share` releases it once the body is no longer kept. */
type BodyReceiver = (body: Received | Fault, share?: Share) => void;

const JSON_TYPE = /^application\/json\s*(?:;|$)/i;
/** How long an upload may stand still while nobody waits for room. */
const PATIENCE_MS = 30_000;

/** Tells clients apart before their bodies are read: a legacy one by its session, any other by its URL and program. */
export const clientOf = ({ headers, url }: IncomingMessage) =>
  String(headers["mcp-session-id"] ?? `${url} ${headers["user-agent"]}`);

/** Reads request bodies within the memory budget. */
export class BodyReader {
  readonly uploads = new Uploads();

  constructor(
    private readonly settings: Settings,
    private readonly budget: MemoryBudget,
  ) {}

  /** Gathers a JSON request's body, and checks a large one as it arrives. `done` is not called if the client hangs up. */
  read(request: IncomingMessage, response: ServerResponse, limit: BodyLimit, done: BodyReceiver): void {
    const { "content-type": type = "", "content-length": length, "transfer-encoding": chunked } = request.headers;
    const expected = chunked ? Infinity : Number(length ?? 0);
    const tooLarge = () => new Fault("too_large", `the body is larger than ${limit.shown}`);
    if (!expected) return done(Buffer.alloc(0));
    if (!JSON_TYPE.test(type)) {
      return done(
        new Fault("unsupported_media_type", `the Content-Type must be application/json, not ${JSON.stringify(type)}`),
      );
    }
    if (!chunked && expected > limit.bytes) return done(tooLarge());

    let share: Share | undefined;
    let endUpload: (() => void) | undefined;
    let incoming: IncomingJson | undefined;
    let receiver: BodyReceiver | undefined = done;
    const finish = (body: Received | Fault) => {
      const [deliver, kept] = [receiver, share];
      receiver = share = incoming = undefined;
      kept?.keep(body instanceof Fault ? 0 : body.length);
      deliver?.(body, kept);
      endUpload?.();
    };
    const watch = () => {
      if (!receiver || request.destroyed) return;
      const giveUp = (reason: GiveUpReason) => {
        response.setHeader("connection", "close");
        finish(this.#giveUpFault(reason));
      };
      const holder = { owner: `from ${clientOf(request)}`, source: request, patience: PATIENCE_MS, giveUp };
      share = this.budget.share({ direction: "request", ...holder });
      endUpload = this.uploads.begin(clientOf(request));
      request.once("close", () => {
        share?.release();
        endUpload?.();
      });
    };
    const onData = (chunk: Buffer) => {
      if (!receiver) return;
      if (!incoming && chunk.length === expected && expected <= SMALL_MESSAGE) return finish(chunk);
      incoming ??= new IncomingJson(this.settings.maxDepth, true);
      if (incoming.length + chunk.length > limit.bytes) return finish(tooLarge());
      incoming.push(chunk);
      // That saves the wait for the stream's end.
      if (incoming.length === expected) finish(incoming.received());
      else if (incoming.length > SMALL_MESSAGE) {
        share?.arriving(incoming.length, Math.min(expected, limit.bytes));
        // Node would read megabytes of one socket before it turns to the next.
        if (request.isPaused() || hasTime(systemClock)) return;
        request.pause();
        setImmediate(() => share?.isWaiting || request.resume());
      }
    };
    request.on("data", onData);
    if (chunked) request.on("end", () => finish(incoming?.received() ?? Buffer.alloc(0)));
    // Nearly every small body comes with its headers.
    if (expected <= SMALL_MESSAGE) setImmediate(watch);
    else watch();
  }

  #giveUpFault(reason: GiveUpReason): Fault {
    if (reason === "stalled") return new Fault("request_timeout", "the rest of the request's body did not come");
    const limit = showLimit(this.settings, "maxBuffered");
    return new Fault("limit_reached", `the request found no room, as other large requests fill their part of ${limit}`);
  }
}

/** Releases a body's share with its response. One that waits behind another on its socket never reports its own end. */
export function releaseOnClose(share: Share, response: ServerResponse): void {
  const { socket } = response.req;
  const release = () => {
    socket.off("close", release);
    share.release();
  };
  socket.once("close", release);
  response.once("close", release);
}

/** A gathered body as checked JSON. */
export function parseBody(body: Received | Fault, maxDepth: number): Json {
  if (body instanceof Fault) throw body;
  return wellFormed(readJson(body, maxDepth, true));
}

export const callBodyLimit = (settings: Settings): BodyLimit => ({
  bytes: settings.maxRequest,
  shown: showLimit(settings, "maxRequest"),
});
