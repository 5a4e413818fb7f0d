import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { load, store } from "../../state/store.js";
import { messageOf } from "../../util/fault.js";
import { isWithin, realPath } from "../../util/paths.js";
import { checker, flag, listOf, mapOf, open, text } from "../../util/schema.js";
import type { Settings } from "../settings.js";
import { nearestWith } from "../workspace.js";
import { type Version, VERSION } from "./approval.js";
import { type Approvable, isAsStrict } from "./guards.js";
import { linkedWorktree } from "./worktree.js";

/** `approved` holds the approvals of release 0.1.0, as "FINGERPRINT NAME". They have no record of guards. */
const FOLDER = open({ always: flag, approved: listOf(text), versions: listOf(VERSION) });
const checkTrust = checker(open({ folders: mapOf(FOLDER) }, "folders"));

type Folders = ReturnType<typeof checkTrust>["folders"];

const idOf = ({ name, fingerprint }: Approvable) => `${fingerprint} ${name}`;

const indexes = new WeakMap<Folders[string], Map<string, Version[]>>();

function versionsNamed(record: Folders[string], name: string): Version[] {
  let index = indexes.get(record);
  if (!index) {
    indexes.set(record, (index = new Map()));
    for (const version of record.versions ?? []) index.set(version.name, [...(index.get(version.name) ?? []), version]);
  }
  return index.get(name) ?? [];
}

/** Whether an approval of `folder` may change what is decided for a workspace, or for the repository that it lies in. */
export function reaches(folder: string, workspace: string): boolean {
  const top = nearestWith(workspace, ".git");
  const files = [workspace, top ?? []].flat().map((each) => realPath(join(each, ".mcp.json")));
  const inMainCheckout = top && linkedWorktree(workspace)?.inMainCheckout;
  return [workspace, ...files, inMainCheckout].some((path) => path !== undefined && isWithin(folder, path));
}

/** Decides which workspace entries may run. Folders are real paths. Every approval is on disk before it counts. */
export class Trust {
  readonly #file: string;
  #folders: Folders;
  /** For this run: the folders of `--trust`, and the one of `--workspace`, whose subfolders are not covered. */
  #flagged: { trees: string[]; alone: string | undefined };

  constructor(
    settings: Settings,
    private readonly log: Logger,
  ) {
    this.#flagged = { trees: settings.trust, alone: settings.workspace };
    this.#file = join(settings.folders.state, "trust.json");
    this.#folders = load(this.#file, checkTrust)?.folders ?? {};
  }

  /** Every folder that a user has trusted in some way. */
  get folders(): string[] {
    const { trees, alone } = this.#flagged;
    return [...Object.keys(this.#folders), ...trees, ...(alone ? [alone] : [])];
  }

  /** Finds the nearest wholly trusted folder around a workspace or its main checkout. A linked file must be covered too. */
  covering(workspace: string): string | undefined {
    const isWhole = (folder: string) => this.#folders[folder]?.always || this.#flagged.trees.includes(folder);
    const holding = (path: string): string | undefined =>
      isWhole(path) ? path : dirname(path) === path ? undefined : holding(dirname(path));
    const file = realPath(join(workspace, ".mcp.json"));
    const isAlone = workspace === this.#flagged.alone && isWithin(workspace, file);
    const own = isAlone ? workspace : holding(file) && holding(workspace);
    const linked = own ? undefined : linkedWorktree(workspace);
    return linked && isWithin(linked.top, file) ? holding(linked.inMainCheckout) : own;
  }

  knows(folder: string): boolean {
    return Object.hasOwn(this.#folders, folder);
  }

  /** Returns a test for the entries of one workspace, or `undefined` if it has never been trusted. */
  judge(workspace: string): ((entry: Approvable) => boolean) | undefined {
    if (this.covering(workspace)) return () => true;
    const records = this.#recordsFor(workspace);
    if (!records.length) return undefined;
    const older = new Set(records.flatMap(({ approved = [] }) => approved));
    return (entry) => {
      const same = records
        .flatMap((record) => versionsNamed(record, entry.name))
        .filter((each) => idOf(each) === idOf(entry));
      if (same.length) return same.some(({ guards }) => isAsStrict(entry.guards, guards));
      return older.has(idOf(entry)) && !entry.guards.overrides;
    };
  }

  /** Finds the approved version that an entry should be compared with: one that runs the same, or else the latest. */
  nearestVersions(workspace: string): (entry: Approvable) => Version | undefined {
    const records = this.#recordsFor(workspace);
    return (entry) => {
      const all = records.flatMap((record) => versionsNamed(record, entry.name));
      return all.findLast((each) => idOf(each) === idOf(entry)) ?? all.at(-1);
    };
  }

  /** Approves these versions. Those approved before stay, so that branches and worktrees do not undo each other. */
  approve(workspace: string, versions: Version[], always: boolean): void {
    this.#save(this.#withVersions(workspace, versions, always));
  }

  hasOlderApprovals(workspace: string): boolean {
    return this.#recordsFor(workspace).some(({ approved }) => approved?.length);
  }

  /**
   * Gives an approval of release 0.1.0 the guards that its entry has when it is first seen. If that is in a worktree,
   * the older approval stays for the main checkout, whose guards may differ.
   */
  migrate(workspace: string, version: Version): void {
    const id = idOf(version);
    const owner = this.#foldersOf(workspace).findLast((folder) => this.#folders[folder]?.approved?.includes(id));
    const record = owner === undefined ? undefined : this.#folders[owner];
    if (owner === undefined || (owner !== workspace && record?.versions?.some((each) => idOf(each) === id))) return;
    const migrated = this.#withVersions(owner, [version], false);
    this.#folders =
      owner === workspace ? migrated : { ...migrated, [owner]: { ...migrated[owner], approved: record?.approved } };
    try {
      this.#save(this.#folders);
    } catch (error) {
      // The approval on disk is still valid, and agents must not lose their servers to a full disk.
      this.log.warn(messageOf(error));
    }
  }

  /** Revokes the trust that an approval or a flag gave to exactly this folder. */
  revoke(workspace: string): void {
    const { [workspace]: _, ...others } = this.#folders;
    const { trees, alone } = this.#flagged;
    this.#save(others);
    this.#flagged = {
      trees: trees.filter((tree) => tree !== workspace),
      alone: alone === workspace ? undefined : alone,
    };
  }

  /** A git worktree also has its main checkout's approvals. Its own come last. */
  #foldersOf(workspace: string): string[] {
    return [linkedWorktree(workspace)?.inMainCheckout ?? [], workspace].flat();
  }

  #recordsFor(workspace: string): Folders[string][] {
    return this.#foldersOf(workspace).flatMap((folder) => this.#folders[folder] ?? []);
  }

  #withVersions(workspace: string, added: Version[], always: boolean): Folders {
    const { approved, versions = [], ...old } = this.#folders[workspace] ?? {};
    const exactly = (version: Version) => idOf(version) + JSON.stringify(version.guards);
    const [ids, exact] = [new Set(added.map(idOf)), new Set(added.map(exactly))];
    const record = {
      always: always || old.always,
      approved: approved?.filter((id) => !ids.has(id)),
      versions: [...versions.filter((each) => !exact.has(exactly(each))), ...added],
    };
    return { ...this.#folders, [workspace]: record };
  }

  #save(folders: Folders): void {
    store(this.#file, { folders });
    this.#folders = folders;
  }
}
