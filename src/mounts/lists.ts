import { legacyTool } from "../protocol/content.js";
import { Json, Prepared } from "../protocol/json/json.js";
import { stamp } from "../protocol/translation.js";
import { INSTRUCTIONS_TOOL } from "./builtin/instructions.js";
import { searchTools } from "./builtin/search/tools.js";
import { problemsFor, STATUS_TOOL } from "./builtin/status.js";
import { type Kind, KINDS } from "./catalog/catalog.js";
import { serverInfoFor } from "./one-server.js";
import { pageOf } from "./pages.js";
import type { ToolFilter } from "./policy/tool-filter.js";
import { isDirectOnly } from "./policy/visibility.js";
import { needsInstructionsTool } from "./view/instructions.js";
import type { Route } from "./view/table.js";
import type { ToolEdit, View } from "./view/view.js";

const LISTS_KEPT = 16;

/** The result of a list request, with the gateway's own tools. It is serialised once for all clients that see the same. */
export function listResult(
  view: View,
  kind: Kind,
  modern: boolean,
  filter: ToolFilter,
  cursor?: string,
  edits: ToolEdit[] = [],
): Prepared {
  const table = view.table(kind);
  const hasBuiltins = kind === "tools" && filter.server === undefined;
  const serverInfo = serverInfoFor(view, filter);
  const showsStatus = hasBuiltins && problemsFor(view, filter).length > 0;
  const showsInstructions = hasBuiltins && !filter.search && needsInstructionsTool(view);
  // The URI of an app depends on what else the session has mounted.
  const apps = table.apps.map((route) => view.define(kind, route).get("_meta")?.text);
  const tokenId = view.source.token?.limitsTools ? view.source.token.id : "";
  const ofOne = filter.server === undefined ? "" : `${view.mountFor(filter)?.id} ${serverInfo.text}`;
  const shown =
    kind === "tools"
      ? `${modern} ${showsStatus} ${showsInstructions} ${view.visibilitySignature} ${tokenId} ${filter.query} ${filter.showsApps} ${apps.join()}`
      : `${modern} ${view.hiddenMounts(kind, filter).join("\0")}`;
  const key = JSON.stringify([ofOne, shown, cursor, edits.map((edit) => edit.key)]);
  let list = table.lists.get(key);
  if (list) return list;
  const { routes, next } = pageOf(kind, view.visible(kind, filter), cursor);
  const isSearch = kind === "tools" && filter.search;
  // A host renders an app from its tool's definition.
  const isDirect = (route: Route) =>
    (filter.showsApps && (route.item.hasApp || route.item.appOnly)) ||
    isDirectOnly(view.source.mounts.get(route.mountId)!, route, filter);
  const listed = isSearch ? routes.filter(isDirect) : routes;
  const definitions = [
    ...(isSearch
      ? searchTools(view, view.visible(kind, filter.forModel), filter.readOnly || view.source.token?.readOnly === true)
      : []),
    ...listed.map((route) =>
      edits.reduce((tool, edit) => edit.apply(tool, route.mountId), view.define(kind, route, filter)),
    ),
  ];
  if (hasBuiltins && !isSearch && (showsStatus || !routes.length)) definitions.push(STATUS_TOOL);
  if (showsInstructions) definitions.push(INSTRUCTIONS_TOOL);
  const result = Json.object({
    [kind]: Json.array(kind === "tools" && !modern ? definitions.map(legacyTool) : definitions),
    nextCursor: next === undefined ? undefined : Json.of(next),
  });
  list = new Prepared((modern ? stamp(result, KINDS[kind].method, serverInfo) : result).text);
  if (table.lists.size === LISTS_KEPT) table.lists.delete(table.lists.keys().next().value!);
  table.lists.set(key, list);
  return list;
}
