import { textResult, toolError } from "../../protocol/content.js";
import { Json } from "../../protocol/json/json.js";
import type { CallRequest } from "../calls/call.js";
import { rename, type Router } from "../calls/router.js";
import { findNamed } from "../calls/target.js";
import type { MountSet } from "../sessions/mount-set.js";
import { BUILTIN, isBuiltin } from "../view/table.js";
import { lookAgain } from "../view/unknown.js";
import { instructionsResult } from "./instructions.js";
import { checkArguments, search, suggest } from "./search/tools.js";
import { statusReport } from "./status.js";

export const isBuiltinCall = (method: string, params: Json): boolean =>
  method === "tools/call" && isBuiltin(params.get("name")?.string);

/** Runs one of the gateway's own tools. Resolves to its result, or to nothing if the router has taken the request over. */
export async function callBuiltin(
  router: Router,
  set: MountSet,
  params: Json,
  request: CallRequest,
): Promise<Json | undefined> {
  const { view } = set;
  const filter = request.filter.forModel;
  const tool = params.get("name")?.string;
  const given = params.get("arguments");
  if (tool === BUILTIN.search) return search(view, filter, given);
  if (tool === BUILTIN.status || tool === BUILTIN.instructions) {
    await view.whenLoaded();
    if (tool === BUILTIN.status) return textResult(statusReport(set, filter));
    return instructionsResult(view, filter, given?.get("server")?.string);
  }
  const name = given?.get("name")?.string;
  const inner = given?.get("arguments");
  const call = params.with({
    name: given?.get("name"),
    arguments: inner && !inner.isNull ? inner : Json.EMPTY,
  });
  if (name === undefined) return toolError(`"name" must be the name of a tool that ${BUILTIN.search} found.`);
  if (isBuiltin(name) && name !== BUILTIN.call) return callBuiltin(router, set, call, request);
  // A hidden tool's schema must not be shown. The router's checks still decide whether the call runs.
  const findVisible = () => {
    const target = findNamed(set, "tools", name);
    return target && !view.withheld(target.route, filter) ? target : undefined;
  };
  const isKnown = () => findNamed(set, "tools", name);
  if (!findVisible()) await lookAgain(view, { wanted: "tools", exposed: name, filter }, isKnown);
  const route = findVisible()?.route;
  const wrongArguments = route && (await checkArguments(route, call.get("arguments")!));
  // The mounts may have changed meanwhile.
  const target = findVisible();
  if (wrongArguments || !target) return wrongArguments ?? suggest(view, filter, name);
  if (!request.abandoned)
    router.call(set, { ...target, viaSearch: true }, "tools/call", rename(call, "name", target.name), request);
  return undefined;
}
