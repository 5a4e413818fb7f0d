import { setImmediate as nextTurn } from "node:timers/promises";
import { checker, SchemaError } from "../../util/schema.js";
import { type CallRecord, isFailure, RECORD } from "../record.js";
import { numberOfId } from "./ids.js";

export interface CallFilter {
  /** A date, in milliseconds since 1970. */
  since?: number | undefined;
  failed?: boolean | undefined;
  server?: string | undefined;
  sessionId?: string | undefined;
  token?: string | undefined;
}

/** Some lines of the history, in order. Their numbers are at least `first`, and less than `end`. */
export interface Chunk {
  first: number;
  end: number;
  /** No record in it is later than this date. */
  latest: number;
  read(): string | Promise<string>;
}

export interface Found {
  number: number;
  line: string;
}

const checkRecord = checker(RECORD);
const ID_START = '{"id":"'.length;

/** Nothing for a line that is torn or damaged. */
function parse(line: string): CallRecord | undefined {
  try {
    return checkRecord(JSON.parse(line));
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof SchemaError) return undefined;
    throw error;
  }
}

const matches = (record: CallRecord, { since, failed, server, sessionId, token }: CallFilter) =>
  Date.parse(record.time) >= (since ?? -Infinity) &&
  isFailure(record.outcome) === (failed ?? isFailure(record.outcome)) &&
  record.server === (server ?? record.server) &&
  record.token === (token ?? record.token) &&
  record.sessionId === (sessionId ?? record.sessionId);

/** A quick test that every text with a matching record passes, so that few lines have to be parsed. */
function screenFor({ failed, server, sessionId, token }: CallFilter): (text: string) => boolean {
  const members = Object.entries({ server, sessionId, token }).flatMap(([key, value]) =>
    value === undefined ? [] : `"${key}":${JSON.stringify(value)}`,
  );
  return (text) => members.every((member) => text.includes(member)) && (!failed || /"outcome":"(?!ok")/.test(text));
}

/**
 * Yields the matching records whose numbers lie between `after` and `before`, from the oldest or from the latest. Each
 * chunk is searched in a turn of its own, so that calls go on meanwhile.
 */
export async function* search(
  chunks: Chunk[],
  filter: CallFilter,
  { after, before, from }: { after: number; before: number; from: "oldest" | "latest" },
): AsyncGenerator<Found> {
  const inOrder = <T>(items: T[]) => (from === "oldest" ? items : items.toReversed());
  const screen = screenFor(filter);
  for (const chunk of inOrder(chunks)) {
    const [low, high] = [Math.max(chunk.first, after + 1), Math.min(chunk.end, before)];
    if (low >= high || chunk.latest < (filter.since ?? -Infinity)) continue;
    await nextTurn();
    const text = await chunk.read();
    for (const line of screen(text) ? inOrder(text.split("\n")) : []) {
      const number = screen(line) ? numberOfId(line.slice(ID_START, line.indexOf('"', ID_START))) : undefined;
      if (number === undefined || number < low || number >= high) continue;
      const record = parse(line);
      // A copy: a slice would keep the whole chunk alive.
      if (record && matches(record, filter)) yield { number, line: structuredClone(line) };
    }
  }
}
