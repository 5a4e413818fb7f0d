import { resolve } from "node:path";
import { Command } from "commander";
import type { Listing } from "../mounts/listing.js";
import { type Common, rest } from "./daemon.js";
import { show, table } from "./output.js";

export const status = (): Command =>
  new Command("status")
    .description("show the global, workspace and manual servers")
    .argument("[dir]", "the workspace", ".")
    .option("--session <id>", "show this session instead")
    .option("--json", "print the listing as JSON")
    .action(async (dir: string, options: Common & { session?: string }) => {
      const query = new URLSearchParams(options.session ? { sessionId: options.session } : { workspace: resolve(dir) });
      const listing = await rest<Listing>(options, "GET", `/api/mounts?${query.toString()}`);
      show(options.json, listing, () => showListing(listing));
    });

export function showListing(listing: Listing): string[] {
  return (["global", "workspace", "manual"] as const).flatMap((name) => {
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
  });
}
