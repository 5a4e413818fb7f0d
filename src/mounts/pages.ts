import { Fault } from "../util/fault.js";
import { type Kind, KINDS } from "./catalog/catalog.js";
import type { ToolFilter } from "./policy/tool-filter.js";
import type { Route } from "./view/table.js";
import type { View } from "./view/view.js";

/** The page of a list that starts at `cursor`, which names its first item. Throws if the list has no such item. */
export function pageOf(
  kind: Kind,
  all: Route[],
  cursor: string | undefined,
): { routes: Route[]; next?: string | undefined } {
  const { pageBytes } = KINDS[kind];
  if (!pageBytes) return { routes: all };
  const start = cursor ? all.findIndex(({ exposed }) => exposed === cursor) : 0;
  if (start < 0) throw new Fault("invalid_params", "invalid cursor: list again from the start");
  let end = start;
  for (let size = 0; end < all.length; end++) {
    size += all[end]!.item.text.length;
    if (size > pageBytes && end > start) break;
  }
  return { routes: all.slice(start, end), next: all[end]?.exposed };
}

/** Whether a later page can come from the lists that the first one fetched, so that no server is asked once for each page. */
export const canContinue = (view: View, kind: Kind, filter: ToolFilter): boolean =>
  [...view.source.mounts.values()].every((mount) => {
    const { lists } = mount.upstream;
    return lists.isCurrent(kind) || !lists.list(kind)?.items.length || !view.reaches(mount, filter);
  });
