import type { Logger } from "pino";
import { stampOf } from "../../util/paths.js";
import { type CachedFile, Reader } from "../file/reader.js";
import type { Settings } from "../settings.js";
import { Watcher } from "./watcher.js";

/** The workspace that a change to a file concerns. `undefined` stands for every workspace. */
type Owner = string | undefined;

const hasNewStamp = (file: CachedFile) => !["", file.stamp].includes(stampOf(file.path));

/** Keeps a file cached and watched for exactly as long as some reader that opened it is held. */
export class WatchedFiles {
  /** `holds` counts the held readers of each owner. */
  readonly #files = new Map<string, { file: CachedFile; holds: Map<Owner, number> }>();
  readonly #watcher: Watcher;

  constructor(
    private readonly settings: Settings,
    private readonly log: Logger,
    private readonly onChange: (owner: Owner) => void,
  ) {
    const isUnread = (path: string) => this.#files.get(path)?.file.refusal !== undefined;
    this.#watcher = new Watcher(settings.poll, log, isUnread, (path) => {
      // Files that were edited together make one change. A missing one may be mid-save, so it waits for its own event.
      this.reread(this.ownersOf(path), (other) => other.path === path || hasNewStamp(other));
    });
  }

  ownersOf(path: string): Owner[] {
    return [...(this.#files.get(path)?.holds.keys() ?? [])];
  }

  reader(): Reader {
    return new Reader(this.settings, (path) => this.#files.get(path)?.file);
  }

  hold({ opened }: Reader, owner: Owner): void {
    for (const [path, file] of opened) {
      const holds = this.#files.get(path)?.holds ?? this.#add(file);
      holds.set(owner, (holds.get(owner) ?? 0) + 1);
    }
  }

  /** Undoes one `hold` with the same arguments. */
  release({ opened }: Reader, owner: Owner): void {
    for (const path of opened.keys()) {
      const { holds } = this.#files.get(path)!;
      const left = holds.get(owner)! - 1;
      if (left) holds.set(owner, left);
      else holds.delete(owner);
      if (holds.size) continue;
      this.#files.delete(path);
      this.#watcher.remove(path);
    }
  }

  /** Reads these owners' files again, and calls `onChange` once if any has changed. */
  reread(owners: Owner[], wanted = (_file: CachedFile) => true): void {
    const asked = new Set(owners);
    const isAsked = (holds: Map<Owner, number>) => [...holds.keys()].some((owner) => asked.has(owner));
    const changed = [...this.#files.values()].filter(
      ({ file, holds }) => isAsked(holds) && wanted(file) && this.#reread(file),
    );
    for (const { file } of changed) this.#logProblems(file);
    const [first, ...others] = new Set(changed.flatMap(({ holds }) => [...holds.keys()]));
    if (changed.length) this.onChange(others.length ? undefined : first);
  }

  close(): void {
    this.#watcher.close();
  }

  #reread(file: CachedFile): boolean {
    const earlier = file.refusal;
    const hasChanged = file.reread();
    if (!hasChanged && file.refusal && !earlier) this.log.warn(`${file.refusal}; it will be read again`);
    return hasChanged;
  }

  #add(file: CachedFile): Map<Owner, number> {
    const holds = new Map<Owner, number>();
    this.#files.set(file.path, { file, holds });
    this.#watcher.add(file.path, file.stamp);
    this.#logProblems(file);
    return holds;
  }

  #logProblems({ problems }: CachedFile): void {
    for (const problem of problems) this.log.warn(problem);
  }
}
