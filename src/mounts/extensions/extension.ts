import { union } from "../../protocol/capabilities.js";
import type { Edits, Json } from "../../protocol/json/json.js";
import { foreignTo } from "../../protocol/methods.js";
import type { Connection } from "../../transports/rpc/connection.js";
import type { Client, SentRequest } from "../../transports/rpc/request.js";
import type { Call, CallRequest, CallSender } from "../calls/call.js";
import type { Redirector } from "../calls/router.js";
import type { Target } from "../calls/target.js";
import { ALL_KINDS, KINDS } from "../catalog/catalog.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { UriSpace } from "../view/resources.js";
import type { Wanted } from "../view/unknown.js";
import type { ToolEdit, View } from "../view/view.js";

/** Serves a request of an active session. It settles the request once, unless the client cancels it. */
export type MethodHandler = (set: MountSet, params: Json, request: CallRequest) => void;

/** What an extension sends on a `subscriptions/listen` stream. */
export interface Subscription {
  /** Its members of the acknowledgement. */
  readonly acknowledged: Edits;
  end(): void;
}

/** A part of the protocol that the core does not know. Each has a folder here, and `Mounts` lists them. */
export interface Extension extends Partial<Redirector> {
  /** What it adds to the capabilities that this client is told of. */
  capabilities?(view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json | undefined;
  /** Where URIs of its own lead in this view, if it has any. It is asked again after each change of the view. */
  uriSpace?(view: View): UriSpace | undefined;
  /** The client requests that it serves. Only a method that the core does not know is looked for here. */
  readonly methods?: Readonly<Record<string, MethodHandler>>;
  /** What it changes in the tool definitions that this client is listed. */
  toolEdit?(view: View, client: Pick<CallRequest, "modern" | "capabilities">): ToolEdit;
  /** The request that stands for a client's `tools/call` from before its routing on, if it is not that request itself. */
  wrapCall?(set: MountSet, request: CallRequest): CallRequest | undefined;
  /** Is offered each call that has passed its checks, once its server is ready. */
  send?: CallSender["send"];
  /** Serves its part of the `notifications` that a modern client listens for, if there is one. Throws to refuse the stream. */
  listen?(set: MountSet, wanted: Json, request: CallRequest, notify: Client["notify"]): Subscription | undefined;
}

/** The extensions, as the edges use them. */
export class Extensions implements Redirector, CallSender {
  /** Whether neither the core nor an extension has this method, or one that a server might take it for. */
  readonly isForeign: (method: string) => boolean;
  readonly #methods: Map<string, MethodHandler>;

  constructor(private readonly all: Extension[]) {
    this.#methods = new Map(all.flatMap(({ methods = {} }) => Object.entries(methods)));
    this.isForeign = foreignTo([...this.#methods.keys(), ...ALL_KINDS.map((kind) => KINDS[kind].method)]);
  }

  handlerOf(method: string): MethodHandler | undefined {
    return this.#methods.get(method);
  }

  redirect(
    set: MountSet,
    wanted: Wanted,
    exposed: string,
    listed: Target | undefined,
    request: CallRequest,
  ): Target | undefined {
    for (const each of this.all) listed = each.redirect?.(set, wanted, exposed, listed, request) ?? listed;
    return listed;
  }

  lastResort(set: MountSet, uri: string, request: CallRequest): Target | undefined {
    return this.all.flatMap((each) => each.lastResort?.(set, uri, request) ?? [])[0];
  }

  uriSpaceOf(view: View): UriSpace | undefined {
    return this.all.flatMap((each) => each.uriSpace?.(view) ?? [])[0];
  }

  toolEdits(view: View, client: Pick<CallRequest, "modern" | "capabilities">): ToolEdit[] {
    return this.all.flatMap((each) => each.toolEdit?.(view, client) ?? []);
  }

  wrapCall(set: MountSet, request: CallRequest): CallRequest {
    for (const each of this.all) request = each.wrapCall?.(set, request) ?? request;
    return request;
  }

  send(call: Call, connection: Connection): SentRequest | undefined {
    for (const each of this.all) {
      const sent = each.send?.(call, connection);
      if (sent) return sent;
    }
    return undefined;
  }

  listen(set: MountSet, wanted: Json, request: CallRequest, notify: Client["notify"]): Subscription[] {
    return this.all.flatMap((each) => each.listen?.(set, wanted, request, notify) ?? []);
  }

  /** `core` with what the extensions add for this client. */
  capabilities(core: Json, view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json {
    return this.all.flatMap((each) => each.capabilities?.(view, client) ?? []).reduce(union, core);
  }
}
