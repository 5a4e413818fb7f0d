import { EventEmitter } from "node:events";
import type { Bytes } from "../../protocol/json/bytes.js";

const CANCELLED = /^\{"jsonrpc":"2\.0","method":"notifications\/cancelled","params":\{"requestId":(\d+)/;

/** Ends a request. undici takes an emitter for a signal, at a fraction of an AbortSignal's cost. */
export class Stop extends EventEmitter {
  aborted = false;
  /** It must not be sent from now on, though a reply that is under way is still read. */
  withdrawn = false;

  abort(): void {
    this.aborted = this.withdrawn = true;
    this.emit("abort");
  }

  /** Waits this long, or until it is aborted. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.off("abort", end);
        resolve();
      };
      const timer = setTimeout(end, this.aborted ? 0 : ms).unref();
      this.on("abort", end);
    });
  }
}

/** The requests that a transport has under way. */
export class Stops {
  /** Not a Map, for the reason that InFlight gives. */
  private readonly open: Record<number, Stop> = {};

  /** Notes a message as it leaves. A cancellation withdraws its request, which may be waiting to be sent again. */
  begin(text: Bytes, id: number | undefined): Stop {
    const stop = new Stop();
    if (id !== undefined) return (this.open[id] = stop);
    const cancelled = this.open[Number(CANCELLED.exec(text)?.[1])];
    if (cancelled) cancelled.withdrawn = true;
    return stop;
  }

  end(id: number | undefined): void {
    if (id !== undefined) delete this.open[id];
  }

  abort(id: number): void {
    this.open[id]?.abort();
  }

  abortAll(): void {
    for (const stop of Object.values(this.open)) stop.abort();
  }
}
