import { readFile, rm, stat } from "node:fs/promises";
import type { Runtime } from "../../config/runtime.js";
import { storedIn } from "../../state/store.js";
import { type CancelTimer, every } from "../../util/clock.js";
import { errnoOf } from "../../util/fault.js";
import { logFailure } from "../../util/log.js";
import { checker, open, text, type Valid } from "../../util/schema.js";

/** `server` is the same across edits of an entry. `workspace` is set if the catalog is of use in that folder alone. */
export const ORIGIN = open({ server: text, workspace: text }, "server");
export type Origin = Valid<typeof ORIGIN>;

const checkFile = checker(open({ origin: ORIGIN }));

const UNUSED_MS = 30 * 86_400_000;
/** Of the catalogs that nothing mounts, the newest are kept up to these limits. */
const KEPT = { ofServer: 8, ofWorkspace: 256, files: 2048, bytes: 256 * 2 ** 20 };
/** A pass waits this long for further changes. One that follows another also waits this many times as long as that took. */
const [SOON_MS, REST_FACTOR] = [1000, 5];
const HOURLY_MS = 3_600_000;

/** `again`: something changed during the pass. */
type PrunerState =
  | { name: "idle" | "closed" }
  | { name: "due"; cancel: CancelTimer }
  | { name: "pruning"; again: boolean };

const isGone = (path: string) =>
  stat(path).then(
    () => false,
    (error: unknown) => errnoOf(error) === "ENOENT",
  );

const firstLine = (bytes: Buffer) => bytes.toString("utf8", 0, bytes.includes("\n") ? bytes.indexOf("\n") : undefined);

/** Keeps the catalogs on disk within bounds, in the background. One that is removed in error is only fetched again. */
export class CatalogPruner {
  /** By file, so that each is read once. A file of an earlier release, or a damaged one, has no origin. */
  #origins = new Map<string, Origin | undefined>();
  #state: PrunerState = { name: "idle" };
  readonly #stopHourly: CancelTimer;

  /** `mounted` returns the files of the catalogs that are in use. */
  constructor(
    private readonly folder: string,
    private readonly mounted: () => Set<string>,
    private readonly runtime: Runtime,
  ) {
    this.#stopHourly = every(runtime.clock, HOURLY_MS, () => this.pruneSoon());
    this.pruneSoon();
  }

  written(file: string, origin: Origin): void {
    this.#origins.set(file, origin);
    this.pruneSoon();
  }

  pruneSoon(): void {
    if (this.#state.name === "pruning") this.#state.again = true;
    if (this.#state.name === "idle") this.#pruneAfter(SOON_MS);
  }

  close(): void {
    this.#stopHourly();
    if (this.#state.name === "due") this.#state.cancel();
    this.#state = { name: "closed" };
  }

  #pruneAfter(ms: number): void {
    this.#state = { name: "due", cancel: this.runtime.clock.after(ms, () => void this.#runPass()) };
  }

  async #runPass(): Promise<void> {
    const { clock, log } = this.runtime;
    const began = clock.now();
    const pass = (this.#state = { name: "pruning" as const, again: false });
    await this.#prune().catch(logFailure(log, "catalogs were not pruned"));
    if (this.#state !== pass) return;
    if (pass.again) this.#pruneAfter(SOON_MS + REST_FACTOR * Math.min(clock.now() - began, SOON_MS));
    else this.#state = { name: "idle" };
  }

  async #prune(): Promise<void> {
    const mounted = this.mounted();
    const files = storedIn(this.folder);
    this.#origins = new Map(
      files.flatMap((file) => (this.#origins.has(file) ? [[file, this.#origins.get(file)]] : [])),
    );
    const now = Date.now();
    const unused = [];
    for (const file of files.filter((each) => !mounted.has(each))) {
      const stats = await stat(file).catch(logFailure(this.runtime.log, "a catalog has gone"));
      // A date in the future counts as an age too, or a clock that was set back would keep a file for that much longer.
      if (stats) unused.push({ file, size: stats.size, age: Math.abs(now - stats.mtimeMs) });
    }
    const counts = new Map<string, number>();
    const count = (what: string, more = 1) => counts.set(what, (counts.get(what) ?? 0) + more).get(what)!;
    for (const { file, size, age } of unused.toSorted((a, b) => a.age - b.age)) {
      const { server = file, workspace } = (await this.#originOf(file)) ?? {};
      const isKept =
        age <= UNUSED_MS &&
        !(workspace !== undefined && (await isGone(workspace))) &&
        count(`server ${server} ${workspace}`) <= KEPT.ofServer &&
        count(`workspace ${workspace}`) <= KEPT.ofWorkspace &&
        count("files") <= KEPT.files &&
        count("bytes", size) <= KEPT.bytes;
      if (this.#state.name === "closed") return;
      if (!isKept) await rm(file, { force: true });
    }
  }

  async #originOf(file: string): Promise<Origin | undefined> {
    if (this.#origins.has(file)) return this.#origins.get(file);
    const origin = await readFile(file)
      .then((bytes) => checkFile(JSON.parse(firstLine(bytes))).origin)
      // The error may quote the file, and its reader reports the damage.
      .catch(() => undefined);
    this.#origins.set(file, origin);
    return origin;
  }
}
