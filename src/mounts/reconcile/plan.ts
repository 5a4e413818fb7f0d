import type { Groups } from "../../config/config.js";
import { type Entry, GROUPS, type Resolved } from "../../config/entry.js";
import { argumentPath } from "../../config/resolve/command.js";
import { SHARED_CAPABILITIES } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { isFolder, realPath, stampOf } from "../../util/paths.js";
import { isOff, type Off } from "../policy/switches.js";
import type { MountSet } from "../sessions/mount-set.js";
import { mountIdOf } from "../upstreams/mount.js";
import type { UpstreamSpec } from "../upstreams/spec.js";
import { showsMounts } from "../view/names.js";

export interface Planned {
  id: string;
  entry: Entry;
  /** Why the entry is not mounted. */
  off: "disabled" | "shadowed" | undefined;
}

const ROOTS = Json.of({ listChanged: true });

/** An entry hides its namesakes below even when broken or disabled: a call must never fall through to another server. */
const hides = (entry: Resolved) =>
  !("skip" in entry) || (entry.skip.code !== "untrusted" && entry.skip.code !== "self");

/** Every usable entry of these groups, in a stable order, and whether it is mounted. */
export function plan(groups: Groups, switches: Off, toolNames: string): Planned[] {
  const entries = GROUPS.flatMap((group) => groups[group].entries);
  const uppermost = new Map(
    showsMounts(toolNames) ? [] : entries.filter(hides).map(({ name, group }) => [name, group]),
  );
  return entries.flatMap((entry): Planned[] => {
    if ("skip" in entry) return [];
    const shadowed = (uppermost.get(entry.name) ?? entry.group) !== entry.group;
    const disabled = entry.fields.disabled || isOff(switches, entry.name);
    return [{ id: mountIdOf(entry), entry, off: shadowed ? "shadowed" : disabled ? "disabled" : undefined }];
  });
}

/**
 * Roots replace the folders that a server was started with. An entry that names its own folders must not be handed the
 * whole workspace in their place, so it gets no root but its client's.
 */
function namesOtherFolders({ launch }: Entry, workspace: string): boolean {
  if (launch.transport !== "stdio") return false;
  const isOther = (arg: string) => {
    const path = argumentPath(arg, launch.cwd);
    return isFolder(path) ? realPath(path) !== workspace : /^(?:\.{1,2})?[\\/]/.test(arg) && !stampOf(path);
  };
  return launch.args.some(isOther);
}

/** Decided once for each resolved entry: a folder that appears later must not replace a running server. */
const hasOwnFolders = new WeakMap<Entry, boolean>();

/** The upstream that an entry needs in a set of mounts. */
export function specOf(set: MountSet, entry: Entry): UpstreamSpec {
  const { workspace } = set.config;
  const sharedBy = { shared: "", workspace, session: set.sessionId }[entry.scope];
  const spec = {
    entry,
    serverKey: `${entry.scope}\0${sharedBy}\0${entry.name}`,
    catalogScope: undefined,
    root: undefined,
  };
  if (entry.scope !== "session") return { ...spec, clientCapabilities: SHARED_CAPABILITIES };
  const declared = set.clientCapabilities ?? SHARED_CAPABILITIES;
  if (workspace !== undefined && !hasOwnFolders.has(entry))
    hasOwnFolders.set(entry, namesOtherFolders(entry, workspace));
  const root = hasOwnFolders.get(entry) ? undefined : workspace;
  const clientCapabilities = root === undefined || declared.get("roots") ? declared : declared.with({ roots: ROOTS });
  return {
    ...spec,
    clientCapabilities,
    root,
    catalogScope: clientCapabilities.get("roots") && (workspace ?? set.sessionId),
  };
}
