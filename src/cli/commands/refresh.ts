import { Command, Option } from "commander";
import type { Listing } from "../../mounts/listing.js";
import { examples } from "../examples.js";
import { show } from "../output.js";
import { agentSessions, guarded, type Leave, listingOf, ownSession, type Where, withLeave } from "../daemon/session.js";
import { showListing } from "./status.js";

export const refresh = (): Command =>
  withLeave(new Command("refresh"))
    .description("reread the files, fetch the catalogs and retry what failed, for the agents in this folder")
    .option("--session <id>", "this session, instead of going by the folder")
    .addOption(new Option("--all", "every session").conflicts("session"))
    .option("--json", "print JSON")
    .addHelpText("after", examples("refresh", "refresh --all --wait 30"))
    .action(async (flags: Where & Leave & { all?: boolean }) => {
      const ids = flags.all ? [undefined] : await agentSessions(flags);
      if (!ids.length) {
        ids.push(await ownSession(flags));
        await listingOf(flags, ids[0]);
      }
      const listings: Listing[] = [];
      for (const sessionId of ids) listings.push(await guarded(flags, "POST", "/api/refresh", { sessionId }));
      show(flags.json, listings[0], () => showListing(listings[0]!));
    });
