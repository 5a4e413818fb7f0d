import { Command } from "commander";
import type { Listing } from "../../mounts/listing.js";
import { type Common, rest } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show } from "../output.js";
import { listingOf, ownSession } from "../daemon/session.js";

/** `enable` and `disable`. */
export function toggle(verb: "enable" | "disable"): Command {
  const enabled = verb === "enable";
  return new Command(verb)
    .description(`switch a server or one of its tools ${enabled ? "on again" : "off"}; no file is changed`)
    .argument("<server>")
    .argument("[tool]")
    .option("--session <id>", "for this session alone, instead of for everyone")
    .option("--json", "print the listing as JSON")
    .addHelpText("after", examples(`${verb} postgres`, `${verb} github delete_repository --session review`))
    .action(async (server: string, tool: string | undefined, flags: Common & { session?: string }) => {
      // A switch for everyone may name a server that only this folder has.
      await listingOf(flags, await ownSession(flags));
      const listing = await rest<Listing>(flags, "POST", "/api/toggle", {
        server,
        tool,
        enabled,
        sessionId: flags.session,
      });
      const rows = [listing.global, listing.workspace, listing.manual].flatMap(({ servers }) => servers);
      if (enabled && rows.some(({ name, status }) => name === server && status === "disabled") && !tool) {
        throw new Error(`${server} is still off: its entry says "disabled": true`);
      }
      const still = enabled && rows.find(({ name }) => name === server)?.withheld?.find(({ name }) => name === tool);
      if (still) throw new Error(`${tool} is still withheld: ${still.reason}`);
      const who = flags.session === undefined ? "everyone" : `the session ${flags.session}`;
      show(flags.json, listing, () => [
        `${tool ? `${tool} of ` : ""}${server} is ${enabled ? "on" : "off"} for ${who}.`,
      ]);
    });
}
