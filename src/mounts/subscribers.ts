import type { Json } from "../protocol/json/json.js";
import type { Standing } from "../transports/rpc/subscription-state.js";

export type Sink = (update: Json) => void;

/** Who follows which of one upstream's resources. The server sees one subscription a URI, renewed at each start. */
export class Subscribers {
  private sinks: Map<string, Set<Sink>> | undefined;

  get any(): boolean {
    return Boolean(this.sinks?.size);
  }

  add(uri: string, sink: Sink): void {
    this.sinks ??= new Map();
    this.sinks.set(uri, (this.sinks.get(uri) ?? new Set<Sink>()).add(sink));
  }

  remove(uri: string, sink: Sink, standing: Standing | undefined): void {
    const sinks = this.sinks?.get(uri);
    if (!sinks?.delete(sink) || sinks.size) return;
    this.sinks?.delete(uri);
    standing?.unsubscribe(uri);
  }

  restore(standing: Standing): void {
    for (const uri of this.sinks?.keys() ?? []) standing.subscribe(uri).catch(() => {});
  }

  /** An update may name a part of what was subscribed to. */
  tell(params: Json): void {
    const uri = params.get("uri")?.string ?? "";
    const told = new Set<Sink>();
    for (const [followed, sinks] of this.sinks ?? []) {
      const covers =
        uri === followed ||
        (uri.startsWith(followed) && /[/?#]/.test(uri.slice(followed.length - 1, followed.length + 1)));
      if (covers) for (const sink of sinks) told.add(sink);
    }
    for (const sink of told) sink(params);
  }
}
