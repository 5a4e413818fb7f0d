import { Command } from "commander";
import type { SessionSummary } from "../../routes/sessions.js";
import { type Common, rest } from "../daemon/client.js";
import { examples } from "../examples.js";
import { show, table } from "../output.js";
import { guarded, type Leave, withLeave } from "../daemon/session.js";

export const sessions = (): Command =>
  withLeave(new Command("sessions").option("--end <id>", "end this one, its clients and its processes"))
    .description("list the sessions, or end one")
    .option("--json", "print JSON")
    .addHelpText("after", examples("sessions", "sessions --end demo --wait 30"))
    .action(async (flags: Common & Leave & { end?: string }) => {
      if (flags.end !== undefined) {
        const ended = await guarded(flags, "DELETE", `/api/sessions/${encodeURIComponent(flags.end)}`, {});
        return show(flags.json, ended, () => [`Ended ${flags.end}.`]);
      }
      const answer = await rest<{ sessions: SessionSummary[] }>(flags, "GET", "/api/sessions");
      const rows = answer.sessions.map(({ sessionId, state, running, calls, lastSeen, workspace = "-" }) => [
        sessionId,
        running ? "running" : state,
        String(calls),
        lastSeen.replace(/\.\d+/, ""),
        workspace,
      ]);
      const head = ["SESSION", "STATE", "CALLS", "LAST SEEN", "WORKSPACE"];
      show(flags.json, answer, () => (rows.length ? table([head, ...rows]) : ["No sessions."]));
    });
