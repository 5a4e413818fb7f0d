import { setTimeout as sleep } from "node:timers/promises";
import { Json } from "../../protocol/json/json.js";
import type { Logs } from "../../routes/diagnosis.js";
import { printable } from "../../util/printable.js";
import { command } from "../command.js";
import { DaemonError, get } from "../daemon/client.js";
import {
  allSessions,
  catalogOf,
  listOnce,
  OWN_SESSION_PREFIX,
  type SessionFlags,
  sessionFor,
} from "../daemon/session.js";
import { print, waiting } from "../output.js";

const POLL_MS = 250;

export default command("print the end of the servers' stderr, with secrets masked; --json gives one object a line")
  .argument("[server]", "only this server's")
  .sessionOrGlobal()
  .option("-f, --follow", "go on printing what is written")
  .examples("logs memory", "logs -f")
  .action(run);

async function run(server: string | undefined, flags: SessionFlags & { follow?: boolean }): Promise<void> {
  // A failed call's error names its session, which may have ended since.
  const { session } = flags;
  const isGone =
    server !== undefined && session !== undefined && !(await allSessions()).some((each) => each.sessionId === session);
  if (isGone) note(`there is no session ${JSON.stringify(session)} now; looking for ${server} without it`);
  const sessionId = await sessionFor(isGone ? {} : flags, server);
  const fetch = (query: { server?: string; since?: number }) => get<Logs>("/api/logs", { sessionId, ...query });
  const show = (name: string, line: string, crashedAt?: string) =>
    print(Json.of({ server: name, line, crashedAt }), server ? line : `${name} | ${line}`);

  // A server that never ran has written nothing, so it is started. The lines of one that hangs are not held back.
  const waits = !flags.follow && sessionId?.startsWith(OWN_SESSION_PREFIX);
  const started = waits
    ? catalogOf("tools", sessionId, server)
    : waiting("Waiting for the servers", listOnce("tools", sessionId, server));
  // For an unknown server, the request for logs below fails too, unless a server of that name has crashed.
  await started.catch((error: unknown) => {
    if (!(error instanceof DaemonError) || error.code !== "unknown_server") throw error;
  });
  const { servers, crashes = [] } = await fetch({ server });
  for (const { name, workspace, at, reason, lines } of crashes) {
    note(`${name} failed${workspace ? ` in ${workspace}` : ""} at ${at.replace(/\.\d+/, "")}: ${reason}`);
    for (const line of lines) show(name, line, at);
  }
  if (crashes.length && servers.some(({ lines }) => lines.length)) note(server ? "its latest run" : "the latest runs");

  const printed = new Map<string, { cursor: number; last?: string }>();
  for (let logs = servers; ; logs = (await fetch({ server })).servers) {
    // A cursor belongs to one server, so new lines are fetched for each server separately.
    for (const whole of logs) {
      const seen = printed.get(whole.mountName);
      if (seen?.cursor === whole.cursor && seen.last === whole.lines.at(-1)) continue;
      const [{ lines, cursor } = whole] = seen
        ? (await fetch({ server: whole.mountName, since: seen.cursor })).servers
        : [];
      printed.set(whole.mountName, { cursor, last: lines.at(-1) });
      for (const line of lines) show(whole.name, line);
    }
    if (!flags.follow) return;
    await sleep(POLL_MS);
  }
}

/** Says whose lines follow. It goes to stderr, so that stdout has nothing but what the servers wrote. */
const note = (text: string) => console.error(`--- ${printable(text)}`);
