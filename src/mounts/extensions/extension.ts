import { union } from "../../protocol/capabilities.js";
import type { Json } from "../../protocol/json/json.js";
import { foreignTo } from "../../protocol/methods.js";
import type { CallRequest } from "../calls/call.js";
import type { Redirector } from "../calls/router.js";
import type { Target } from "../calls/target.js";
import { ALL_KINDS, KINDS } from "../catalog/catalog.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { UriSpace } from "../view/resources.js";
import type { Wanted } from "../view/unknown.js";
import type { View } from "../view/view.js";

/** Serves a request of an active session. It settles the request once, unless the client cancels it. */
export type MethodHandler = (set: MountSet, params: Json, request: CallRequest) => void;

/** A part of the protocol that the core does not know. Each has a folder here, and `Mounts` lists them. */
export interface Extension extends Partial<Redirector> {
  /** What it adds to the capabilities that this client is told of. */
  capabilities?(view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json | undefined;
  /** Where URIs of its own lead in this view, if it has any. It is asked again after each change of the view. */
  uriSpace?(view: View): UriSpace | undefined;
  /** The client requests that it serves. Only a method that the core does not know is looked for here. */
  readonly methods?: Readonly<Record<string, MethodHandler>>;
}

/** The extensions, as the edges use them. */
export class Extensions implements Redirector {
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

  /** `core` with what the extensions add for this client. */
  capabilities(core: Json, view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json {
    return this.all.flatMap((each) => each.capabilities?.(view, client) ?? []).reduce(union, core);
  }
}
