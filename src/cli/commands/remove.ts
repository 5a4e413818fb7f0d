import { resolve } from "node:path";
import { Command } from "commander";
import { withoutMember } from "../../config/file/edit.js";
import type { Common } from "../daemon/client.js";
import { examples } from "../examples.js";
import { backUp, containersOf, globalFile, openConfig, rewrite } from "../editing/files.js";
import { editing } from "../editing/locks.js";
import { show } from "../output.js";

export const remove = (): Command =>
  new Command("remove")
    .description("remove a server from the global file, or from this folder's")
    .argument("<name>", "its name")
    .option("-w, --workspace", "edit this folder's .mcp.json")
    .option("--json", "print JSON")
    .addHelpText("after", examples("remove memory", "remove db --workspace"))
    .action(async (name: string, flags: Common & { workspace?: boolean }) => {
      const file = flags.workspace ? resolve(".mcp.json") : await globalFile(flags);
      const backup = await editing(flags, () => {
        const { text, path, servers } = openConfig(flags, file);
        if (!servers.some((server) => server.name === name)) {
          const names = servers.map((server) => server.name).join(", ") || "none";
          const other = flags.workspace ? "without --workspace the global file" : "with --workspace this folder's file";
          throw new Error(`${file} has no server ${JSON.stringify(name)} (it has: ${names}); ${other} is edited`);
        }
        const copy = backUp(flags, file);
        rewrite(
          file,
          containersOf(path).reduce((rest, keys) => withoutMember(rest, [...keys, name]), text),
        );
        return copy;
      });
      show(flags.json, { name, file, backup }, () => [`Removed ${name} from ${file}. Its old text is in ${backup}.`]);
    });
