import { dirname, join } from "node:path";
import { type Group, GROUPS } from "../config/entry.js";
import type { Listing } from "../mounts/listing.js";
import type { Diagnosis } from "../routes/diagnosis.js";
import { shellWord } from "../util/fix.js";
import { OWN, serversOf } from "./daemon/session.js";

/** One reason why tools are missing. A warning is about something that was chosen, such as a filter. */
export interface Finding {
  severity: "error" | "warning";
  code: string;
  server?: string;
  tool?: string;
  problem: string;
  /** The command that mends it. */
  fix?: string;
}

type Server = ReturnType<typeof serversOf>[number];

/** A reason of the daemon's, parted from the command that it may end with. */
function parted(reason: string, otherwise: string): Pick<Finding, "problem" | "fix"> {
  const [problem = reason, command] = reason.split("; run: ");
  // This command's own session ends with it.
  return { problem, fix: command?.replace(new RegExp(` --session ${OWN}\\w+$`), "") ?? otherwise };
}

const edit = (file: string) => `\${EDITOR:-vi} ${shellWord(file)}`;

/** What a session's listing says is wrong. `where`: the flag that leads a command to that session. */
export function findingsOf(listing: Listing, diagnosis: Diagnosis, where: string): Finding[] {
  const servers = serversOf(listing);
  const fileOf = (group: Group) => listing[group].file;
  const reopen = (group: Group) => (fileOf(group) ? edit(fileOf(group)!) : `patchbay unload manual${where}`);

  function* ofGroup(group: Group): Generator<Finding> {
    const { file, error, warnings = [], skipped } = listing[group];
    if (error) yield { severity: "error", code: "invalid", problem: error, fix: reopen(group) };
    for (const problem of warnings) yield { severity: "warning", code: "doubtful", problem, fix: reopen(group) };
    for (const { name: server, code, reason } of skipped) {
      const variable = /^the variable ([\w.-]+) is not set/.exec(reason)?.[1];
      // The file may not end with a newline.
      const setIt =
        variable && file && `printf '\\n%s\\n' '${variable}=VALUE' >> ${shellWord(join(dirname(file), ".env"))}`;
      if (code !== "self") yield { severity: "error", code, server, ...parted(reason, setIt || reopen(group)) };
    }
  }

  function* ofServer({ name: server, group, status, error = "", pending, withheld = [] }: Server): Generator<Finding> {
    const word = shellWord(server);
    const missing = diagnosis.servers.find((each) => each.name === server && each.group === group)?.missingProgram;
    const finding = (severity: Finding["severity"], code: string, problem: string, fix: string) => ({
      severity,
      code,
      server,
      problem,
      fix,
    });
    if (status === "shadowed") {
      const upper = GROUPS.findLast((each) =>
        [...listing[each].servers, ...listing[each].skipped].some(({ name }) => name === server),
      )!;
      const fix = upper === "manual" ? reopen(upper) : `patchbay remove ${word} --workspace`;
      yield finding("warning", "shadowed", `the ${upper} server of this name hides the ${group} one`, fix);
    } else if (status === "disabled") yield finding("warning", "disabled", "it is disabled", reopen(group));
    else if (missing) {
      const problem = `its command ${missing} is not on the path that it gets; install it, or write its full path`;
      yield finding("error", "command_not_found", problem, reopen(group));
    } else if (status === "needs_login")
      yield finding("error", status, "it needs a login", `patchbay login ${word}${where}`);
    else if (status === "failed") yield finding("error", status, error, `patchbay restart ${word}${where}`);
    else if (status === "starting")
      yield finding("warning", status, "it is still starting", `patchbay logs -f ${word}${where}`);
    if (pending)
      yield finding(
        "warning",
        "pending",
        "a change waits for the agent's turn to end",
        `patchbay refresh --force${where}`,
      );
    for (const { name: tool, code, reason } of withheld)
      yield { severity: "warning", code, server, tool, ...parted(reason, reopen(group)) };
  }

  const found = [...GROUPS.flatMap((group) => [...ofGroup(group)]), ...servers.flatMap((each) => [...ofServer(each)])];
  if (diagnosis.unloaded)
    found.push({
      severity: "warning",
      code: "unloaded",
      problem: "the workspace was unloaded",
      fix: `patchbay refresh${where}`,
    });
  if (!found.length && !servers.length)
    found.push({ severity: "warning", code: "empty", problem: "no server is configured", fix: "patchbay import" });
  return found;
}
