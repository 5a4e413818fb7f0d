import type { CutCall } from "../../mounts/sessions/mount-set.js";
import type { SessionSummary } from "../../routes/sessions.js";
import { command } from "../command.js";
import { get } from "../daemon/client.js";
import { showCut } from "../daemon/info.js";
import { guardedWrite, type GuardFlags, OWN_SESSION_PREFIX } from "../daemon/session.js";
import { print, showTasks, table } from "../output.js";

export default command("list the sessions with their clients and folders, or end one")
  .option("--end <id>", "end this session, its clients and its processes")
  .guardOptions()
  .examples("sessions", "sessions --end demo --wait 30")
  .action(async ({ end, ...guard }: GuardFlags & { end?: string }) => {
    if (end !== undefined) {
      const ended = await guardedWrite<{ cut?: CutCall[] }>(
        guard,
        "DELETE",
        `/api/sessions/${encodeURIComponent(end)}`,
      );
      return print(ended, [`Ended ${end}.`, ...showCut(ended.cut ?? [])]);
    }
    const answer = await get<{ sessions: SessionSummary[] }>("/api/sessions");
    const hasNarrow = answer.sessions.some(({ servers }) => servers);
    const rows = answer.sessions.map(
      ({ sessionId, state, running, calls, tasks, lastSeen, programs = [], workspace = "-", servers }) => [
        sessionId,
        running ? "running" : state,
        calls + showTasks(tasks),
        lastSeen.replace(/\.\d+/, ""),
        programs.join(", ") || (sessionId.startsWith(OWN_SESSION_PREFIX) ? "patchbay" : "-"),
        workspace,
        ...(hasNarrow ? [servers?.join(", ") ?? "all"] : []),
      ],
    );
    const head = ["SESSION", "STATE", "CALLS", "LAST SEEN", "CLIENT", "WORKSPACE", ...(hasNarrow ? ["SERVERS"] : [])];
    print(answer, rows.length ? table([head, ...rows]) : "No sessions.");
  });
