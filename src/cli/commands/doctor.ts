import { parseConfig } from "../../config/file/parse.js";
import { serversFor } from "../../config/projects.js";
import type { Diagnosis } from "../../routes/diagnosis.js";
import { Fault, shellWord } from "../../util/fault.js";
import { Draft } from "../clients/files/draft.js";
import { clientFindings } from "../clients/findings.js";
import { command } from "../command.js";
import { get } from "../daemon/client.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { olderDaemon } from "../daemon/older.js";
import { agentSessions, fetchListing, onceStarted, ownSession, type SessionFlags } from "../daemon/session.js";
import { globalFile, isRemote } from "../editing/files.js";
import { type Finding, findingsOf } from "../findings.js";
import { localSettings, workspaceAt } from "../invocation.js";
import { count, print } from "../output.js";

export default command("say why a tool is missing here, and how to fix it; exits with 1 if something is wrong")
  .argument("[name]", "a tool or a server, or part of its name")
  .sessionOrGlobal()
  .option("--no-wait", "report a server that is slow to start, instead of waiting for it")
  .examples("doctor", "doctor create_issue")
  .action(run);

async function run(asked: string | undefined, flags: SessionFlags & { wait: boolean }): Promise<void> {
  await ensureDaemon();
  const older = await olderDaemon();
  // An agent's own session has the environment and the crashes that matter, unless it mounts only some servers.
  const agents = await agentSessions(flags, () => false);
  const agent = agents.length === 1 ? agents[0] : undefined;
  const sessionId = agent ?? (await ownSession(flags));
  const first = await fetchListing(sessionId, flags.wait);
  const listing = flags.wait ? await onceStarted(first) : first;
  const diagnosis = await get<Diagnosis>("/api/diagnosis", { sessionId });
  if (!diagnosis.problems)
    throw new Fault("unavailable", "the running daemon is of an earlier release", { fix: { args: ["restart"] } });
  const found = findingsOf(listing, diagnosis, agent ? ` --session ${shellWord(agent)}` : "", {
    personal: await personalServers(),
    secrets: secretsInSettings(),
  });
  // An entry's filter and a server's app hide tools on purpose, which is news only to someone who looks for one of them.
  const all = found.filter((finding) => !["excluded", "app_only"].includes(finding.code) || namesTool(asked, finding));
  if (flags.session === undefined && !flags.global) all.push(...(await clientFindings(diagnosis)));

  const matches = (...names: (string | undefined)[]) =>
    asked === undefined || names.some((name) => name?.toLowerCase().includes(asked.toLowerCase()));
  const tools = diagnosis.servers.flatMap((server) =>
    server.tools.flatMap((tool) => (matches(server.name, tool.name, tool.exposed) ? [tool.exposed] : [])),
  );
  const hasTool = (name: string | undefined) =>
    asked?.startsWith(`${name}__`) ||
    diagnosis.servers.some(
      (server) => server.name === name && server.tools.some((tool) => matches(tool.name, tool.exposed)),
    );
  const named = all.filter(
    ({ server, tool, exposed }) =>
      matches(server, tool, exposed, `${server}__${tool ?? ""}`) || (tool === undefined && hasTool(server)),
  );
  // A server that never listed its tools may be the one that has it.
  const findings: Finding[] = [
    ...(older ? [{ severity: "error" as const, code: "older_daemon", ...older }] : []),
    ...(named.length || tools.length ? named : all.filter(({ tool }) => tool === undefined)),
  ];
  const variables = diagnosis.servers.flatMap(({ name: server, variables: own }) =>
    matches(server) ? own.map((variable) => ({ server, ...variable })) : [],
  );
  const ok = !findings.some(({ severity }) => severity === "error") && (asked === undefined || tools.length > 0);

  print({ ok, sessionId: agent, tools, findings, variables }, [
    ...findings.flatMap(showFinding),
    ...variables.map(({ server, name, source }) => `${server}: ${name} comes from ${source}`),
    ...(agent !== undefined && flags.session === undefined
      ? [`This is the view of the agent that works here, in the session ${agent}.`]
      : []),
    ...(agents.length > 1 ? [`This is a new session's view. For an agent's, add --session: ${agents.join(", ")}`] : []),
    summary(asked, tools, findings),
  ]);
  if (!ok) process.exitCode = 1;
}

/** Whether the user asked for a finding's tool, and not for its server as a whole. */
function namesTool(asked: string | undefined, { server, tool = "", exposed = "" }: Finding): boolean {
  if (asked === undefined) return false;
  const has = (name: string) => name.toLowerCase().includes(asked.toLowerCase());
  return asked === tool || (!has(`${server}__`) && [tool, exposed, `${server}__${tool}`].some(has));
}

/** The names of the servers that the global file keeps for this project. Its errors are among the findings. */
async function personalServers(): Promise<string[]> {
  const { workspaces } = parseConfig(new Draft().readIfText(await globalFile()) ?? "{}");
  return serversFor(workspaces, workspaceAt()).map(({ name }) => name);
}

/** The secrets that the daemon would have after a restart. */
function secretsInSettings(): string[] {
  try {
    return isRemote() ? [] : Object.keys(localSettings().secrets);
  } catch {
    // The daemon runs on with the settings that it has, and `restart` reports the mistake.
    return [];
  }
}

function showFinding({ severity, server, tool, problem, fix }: Finding): string[] {
  const text = [severity, server, tool, problem].filter((part) => part !== undefined).join(": ");
  return [text.replaceAll("\n", "\n    | "), ...(fix ? [`  fix: ${fix.replaceAll("\n", "\\n")}`] : [])];
}

function summary(asked: string | undefined, tools: string[], findings: Finding[]): string {
  if (asked === undefined) return `${count(tools.length, "tool")} served; ${count(findings.length, "finding")}.`;
  if (!tools.length) return `No tool that matches ${JSON.stringify(asked)} is served.`;
  return `Served: ${tools.join(", ")}\nA client that lacks it has a filter such as --tools or --without in its entry, has a rule against it, or must be started again.`;
}
