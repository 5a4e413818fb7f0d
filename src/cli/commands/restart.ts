import { Command } from "commander";
import type { Listing } from "../../mounts/listing.js";
import { examples } from "../examples.js";
import { count, show } from "../output.js";
import { guarded, type Leave, serversOf, sessionFor, type Where, withLeave, withSession } from "../daemon/session.js";

export const restart = (): Command =>
  withLeave(withSession(new Command("restart")))
    .description("stop a server, start it again and fetch its catalog; exits with 1 unless it comes up")
    .argument("<server>", "its name or mount name")
    .addHelpText("after", examples("restart memory", "restart memory --wait 30"))
    .action(async (server: string, flags: Where & Leave) => {
      const sessionId = await sessionFor(flags, server);
      const listing = await guarded<Listing>(flags, "POST", "/api/restart", { server, sessionId });
      const { status, error, tools } = serversOf(listing).findLast((each) =>
        [each.name, each.mountName].includes(server),
      )!;
      show(flags.json, listing, () => [error ?? `${server} is ${status}, with ${count(tools.length, "tool")}.`]);
      if (status !== "ready") process.exitCode = 1;
    });
