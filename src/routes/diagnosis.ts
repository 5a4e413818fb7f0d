import type { Config, Groups } from "../config/config.js";
import { type Entry, GROUPS } from "../config/entry.js";
import type { Declared } from "../config/file/parse.js";
import { findProgram } from "../config/resolve/command.js";
import type { Runtime } from "../config/runtime.js";
import { LOST_GUARDS, lostGuards } from "../config/trust/lost-guards.js";
import type { Mounts } from "../mounts/mounts.js";
import { ToolFilter } from "../mounts/policy/tool-filter.js";
import type { MountSet } from "../mounts/sessions/mount-set.js";
import { type Mount, mountIdOf } from "../mounts/upstreams/mount.js";
import { prefixOf, showsMounts } from "../mounts/view/names.js";
import {
  malformedProblems,
  type Problem,
  problemsOf,
  schemaProblems,
  withheldProblem,
} from "../mounts/view/problems.js";
import { unmatchedProblems } from "../mounts/view/unmatched.js";
import { hidesContainer } from "../transports/stdio/containers.js";
import { loadSandboxes } from "../transports/stdio/processes.js";
import { withStderr } from "../util/fault.js";
import { about, closed, flag, listOf, name, number, oneOf, text, type Valid } from "../util/schema.js";
import { type Routes, sessionId } from "./schema.js";

const SERVER = closed(
  {
    name: text,
    group: oneOf(...GROUPS),
    variables: about(listOf(closed({ name: text, source: text }, "name", "source")), "Where each value comes from"),
    missingProgram: about(text, "Its command, if that is not on the path that it would get"),
    unlabelledContainer: about(flag, "Its command seems to run a container that Patchbay cannot remove"),
    sandboxProblem: about(text, "Why its sandbox cannot be enforced, so that it does not start"),
    sandboxFix: about(text, "The command that installs what its sandbox lacks"),
    absentDenials: about(listOf(text), "The paths that its sandbox denies, and that do not exist"),
    lostGuards: about(listOf(LOST_GUARDS), "The guards that it lacks, of each global server that it hides"),
    tools: listOf(closed({ name: text, exposed: text }, "name", "exposed")),
  },
  "name",
  "group",
  "variables",
  "tools",
);
const PROBLEM = closed(
  {
    code: text,
    group: oneOf(...GROUPS),
    server: text,
    prefix: about(text, "The `prefix` of the server's entry"),
    tool: text,
    exposed: about(text, "The name that agents would know the tool by"),
    reason: text,
    fix: about(closed({ args: listOf(text), session: text }, "args"), "A patchbay command, and its --session"),
    variables: about(listOf(text), "The variables that are not set"),
    variable: about(text, "The first of them"),
  },
  "code",
  "group",
  "reason",
);
const DIAGNOSIS = closed(
  { servers: listOf(SERVER), problems: listOf(PROBLEM), unloaded: about(flag, "Its workspace group was unloaded") },
  "servers",
  "problems",
  "unloaded",
);
const LOG = closed(
  { name: text, mountName: text, lines: listOf(text), cursor: about(number, "Pass it as `since` to get what follows") },
  "name",
  "mountName",
  "lines",
  "cursor",
);

const CRASH = closed(
  { name: text, workspace: text, at: text, reason: text, lines: listOf(text) },
  "name",
  "at",
  "reason",
  "lines",
);
const LOGS = closed(
  { servers: listOf(LOG), crashes: about(listOf(CRASH), "Each server's latest crash that its log no longer shows") },
  "servers",
);

export type Logs = Valid<typeof LOGS>;
export type Diagnosis = Valid<typeof DIAGNOSIS>;

const hasSandbox = (entry: Groups["global"]["entries"][number]) =>
  !("skip" in entry) && entry.launch.transport === "stdio" && entry.launch.sandbox !== undefined;

function missingProgram({ launch, mask, secrets }: Entry): string | undefined {
  if (launch.transport !== "stdio" || !launch.command) return undefined;
  const path = launch.env.PATH ?? launch.launcher.PATH;
  // No secret is fetched for a diagnosis.
  if (secrets?.used.some(({ placeholder }) => path?.includes(placeholder))) return undefined;
  return findProgram(launch.command, path, launch.cwd) ? undefined : mask.config(launch.command);
}

function diagnose(
  { view, session, config, mounts, groups: held }: MountSet,
  groups: Groups,
  hideable: Declared[],
  ofSandbox: (entry: Entry) => Pick<Valid<typeof SERVER>, "sandboxProblem" | "sandboxFix" | "absentDenials">,
): Diagnosis {
  const routes = held ? [...view.table("tools").routes.values()] : [];
  const visible = routes.filter((route) => !view.withheld(route, ToolFilter.NONE));
  const entries = GROUPS.flatMap((group) => groups[group].entries.flatMap((each) => ("skip" in each ? [] : [each])));
  const problems = [
    ...problemsOf(view, groups),
    ...routes.flatMap((route) => withheldProblem(view, route) ?? []),
    ...visible.flatMap((route) => [...schemaProblems(view, route)]),
    ...[...mounts.values()].flatMap((mount) => [...malformedProblems(view, mount), ...unmatchedProblems(view, mount)]),
  ];
  const all = GROUPS.flatMap((group) => groups[group].entries);
  const prefixes = new Map(all.map((entry) => [`${entry.group} ${entry.name}`, prefixOf(entry)]));
  const prefixIn = ({ group, server }: Problem) =>
    server === undefined ? undefined : prefixes.get(`${group} ${server}`);
  return {
    unloaded: session !== undefined && config.unloaded,
    problems: problems.map(({ stderr, ...problem }) => ({
      ...problem,
      reason: withStderr(problem.reason, stderr),
      prefix: prefixIn(problem),
      variable: problem.variables?.[0],
    })),
    servers: entries.map((entry) => ({
      name: entry.name,
      group: entry.group,
      variables: [...new Map(entry.supplied.map(({ variable, layer }) => [variable, layer.name]))].map(
        ([name, source]) => ({ name, source }),
      ),
      missingProgram: missingProgram(entry),
      unlabelledContainer: (entry.launch.transport === "stdio" && hidesContainer(entry.launch)) || undefined,
      ...ofSandbox(entry),
      lostGuards: entry.group === "global" ? undefined : lostGuards(entry, hideable),
      tools: visible
        .filter(({ mountId }) => mountId === mountIdOf(entry))
        .map(({ item, exposed }) => ({ name: item.name, exposed })),
    })),
  };
}

export const diagnosisRoutes: Routes<{ mounts: Mounts; config: Config; runtime: Runtime }> = (
  app,
  { mounts, config, runtime },
  done,
) => {
  const diagnosis = {
    summary: "What the listing leaves out: each problem's fix, each variable's source, missing programs, exposed names",
    querystring: closed({ sessionId }),
    response: { 200: DIAGNOSIS },
  };
  app.get("/api/diagnosis", { schema: { ...diagnosis, errors: ["unknown_session"] } }, async ({ query }) => {
    const set = mounts.find(query.sessionId);
    const groups = mounts.currentGroups(set);
    const isUsed = GROUPS.some((group) => groups[group].entries.some(hasSandbox));
    const sandboxes = isUsed ? await loadSandboxes() : undefined;
    const surroundings = { settings: runtime.settings, trust: config.trust };
    const hideable = showsMounts(runtime.settings.toolNames) ? [] : config.globalServers();
    return diagnose(set, groups, hideable, (entry) => sandboxes?.diagnoseSandbox(entry, surroundings) ?? {});
  });

  const logs = {
    summary: "The end of each server's stderr, masked",
    querystring: closed({
      sessionId,
      server: about(name, "Only this server's"),
      since: about(number, "A cursor of that server"),
    }),
    response: { 200: LOGS },
  };
  app.get("/api/logs", { schema: { ...logs, errors: ["unknown_session", "unknown_server"] } }, ({ query }) => {
    const set = mounts.find(query.sessionId);
    const named = query.server === undefined ? undefined : set.mountNamed(query.server);
    const chosen = query.server === undefined ? [...set.mounts.values()] : named ? [named] : [];
    const logOf = ({ entry: { name }, suffix, upstream }: Mount) => ({
      name,
      mountName: name + suffix,
      ...upstream.shownLog.read(query.since),
    });
    const servers = chosen.map(logOf);
    const shown = new Map(servers.map(({ name, lines }) => [name, lines]));
    const earlier =
      query.since === undefined
        ? mounts.crashes.latest(set.config.workspace, shown, named?.entry.name ?? query.server)
        : [];
    // A server that has crashed may have left with its agent's session.
    if (query.server !== undefined && !earlier.length) set.requireMount(query.server);
    const crashes = earlier.map(({ server: name, workspace, at, reason, stderr }) => ({
      name,
      workspace,
      at: new Date(at).toISOString(),
      reason,
      lines: stderr ? stderr.split("\n") : [],
    }));
    return { servers, crashes: crashes.length ? crashes : undefined };
  });
  done();
};
