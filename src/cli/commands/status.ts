import { command } from "../command.js";
import { fetchListing, ownSession, type SessionFlags } from "../daemon/session.js";
import { printListing } from "../output.js";

export default command("show the global, workspace and manual servers")
  .argument("[dir]", "the workspace", ".")
  .sessionOrGlobal()
  .examples("status", "status --global --json")
  .action(async (dir: string, flags: SessionFlags) => printListing(await fetchListing(await ownSession(flags, dir))));
