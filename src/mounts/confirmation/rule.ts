import { confirmList, DESTRUCTIVE } from "../../config/file/fields.js";
import type { Call } from "../calls/call.js";
import { matcher } from "../policy/globs.js";
import type { Mount } from "../upstreams/mount.js";
import { namesOf, type Route } from "../view/table.js";
import type { View } from "../view/view.js";

const matchers = new WeakMap<string[], (name: string) => boolean>();
/** Spelling out a tool's names for each call would take a fifth of a small call's time. */
const verdicts = new WeakMap<Mount, WeakMap<Route, boolean>>();

export function needsConfirmation({ method, set, target: { mount, route } }: Call): boolean {
  if (method !== "tools/call" || !route || mount.entry.fields.confirm === undefined) return false;
  const known = verdicts.get(mount) ?? verdicts.set(mount, new WeakMap()).get(mount)!;
  if (!known.has(route)) known.set(route, asksAbout(set.view, mount, route));
  return known.get(route)!;
}

/** Whether the entry's `confirm` covers this tool. It goes by the tool's definition after `overrides`. */
export function asksAbout(view: View, mount: Mount, route: Route): boolean {
  const { confirm } = mount.entry.fields;
  if (confirm === undefined) return false;
  if (route.item.destructive && confirmList(confirm).includes(DESTRUCTIVE)) return true;
  if (typeof confirm === "string") return false;
  if (!matchers.has(confirm)) matchers.set(confirm, matcher(confirm));
  return [route.exposed, ...namesOf(view.namingOf(mount.entry), route.item.name)].some(matchers.get(confirm)!);
}
