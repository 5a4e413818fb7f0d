import { showLimit } from "../config/settings.js";
import { textBlock } from "../protocol/content.js";
import { Fault } from "../util/fault.js";
import { Json } from "../protocol/json/json.js";
import { required } from "../protocol/messages.js";
import { checkArgumentHeaders } from "../protocol/param-headers.js";
import { Call, type Requester, type Target } from "./call.js";
import { unknownResource } from "./view/resources.js";
import { CALL_NAME, checkArguments, correction, search, SEARCH_NAME, suggest } from "./builtin/search/tools.js";
import type { Session } from "./session.js";
import { withheld } from "./policy/visibility.js";
import { STATUS_NAME, statusReport } from "./status.js";

export const RELAYED = new Set(["tools/call", "prompts/get", "resources/read", "completion/complete"]);

/** Takes a request to the mount that owns its name or URI. The requester is settled exactly once, unless it cancels. */
export function relay(session: Session, method: string, params: Json, requester: Requester, waited = false): void {
  try {
    const completing = method === "completion/complete";
    const subject = completing ? (params.get("ref") ?? Json.EMPTY) : params;
    const key =
      method === "resources/read" || (completing && subject.get("type")?.string === "ref/resource") ? "uri" : "name";
    const exposed = required(subject, key);
    const calling = method === "tools/call";
    const target = key === "uri" ? findResource(session, exposed) : findNamed(session, calling, exposed, requester);
    if (target) {
      const mirrors = target.route?.item.mirrors;
      if (mirrors && requester.modern) checkArgumentHeaders(requester.headers, params, mirrors);
      const renamed = rename(subject, key, target.name);
      return start(session, target, method, completing ? params.with({ ref: renamed }) : renamed, requester);
    }
    if (calling && [STATUS_NAME, SEARCH_NAME, CALL_NAME].includes(exposed)) {
      return void serveOwn(session, exposed, params, requester).then(
        (result) => result && requester.settle(result),
        (error: unknown) => requester.settle(Fault.from(error)),
      );
    }
    // Its server may be one whose catalog is still on the way.
    const settled = waited ? undefined : session.view.settled();
    if (settled) return void settled.then(() => requester.abandoned || relay(session, method, params, requester, true));
    throw key === "uri" ? unknownResource(exposed) : unknownName(calling, exposed);
  } catch (error) {
    requester.settle(Fault.from(error));
  }
}

/** The gateway's own tools. Resolves to their result, or to nothing once a call has been started in its place. */
async function serveOwn(session: Session, tool: string, params: Json, requester: Requester): Promise<Json | undefined> {
  const given = params.get("arguments");
  if (tool === SEARCH_NAME) return search(session, requester.narrowing, given);
  if (tool === STATUS_NAME) {
    await session.view.settled();
    return Json.object({ content: Json.array([textBlock(statusReport(session))]) });
  }
  const name = given?.get("name")?.string;
  const inner = given?.get("arguments");
  const call = params.with({
    name: given?.get("name"),
    arguments: inner && inner.text !== "null" ? inner : Json.EMPTY,
  });
  if (name === undefined) return correction(`"name" must be the name of a tool that ${SEARCH_NAME} found.`);
  if (name === STATUS_NAME || name === SEARCH_NAME) return serveOwn(session, name, call, requester);
  const find = () => findNamed(session, true, name, requester);
  const route = (find() ?? (await Promise.resolve(session.view.settled()).then(find)))?.route;
  const refusal = route && (await checkArguments(route, call.get("arguments")!));
  // Found again, as a switch may have been thrown meanwhile.
  const target = find();
  if (refusal || !target) return refusal ?? suggest(session, requester.narrowing, name);
  if (!requester.abandoned) start(session, target, "tools/call", rename(call, "name", target.name), requester);
  return undefined;
}

function start(session: Session, target: Target, method: string, params: Json, requester: Requester): void {
  const { settings } = session.hub;
  const given = params.get("arguments");
  if (given && !given.isObject && given.text !== "null")
    throw new Fault("invalid_params", '"arguments" must be an object');
  // A legacy server would ignore the state and run the call a second time.
  if (requester.modern && params.get("requestState") && target.mount.upstream.catalog?.verdict.era === "legacy") {
    throw new Fault("invalid_params", "this requestState was not issued for this call");
  }
  if (session.calls.size >= settings.maxCalls) {
    throw new Fault("limit_reached", `this session already has ${showLimit(settings, "maxCalls")} calls in flight`);
  }
  new Call(session, target, method, params, requester).start();
}

/**
 * Sets the name that was checked, and drops whatever else a server might read in its place: a repeated key, or one in
 * another case. `task` goes too, as tasks are not advertised.
 */
function rename(subject: Json, key: string, name: string): Json {
  let found = false;
  return subject.map((value, member) => {
    if (member.length > 4) return value;
    if (member !== key) return member === "task" || member.toLowerCase() === key ? undefined : value;
    if (found) return undefined;
    found = true;
    return Json.of(name);
  });
}

function findNamed(session: Session, tool: boolean, exposed: string, { narrowing }: Requester): Target | undefined {
  const route = session.view.table(tool ? "tools" : "prompts").routes.get(exposed);
  const mount = route && !(tool && withheld(session, route, narrowing)) ? session.mounts.get(route.mountId) : undefined;
  return route && mount && { mount, name: route.item.name, exposed, route };
}

function findResource(session: Session, exposed: string): Target | undefined {
  const found = session.resources.locate(exposed);
  return found && { mount: found.mount, name: found.uri, exposed, route: undefined };
}

function unknownName(tool: boolean, name: string): Fault {
  const quoted = JSON.stringify(name.slice(0, 200));
  if (!tool) return new Fault("unknown_prompt", `unknown prompt ${quoted}`);
  return new Fault(
    "unknown_tool",
    `unknown tool ${quoted}; list the tools again, or call ${STATUS_NAME} to see what is not mounted`,
  );
}
