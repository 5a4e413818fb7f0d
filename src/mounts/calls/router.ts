import type { Runtime } from "../../config/runtime.js";
import { Json } from "../../protocol/json/json.js";
import { isBlank, type Outcome, required } from "../../protocol/messages.js";
import type { Emitter } from "../../util/events.js";
import { Fault } from "../../util/fault.js";
import type { MemoryBudget } from "../../util/memory-budget.js";
import type { Confirmations } from "../confirmation/confirmations.js";
import type { MountSet } from "../sessions/mount-set.js";
import { servedMount } from "../view/one-server.js";
import { lookAgain, unknownPrompt, unknownResource, unknownToOne, unknownTool, type Wanted } from "../view/unknown.js";
import { Call, type CallEvents, type CallRequest, type CallSender } from "./call.js";
import { CHECKS, recheck } from "./checks.js";
import { type Asked, endedUnrouted, msSince } from "./ended.js";
import { findNamed, findResource, subjectOf, type Target } from "./target.js";

/** The methods that go to one server. */
export const CALL_METHODS = new Set(["tools/call", "prompts/get", "resources/read", "completion/complete"]);

type Unrouted = Asked & { readonly caller: CallRequest };

/** Has the last word on where a request goes. */
export interface Redirector {
  /** `listed` is where the name or the URI leads by the merged lists. May throw a `Fault` that refuses the request. */
  redirect(
    set: MountSet,
    wanted: Wanted,
    exposed: string,
    listed: Target | undefined,
    request: CallRequest,
  ): Target | undefined;
  /** Where a URI goes that no server has, even after the likely ones have listed again. May throw, as `redirect` may. */
  lastResort(set: MountSet, uri: string, request: CallRequest): Target | undefined;
}

/** Takes a request to the mount that owns its name or URI, through the checks. */
export class Router {
  readonly recheck = recheck;
  /** What ends each request that waits, and is no `Call`. */
  readonly #unrouted = new Set<(reply: Outcome) => void>();

  constructor(
    readonly events: Emitter<CallEvents>,
    readonly runtime: Runtime,
    private readonly confirmations: Confirmations,
    readonly extensions: Redirector & CallSender,
    readonly budget: MemoryBudget,
    private readonly checks = CHECKS,
  ) {}

  /** Never throws. The request is settled exactly once, unless its client cancels it. */
  route(set: MountSet, method: string, params: Json, request: CallRequest): void {
    const asked = { set, method, params, caller: request };
    try {
      const isCompletion = method === "completion/complete";
      const { subject, key } = subjectOf(method, params);
      const exposed = required(subject, key);
      const wanted = key === "uri" ? "resources" : method === "tools/call" ? "tools" : "prompts";
      const { filter } = request;
      const find = () => {
        const listed =
          wanted === "resources" ? findResource(set, exposed, filter) : findNamed(set, wanted, exposed, filter);
        // For a client of one server, no name or URI can mean another's.
        return filter.server === undefined ? this.extensions.redirect(set, wanted, exposed, listed, request) : listed;
      };
      const callTo = (target: Target) => {
        const named = rename(subject, key, target.name);
        // Servers on the SDK refuse a call without arguments, even of a tool that takes none.
        const lacksArguments = method === "tools/call" && isBlank(params.get("arguments"));
        const renamed = lacksArguments ? named.with({ arguments: Json.EMPTY }) : named;
        this.call(set, target, method, isCompletion ? params.with({ ref: renamed }) : renamed, request);
      };
      const routeAgain = () => {
        if (request.abandoned) return undefined;
        const mayGuess =
          wanted === "resources" && filter.server === undefined && !set.view.resources.leadsNowhere(exposed);
        const found = find() ?? (mayGuess ? this.extensions.lastResort(set, exposed, request) : undefined);
        if (!found && filter.server !== undefined) throw unknownToOne(set.view, filter, wanted, exposed);
        if (!found && wanted === "resources") throw unknownResource(exposed, set.view, filter);
        if (!found) throw (wanted === "tools" ? unknownTool : unknownPrompt)(exposed, set.view);
        callTo(found);
        return undefined;
      };
      const routeNow = () => {
        const target = find();
        // A completion is asked for as the user types, and starts no server for a name that is not listed.
        if (!target)
          return lookAgain(set.view, { wanted, exposed, filter }, () => isCompletion || find()).then(routeAgain);
        callTo(target);
        return undefined;
      };
      const building = set.view.whenRoutable(wanted);
      const mustWait = building && !set.view.keptRoute(wanted, exposed, filter);
      const work = mustWait ? building.then(() => (request.abandoned ? undefined : routeNow())) : routeNow();
      if (work) this.settleBy(asked, work);
    } catch (error) {
      this.#endUnrouted(asked, Fault.from(error), 0);
    }
  }

  /** Takes a request whose method the gateway does not know to its client's one server. Never throws. */
  pass(set: MountSet, method: string, params: Json, request: CallRequest): void {
    const { view } = set;
    const { filter } = request;
    const send = () => {
      const mount = servedMount(view, filter);
      if (mount instanceof Fault) throw mount;
      if (!request.abandoned)
        this.call(set, { mount, name: "", exposed: method, isOpaque: true }, method, params, request);
      return undefined;
    };
    if (!(servedMount(view, filter) instanceof Fault)) return send();
    this.settleBy({ set, method, params, caller: request }, Promise.resolve(view.whenLoaded({ filter })).then(send));
  }

  /**
   * Settles a request that is no `Call` with what `work` gives or throws. If that is nothing, `work` has made a call of
   * the request, or its client has given up.
   */
  settleBy(asked: Unrouted, work: Promise<Json | undefined>): void {
    const { clock, log } = this.runtime;
    const since = clock.now();
    const end = (reply: Outcome | undefined) => {
      if (this.#unrouted.delete(end) && !asked.caller.call) this.#endUnrouted(asked, reply, msSince(clock, since));
    };
    this.#unrouted.add(end);
    work
      .then(end, (error: unknown) => end(Fault.from(error)))
      .catch((error: unknown) => log.error({ err: error }, "a reply failed unexpectedly"));
  }

  /** Ends the requests that still wait for a catalog. */
  close(): void {
    for (const end of this.#unrouted) end(new Fault("cancelled", "the daemon is stopping"));
  }

  /** Makes a call to a known target. `params` already hold the server's own name for it. */
  call(set: MountSet, target: Target, method: string, params: Json, request: CallRequest): void {
    this.#check(new Call(set, target, method, params, request, this), 0);
  }

  #endUnrouted(asked: Unrouted, reply: Outcome | undefined, ms: number): void {
    const { set, method, caller } = asked;
    if (reply instanceof Fault) {
      // A URI may hold a secret.
      const error = reply.code === "unknown_resource" ? undefined : reply.message;
      this.runtime.log.debug({ sessionId: set.sessionId, method, outcome: reply.code, error }, "call was not routed");
    }
    if (reply) caller.settle(reply);
    this.events.emit("ended", endedUnrouted(asked, reply ?? new Fault("cancelled", "the client gave up"), ms));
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
 * another case. `task` is dropped too, since it is the gateway that asks a server for one.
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
