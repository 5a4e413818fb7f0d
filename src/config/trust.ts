import { join, resolve } from "node:path";
import { digest } from "./digest.js";
import { sorted, type Surroundings } from "./entry.js";
import type { Declared } from "./file.js";
import { isWithin, realPath } from "./paths.js";
import { checker, flag, listOf, mapOf, open, text } from "./schema.js";
import type { Settings } from "./settings.js";
import { load, store } from "./store.js";
import { Expander, variablesIn } from "./variables.js";

const checkTrust = checker(open({ folders: mapOf(open({ always: flag, approved: listOf(text) })) }, "folders"));

type Folders = ReturnType<typeof checkTrust>["folders"];

export interface Approvable {
  name: string;
  fingerprint?: string;
}

/** A name whose value is only presented to a service, and names no file, address or program. */
const CREDENTIAL = /(?:token|secret|password|key|authorization|[_-]pat)$/i;

/**
 * What an approval covers: the launch settings as written, and what the workspace's env files feed into them, since
 * whoever can edit those could otherwise change what an approved entry runs. Only a credential may change freely.
 */
export function fingerprintOf(
  { fields, written }: Declared,
  { source, layers, folder, workspace }: Surroundings,
): string {
  if (!fields) return digest(written);
  const { type, command, args = [], cwd, envFile, inheritEnv, url } = fields;
  const values = [...sorted(fields.env), ...sorted(fields.headers)];
  const steering = [
    command,
    ...args,
    cwd,
    envFile,
    url,
    ...values.map(([name, value]) => !CREDENTIAL.test(name) && value),
  ];
  const read = (path: () => string | undefined) => {
    try {
      const file = path();
      return file ? source.variables(resolve(folder, file)) : undefined;
    } catch {
      return undefined;
    }
  };
  const named = steering.flatMap((text) => variablesIn(String(text)));
  const fed = named.map((variable) => read(() => source.dotenv)?.get(variable));
  const file = read(() => envFile && new Expander(layers, folder, workspace).expand(envFile)) ?? [];
  const loaded = [...file].map(([name, value]) => (CREDENTIAL.test(name) ? name : [name, value]));
  return digest([type === "sse", command, args, cwd, envFile, inheritEnv, url, values, fed, loaded]);
}

const approvalOf = ({ name, fingerprint }: Approvable) => `${fingerprint} ${name}`;

/** Which workspace entries may run. Folders are real paths. Every change is on disk before it counts. */
export class Trust {
  private readonly file: string;
  private folders: Folders;

  constructor(private readonly settings: Settings) {
    this.file = join(settings.folders.state, "trust.json");
    this.folders = load(this.file, checkTrust)?.folders ?? {};
  }

  /** The folder trusted as a whole that holds this workspace and, should that be a link, its file. */
  covering(workspace: string): string | undefined {
    const always = Object.keys(this.folders).filter((folder) => this.folders[folder]?.always);
    const roots = [...always, ...this.settings.trust];
    const file = realPath(join(workspace, ".mcp.json"));
    return roots.some((root) => isWithin(root, file)) ? roots.find((root) => isWithin(root, workspace)) : undefined;
  }

  knows(folder: string): boolean {
    return Object.hasOwn(this.folders, folder);
  }

  /** A test for the entries of one workspace. */
  judge(workspace: string): (entry: Approvable) => boolean {
    if (this.covering(workspace)) return () => true;
    const approved = new Set(this.folders[workspace]?.approved);
    return (entry) => approved.has(approvalOf(entry));
  }

  /** Approves these entries. The approvals of other entries stand; those of earlier forms of these do not. */
  approve(workspace: string, entries: Approvable[], always: boolean): void {
    const old = this.folders[workspace];
    const names = new Set(entries.map(({ name }) => name));
    const kept = old?.approved?.filter((approval) => !names.has(approval.slice(approval.indexOf(" ") + 1))) ?? [];
    this.save({
      ...this.folders,
      [workspace]: { always: always || old?.always, approved: [...kept, ...entries.map(approvalOf)] },
    });
  }

  /** Takes back what was given for this very folder, by approval or by flag. */
  revoke(workspace: string): void {
    const { [workspace]: _, ...rest } = this.folders;
    this.save(rest);
    this.settings.trust = this.settings.trust.filter((folder) => folder !== workspace);
  }

  private save(folders: Folders): void {
    store(this.file, { folders });
    this.folders = folders;
  }
}
