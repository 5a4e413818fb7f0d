import { join, resolve } from "node:path";
import { load, store } from "../../state/store.js";
import { digest } from "../../util/hash.js";
import { isWithin, realPath } from "../../util/paths.js";
import { checker, flag, listOf, mapOf, open, text } from "../../util/schema.js";
import { type Fields, isRecord } from "../file/fields.js";
import type { Declared } from "../file/parse.js";
import { type ResolveContext, sorted } from "../resolve/resolve.js";
import { Expander, variablesIn } from "../resolve/variables.js";
import type { Settings } from "../settings.js";
import { launchSettings } from "./shown.js";
import { linkedWorktree } from "./worktree.js";

const checkTrust = checker(open({ folders: mapOf(open({ always: flag, approved: listOf(text) })) }, "folders"));

type Folders = ReturnType<typeof checkTrust>["folders"];

export interface Approvable {
  name: string;
  fingerprint?: string;
}

/** A name whose value is only presented to a service, and names no file, address or program. */
const CREDENTIAL = /(?:token|secret|password|key|authorization|[_-]pat)$/i;

/** Returns a setting's strings, except for its credentials. */
function nonCredentials(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(nonCredentials);
  if (!isRecord(value)) return typeof value === "string" ? [value] : [];
  return sorted(value).flatMap(([name, member]) => (CREDENTIAL.test(name) ? [] : nonCredentials(member)));
}

/** The variables whose values in the workspace's `.env` are part of an entry's approval. */
export const approvedVariables = (fields: Fields): string[] =>
  launchSettings(fields).flatMap(([, value]) => nonCredentials(value).flatMap(variablesIn));

/**
 * Digests what an approval covers: the launch settings as written, and the values that the workspace's env files give
 * them. Otherwise an edit to those files could change what an approved entry runs. Only credentials may change freely.
 */
export function fingerprintOf({ fields, written }: Declared, context: ResolveContext): string {
  if (!fields) return digest(written);
  const { reader, layers, folder, workspace } = context;
  const settings = launchSettings(fields).map(([name, value]) => [name, isRecord(value) ? sorted(value) : value]);
  const read = (path: string) => {
    try {
      return reader.open(resolve(folder, new Expander(layers, folder, workspace).expand(path))).asVariables();
    } catch {
      // Resolving the entry meets the same error, and reports it.
      return undefined;
    }
  };
  const fed = approvedVariables(fields).map((variable) => read(".env")?.get(variable));
  const file = (fields.envFile && read(fields.envFile)) || [];
  const loaded = [...file].map(([name, value]) => (CREDENTIAL.test(name) ? name : [name, value]));
  return digest([settings, fed, loaded]);
}

const approvalOf = ({ name, fingerprint }: Approvable) => `${fingerprint} ${name}`;

/** Decides which workspace entries may run. Folders are real paths. Every change is on disk before it counts. */
export class Trust {
  readonly #file: string;
  #folders: Folders;
  /** The folders that flags trust for this run. */
  #flagged: string[];

  constructor(settings: Settings) {
    this.#flagged = settings.trust;
    this.#file = join(settings.folders.state, "trust.json");
    this.#folders = load(this.#file, checkTrust)?.folders ?? {};
  }

  /** Finds the wholly trusted folder around a workspace or its main checkout. A linked file must be covered too. */
  covering(workspace: string): string | undefined {
    const always = Object.keys(this.#folders).filter((folder) => this.#folders[folder]?.always);
    const roots = [...always, ...this.#flagged];
    const holding = (path: string) => roots.find((root) => isWithin(root, path));
    const file = realPath(join(workspace, ".mcp.json"));
    const own = holding(file) && holding(workspace);
    const linked = own ? undefined : linkedWorktree(workspace);
    return linked && isWithin(linked.top, file) ? holding(linked.inMainCheckout) : own;
  }

  knows(folder: string): boolean {
    return Object.hasOwn(this.#folders, folder);
  }

  /** Returns a test for the entries of one workspace. A git worktree also has its main checkout's approvals. */
  judge(workspace: string): (entry: Approvable) => boolean {
    if (this.covering(workspace)) return () => true;
    const folders = [workspace, linkedWorktree(workspace)?.inMainCheckout ?? workspace];
    const approved = new Set(folders.flatMap((folder) => this.#folders[folder]?.approved ?? []));
    return (entry) => approved.has(approvalOf(entry));
  }

  /** Approves these entries. Their earlier approvals are dropped, and those of other entries stay. */
  approve(workspace: string, entries: Approvable[], always: boolean): void {
    const old = this.#folders[workspace];
    const names = new Set(entries.map(({ name }) => name));
    const kept = old?.approved?.filter((approval) => !names.has(approval.slice(approval.indexOf(" ") + 1))) ?? [];
    this.#save({
      ...this.#folders,
      [workspace]: { always: always || old?.always, approved: [...kept, ...entries.map(approvalOf)] },
    });
  }

  /** Revokes the trust that an approval or a flag gave to exactly this folder. */
  revoke(workspace: string): void {
    const { [workspace]: _, ...others } = this.#folders;
    this.#save(others);
    this.#flagged = this.#flagged.filter((folder) => folder !== workspace);
  }

  #save(folders: Folders): void {
    store(this.#file, { folders });
    this.#folders = folders;
  }
}
