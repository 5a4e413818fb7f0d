import type { Runtime } from "../../config/runtime.js";
import { Json } from "../../protocol/json/json.js";
import { isBlank, type Outcome, required } from "../../protocol/messages.js";
import type { Emitter } from "../../util/events.js";
import { Fault } from "../../util/fault.js";
import type { Confirmations } from "../confirmation/confirmations.js";
import type { MountSet } from "../sessions/mount-set.js";
import { unknownResource } from "../view/resources.js";
import type { Route } from "../view/table.js";
import { lookAgain, unknownPrompt, unknownTool } from "../view/unknown.js";
import { Call, type CallEvents, type CallRequest, type Target } from "./call.js";
import { CHECKS, recheck } from "./checks.js";

/** The methods that go to one server. */
export const CALL_METHODS = new Set(["tools/call", "prompts/get", "resources/read", "completion/complete"]);

/** Takes a request to the mount that owns its name or URI, through the checks. */
export class Router {
  readonly recheck = recheck;

  constructor(
    readonly events: Emitter<CallEvents>,
    readonly runtime: Runtime,
    private readonly confirmations: Confirmations,
    private readonly checks = CHECKS,
  ) {}

  /** Never throws. The request is settled exactly once, unless its client cancels it. */
  route(set: MountSet, method: string, params: Json, request: CallRequest, hasWaited = false): void {
    try {
      const isCompletion = method === "completion/complete";
      const subject = isCompletion ? (params.get("ref") ?? Json.EMPTY) : params;
      const byUri = method === "resources/read" || (isCompletion && subject.get("type")?.string === "ref/resource");
      const key = byUri ? "uri" : "name";
      const exposed = required(subject, key);
      const kind = method === "tools/call" ? "tools" : "prompts";
      const find = () => (byUri ? findResource(set, exposed) : findNamed(set, kind, exposed));
      const target = find();
      if (target) {
        const named = rename(subject, key, target.name);
        // Servers on the SDK refuse a call without arguments, even of a tool that takes none.
        const lacksArguments = method === "tools/call" && isBlank(params.get("arguments"));
        const renamed = lacksArguments ? named.with({ arguments: Json.EMPTY }) : named;
        return this.call(set, target, method, isCompletion ? params.with({ ref: renamed }) : renamed, request);
      }
      if (!hasWaited) {
        // A completion is asked for as the user types, and starts no server for a name that is not listed.
        const wanted = byUri ? "resources" : kind;
        const looked = lookAgain(set.view, { wanted, exposed, filter: request.filter }, () => isCompletion || find());
        const routeAgain = () => request.abandoned || this.route(set, method, params, request, true);
        return void looked.then(routeAgain, (error: unknown) => request.settle(Fault.from(error)));
      }
      if (byUri) throw unknownResource(exposed);
      throw (kind === "tools" ? unknownTool : unknownPrompt)(exposed, set.view);
    } catch (error) {
      const fault = Fault.from(error);
      // A URI may hold a secret.
      const reason = fault.code === "unknown_resource" ? undefined : fault.message;
      this.runtime.log.debug(
        { sessionId: set.sessionId, method, outcome: fault.code, error: reason },
        "call was not routed",
      );
      request.settle(fault);
    }
  }

  /** Makes a call to a known target. `params` already hold the server's own name for it. */
  call(set: MountSet, target: Target, method: string, params: Json, request: CallRequest): void {
    this.#check(new Call(set, target, method, params, request, this), 0);
  }

  #check(call: Call, from: number): void {
    try {
      for (let index = from; index < this.checks.length; index++) {
        const result = this.checks[index]!(call, this.runtime.settings, this.confirmations);
        if (result instanceof Promise) return void this.#awaitCheck(call, result, index + 1);
        if (result) return call.refuse(result);
      }
      call.begin();
    } catch (error) {
      this.runtime.log.error({ err: error }, "a call failed unexpectedly");
      call.refuse(Fault.from(error));
    }
  }

  async #awaitCheck(call: Call, result: Promise<Outcome | undefined>, next: number): Promise<void> {
    const refusal = await result.catch((error: unknown) => Fault.from(error));
    if (refusal) call.refuse(refusal);
    else if (!call.target.mount.upstream.holderCount) call.refuse(new Fault("cancelled", "the server was unmounted"));
    else if (call.state !== "settled") this.#check(call, next);
  }
}

/**
 * Sets the name that was checked, and drops whatever else a server might read in its place: a repeated key, or one in
 * another case. `task` is dropped too, since the gateway does not advertise tasks.
 */
export function rename(subject: Json, key: "name" | "uri", name: string): Json {
  let found = false;
  return subject.map((value, member) => {
    if (member.length > 4) return value;
    if (member !== key) return member === "task" || member.toLowerCase() === key ? undefined : value;
    if (found) return undefined;
    found = true;
    return Json.of(name);
  });
}

export function findNamed(
  { view, mounts }: MountSet,
  kind: "tools" | "prompts",
  exposed: string,
): (Target & { route: Route }) | undefined {
  const route = view.table(kind).routes.get(exposed);
  const mount = route && mounts.get(route.mountId);
  return mount && { mount, name: route.item.name, exposed, route };
}

function findResource({ view }: MountSet, exposed: string): Target | undefined {
  const found = view.resources.locate(exposed);
  return found && { mount: found.mount, name: found.uri, exposed };
}
