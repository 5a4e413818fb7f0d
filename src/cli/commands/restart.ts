import type { Command } from "commander";
import type { Listing } from "../../mounts/listing.js";
import { command } from "../command.js";
import { restartDaemon } from "../daemon/restart.js";
import {
  guardedWrite,
  type GuardFlags,
  onceStarted,
  OWN_SESSION_PREFIX,
  serversOf,
  type SessionFlags,
  sessionFor,
} from "../daemon/session.js";
import { count, print } from "../output.js";

export default command(
  "restart the daemon as the installed version; or restart a server, and exit with 1 unless it comes up",
)
  .argument("[server]", "its name or mount name")
  .sessionOrGlobal()
  .guardOptions()
  .examples("restart", "restart --force", "restart memory", "restart memory --wait 30")
  .action(async (server: string | undefined, flags: SessionFlags & GuardFlags, self: Command) => {
    if (server === undefined) {
      if (flags.session !== undefined || flags.global)
        self.error("error: --session and --global need a server; without one, the daemon is restarted");
      return restartDaemon(flags);
    }
    const sessionId = await sessionFor(flags, server);
    // An agent whose session was found by its folder knows nothing of this command.
    const announce = flags.session === undefined;
    const listing = await onceStarted(
      await guardedWrite<Listing>(flags, "POST", "/api/restart", { server, sessionId, announce }),
      server,
    );
    const { status, error, tools, group, scope } = serversOf(listing, server).at(-1)!;
    const isTrial = sessionId?.startsWith(OWN_SESSION_PREFIX) && group === "global" && scope !== "shared";
    print(listing, [
      error ?? `${server} is ${status}, with ${count(tools.length, "tool")}.`,
      ...(isTrial ? ["No agent works here. Those elsewhere keep their own processes; --global stops them all."] : []),
    ]);
    if (status !== "ready") process.exitCode = 1;
  });
