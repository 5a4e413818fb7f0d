import { isDeepStrictEqual } from "node:util";
import { randomId } from "../util/hash.js";
import { timerDelay } from "../util/units.js";
import { Fault } from "../util/fault.js";
import type { ModernRequest } from "./request.js";

const PREFIX = "patchbay.";

const isRetryOf = (first: ModernRequest, retry: ModernRequest) =>
  first.session === retry.session &&
  first.method === retry.method &&
  ["name", "uri", "arguments"].every((key) => {
    const [before, now] = [first.params.get(key), retry.params.get(key)];
    return before?.text === now?.text || isDeepStrictEqual(before?.value ?? {}, now?.value ?? {});
  });

/** Calls that wait for a modern client's answer. A handle is random, works once, in its own session, and expires. */
export class Parking {
  private readonly parked = new Map<string, { request: ModernRequest; timer: NodeJS.Timeout }>();

  constructor(private readonly lifetime: number) {}

  park(request: ModernRequest): string {
    const handle = PREFIX + randomId();
    const timer = setTimeout(() => {
      this.parked.delete(handle);
      request.abandon("the client did not come back with an answer");
    }, timerDelay(this.lifetime)).unref();
    this.parked.set(handle, { request, timer });
    return handle;
  }

  /** True if the request bears a handle, and has been dealt with. Any other `requestState` is a modern server's own. */
  resume(retry: ModernRequest): boolean {
    const handle = retry.params.get("requestState")?.string;
    if (!handle?.startsWith(PREFIX)) return false;
    const found = this.parked.get(handle);
    if (found && isRetryOf(found.request, retry)) {
      this.parked.delete(handle);
      clearTimeout(found.timer);
      found.request.resume(retry);
    } else {
      retry.settle(
        new Fault(
          "invalid_params",
          "this requestState is unknown, used, expired or another request's; make the call again without it",
        ),
      );
    }
    return true;
  }
}
