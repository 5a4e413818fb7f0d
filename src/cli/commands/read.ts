import { Command, Option } from "commander";
import { showContent } from "../content.js";
import { restBytes } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show, waiting } from "../output.js";
import { type Where, withSession, workingSession } from "../daemon/session.js";

export const read = (): Command =>
  withSession(new Command("read"))
    .description("read a resource")
    .argument("<uri>", "its URI, as `patchbay resources` shows it")
    .addOption(new Option("--raw", "write its exact bytes, to a file or a pipe").conflicts("json"))
    .addHelpText("after", examples("read memory://knowledge-graph", "read memory://knowledge-graph --raw > graph.json"))
    .action(async (uri: string, flags: Where & { raw?: boolean }) => {
      if (flags.raw && process.stdout.isTTY) throw new Error("--raw does not write to a terminal; redirect it");
      const body = { uri, sessionId: await workingSession(flags) };
      const result = await waiting("Reading", restBytes(flags, "POST", "/api/read", body));
      const contents = result.get("contents")?.items ?? [];
      if (!flags.raw) return show(flags.json, result, () => contents.map(showContent));
      for (const each of contents)
        process.stdout.write(each.get("text")?.string ?? Buffer.from(each.get("blob")?.string ?? "", "base64"));
    });
