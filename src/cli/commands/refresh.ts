import type { Listing } from "../../mounts/listing.js";
import { command } from "../command.js";
import {
  agentSessions,
  guardedWrite,
  type GuardFlags,
  fetchListing,
  onceStarted,
  ownSession,
  type SessionFlags,
} from "../daemon/session.js";
import { printListing } from "../output.js";

export default command("reread the files, fetch the catalogs and retry what failed, for the agents in this folder")
  .guardOptions()
  .sessionOption()
  .exclusive("--all", "refresh every session", "session")
  .examples("refresh", "refresh --all --wait 30")
  .action(async (flags: SessionFlags & GuardFlags & { all?: boolean }) => {
    const ids = flags.all ? [undefined] : await agentSessions(flags);
    if (!ids.length) {
      ids.push(await ownSession());
      await fetchListing(ids[0], false);
    }
    const listings: Listing[] = [];
    for (const sessionId of ids) listings.push(await guardedWrite(flags, "POST", "/api/refresh", { sessionId }));
    const started: Listing[] = [];
    for (const listing of listings) started.push(await onceStarted(listing));
    printListing(started.reduce(withEntriesOf));
  });

/** Adds the files' entries that only `other` shows, since a session of one server shows no other. */
function withEntriesOf(listing: Listing, other: Listing): Listing {
  const joined = (group: "global" | "workspace") => {
    const { servers, skipped } = listing[group];
    const shown = new Set([...servers, ...skipped].map(({ name }) => name));
    const isNew = ({ name }: { name: string }) => !shown.has(name);
    return {
      ...listing[group],
      servers: [...servers, ...other[group].servers.filter(isNew)],
      skipped: [...skipped, ...other[group].skipped.filter(isNew)],
    };
  };
  return { ...listing, global: joined("global"), workspace: joined("workspace") };
}
