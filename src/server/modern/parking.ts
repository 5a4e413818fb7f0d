import { isDeepStrictEqual } from "node:util";
import type { Runtime } from "../../config/runtime.js";
import type { Call } from "../../mounts/calls/call.js";
import type { Session } from "../../mounts/sessions/session.js";
import { editString } from "../../protocol/content.js";
import type { Json } from "../../protocol/json/json.js";
import type { CancelTimer } from "../../util/clock.js";
import { Fault } from "../../util/fault.js";
import { randomId } from "../../util/hash.js";

/** A modern request, as parking needs to know it. */
export interface Parkable {
  readonly session: Session;
  readonly method: string;
  readonly params: Json;
  readonly tokenName: string | undefined;
  readonly call: Call | undefined;
  abandon(reason: string): void;
}

const HANDLE = "patchbay.";
/** Put before a server's own `requestState` if that looks like a handle, as it does when the server is a Patchbay too. */
const ESCAPE = `${HANDLE}relayed.`;

export const escapeState = (result: Json): Json =>
  editString(result, "requestState", (state) => (state.startsWith(HANDLE) ? ESCAPE + state : state));

export const unescapeState = (params: Json): Json =>
  editString(params, "requestState", (state) => (state.startsWith(ESCAPE) ? state.slice(ESCAPE.length) : state));

const isRetryOf = (first: Parkable, retry: Parkable) =>
  first.session === retry.session &&
  first.tokenName === retry.tokenName &&
  first.method === retry.method &&
  ["name", "uri", "arguments"].every((key) => {
    const [before, now] = [first.params.get(key), retry.params.get(key)];
    return before?.text === now?.text || isDeepStrictEqual(before?.value ?? {}, now?.value ?? {});
  });

/** The calls that wait for a modern client's answer. A handle is random, works once, in its own session and with its own token, and expires. */
export class Parking<Request extends Parkable> {
  readonly #parked = new Map<string, { request: Request; cancelTimer: CancelTimer }>();

  constructor(private readonly runtime: Runtime) {}

  /** Returns the handle, which the client gets as `requestState`. */
  park(request: Request): string {
    const handle = HANDLE + randomId();
    const { clock, settings } = this.runtime;
    // A confirmation has its own time limit, and a client that comes back after it is told that the call has not run.
    const lifetime = settings.callTimeout + (request.call?.confirmation ? settings.confirmTimeout : 0);
    const cancelTimer = clock.after(lifetime, () => {
      this.#parked.delete(handle);
      request.abandon("the client did not come back with an answer");
    });
    this.#parked.set(handle, { request, cancelTimer });
    return handle;
  }

  /** Takes out the request that `retry` continues. Returns nothing if it bears no handle, and a fault for a bad one. */
  take(retry: Parkable): Request | Fault | undefined {
    const handle = retry.params.get("requestState")?.string;
    if (!handle?.startsWith(HANDLE) || handle.startsWith(ESCAPE)) return undefined;
    const found = this.#parked.get(handle);
    if (!found || !isRetryOf(found.request, retry)) {
      const reason = "this requestState is unknown, used, expired or another request's; make the call again without it";
      return new Fault("invalid_params", reason);
    }
    this.#parked.delete(handle);
    found.cancelTimer();
    return found.request;
  }

  has(params: Json): boolean {
    return this.#parked.has(params.get("requestState")?.string ?? "");
  }
}
