import { EventEmitter } from "node:events";
import { type Dispatcher, errors } from "undici";
import { SMALL_MESSAGE } from "../../util/memory-budget.js";

type BodyState = { is: "open" | "ended" } | { is: "failed"; error: unknown };

interface BodyReader {
  take(chunk: Buffer): void;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * The body of an HTTP response, for one reader. It emits `close` once no more of it will come. It is no `Readable`,
 * whose set-up and ticks cost a small call through an HTTP upstream a fifth of its time.
 */
export class ResponseBody extends EventEmitter {
  #state: BodyState = { is: "open" };
  /** What has come before the reader. */
  #early: Buffer[] = [];
  #earlySize = 0;
  #reader: BodyReader | undefined;
  #wanted: "flowing" | "paused" = "flowing";

  constructor(private readonly controller: Dispatcher.DispatchController) {
    super();
  }

  get isOpen(): boolean {
    return this.#state.is === "open";
  }

  /** Gives each chunk to `take`, and resolves at the body's end. If `take` throws, the body is destroyed. */
  read(take: (chunk: Buffer) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#reader = { take, resolve, reject };
      if (this.#earlySize > SMALL_MESSAGE) this.resume();
      for (const chunk of this.#early.splice(0)) this.push(chunk);
      if (!this.isOpen) this.#finish();
    });
  }

  pause(): void {
    this.#wanted = "paused";
    this.controller.pause();
  }

  /** undici has one parser for all connections, which must not be resumed from within one of its callbacks. */
  resume(): void {
    this.#wanted = "flowing";
    queueMicrotask(() => {
      if (this.#wanted === "flowing" && this.isOpen) this.controller.resume();
    });
  }

  /** Fails the reader, and gives up the connection if more was to come. */
  destroy(error: unknown = new errors.RequestAbortedError()): void {
    const { isOpen } = this;
    this.#enter({ is: "failed", error });
    if (isOpen) this.controller.abort(new errors.RequestAbortedError());
  }

  push(chunk: Buffer): void {
    if (this.#reader) {
      try {
        this.#reader.take(chunk);
      } catch (error) {
        this.destroy(error);
      }
    } else if (this.#state.is !== "failed") {
      this.#early.push(chunk);
      if ((this.#earlySize += chunk.length) > SMALL_MESSAGE) this.pause();
    }
  }

  /** The response is complete, or with `error` has broken off. What has come by then can still be read. */
  end(error?: Error): void {
    if (this.isOpen) this.#enter(error ? { is: "failed", error } : { is: "ended" });
  }

  #enter(state: BodyState): void {
    this.#state = state;
    this.#finish();
  }

  #finish(): void {
    const [reader, state] = [this.#reader, this.#state];
    this.#reader = undefined;
    if (state.is === "failed") reader?.reject(state.error);
    else reader?.resolve();
    this.emit("close");
  }
}
