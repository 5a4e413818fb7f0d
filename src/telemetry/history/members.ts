import type { Target } from "../../mounts/calls/target.js";
import type { NewRecord } from "../record.js";

/** A record, and the JSON members that it shares with any that differs only in its time, duration and sizes. */
interface Pattern {
  record: Record<string, unknown>;
  shared: string;
}

const isOwn = (key: string) => key === "time" || key === "ms" || key === "requestBytes" || key === "resultBytes";

/** Every record has the same keys, also those whose value is `undefined`. */
function fits(record: Record<string, unknown>, pattern: Pattern): boolean {
  for (const key in record) if (record[key] !== pattern.record[key] && !isOwn(key)) return false;
  return true;
}

function patternOf(record: NewRecord): Pattern {
  const json = JSON.stringify({
    ...record,
    time: undefined,
    ms: undefined,
    requestBytes: undefined,
    resultBytes: undefined,
  });
  // A copy: a slice would keep a whole message alive.
  return { record: JSON.parse(json), shared: json.slice(1, -1) };
}

/**
 * Serialises records. That would be half of what the history costs a call, and most of a record repeats the last one of
 * its session and tool. So that part is kept, for as long as the server is mounted.
 */
export class RecordMembers {
  readonly #patterns = new WeakMap<object, Map<string, Pattern>>();

  /** The record as JSON, without its braces. */
  of(record: NewRecord, target: Pick<Target, "mount" | "route" | "name"> | undefined): string {
    // URIs, unknown names and errors have no bound on their variety.
    if (!target?.route || record.error !== undefined) return JSON.stringify(record).slice(1, -1);
    let byName = this.#patterns.get(target.mount);
    if (!byName) this.#patterns.set(target.mount, (byName = new Map()));
    let pattern = byName.get(target.name);
    // A map keeps the key that it has, so only the first needs to be a copy.
    if (!pattern || !fits(record, pattern))
      byName.set(pattern ? target.name : structuredClone(target.name), (pattern = patternOf(record)));
    const { time, ms, requestBytes, resultBytes } = record;
    return `"time":"${time}",${pattern.shared},"ms":${ms},"requestBytes":${requestBytes},"resultBytes":${resultBytes}`;
  }
}
