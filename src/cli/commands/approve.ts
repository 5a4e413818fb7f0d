import type { Changes } from "../../routes/control.js";
import { command } from "../command.js";
import { get, post } from "../daemon/client.js";
import { type SessionFlags, sessionFor } from "../daemon/session.js";
import { confirm, count, print } from "../output.js";

export default command('show how the tools of a server with "pin": true have changed, and accept them')
  .argument("<server>")
  .sessionOption()
  .option("-y, --yes", "do not ask; needed with no terminal")
  .examples("approve github")
  .action(async (server: string, flags: SessionFlags & { yes?: boolean }) => {
    const subject = { server, sessionId: await sessionFor(flags, server) };
    const { changes, digest } = await get<Changes>("/api/approve", subject);
    const { length } = changes;
    if (length) await confirm(changes.flatMap(difference), "Give these to agents?", flags.yes);
    const accepted = await post("/api/approve", { ...subject, digest });
    print(
      accepted,
      length ? `Approved ${count(length, "definition")} of ${server}.` : `No tool of ${server} waits for approval.`,
    );
  });

/** Shows everything from the first line that differs to the last. */
function difference({ name, before, after }: Changes["changes"][number]): string[] {
  const [old, now] = [before ? before.split("\n") : [], after.split("\n")];
  while (old.length && old[0] === now[0]) for (const lines of [old, now]) lines.shift();
  while (old.length && old.at(-1) === now.at(-1)) for (const lines of [old, now]) lines.pop();
  return [
    `${name || "instructions"} (${before ? "changed" : "new"})`,
    ...old.map((line) => `- ${line}`),
    ...now.map((line) => `+ ${line}`),
  ];
}
