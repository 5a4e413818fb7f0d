import type { Groups } from "../config/config.js";
import type { Group } from "../config/entry.js";
import { sandboxRules } from "../config/file/sandbox.js";
import { showFix, withFix, withStderr } from "../util/fault.js";
import { about, closed, flag, listOf, number, oneOf, text, type Valid } from "../util/schema.js";
import { asksAbout } from "./confirmation/rule.js";
import type { Planned } from "./reconcile/plan.js";
import type { Reconciler } from "./reconcile/reconciler.js";
import type { MountSet } from "./sessions/mount-set.js";
import { suffixOf } from "./view/names.js";
import { faultProblem, malformedProblems, type Problem, skipProblem, withheldProblem } from "./view/problems.js";

const fix = about(text, "The command that fixes it");
const skipped = closed({ name: text, code: text, reason: text, fix }, "name", "code", "reason");
const server = closed(
  {
    name: text,
    mountName: text,
    transport: oneOf("stdio", "streamable-http", "sse", "local"),
    scope: oneOf("shared", "workspace", "session"),
    status: oneOf("idle", "starting", "ready", "failed", "disabled", "shadowed", "needs_login"),
    tools: about(listOf(text), "The server's own names for them"),
    withheld: about(listOf(skipped), "Its tools that agents do not get, and why"),
    needConfirmation: about(listOf(text), "Those of its tools that run only once the user has allowed it"),
    sandboxed: about(flag, "It runs in a sandbox"),
    description: text,
    package: about(text, "The npm package whose program runs in place of npx, as name@version"),
    pid: number,
    tasks: about(number, "Its running tasks in all sessions, also those in a process from before an edit"),
    error: text,
    fix,
    pending: about(flag, "A change to it waits for the session's running mark to end"),
  },
  "name",
  "mountName",
  "transport",
  "scope",
  "status",
  "tools",
);
const group = closed(
  { file: text, error: text, warnings: listOf(text), servers: listOf(server), skipped: listOf(skipped) },
  "servers",
  "skipped",
);

export const LISTING = closed(
  {
    sessionId: text,
    url: text,
    state: oneOf("loaded", "mounting", "inactive"),
    global: group,
    workspace: group,
    manual: group,
  },
  "state",
  "global",
  "workspace",
  "manual",
);

export type Listing = Valid<typeof LISTING>;

const sameEntry = (a: Planned | undefined, b: Planned | undefined) =>
  a?.off === b?.off &&
  a?.entry.key === b?.entry.key &&
  JSON.stringify(a?.entry.fields) === JSON.stringify(b?.entry.fields);

const rowOf = (name: string, { code, reason, fix }: Problem) => ({
  name,
  code,
  reason: withFix(reason, fix),
  fix: fix && showFix(fix),
});

/** How many tasks each of a set's entries runs, by mount id, in any session that has that entry. */
function taskCounts(set: MountSet, active: MountSet[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const other of active)
    for (const { target } of other.tasks()) {
      const { id, entry } = target.mount;
      const isInWorkspace = entry.group === "workspace" && other.config.workspace === set.config.workspace;
      if (other === set || entry.group === "global" || isInWorkspace) counts.set(id, (counts.get(id) ?? 0) + 1);
    }
  return counts;
}

/** A set's three groups, as REST shows them. An idle session is not made active for it. */
export function listingOf(set: MountSet, reconciler: Reconciler): Listing {
  const { sessionId, view } = set;
  const groups = reconciler.currentGroups(set);
  const planOf = (given: Groups) => new Map(reconciler.plan(set, given).map((each) => [each.id, each]));
  const next = planOf(groups);
  const held = set.groups && set.groups !== groups ? planOf(set.groups) : next;
  const tasks = taskCounts(set, set.token ? [set] : reconciler.active);

  const describe = ({ id, entry, off }: Planned) => {
    const mount = set.mounts.get(id);
    const upstream = mount?.upstream;
    const failure = mount && faultProblem(mount, sessionId);
    const tools = (mount ? view.toolsOf(id) : []).map((route) => ({
      name: route.item.name,
      problem: withheldProblem(view, route),
      asks: mount && asksAbout(view, mount, route),
    }));
    const needConfirmation = tools.flatMap(({ name, problem, asks }) => (asks && !problem ? [name] : []));
    const withheld = [
      ...tools.flatMap(({ name, problem }) => (problem ? [rowOf(name, problem)] : [])),
      ...(mount ? malformedProblems(view, mount) : []).map((problem) => rowOf(problem.tool!, problem)),
    ];
    const fix = off === "disabled" && !entry.fields.disabled ? set.switches.fixFor(set, entry.name) : failure?.fix;
    const isModule = entry.launch.transport === "stdio" && entry.launch.module;
    return {
      name: entry.name,
      mountName: entry.name + suffixOf(entry.group, sessionId),
      transport: isModule ? "local" : (upstream?.catalog?.detected.transport ?? entry.launch.transport),
      scope: entry.scope,
      status: off ?? upstream?.status ?? "idle",
      tools: tools.flatMap(({ name, problem }) => (problem ? [] : [name])),
      withheld: withheld.length ? withheld : undefined,
      needConfirmation: needConfirmation.length ? needConfirmation : undefined,
      sandboxed: sandboxRules(entry.fields) && true,
      description: entry.fields.description,
      package: upstream?.catalog?.package,
      pid: upstream?.connection?.transport.pid,
      tasks: tasks.get(id),
      error:
        failure && withStderr(withFix(failure.reason, upstream?.fault?.details.fix && failure.fix), failure.stderr),
      fix: fix && showFix(fix),
      pending: held !== next && !sameEntry(held.get(id), next.get(id)) ? true : undefined,
    };
  };
  const servers = [...new Map([...next, ...held]).values()];
  const groupOf = (name: Group) => {
    const { file, error, warnings, entries } = groups[name];
    return {
      file,
      error,
      warnings: warnings?.length ? warnings : undefined,
      servers: servers.filter(({ entry }) => entry.group === name).map(describe),
      skipped: entries.flatMap((entry) => ("skip" in entry ? [rowOf(entry.name, skipProblem(entry))] : [])),
    };
  };
  return {
    sessionId,
    state: listingState(set),
    global: groupOf("global"),
    workspace: groupOf("workspace"),
    manual: groupOf("manual"),
  };
}

export function listingState({ groups, mounts }: MountSet): Listing["state"] {
  if (!groups) return "inactive";
  return [...mounts.values()].some(({ upstream }) => upstream.status === "starting") ? "mounting" : "loaded";
}
