import { dirname } from "node:path";
import type { Entry } from "../../config/entry.js";
import { argumentPath } from "../../config/resolve/command.js";
import { emptyFolder } from "../../config/resolve/own-folder.js";
import type { Settings } from "../../config/settings.js";
import { SHARED_CAPABILITIES, union } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { isFolder, realPath, stampOf } from "../../util/paths.js";
import type { MountSet } from "../sessions/mount-set.js";
import { previewKey, type UpstreamSpec } from "../upstreams/spec.js";

const ROOTS = Json.of({ listChanged: true });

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

/** The client capabilities that a server is told of, and its root if its client gives none. */
function clientSideOf(set: MountSet, entry: Entry): Pick<UpstreamSpec, "clientCapabilities" | "root"> {
  const { workspace } = set.config;
  if (entry.scope !== "session") return { clientCapabilities: SHARED_CAPABILITIES, root: undefined };
  // A session that REST opened may get its client later, when its servers are in use and cannot be told of more.
  const common = set.clientCapabilities ?? (set.session ? SHARED_CAPABILITIES : Json.EMPTY);
  const declared = union(common, set.session?.wanted.offerTo(entry.name) ?? Json.EMPTY);
  if (workspace !== undefined && !hasOwnFolders.has(entry))
    hasOwnFolders.set(entry, namesOtherFolders(entry, workspace));
  const root = hasOwnFolders.get(entry) ? undefined : workspace;
  // A global entry is the same in every project, and has no root but its client's unless it asks to be a session's.
  const offersRoot = root !== undefined && (entry.group !== "global" || entry.fields.scope === "session");
  return {
    clientCapabilities: offersRoot && !declared.get("roots") ? declared.with({ roots: ROOTS }) : declared,
    root,
  };
}

/** The upstream that an entry needs in a set of mounts. `isTrusted` is about the set's workspace. */
export function specOf(set: MountSet, entry: Entry, isTrusted: boolean, settings: Settings): UpstreamSpec {
  const { workspace } = set.config;
  const sharedBy = { shared: "", workspace, session: set.sessionId }[entry.scope];
  const { clientCapabilities, root } = clientSideOf(set, entry);
  const catalogScope = clientCapabilities.get("roots") && (workspace ?? set.sessionId);
  const spec = {
    entry,
    serverKey: `${entry.scope}\0${sharedBy}\0${entry.name}`,
    workspace: entry.scope === "shared" ? undefined : workspace,
    clientCapabilities,
    catalogScope,
    root,
  };
  // A global file that lies in a trusted project is that project's, and may need what is installed there.
  const isProjects = isTrusted && workspace === dirname(settings.config);
  if (entry.group !== "global" || isProjects || (!entry.preview && catalogScope === undefined)) return spec;
  const previewed = entry.preview ?? entry;
  const preview = {
    entry: previewed.fields.eager ? { ...previewed, fields: { ...previewed.fields, eager: false } } : previewed,
    serverKey: previewKey(entry.name),
    clientCapabilities,
    catalogScope: undefined,
    root: catalogScope && emptyFolder(settings, entry.name),
  };
  if (workspace === undefined) return { ...spec, preview };
  return { ...spec, preview, startedBy: isTrusted || !entry.preview ? "lists too" : "calls alone" };
}
