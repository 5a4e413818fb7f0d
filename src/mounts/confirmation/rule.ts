import { confirmList, DESTRUCTIVE } from "../../config/file/fields.js";
import type { Call } from "../calls/call.js";
import { matcher } from "../policy/globs.js";
import type { Mount } from "../upstreams/mount.js";
import { namesOf, type Route } from "../view/table.js";
import type { View } from "../view/view.js";

const matchers = new WeakMap<string[], (name: string) => boolean>();

export const needsConfirmation = ({ method, set, target: { mount, route } }: Call): boolean =>
  method === "tools/call" && route !== undefined && asksAbout(set.view, mount, route);

/** Whether the entry's `confirm` covers this tool. It goes by the tool's definition after `overrides`. */
export function asksAbout(view: View, mount: Mount, route: Route): boolean {
  const { confirm } = mount.entry.fields;
  if (confirm === undefined) return false;
  if (route.item.destructive && confirmList(confirm).includes(DESTRUCTIVE)) return true;
  if (typeof confirm === "string") return false;
  if (!matchers.has(confirm)) matchers.set(confirm, matcher(confirm));
  return [route.exposed, ...namesOf(view.namingOf(mount.entry), route.item.name)].some(matchers.get(confirm)!);
}
