import { join } from "node:path";
import type { Runtime } from "../../config/runtime.js";
import type { Mask } from "../../config/secrets/mask.js";
import type { EndedCall } from "../../mounts/calls/ended.js";
import { detached, oneLine, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { type CancelTimer, every } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import type { NewRecord } from "../record.js";
import { redactPayload } from "../redact.js";
import { firstNumber, idText } from "./ids.js";
import { RecordMembers } from "./members.js";
import { type CallFilter, type Chunk, type Found, search } from "./query.js";
import { Segments } from "./segments.js";
import { Usage } from "./usage.js";
import { WriteQueue } from "./write-queue.js";

const EXPIRY_CHECK_MS = { least: 100, most: 3_600_000 };
/** A file system may round a file's date down by this much. */
const DATE_SLACK_MS = 2000;

export interface CallQuery extends CallFilter {
  limit: number;
  /** The number of a record. With this, the page has the first records that follow it; otherwise the latest. */
  after?: number | undefined;
  before?: number | undefined;
}

export interface Page {
  /** The records as JSON, oldest first. */
  lines: string[];
  /** The limit has left some out. */
  more: boolean;
  /** What to give as `after` for the records that follow. */
  cursor: number;
  warnings: string[];
}

/** The record of every call, on the disk or on its way there. Adding one only makes its line. */
export class History {
  readonly usage: Usage;
  readonly #segments: Segments;
  readonly #queue: WriteQueue;
  readonly #members = new RecordMembers();
  /** Each resolves once a record that is still being made has been added. */
  readonly #coming = new Set<Promise<void>>();
  /** The number of this run's first record, and of its next. */
  readonly #first: number;
  #next: number;
  readonly #stopExpiring: CancelTimer;

  constructor(private readonly runtime: Runtime) {
    const { settings, clock } = runtime;
    const folder = join(settings.folders.state, "history");
    this.#segments = new Segments(folder, runtime);
    this.#queue = new WriteQueue(this.#segments, runtime);
    this.usage = new Usage(join(folder, "usage.json"), runtime);
    this.#first = this.#next = firstNumber(this.#segments.ceiling);
    if (!settings.history) this.usage.interrupt();

    const interval = Math.min(EXPIRY_CHECK_MS.most, Math.max(settings.historyAge / 16, EXPIRY_CHECK_MS.least));
    let checkedAt = Date.now();
    this.#segments.prune(checkedAt - settings.historyAge);
    this.#stopExpiring = every(clock, interval, () => {
      // A date that has jumped ahead is believed only once it has lasted from one check to the next.
      this.#segments.prune(Math.min(Date.now(), checkedAt + interval) - settings.historyAge);
      checkedAt = Date.now();
    });
  }

  /** `masks` are those of the call when it ended. */
  add(record: NewRecord, ended: EndedCall, masks: Mask[]): void {
    if (this.#queue.isClosed) return;
    const { target, asked } = ended;
    if (target && asked.method === "tools/call") this.usage.note(target.mount.entry.name, target.name);
    const { historyArguments, historyResults } = this.runtime.settings;
    const members =
      historyArguments || historyResults ? this.#withPayloads(record, ended, masks) : this.#members.of(record, target);
    const number = this.#next++;
    this.#queue.add(number, `{"id":"${idText(number)}",${members}}\n`);
  }

  /** Has `find` and `close` wait for the record of a call that has ended. `added` must not reject. */
  waitFor(added: Promise<void>): void {
    this.#coming.add(added);
    void added.then(() => this.#coming.delete(added));
  }

  async find({ limit, after, before = Infinity, ...filter }: CallQuery): Promise<Page> {
    if (this.#coming.size) await Promise.all(this.#coming);
    const latest = this.#next - 1;
    // A cursor from the future is of a history that has been removed.
    const start = after === undefined ? 0 : after > latest ? this.#first - 1 : after;
    const from = after === undefined ? "latest" : "oldest";
    const found: Found[] = [];
    let more = false;
    for await (const each of this.#search(filter, { after: start, before, from })) {
      if ((more = found.length === limit)) break;
      found.push(each);
    }
    if (from === "latest") found.reverse();
    const cursor = more && from === "oldest" ? found.at(-1)!.number : Math.min(latest, Math.max(before - 1, 0));
    const isBehind = from === "oldest" && start + 1 < this.#segments.removedBelow;
    const warnings = [
      !this.runtime.settings.history && 'the history is off ("history": false), so no call is recorded',
      ...this.#queue.warnings,
      isBehind && "some of the records that follow this cursor were removed to keep within --history-size",
    ].filter((warning) => typeof warning === "string");
    return { lines: found.map(({ line }) => line), more, cursor, warnings };
  }

  /** The line of one record. */
  async get(number: number): Promise<string | undefined> {
    for await (const { line } of this.#search({}, { after: number - 1, before: number + 1, from: "oldest" }))
      return line;
    return undefined;
  }

  async close(): Promise<void> {
    this.#stopExpiring();
    if (this.#coming.size) await Promise.all(this.#coming);
    await this.#queue.close();
    this.usage.close();
  }

  #withPayloads(record: NewRecord, ended: EndedCall, masks: Mask[]): string {
    const { historyArguments, historyResults } = this.runtime.settings;
    const { asked, reply } = ended;
    const given = historyArguments ? asked.params.get("arguments") : undefined;
    const whole = Json.of(record).with({
      arguments: given && redactPayload(given, masks),
      result: historyResults && reply instanceof Json ? redactPayload(reply, masks) : undefined,
    });
    return toText(detached(oneLine(whole.text))).slice(1, -1);
  }

  /** Searches the records that there are now. None is missed or found twice if it is written meanwhile. */
  async *#search(filter: CallFilter, range: Parameters<typeof search>[2]): AsyncGenerator<Found> {
    const segments = this.#segments;
    const inMemory = this.#queue.chunks;
    const firstUnwritten = inMemory[0]?.first ?? this.#next;
    const stored = segments.all.map((segment, index, all): Chunk => {
      const end = Math.min(all[index + 1]?.first ?? Infinity, firstUnwritten);
      return {
        first: segment.first,
        end,
        latest: segment.writtenAt + DATE_SLACK_MS,
        read: () => segments.read(segment),
      };
    });
    const since = Math.max(filter.since ?? -Infinity, Date.now() - this.runtime.settings.historyAge);
    try {
      yield* search([...stored, ...inMemory], { ...filter, since }, range);
    } catch (error) {
      throw Fault.from(error, "storage_failed");
    }
  }
}
