import { isNewer } from "../../util/semver.js";
import { VERSION } from "../../util/version.js";
import { acceptOlderDaemon, daemonUrl } from "./client.js";
import { describeDaemon } from "./info.js";

/**
 * Says what is wrong and what to do, if a daemon runs that is older than this command. Such a daemon ignores the fields
 * that it does not know, guards included. The caller reports it, in place of the usual note.
 */
export async function olderDaemon(): Promise<{ problem: string; fix: string } | undefined> {
  if (!daemonUrl()) return undefined;
  acceptOlderDaemon();
  const { version } = await describeDaemon();
  if (!isNewer(VERSION, version)) return undefined;
  return {
    problem: `the running daemon is ${version}, older than this command (${VERSION}), and ignores any guard that came later`,
    fix: process.env.PATCHBAY_URL ? "upgrade it where it runs, and restart it" : "patchbay restart",
  };
}
