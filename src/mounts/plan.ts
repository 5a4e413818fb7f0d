import { resolve } from "node:path";
import { type Entry, GROUPS, type Resolved } from "../config/entry.js";
import { isFolder, realPath, stampOf } from "../util/paths.js";
import { SHARED_OFFER } from "../protocol/capabilities.js";
import { Json } from "../protocol/json/json.js";
import { showsMounts } from "./view/names.js";
import type { Wanted } from "./pool.js";
import type { Groups, Session } from "./session.js";
import { isOff } from "./policy/switches.js";

export interface Planned {
  id: string;
  entry: Entry;
  /** Why it is not mounted. */
  off: "disabled" | "shadowed" | undefined;
}

const ROOTS = Json.of({ listChanged: true });

/** An entry hides its namesakes below even when broken or disabled: a call must never fall through to another server. */
const hides = (entry: Resolved) =>
  !("skip" in entry) || (entry.skip.code !== "untrusted" && entry.skip.code !== "self");

/** Every usable entry of a session's groups, in a stable order, and whether it is mounted. */
export function plan(session: Session, groups: Groups): Planned[] {
  const hiding = showsMounts(session.hub.settings.toolNames)
    ? []
    : GROUPS.flatMap((group) => groups[group].entries.filter(hides));
  const uppermost = new Map(hiding.map(({ name, group }) => [name, group]));
  return GROUPS.flatMap((group) =>
    groups[group].entries.flatMap((entry): Planned[] => {
      if ("skip" in entry) return [];
      const disabled =
        entry.fields.disabled || isOff(session.off, entry.name) || isOff(session.hub.switches.off, entry.name);
      const shadowed = (uppermost.get(entry.name) ?? group) !== group;
      return [
        {
          id: `${group}:${entry.name}`,
          entry,
          off: shadowed ? "shadowed" : disabled ? "disabled" : undefined,
        },
      ];
    }),
  );
}

/**
 * Roots replace the folders that a server was started with. An entry that names its own must not be handed the whole
 * workspace in their place, so it gets no root but its client's.
 */
function namesOtherFolders({ launch }: Entry, workspace: string): boolean {
  if (launch.transport !== "stdio") return false;
  const isOther = (arg: string) => {
    const path = resolve(launch.cwd, arg.replace(/^-[\w-]+=/, ""));
    return isFolder(path) ? realPath(path) !== workspace : /^(?:\.{1,2})?[\\/]/.test(arg) && !stampOf(path);
  };
  return launch.args.some(isOther);
}

/** Entries are resolved for one workspace, and shared by its sessions. */
const confined = new WeakMap<Entry, boolean>();

/** The upstream that an entry needs in a session. */
export function wantedFor(session: Session, entry: Entry): Wanted {
  const { id, workspace } = session;
  if (entry.scope !== "session") {
    return {
      entry,
      owner: entry.scope === "shared" ? "" : (workspace ?? ""),
      offer: SHARED_OFFER,
      workspace: undefined,
    };
  }
  const offer = session.offer ?? SHARED_OFFER;
  if (workspace !== undefined && !confined.has(entry)) confined.set(entry, namesOtherFolders(entry, workspace));
  if (confined.get(entry)) return { entry, owner: id, offer, workspace: undefined };
  return {
    entry,
    owner: id,
    offer: workspace === undefined || offer.get("roots") ? offer : offer.with({ roots: ROOTS }),
    workspace,
  };
}
