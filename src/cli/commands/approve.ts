import { Command } from "commander";
import type { Changes } from "../../routes/control.js";
import { type Common, rest, withQuery } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show } from "../output.js";
import { sessionFor } from "../daemon/session.js";
import { confirm } from "./trust.js";

export const approve = (): Command =>
  new Command("approve")
    .description('show how the tools of a server with "pin": true have changed, and accept them')
    .argument("<server>")
    .option("--session <id>", "this session, instead of going by the folder")
    .option("-y, --yes", "do not ask, even on a terminal")
    .option("--json", "print what was accepted as JSON")
    .addHelpText("after", examples("approve github"))
    .action(async (server: string, flags: Common & { session?: string; yes?: boolean }) => {
      const subject = { server, sessionId: await sessionFor(flags, server) };
      const { changes, digest } = await rest<Changes>(flags, "GET", withQuery("/api/approve", subject));
      if (changes.length && !flags.json) {
        show(false, changes, () => changes.flatMap(difference));
        if (process.stdin.isTTY && !flags.yes && !(await confirm("Give these to agents?")))
          throw new Error("nothing was approved");
      }
      const accepted = await rest<Changes>(flags, "POST", "/api/approve", { ...subject, digest });
      show(flags.json, accepted, () => [
        changes.length
          ? `Approved ${changes.length} definitions of ${server}.`
          : `No tool of ${server} waits for approval.`,
      ]);
    });

/** A model reads characters that a terminal does not show. */
const visible = (text: string) =>
  text.replace(/[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);

/** Everything from the first line that differs to the last. */
function difference({ name, before, after }: Changes["changes"][number]): string[] {
  const [old, now] = [before ? visible(before).split("\n") : [], visible(after).split("\n")];
  while (old.length && old[0] === now[0]) for (const lines of [old, now]) lines.shift();
  while (old.length && old.at(-1) === now.at(-1)) for (const lines of [old, now]) lines.pop();
  return [
    `${name || "instructions"} (${before ? "changed" : "new"})`,
    ...old.map((line) => `- ${line}`),
    ...now.map((line) => `+ ${line}`),
  ];
}
