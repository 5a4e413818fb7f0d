import type { Entry, Resolved } from "../../config/entry.js";
import { PeerError, readError, RpcCode, rpcCodeOf } from "../../protocol/errors.js";
import { Fault, type Fix } from "../../util/fault.js";
import type { List } from "../catalog/catalog.js";
import { withOverrides } from "../catalog/overrides.js";
import type { Upstream } from "./upstream.js";

/** An entry as a session, or the gateway itself, has mounted it. */
export interface Mount {
  /** The entry's group and name, which are the same in every session. */
  id: string;
  /** What the mount name adds to the entry's name. */
  suffix: string;
  entry: Entry;
  upstream: Upstream;
}

export const mountIdOf = ({ group, name }: Resolved): string => `${group}:${name}`;

/** A mount's tools, as its entry's `overrides` correct them. */
export function toolsOf({ entry, upstream }: Mount): List | undefined {
  const list = upstream.lists.list("tools");
  return list && withOverrides(list, entry);
}

/** The command that fixes a problem with an entry. A shared global server is found without a session. */
export const fixFor = ({ group, scope }: Entry, sessionId: string | undefined, ...args: string[]): Fix => ({
  args,
  session: group === "global" && scope === "shared" ? undefined : sessionId,
});

/** A server's fault as clients may see it: without secrets, and with the server's name unless it is its own answer. */
export function shownFault(fault: Fault, entry: Entry, sessionId: string | undefined): Fault {
  const { name, mask } = entry;
  if (fault instanceof PeerError) {
    // The URLs that a user is sent to are no error text, and must keep working.
    const hasUrls = rpcCodeOf(fault) === RpcCode.UrlElicitationRequired;
    return readError(hasUrls ? fault.error.edit("message", (text) => mask.json(text)) : mask.json(fault.error));
  }
  const { stderr } = fault.details;
  const args = fault.details.fix?.args ?? (stderr && ["logs", name]);
  return new Fault(fault.code, `${name}: ${mask.text(fault.reason)}`, {
    fix: args ? fixFor(entry, sessionId, ...args) : undefined,
    stderr,
  });
}
