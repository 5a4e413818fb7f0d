import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { Json } from "../../protocol/json/json.js";
import { rest, withQuery } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show } from "../output.js";
import { listed, sessionFor, type Where, withSession } from "../daemon/session.js";

interface Log {
  name: string;
  mountName: string;
  lines: string[];
  cursor: number;
}

const POLL_MS = 250;

export const logs = (): Command =>
  withSession(new Command("logs"))
    .description("print the end of the servers' stderr, with secrets masked; --json gives one object a line")
    .argument("[server]", "only this server's")
    .option("-f, --follow", "go on printing what is written")
    .addHelpText("after", examples("logs memory", "logs -f"))
    .action(run);

async function run(server: string | undefined, flags: Where & { follow?: boolean }): Promise<void> {
  const sessionId = await sessionFor(flags, server);
  await listed(flags, "tools", sessionId, server);
  const fetch = async (query: { server?: string; since?: number }) =>
    (await rest<{ servers: Log[] }>(flags, "GET", withQuery("/api/logs", { sessionId, ...query }))).servers;
  const printed = new Map<string, { cursor: number; last?: string }>();
  do {
    // A cursor belongs to one server, so what is new is asked for server by server.
    for (const whole of await fetch({ server })) {
      const seen = printed.get(whole.mountName);
      if (seen?.cursor === whole.cursor && seen.last === whole.lines.at(-1)) continue;
      const [{ lines, cursor } = whole] = seen ? await fetch({ server: whole.mountName, since: seen.cursor }) : [];
      printed.set(whole.mountName, { cursor, last: lines.at(-1) });
      for (const line of lines)
        show(flags.json, Json.of({ server: whole.name, line }), () => [server ? line : `${whole.name} | ${line}`]);
    }
  } while (flags.follow && (await sleep(POLL_MS, true)));
}
