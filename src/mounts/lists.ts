import { legacyTool } from "../protocol/content.js";
import { arrayInSteps } from "../protocol/json/steps.js";
import { Json, Prepared } from "../protocol/json/json.js";
import { stamp } from "../protocol/translation.js";
import type { Steps } from "../util/turns.js";
import { INSTRUCTIONS_TOOL } from "./builtin/instructions.js";
import { searchTools } from "./builtin/search/tools.js";
import { problemsFor, STATUS_TOOL } from "./builtin/status.js";
import { type Kind, KINDS } from "./catalog/catalog.js";
import { serverInfoFor } from "./one-server.js";
import { pageOf } from "./pages.js";
import type { ToolFilter } from "./policy/tool-filter.js";
import { isDirectOnly } from "./policy/visibility.js";
import { needsInstructionsTool } from "./view/instructions.js";
import type { Route, Table } from "./view/table.js";
import type { ToolEdit, View } from "./view/view.js";

const LISTS_KEPT = 16;
/** After so many changes of a list while it was being serialised, the next attempt makes no pause. */
const RESTARTS = 3;

/** Who lists what. `edits` is asked again after each change of the view. */
interface ListRequest {
  kind: Kind;
  modern: boolean;
  filter: ToolFilter;
  cursor: string | undefined;
  edits(): ToolEdit[];
}

/**
 * The result of a list request, with the gateway's own tools. It is serialised once for all clients that see the same,
 * and shows the view as it is at the last step.
 */
export function* listResult(view: View, request: ListRequest): Steps<Prepared> {
  let draft: { table: Table; key: string; steps: Steps<Prepared> } | undefined;
  for (let restarts = 0; ;) {
    const table = yield* view.build(request.kind);
    const { revision } = view;
    const shown = shownTo(view, table, request);
    const { key } = shown;
    if (draft?.table !== table || draft.key !== key) {
      if (draft) restarts++;
      draft = { table, key, steps: serialise(view, request, shown) };
    }
    while (view.revision === revision) {
      const known = table.lists.get(key);
      if (known) return known;
      const step = draft.steps.next();
      if (step.done) return keep(table, key, step.value);
      if (restarts < RESTARTS) yield;
      view.source.catchUp();
    }
  }
}

function keep({ lists }: Table, key: string, list: Prepared): Prepared {
  if (lists.size === LISTS_KEPT) lists.delete(lists.keys().next().value!);
  lists.set(key, list);
  return list;
}

/** What a result depends on besides its table. `key` stands for all of it. */
function shownTo(view: View, table: Table, request: ListRequest) {
  const { kind, modern, filter, cursor } = request;
  const edits = request.edits();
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
  return { key, edits, hasBuiltins, serverInfo, showsStatus, showsInstructions };
}

function* serialise(
  view: View,
  { kind, modern, filter, cursor }: ListRequest,
  { edits, hasBuiltins, serverInfo, showsStatus, showsInstructions }: ReturnType<typeof shownTo>,
): Steps<Prepared> {
  const { routes, next } = pageOf(kind, view.visible(kind, filter), cursor);
  const isSearch = kind === "tools" && filter.search;
  // A host renders an app from its tool's definition.
  const isDirect = (route: Route) =>
    (filter.showsApps && (route.item.hasApp || route.item.appOnly)) ||
    isDirectOnly(view.source.mounts.get(route.mountId)!, route, filter);
  function* definitions() {
    const isReadOnly = filter.readOnly || view.source.token?.readOnly === true;
    if (isSearch) yield* searchTools(view, view.visible(kind, filter.forModel), isReadOnly);
    for (const route of isSearch ? routes.filter(isDirect) : routes)
      yield edits.reduce((tool, edit) => edit.apply(tool, route.mountId), view.define(kind, route, filter));
    if (hasBuiltins && !isSearch && (showsStatus || !routes.length)) yield STATUS_TOOL;
    if (showsInstructions) yield INSTRUCTIONS_TOOL;
  }
  const listed = yield* arrayInSteps(definitions(), kind === "tools" && !modern ? legacyTool : (each) => each);
  const result = Json.object({ [kind]: listed, nextCursor: next === undefined ? undefined : Json.of(next) });
  return new Prepared((modern ? stamp(result, KINDS[kind].method, serverInfo) : result).source);
}
