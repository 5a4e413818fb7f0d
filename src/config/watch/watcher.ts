import { type FSWatcher, watch } from "chokidar";
import { stampOf } from "../../util/paths.js";

/** An editor's save is a burst of events; the files are read once it is over. */
const SETTLE_MS = 40;
/** Some saves delete the file first. */
const GONE_MS = 200;
const SWEEP_MS = 400;
const WATCHES_PER_SWEEP = 500;

interface Watch {
  paths: string[];
  stamp: string;
  changed: () => void;
  events?: FSWatcher;
  timer?: NodeJS.Timeout;
  /** The timer waits to see whether a missing file comes back. */
  doubting?: boolean;
}

/**
 * Reports changes to files. File events make it quick. A slow sweep of the files' stamps makes it certain, because
 * events stop when a folder is deleted and made again, a link dangles, a mount sends none or the system runs out.
 */
export class Watcher {
  private readonly watches = new Set<Watch>();
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(private readonly sweepOnly: boolean) {}

  /** Calls `changed` until the returned function is called. `stamps`: those of `paths` when they were last read. */
  watch(paths: string[], stamps: string[], changed: () => void): () => void {
    const entry: Watch = { paths, stamp: stamps.join(), changed };
    this.watches.add(entry);
    this.listen(entry);
    return () => this.drop(entry);
  }

  close(): void {
    clearInterval(this.sweeper);
    for (const entry of this.watches) this.drop(entry);
  }

  private drop(entry: Watch): void {
    this.watches.delete(entry);
    clearTimeout(entry.timer);
    void entry.events?.close();
  }

  private listen(entry: Watch): void {
    void entry.events?.close();
    // Events for a missing file would take a watch on its whole folder; the sweep finds it.
    const present = this.sweepOnly ? [] : entry.paths.filter(stampOf);
    if (!present.length) return;
    entry.events = watch(present, { ignoreInitial: true, atomic: false, depth: 0 })
      .on("all", () => this.schedule(entry))
      .on("error", () => void entry.events?.close());
  }

  /** `quiet`: nothing has happened for a while, so a file that is missing is really gone. */
  private schedule(entry: Watch, quiet = false): void {
    if (entry.doubting) clearTimeout(entry.timer);
    else if (entry.timer) return;
    entry.doubting = quiet;
    const look = () => {
      const [before, now] = [entry.stamp.split(","), entry.paths.map(stampOf)];
      entry.timer = undefined;
      entry.doubting = false;
      if (!quiet && now.some((stamp, index) => !stamp && before[index])) return this.schedule(entry, true);
      entry.stamp = now.join();
      entry.changed();
    };
    entry.timer = setTimeout(look, quiet ? GONE_MS : SETTLE_MS);
  }

  private sweep(): void {
    let left = Math.min(this.watches.size, WATCHES_PER_SWEEP);
    for (const entry of this.watches) {
      if (left-- === 0) break;
      // To the back of the queue.
      this.watches.delete(entry);
      this.watches.add(entry);
      if (entry.timer || entry.paths.map(stampOf).join() === entry.stamp) continue;
      this.listen(entry);
      this.schedule(entry);
    }
  }
}
