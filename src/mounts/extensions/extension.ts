import { union } from "../../protocol/capabilities.js";
import type { Json } from "../../protocol/json/json.js";
import type { CallRequest } from "../calls/call.js";
import type { MountSet } from "../sessions/mount-set.js";
import type { View } from "../view/view.js";

/** Serves a request of an active session. It settles the request once, unless the client cancels it. */
export type MethodHandler = (set: MountSet, params: Json, request: CallRequest) => void;

/** A part of the protocol that the core does not know. Each has a folder here, and `Mounts` lists them. */
export interface Extension {
  /** What it adds to the capabilities that this client is told of. */
  capabilities?(view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json | undefined;
  /** The client requests that it serves. Only a method that the core does not know is looked for here. */
  readonly methods?: Readonly<Record<string, MethodHandler>>;
}

/** The extensions, as the edges use them. */
export class Extensions {
  readonly #methods: Map<string, MethodHandler>;

  constructor(private readonly all: Extension[]) {
    this.#methods = new Map(all.flatMap(({ methods = {} }) => Object.entries(methods)));
  }

  handlerOf(method: string): MethodHandler | undefined {
    return this.#methods.get(method);
  }

  /** `core` with what the extensions add for this client. */
  capabilities(core: Json, view: View, client: Pick<CallRequest, "modern" | "capabilities" | "filter">): Json {
    return this.all.flatMap((each) => each.capabilities?.(view, client) ?? []).reduce(union, core);
  }
}
