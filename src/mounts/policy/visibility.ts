import { shellWord } from "../../util/fix.js";
import { digest } from "../../util/hash.js";
import type { Session } from "../session.js";
import type { Route } from "../view/table.js";
import { enableCommand, turnsOff } from "./switches.js";
import type { Narrowing } from "./tool-filter.js";

export type Withheld = "excluded" | "disabled" | "narrowed" | "unapproved";

/** The one decision on what a client may see and call, for MCP, REST and search alike: why not, if not. */
export function withheld(
  session: Session,
  route: Route,
  narrowing: Narrowing,
  mount = session.mounts.get(route.mountId),
): Withheld | undefined {
  const { hub, mark } = session;
  const { item, exposed } = route;
  if (route.excluded || !mount) return "excluded";
  const { name, fields } = mount.entry;
  if (turnsOff(session.off, name, route) || turnsOff(hub.switches.off, name, route)) return "disabled";
  if (narrowing.readOnly && !item.readOnly) return "narrowed";
  if (narrowing.tools?.allows(exposed) === false || mark?.allowance?.allows(exposed) === false) return "narrowed";
  return fields.pin && !hub.pins.approves(session, mount, item) ? "unapproved" : undefined;
}

/** Equal for two sessions with one table if `withheld` decides alike in both. Empty if nothing but the table counts. */
export function sightOf(session: Session): string {
  const { hub, mark, off, mounts, workspace } = session;
  const entries = [...mounts.values()].map(({ entry }) => entry);
  const switches = [...hub.switches.off, ...off].filter(
    ({ server, tool }) => tool !== undefined && entries.some(({ name }) => name === server),
  );
  const pinned = entries
    .filter(({ fields }) => fields.pin)
    .map(({ group, name }) => [group, name, workspace, hub.pins.revision]);
  return switches.length || pinned.length || mark?.allowance
    ? digest([switches, pinned, mark?.allowance?.globs], 16)
    : "";
}

export const sessionFlag = (session: Session, group: string | undefined): string =>
  session.isAgent && group !== "global" ? ` --session ${shellWord(session.id)}` : "";

/** The reason in words, with the command that mends it. */
export function explainWithheld(session: Session, { mountId, item }: Route, code: Withheld): string {
  const { name = "", group } = session.mounts.get(mountId)?.entry ?? {};
  if (code === "excluded") return `its entry's "includeTools" or "excludeTools" leave it out`;
  if (code === "narrowed") return "this client's URL or its session's running mark leaves it out";
  if (code === "disabled") return `it is switched off; run: ${enableCommand(session, name, item.name)}`;
  return `it is new or changed since its server was pinned; run: patchbay approve ${shellWord(name)}${sessionFlag(session, group)}`;
}
