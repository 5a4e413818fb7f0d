import type { ServerResponse } from "node:http";
import type { Settings } from "../config/settings.js";
import { ATTACHED_HEADER } from "../protocol/daemon-headers.js";
import { Rope } from "../protocol/json/rope.js";
import { type Piece, SliceQueue, writeSlices } from "../protocol/json/slice-queue.js";
import { type MemoryBudget, type Share, SMALL_MESSAGE } from "../util/memory-budget.js";
import { clientOf } from "./body.js";

/**
 * How long a client may take nothing while nobody waits for room. The system buffers megabytes for a socket, so a
 * slow reader is seen to move only now and then.
 */
const PATIENCE_MS = 300_000;
/** The same for a bridge while others wait. It passes on what it has buffered before it reads again. */
const BRIDGE_STALL_MS = 60_000;

/** What one response has yet to send. It writes a slice at a time, which shows whether the client still reads. */
export class ResponseQueue {
  readonly #queue = new SliceQueue();
  #share: Share | undefined;
  #state: "idle" | "writing" | "ending" = "idle";

  constructor(
    private readonly response: ServerResponse,
    private readonly budget: MemoryBudget,
  ) {
    response.once("close", () => {
      this.#queue.clear();
      this.#share?.release();
    });
  }

  get size(): number {
    return this.#queue.held;
  }

  get isStalled(): boolean {
    return this.#share?.isStalled ?? false;
  }

  /** Adds a piece, which the next `send` starts on its way. `onOneLine`: it is the JSON of an event. */
  add(piece: Piece, onOneLine = false): void {
    if (!this.response.destroyed) this.#queue.push(piece, onOneLine);
  }

  send(pieces: Piece[], isLast = false): void {
    if (this.response.destroyed) return;
    for (const piece of pieces) this.#queue.push(piece);
    const wasIdle = this.#state === "idle";
    this.#state = isLast ? "ending" : "writing";
    if (wasIdle) this.#write();
    else this.#account();
  }

  #account(): void {
    if (!this.#share && this.#queue.held <= SMALL_MESSAGE && this.#state !== "ending") return;
    const { req: request } = this.response;
    this.#share ??= this.budget.share({
      direction: "reply",
      owner: `to ${clientOf(request)}`,
      patience: PATIENCE_MS,
      stallMs: ATTACHED_HEADER in request.headers ? BRIDGE_STALL_MS : undefined,
      giveUp: () => void this.response.destroy(),
    });
    this.#share.leaving(this.#queue.held);
  }

  #write(): void {
    const { response } = this;
    if (response.destroyed) return;
    const slices = this.#queue.take();
    if (!this.#queue.length && this.#state === "ending") {
      response.cork();
      writeSlices(response, slices);
      response.end();
    } else if (slices.length) writeSlices(response, slices, this.#written);
    else this.#rest();
    if (this.#queue.length || (response.writableEnded && response.writableLength)) this.#account();
  }

  readonly #written = (): void => {
    this.#share?.moved();
    if (this.#queue.length || this.#state === "ending") setImmediate(() => this.#write());
    else this.#rest();
  };

  #rest(): void {
    this.#state = "idle";
    this.#share?.release();
    this.#share = undefined;
  }
}

/** Writes replies within the memory budget, which cuts off a client that has stopped reading. */
export class ResponseWriter {
  readonly #unsent = new Set<ServerResponse>();

  constructor(
    readonly settings: Settings,
    private readonly budget: MemoryBudget,
  ) {}

  queueFor(response: ServerResponse): ResponseQueue {
    return new ResponseQueue(response, this.budget);
  }

  /** Ends a response with these pieces, after what its `queue` holds. */
  end(response: ServerResponse, pieces: Piece[], queue?: ResponseQueue): void {
    const only = !queue && pieces.length === 1 ? pieces[0] : undefined;
    if (only !== undefined && only.length <= SMALL_MESSAGE && !(only instanceof Rope)) response.end(only, "latin1");
    else (queue ?? this.queueFor(response)).send(pieces, true);
    if (response.destroyed || (response.writableEnded && !response.writableLength)) return;
    this.#unsent.add(response);
    response.once("close", () => this.#unsent.delete(response));
  }

  /** Resolves when every reply that is on its way has left. */
  flushed(): Promise<unknown> {
    return Promise.all([...this.#unsent].map((response) => new Promise((resolve) => response.once("close", resolve))));
  }
}
