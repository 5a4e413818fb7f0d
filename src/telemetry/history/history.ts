import { join } from "node:path";
import type { Runtime } from "../../config/runtime.js";
import type { EndedCall } from "../../mounts/calls/ended.js";
import { detached, oneLine, toText } from "../../protocol/json/bytes.js";
import { Json } from "../../protocol/json/json.js";
import { type CancelTimer, every } from "../../util/clock.js";
import { Fault, messageOf } from "../../util/fault.js";
import { masksOf, type NewRecord, type Recorder } from "../record.js";
import { redactPayload } from "../redact.js";
import { firstNumber, idText } from "./ids.js";
import { type CallFilter, type Chunk, type Found, search } from "./query.js";
import { Segments } from "./segments.js";
import { Usage } from "./usage.js";

const WRITE_MS = 100;
const RETRY_MS = 2000;
/** How much waits in memory for a disk that is full or slow. Beyond it, the oldest records are lost. */
const MAX_UNWRITTEN = 8 * 2 ** 20;
const EXPIRY_CHECK_MS = 3_600_000;
/** A file system may round a file's date down by this much. */
const DATE_SLACK_MS = 2000;

/** Records that follow each other, and are written together. */
interface Batch {
  first: number;
  lines: string[];
  size: number;
}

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

type Writing = { is: "idle" | "closed" } | { is: "due"; cancel: CancelTimer } | { is: "writing"; done: Promise<void> };

/** The record of every call. Adding one only makes its line; lines are written in batches, and no failure reaches a call. */
export class History implements Recorder {
  readonly usage: Usage;
  readonly #segments: Segments;
  /** The number of this run's first record, and of its next. */
  readonly #first: number;
  #next: number;
  /** Oldest first. */
  #unwritten: Batch[] = [];
  /** The last of `#unwritten`, while it takes further lines. */
  #open: Batch | undefined;
  #writing: Writing = { is: "idle" };
  /** Why the latest write failed. */
  #failure: string | undefined;
  #lost = 0;
  readonly #stopExpiring: CancelTimer;

  constructor(private readonly runtime: Runtime) {
    const { settings, clock } = runtime;
    const folder = join(settings.folders.state, "history");
    this.#segments = new Segments(folder, runtime);
    this.usage = new Usage(join(folder, "usage.json"), runtime);
    this.#first = this.#next = firstNumber(this.#segments.ceiling);
    if (!settings.history) this.usage.interrupt();

    const interval = Math.min(EXPIRY_CHECK_MS, Math.max(settings.historyAge / 16, WRITE_MS));
    let checkedAt = Date.now();
    this.#segments.prune(checkedAt - settings.historyAge);
    this.#stopExpiring = every(clock, interval, () => {
      // A date that has jumped ahead is believed only once it has lasted from one check to the next.
      this.#segments.prune(Math.min(Date.now(), checkedAt + interval) - settings.historyAge);
      checkedAt = Date.now();
    });
  }

  add(record: NewRecord, ended: EndedCall): void {
    if (this.#writing.is === "closed") return;
    const { target, asked } = ended;
    if (target && asked.method === "tools/call") this.usage.note(target.mount.entry.name, target.name);
    const { historyArguments, historyResults } = this.runtime.settings;
    const members = historyArguments || historyResults ? this.#withPayloads(record, ended) : JSON.stringify(record);
    const line = `{"id":"${idText(this.#next)}",${members.slice(1)}\n`;
    const batch =
      this.#open && this.#open.size + line.length <= this.#segments.batchSize ? this.#open : this.#beginBatch();
    batch.lines.push(line);
    batch.size += line.length;
    this.#next++;
    if (this.#writing.is === "idle") this.#writeIn(WRITE_MS);
  }

  async find({ limit, after, before = Infinity, ...filter }: CallQuery): Promise<Page> {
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
    const cursor = more && from === "oldest" ? found.at(-1)!.number : Math.min(latest, before - 1);
    const isBehind = from === "oldest" && start + 1 < this.#segments.removedBelow;
    const warnings = [
      !this.runtime.settings.history && 'the history is off ("history": false), so no call is recorded',
      this.#failure && `the latest records are only in memory: ${this.#failure}`,
      this.#lost && `${this.#lost} records were lost since the daemon started, because they could not be written`,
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

  /** Writes what is left. What cannot be written now is lost. */
  async close(): Promise<void> {
    this.#stopExpiring();
    while (this.#writing.is === "writing") await this.#writing.done;
    if (this.#writing.is === "due") this.#writing.cancel();
    this.#writing = { is: "closed" };
    await this.#write();
    this.usage.close();
  }

  #withPayloads(record: NewRecord, ended: EndedCall): string {
    const { historyArguments, historyResults } = this.runtime.settings;
    const { asked, reply } = ended;
    const masks = masksOf(ended);
    const given = historyArguments ? asked.params.get("arguments") : undefined;
    const whole = Json.of(record).with({
      arguments: given && redactPayload(given, masks),
      result: historyResults && reply instanceof Json ? redactPayload(reply, masks) : undefined,
    });
    return toText(detached(oneLine(whole.text)));
  }

  /** Searches the records that there are now. None is missed or found twice if it is written meanwhile. */
  async *#search(filter: CallFilter, range: Parameters<typeof search>[2]): AsyncGenerator<Found> {
    const segments = this.#segments;
    const inMemory = this.#unwritten.map(({ first, lines }): Chunk => {
      return { first, end: first + lines.length, latest: Infinity, read: () => lines.join("") };
    });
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

  #beginBatch(): Batch {
    const unwritten = this.#unwritten;
    // The first batch may be on its way to the disk.
    const oldest = this.#writing.is === "writing" ? 1 : 0;
    let excess = unwritten.reduce((sum, { size }) => sum + size, -MAX_UNWRITTEN);
    while (excess > 0 && unwritten.length > oldest) {
      const { size, lines } = unwritten.splice(oldest, 1)[0]!;
      if (!this.#lost) this.runtime.log.error("records of the call history were lost, since they cannot be written");
      this.#lost += lines.length;
      excess -= size;
    }
    unwritten.push((this.#open = { first: this.#next, lines: [], size: 0 }));
    return this.#open;
  }

  #writeIn(ms: number): void {
    const write = async () => {
      await this.#write();
      this.#writing = { is: "idle" };
      if (this.#unwritten.length) this.#writeIn(this.#failure ? RETRY_MS : WRITE_MS);
    };
    const cancel = this.runtime.clock.after(ms, () => (this.#writing = { is: "writing", done: write() }));
    this.#writing = { is: "due", cancel };
  }

  /** Writes the batches that there are now. Never rejects: one that fails stays, with those after it. */
  async #write(): Promise<void> {
    const end = this.#next;
    try {
      for (let batch; (batch = this.#unwritten[0]) && batch.first < end; this.#unwritten.shift()) {
        if (batch === this.#open) this.#open = undefined;
        await this.#segments.append(batch.first, batch.lines.length, batch.lines.join(""));
        this.#segments.prune();
      }
      this.#failure = undefined;
    } catch (error) {
      if (!this.#failure) this.runtime.log.warn({ error: messageOf(error) }, "the call history cannot be written");
      this.#failure = messageOf(error);
    }
  }
}
