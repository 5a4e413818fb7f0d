import { Command } from "commander";
import { examples } from "../examples.js";
import { show, table } from "../output.js";
import { listed, type Where, withSession, workingSession } from "../daemon/session.js";

export const resources = (): Command =>
  withSession(new Command("resources"))
    .description("list the resources and templates that an agent here gets")
    .argument("[server]", "only this server's")
    .addHelpText("after", examples("resources", "resources memory --json"))
    .action(async (server: string | undefined, flags: Where) => {
      const answer = await listed(flags, "resources", await workingSession(flags), server);
      const rows = answer.entries
        .flatMap(([, list]) => list.items)
        .map((item) => [item.get("server"), item.get("uri") ?? item.get("uriTemplate"), item.get("name")])
        .map((cells) => cells.map((cell) => cell?.string ?? ""));
      show(flags.json, answer, () => (rows.length ? table([["SERVER", "URI", "NAME"], ...rows]) : ["No resources."]));
    });
