import { showLimit } from "../config/settings.js";
import { textBlock } from "../protocol/content.js";
import { Fault } from "../protocol/fault.js";
import { Json } from "../protocol/json.js";
import { required } from "../protocol/message.js";
import { checkArgumentHeaders } from "../protocol/mirrors.js";
import { Call, type Requester, type Target } from "./call.js";
import { unknownResource } from "./resources.js";
import type { Session } from "./session.js";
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
    const kind = method === "tools/call" ? "tools" : "prompts";
    const target = key === "uri" ? findResource(session, exposed) : findNamed(session, kind, exposed);
    if (!target) {
      // Its server may be one whose catalog is still on the way.
      const settled = waited ? undefined : session.view.settled();
      if (settled)
        return void settled.then(() => requester.abandoned || relay(session, method, params, requester, true));
      if (method === "tools/call" && exposed === STATUS_NAME) {
        return requester.settle(Json.object({ content: Json.array([textBlock(statusReport(session))]) }));
      }
      throw key === "uri" ? unknownResource(exposed) : unknownName(kind, exposed);
    }
    const renamed = rename(subject, key, target.name);
    start(session, target, method, completing ? params.with({ ref: renamed }) : renamed, requester);
  } catch (error) {
    requester.settle(Fault.from(error));
  }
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
  if (requester.headers && target.item?.mirrors) checkArgumentHeaders(requester.headers, params, target.item.mirrors);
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

function findNamed(session: Session, kind: "tools" | "prompts", exposed: string): Target | undefined {
  const route = session.view.table(kind).routes.get(exposed);
  const mount = route && session.view.allows(route) ? session.mounts.get(route.mountId) : undefined;
  return route && mount && { mount, name: route.item.name, exposed, item: route.item };
}

function findResource(session: Session, exposed: string): Target | undefined {
  const found = session.resources.locate(exposed);
  return found && { mount: found.mount, name: found.uri, exposed };
}

function unknownName(kind: "tools" | "prompts", name: string): Fault {
  const quoted = JSON.stringify(name.slice(0, 200));
  if (kind === "prompts") return new Fault("unknown_prompt", `unknown prompt ${quoted}`);
  return new Fault(
    "unknown_tool",
    `unknown tool ${quoted}; list the tools again, or call ${STATUS_NAME} to see what is not mounted`,
  );
}
