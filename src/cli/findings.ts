import { dirname, join } from "node:path";
import { type Group, GROUPS } from "../config/entry.js";
import type { LostGuards } from "../config/trust/lost-guards.js";
import type { Listing } from "../mounts/listing.js";
import type { Diagnosis } from "../routes/diagnosis.js";
import { shellWord, showFix } from "../util/fault.js";
import { serversOf } from "./daemon/session.js";

/** One reason why tools are missing. A warning is about something that was chosen, such as a filter. */
export interface Finding {
  severity: "error" | "warning";
  code: string;
  server?: string;
  tool?: string;
  /** The name that agents would know the tool by. */
  exposed?: string;
  problem: string;
  /** The command that fixes it. */
  fix?: string;
}

type Server = ReturnType<typeof serversOf>[number];

const edit = (file: string) => `\${EDITOR:-vi} ${shellWord(file)}`;

export const showLostGuards = ({ server, guards }: LostGuards): string =>
  `it hides the global server ${JSON.stringify(server)}, and lacks or loosens these guards of that server: ${guards.join(", ")}`;

/**
 * What a session's listing says is wrong. `where`: the flag that leads a command to that session. `personal`:
 * the workspace's servers that are written in the global file. `secrets`: the variables that `settings.json` supplies now.
 */
export function findingsOf(
  listing: Listing,
  diagnosis: Diagnosis,
  where: string,
  { personal, secrets }: { personal: string[]; secrets: string[] },
): Finding[] {
  const servers = serversOf(listing);
  const fileOf = (group: Group) => listing[group].file;
  const reopen = (group: Group, server = "") => {
    const file = fileOf(group === "workspace" && personal.includes(server) ? "global" : group);
    return file ? edit(file) : `patchbay unload manual${where}`;
  };

  const diagnosed = (server: string | undefined, group: Group) =>
    diagnosis.servers.find((each) => each.name === server && each.group === group);

  function ofProblem({
    code,
    group,
    server,
    tool,
    exposed,
    reason,
    fix,
    variables,
  }: Diagnosis["problems"][number]): Finding[] {
    // The listing says more about a server that is starting, and each withheld tool has a problem of its own.
    if (code === "starting" || (code === "unapproved" && tool === undefined)) return [];
    const { missingProgram, sandboxProblem } = diagnosed(server, group) ?? {};
    if (code === "failed" && (missingProgram ?? sandboxProblem)) return [];
    const added = variables?.filter((variable) => secrets.includes(variable));
    if (added?.length) {
      const problem = `settings.json has changed since the daemon started, which therefore lacks the secret ${added.join(", ")}`;
      return [{ severity: "error", code, server, problem, fix: "patchbay restart" }];
    }
    const file = fileOf(group);
    // The file may not end with a newline.
    const lines = variables?.map((variable) => `'${variable}=VALUE'`).join(" ");
    const setVariables = lines && file && `printf '\\n%s\\n' ${lines} >> ${shellWord(join(dirname(file), ".env"))}`;
    // A session that this command opened ends with it.
    const command = fix && showFix({ ...fix, session: where ? fix.session : undefined });
    // Only the server can mend its schema, or offer a model what it keeps for its app.
    const editing = code === "output_schema" || code === "app_only" ? undefined : reopen(group, server);
    return [
      {
        severity: code === "malformed" || (tool === undefined && code !== "unmatched") ? "error" : "warning",
        code,
        server,
        tool,
        exposed,
        problem: reason,
        fix: command ?? (setVariables || editing),
      },
    ];
  }

  function* ofServer({ name: server, group, status, pending, fix }: Server): Generator<Finding> {
    const word = shellWord(server);
    const { missingProgram: missing, unlabelledContainer, sandboxProblem, sandboxFix } = diagnosed(server, group) ?? {};
    const finding = (severity: Finding["severity"], code: string, problem: string, fix: string) => ({
      severity,
      code,
      server,
      problem,
      fix,
    });
    if (status === "shadowed") {
      // An entry that is skipped or disabled has a finding of its own.
      const upper = GROUPS.findLast((each) =>
        [...listing[each].servers, ...listing[each].skipped].some(({ name }) => name === server),
      )!;
      const hider = listing[upper].servers.find(({ name }) => name === server);
      if (!hider || hider.status === "disabled") return;
      // Removing the upper entry is no fix: its calls would then go to this server.
      const how =
        upper === group
          ? "a server with the same prefix hides it"
          : `the ${upper} server of this name hides the ${group} one`;
      yield finding(
        "warning",
        "shadowed",
        `${how}; rename one if you want both`,
        reopen(upper === group ? "workspace" : upper, server),
      );
    } else if (status === "disabled")
      yield finding("warning", "disabled", fix ? "it is switched off" : "it is disabled", fix ?? reopen(group, server));
    else if (sandboxProblem) yield finding("error", "sandbox", sandboxProblem, sandboxFix ?? reopen(group, server));
    else if (missing) {
      const problem = /[\\/]/.test(missing)
        ? `its command ${missing} does not exist; write \${workspaceFolder}/… for a project's own`
        : `its command ${missing} is not on the path that it gets; install it, or write its full path`;
      yield finding("error", "command_not_found", problem, reopen(group, server));
    } else if (status === "starting")
      yield finding("warning", status, "it is still starting", `patchbay logs -f ${word}${where}`);
    const isMounted = status !== "shadowed" && status !== "disabled";
    const { lostGuards = [], absentDenials = [] } = (isMounted && diagnosed(server, group)) || {};
    for (const lost of lostGuards) yield finding("warning", "lost_guards", showLostGuards(lost), reopen(group, server));
    for (const path of absentDenials) {
      const problem = `its sandbox denies ${path}, which does not exist; check the spelling`;
      yield finding("warning", "absent_denial", problem, reopen(group, server));
    }
    if (unlabelledContainer && isMounted) {
      const problem =
        "its container may outlive it; Patchbay removes one only if the entry's own command is `docker run` or the like";
      yield finding("warning", "unlabelled_container", problem, reopen(group, server));
    }
    if (pending)
      yield finding(
        "warning",
        "pending",
        "a change waits for the agent's turn to end",
        `patchbay refresh --force${where}`,
      );
  }

  const found: Finding[] = [
    ...GROUPS.flatMap((group) =>
      (listing[group].warnings ?? []).map((problem) => ({
        severity: "warning" as const,
        code: "doubtful",
        problem,
        fix: reopen(group),
      })),
    ),
    ...diagnosis.problems.flatMap(ofProblem),
    ...servers.flatMap((each) => [...ofServer(each)]),
  ];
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
