import { constants, existsSync, readdirSync, statSync } from "node:fs";
import { open, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Runtime } from "../../config/runtime.js";
import { discard } from "../../state/live-files.js";
import { FORMAT } from "../../state/store.js";
import { errnoOf, messageOf } from "../../util/fault.js";
import { makeFolder } from "../../util/folders.js";
import { idText, numberOfId } from "./ids.js";

const HEADER = `${JSON.stringify({ version: FORMAT })}\n`;
const ANY_HEADER = /^\{"version":(\d+)[,}]/;
const NAME = /^(.*)\.jsonl$/;
/** A query reads and searches one file at a time, so this bounds how long it holds up a call. */
const LARGEST = 512 * 1024;
/** The oldest records go a file at a time. A file holds at most this share of the history's size and age. */
const SHARE = 1 / 16;
/** What even a small file takes on the disk. */
const BLOCK = 4096;

/** One file: a header, and then a line for each record. */
export interface Segment {
  /** The number of its first record, which is also its name. */
  readonly first: number;
  size: number;
  /** The date of its latest write. No record in it is later. */
  writtenAt: number;
}

/** The files of the history, oldest first. Only the latest is written to, and only by the daemon that began it. */
export class Segments {
  #all: Segment[] = [];
  /** The segment that takes the record with the number `next`. */
  #current: { segment: Segment; next: number; begunAt: number } | undefined;
  /** Records with lower numbers have been removed since the daemon started. */
  removedBelow = 0;
  /** How much one `append` should bring at most. */
  readonly batchSize: number;

  /** Never throws: a folder that cannot be read holds no records. */
  constructor(
    private readonly folder: string,
    private readonly runtime: Runtime,
  ) {
    this.batchSize = Math.min(LARGEST, runtime.settings.historySize * SHARE);
    try {
      for (const name of existsSync(folder) ? readdirSync(folder).toSorted() : []) {
        const first = numberOfId(NAME.exec(name)?.[1]);
        const stats = first === undefined ? undefined : statSync(join(folder, name), { throwIfNoEntry: false });
        if (first !== undefined && stats?.isFile())
          this.#all.push({ first, size: stats.size, writtenAt: stats.mtimeMs });
      }
    } catch (error) {
      runtime.log.warn({ error: messageOf(error) }, "the call history cannot be read");
    }
  }

  /** The list is replaced, never changed. */
  get all(): readonly Segment[] {
    return this.#all;
  }

  /** A number above that of every stored record. Those of a segment follow each other, and each takes some bytes. */
  get ceiling(): number {
    const last = this.#all.at(-1);
    return last ? last.first + last.size + 1 : 0;
  }

  /** Stores `count` lines whose numbers begin with `first`. If this rejects, the same lines can be given again. */
  async append(first: number, count: number, bytes: Buffer): Promise<void> {
    const current = this.#current;
    const fits =
      current?.next === first &&
      current.segment.size + bytes.length <= this.batchSize &&
      Math.abs(Date.now() - current.begunAt) < this.runtime.settings.historyAge * SHARE;
    if (fits && (await this.#extend(current.segment, bytes))) current.next += count;
    else this.#current = { segment: await this.#begin(first, bytes), next: first + count, begunAt: Date.now() };
  }

  /** A segment's lines, or none if it is gone or of another format. A line may be damaged. */
  async read({ first }: Segment): Promise<string> {
    try {
      const content = await readFile(this.#pathOf(first), "utf8");
      return Number(ANY_HEADER.exec(content)?.[1] ?? FORMAT) === FORMAT ? content : "";
    } catch (error) {
      if (errnoOf(error) === "ENOENT") return "";
      throw error;
    }
  }

  /** Removes the oldest files until the others fit the size, and every file that was last written before `expiry`. */
  prune(expiry = -Infinity): void {
    const room = ({ size }: Segment) => Math.ceil(size / BLOCK) * BLOCK;
    let excess = this.#all.reduce((sum, each) => sum + room(each), -this.runtime.settings.historySize);
    this.#all = this.#all.filter((segment, index, all) => {
      const next = all[index + 1];
      if (segment.writtenAt >= expiry && (excess <= 0 || !next)) return true;
      if (!discard(this.#pathOf(segment.first))) return true;
      excess -= room(segment);
      if (segment.writtenAt >= expiry && next) this.removedBelow = next.first;
      return false;
    });
  }

  #pathOf(first: number): string {
    return join(this.folder, `${idText(first)}.jsonl`);
  }

  /** Returns false if the file is not as it was left, as when someone has removed or edited it. */
  async #extend(segment: Segment, bytes: Buffer): Promise<boolean> {
    const file = await open(this.#pathOf(segment.first), constants.O_WRONLY | constants.O_APPEND).catch(
      () => undefined,
    );
    if (!file) return false;
    try {
      if ((await file.stat()).size !== segment.size) return false;
      await file.writeFile(bytes).catch(async (error: unknown) => {
        await file.truncate(segment.size);
        throw error;
      });
      segment.size += bytes.length;
      segment.writtenAt = Math.max(segment.writtenAt, Date.now());
      return true;
    } finally {
      await file.close();
    }
  }

  async #begin(first: number, bytes: Buffer): Promise<Segment> {
    const path = this.#pathOf(first);
    makeFolder(this.folder);
    await writeFile(path, [HEADER, bytes], { mode: 0o600 }).catch((error: unknown) => {
      discard(path);
      throw error;
    });
    const segment = { first, size: HEADER.length + bytes.length, writtenAt: Date.now() };
    this.#all = [...this.#all, segment];
    return segment;
  }
}
