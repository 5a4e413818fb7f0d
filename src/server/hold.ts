import { EventStream } from "../http/event-stream.js";
import type { Mounts } from "../mounts/mounts.js";
import { HOLD_HEADER } from "../protocol/daemon-headers.js";
import { Fault } from "../util/fault.js";
import type { Address } from "./address.js";
import type { Reply } from "./reply.js";

/**
 * Opens a named session that lasts as long as this request. It is `POST /api/attach` for a bridge that has a restricted
 * token, and takes no environment: a `PATH` would choose the programs that the daemon runs.
 */
export function holdSession(mounts: Mounts, address: Address, options: string, { response, writer }: Reply): void {
  if (!address.bearer.token || address.name === undefined)
    throw new Fault("invalid_request", `${HOLD_HEADER} is for a named session of a restricted token`);
  if (response.destroyed) return;
  const { keep, awaitsRoot } = Object.fromEntries(new URLSearchParams(options));
  const session = mounts.sessionFor(address);
  if (awaitsRoot !== "true") session.locate();
  if (address.filter.server !== undefined) session.want(address.filter.server);
  const stream = new EventStream(response, writer);
  const release = mounts.hold(session, keep === "true", () => stream.end());
  response.once("close", release);
}
