import { confirmList, DESTRUCTIVE } from "../../config/file/fields.js";
import type { Call } from "../calls/call.js";
import { matcher } from "../policy/globs.js";
import { namesOf } from "../view/table.js";

const matchers = new WeakMap<string[], (name: string) => boolean>();

/** Whether the entry's `confirm` covers this call. It goes by the tool's definition after `overrides`. */
export function needsConfirmation({ method, set, target: { mount, route } }: Call): boolean {
  const { confirm } = mount.entry.fields;
  if (confirm === undefined || method !== "tools/call" || !route) return false;
  if (route.item.destructive && confirmList(confirm).includes(DESTRUCTIVE)) return true;
  if (typeof confirm === "string") return false;
  if (!matchers.has(confirm)) matchers.set(confirm, matcher(confirm));
  return [route.exposed, ...namesOf(set.view.namingOf(mount.entry), route.item.name)].some(matchers.get(confirm)!);
}
