import { mapUris } from "../protocol/content.js";
import { rpcCodeOf } from "../protocol/errors.js";
import { Json } from "../protocol/json/json.js";
import type { Outcome } from "../protocol/messages.js";
import type { ParamHeader } from "../protocol/param-headers.js";
import type { Exchange } from "../transports/rpc/pending-request.js";
import type { Caller, Job } from "../transports/rpc/request.js";
import { Fault } from "../util/fault.js";
import type { Item } from "./catalog/catalog.js";
import type { Narrowing } from "./policy/tool-filter.js";
import { explainWithheld, sessionFlag, withheld } from "./policy/visibility.js";
import type { Run } from "./run.js";
import type { Mount, Session } from "./session.js";
import type { Route } from "./view/table.js";

const NO_COMPLETIONS = Json.of({ completion: { values: [] } });

/** A client's request, as `mounts` sees it. */
export interface Requester extends Caller {
  /** The call made for it, once it is routed. */
  call?: Call | undefined;
  readonly narrowing: Narrowing;
  /** The client no longer wants it. */
  readonly abandoned: boolean;
  /** `item`: the tool that answered. */
  settle(outcome: Outcome, item?: Item): void;
}

/** Where a request goes, under the name that it has there. */
export interface Target {
  mount: Mount;
  name: string;
  exposed: string;
  /** Of a tool or a prompt. */
  route: Route | undefined;
}

/** A request on its way through one mount. It stays with the upstream that it was made for, whatever changes. */
export class Call implements Job {
  /** On the clock of `performance.now()`. */
  readonly since = performance.now();
  readonly timeout: number;
  mirrors: ParamHeader[] | undefined;
  exchange: Exchange | undefined;
  done = false;
  ended: ((outcome: string) => void) | undefined;
  /** It waits for a modern client to come back with an answer, and does not count as running. */
  parked = false;
  /** Its numbers in the two rosters that hold it. */
  inUpstream = 0;
  private inSession = 0;
  private retried = false;

  constructor(
    readonly session: Session,
    readonly target: Target,
    readonly method: string,
    public params: Json,
    readonly caller: Requester,
  ) {
    this.timeout = target.mount.entry.fields.timeout ?? session.hub.settings.callTimeout;
    this.mirrors = target.route?.item.mirrors;
  }

  start(): void {
    this.caller.call = this;
    this.inSession = this.session.calls.add(this);
    this.session.hub.events.emit("begin", this);
    this.target.mount.upstream.accept(this);
  }

  /** Goes on with a server's live catalog. The call was routed by an earlier one, and its tool may not be the same. */
  resume(run: Run): void {
    const { session, target, caller } = this;
    const item =
      this.method === "tools/call"
        ? run.catalog?.lists.tools.items.find(({ name }) => name === target.name)
        : undefined;
    if (item && target.route) {
      const route = (target.route = { ...target.route, item });
      const code = withheld(session, route, caller.narrowing, target.mount);
      if (code)
        return this.settle(
          new Fault("unknown_tool", `${target.name} was not run: ${explainWithheld(session, route, code)}`),
        );
      this.mirrors = item.mirrors;
    }
    run.send(this);
  }

  settle(outcome: Outcome): void {
    if (this.done) return;
    const { mount, route, name, exposed } = this.target;
    const item = route?.item;
    if (outcome instanceof Fault) {
      if (outcome.details.data?.upstreamCode === -32020 && item && !this.retried) return void this.retry(outcome);
      // The gateway advertises completions for all its servers.
      if (this.method === "completion/complete" && rpcCodeOf(outcome) === -32601) return this.settle(NO_COMPLETIONS);
      this.end(outcome.code, outcome.message);
      return this.caller.settle(mount.upstream.explain(outcome, sessionFlag(this.session, mount.entry.group)));
    }
    const { resources } = this.session;
    const result = mapUris(outcome, (uri) => (uri === name && !item ? exposed : resources.expose(mount.id, uri)));
    this.end(result.get("isError")?.text === "true" ? "tool_error" : "ok");
    this.caller.settle(result, item);
  }

  /** The client gave up, and gets no reply. */
  cancel(reason: string): void {
    if (!this.done) this.end("cancelled", reason);
  }

  private end(outcome: string, reason = ""): void {
    const { session, target, method } = this;
    const { events } = session.hub;
    this.done = true;
    this.exchange?.cancel(reason);
    session.calls.take(this.inSession);
    target.mount.upstream.finish(this, outcome === "ok" || outcome === "tool_error" || outcome === "upstream_error");
    session.eased();
    this.ended?.(outcome);
    const { name, mount } = target;
    const isTool = method === "tools/call";
    const ms = Math.round((performance.now() - this.since) * 1000) / 1000;
    const event = {
      sessionId: session.id,
      server: mount.entry.name,
      method,
      tool: isTool ? name : undefined,
      name: isTool ? undefined : mount.entry.mask.text(name),
      ms,
      outcome,
    };
    events.emit("call", event, this);
  }

  /** The server refused the mirrored headers without running the call: its schema may have changed. */
  private async retry(refusal: Fault): Promise<void> {
    const { run } = this.target.mount.upstream;
    this.retried = true;
    await run?.relist(["tools"]);
    if (run?.open) this.resume(run);
    else this.settle(refusal);
  }
}
