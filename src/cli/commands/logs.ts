import { setTimeout as sleep } from "node:timers/promises";
import { Json } from "../../protocol/json/json.js";
import { command } from "../command.js";
import { get } from "../daemon/client.js";
import { catalogOf, type SessionFlags, sessionFor } from "../daemon/session.js";
import { print } from "../output.js";

interface Log {
  name: string;
  mountName: string;
  lines: string[];
  cursor: number;
}

const POLL_MS = 250;

export default command("print the end of the servers' stderr, with secrets masked; --json gives one object a line")
  .argument("[server]", "only this server's")
  .sessionOrGlobal()
  .option("-f, --follow", "go on printing what is written")
  .examples("logs memory", "logs -f")
  .action(run);

async function run(server: string | undefined, flags: SessionFlags & { follow?: boolean }): Promise<void> {
  const sessionId = await sessionFor(flags, server);
  await catalogOf("tools", sessionId, server);
  const fetch = async (query: { server?: string; since?: number }) =>
    (await get<{ servers: Log[] }>("/api/logs", { sessionId, ...query })).servers;
  const printed = new Map<string, { cursor: number; last?: string }>();
  do {
    // A cursor belongs to one server, so new lines are fetched for each server separately.
    for (const whole of await fetch({ server })) {
      const seen = printed.get(whole.mountName);
      if (seen?.cursor === whole.cursor && seen.last === whole.lines.at(-1)) continue;
      const [{ lines, cursor } = whole] = seen ? await fetch({ server: whole.mountName, since: seen.cursor }) : [];
      printed.set(whole.mountName, { cursor, last: lines.at(-1) });
      for (const line of lines) print(Json.of({ server: whole.name, line }), server ? line : `${whole.name} | ${line}`);
    }
  } while (flags.follow && (await sleep(POLL_MS, true)));
}
