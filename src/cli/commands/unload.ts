import { Argument, Command } from "commander";
import type { Listing } from "../../mounts/listing.js";
import { Refusal } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show } from "../output.js";
import { agentSessions, guarded, type Leave, onlyOne, type Where, withLeave } from "../daemon/session.js";
import { showListing } from "./status.js";

export const unload = (): Command =>
  withLeave(new Command("unload"))
    .description("drop a group from the session of the agent in this folder; `refresh` restores its workspace")
    .addArgument(new Argument("<group>").choices(["workspace", "manual"]))
    .option("--session <id>", "this session, instead of going by the folder")
    .option("--json", "print JSON")
    .addHelpText("after", examples("unload workspace", "unload manual --session demo"))
    .action(async (group: string, flags: Where & Leave) => {
      const sessionId = onlyOne(await agentSessions(flags));
      if (sessionId === undefined)
        throw new Refusal("unknown_session", "no agent works here; give --session one of `patchbay sessions`");
      const listing = await guarded<Listing>(flags, "POST", "/api/unload", { sessionId, group });
      show(flags.json, listing, () => showListing(listing));
    });
