import { Command } from "commander";
import { type Group, GROUPS } from "../../config/entry.js";
import type { Listing } from "../../mounts/listing.js";
import { examples } from "../examples.js";
import { show, table } from "../output.js";
import { listingOf, ownSession, type Where, withSession } from "../daemon/session.js";

export const status = (): Command =>
  withSession(new Command("status"))
    .description("show the global, workspace and manual servers")
    .argument("[dir]", "the workspace", ".")
    .addHelpText("after", examples("status", "status --global --json"))
    .action(async (dir: string, flags: Where) => {
      const listing = await listingOf(flags, await ownSession(flags, dir));
      show(flags.json, listing, () => showListing(listing));
    });

export const showListing = (listing: Listing): string[] => GROUPS.flatMap((name) => showGroup(listing, name));

export function showGroup(listing: Listing, name: Group): string[] {
  const { file, error, warnings = [], servers, skipped } = listing[name];
  const rows = [
    ...servers.map((server) => [
      server.name,
      server.transport,
      server.status + (server.pending ? " (change pending)" : ""),
      String(server.tools.length),
      server.error ?? "",
    ]),
    ...skipped.map((entry) => [entry.name, "-", "skipped", "-", entry.reason]),
  ];
  const notes = [...(error ? [`error: ${error}`] : []), ...warnings.map((warning) => `warning: ${warning}`)];
  const body = rows.length ? table([["SERVER", "TRANSPORT", "STATE", "TOOLS", ""], ...rows]) : ["no servers"];
  return [`${name}${file ? `  ${file}` : ""}`, ...[...notes, ...body].map((line) => `  ${line}`)];
}
