import { type Group, GROUPS, type Skipped } from "../../config/entry.js";
import type { Skip } from "../../config/resolve/variables.js";
import { SecretFault } from "../../config/secrets/secrets.js";
import { unnamedFolder } from "../../config/trust/named-folders.js";
import { Json } from "../../protocol/json/json.js";
import { NpxFault } from "../../transports/stdio/npx/ask.js";
import { type Fix, showFix } from "../../util/fault.js";
import { matcher } from "../policy/globs.js";
import { ToolFilter } from "../policy/tool-filter.js";
import { explainWithheld, type Withheld } from "../policy/visibility.js";
import { fixFor, type Mount } from "../upstreams/mount.js";
import type { Upstream } from "../upstreams/upstream.js";
import { exposedName } from "./names.js";
import type { Route } from "./table.js";
import type { View } from "./view.js";

/** Something that keeps tools from an agent. The listing, the status tool and `patchbay doctor` all report these. */
export interface Problem {
  code: Skip["code"] | Withheld | Upstream["status"] | "malformed" | "unmatched" | "output_schema" | "input_schema";
  group: Group;
  /** Absent if the problem is with the group's file. */
  server?: string;
  tool?: string;
  /** The name that agents would know the tool by. */
  exposed?: string;
  reason: string;
  fix?: Fix | undefined;
  /** The variables that are not set. */
  variables?: string[];
  /** The end of a failed server's stderr, which the user may see and agents may not. */
  stderr?: string | undefined;
}

export const skipProblem = ({ name: server, group, skip }: Skipped): Problem => ({
  code: skip.code,
  group,
  server,
  reason: skip.reason,
  ...skip.details,
});

/** Why a mount's server has failed, if it has. */
export function faultProblem({ entry, upstream }: Mount, sessionId: string | undefined): Problem | undefined {
  const { name: server, group, mask } = entry;
  const { fault } = upstream;
  if (!fault) return undefined;
  const fix = fixFor(entry, sessionId, ...(fault.details.fix?.args ?? ["restart", server]));
  const neverRan = fault instanceof SecretFault || fault instanceof NpxFault;
  const mayNeedProject = fault === upstream.lists.fault && !neverRan && upstream.spec.startedBy === "calls alone";
  const where = mayNeedProject
    ? " (it was run in an empty folder, since this workspace is not trusted; if it needs the project, run `patchbay trust`)"
    : "";
  const { stderr } = fault.details;
  return { code: upstream.status, group, server, reason: mask.text(fault.reason) + where, fix, stderr };
}

/** Why a tool is hidden from every client of a view, if it is. */
export function withheldProblem(view: View, route: Route): Problem | undefined {
  const mount = view.source.mounts.get(route.mountId)!;
  const code = view.withheld(route, ToolFilter.NONE);
  const { name: server, group } = mount.entry;
  const tool = route.item.name;
  return (
    code && {
      code,
      group,
      server,
      tool,
      exposed: route.exposed,
      ...explainWithheld(view.source, mount, tool, code, route.exposed),
    }
  );
}

export const LONGEST_TEXT = 300;

/** The tools of a mount that are left out for their definitions, except those that its entry would hide anyway. */
export function malformedProblems(view: View, { entry, upstream }: Mount): Problem[] {
  const leftOut = upstream.lists.list("tools")?.leftOut.filter(({ schemaOnly }) => !schemaOnly) ?? [];
  if (!leftOut.length) return [];
  const { name: server, group, fields, mask } = entry;
  const [isIncluded, isExcluded] = [matcher(fields.includeTools ?? ["*"]), matcher(fields.excludeTools ?? [])];
  const shown = (text: string) => mask.text(text).slice(0, LONGEST_TEXT);
  return leftOut.flatMap(({ name, reason: flaw }) => {
    const tool = shown(name) || "(unnamed)";
    const exposed = exposedName(view.namingOf(entry), tool);
    if (!isIncluded(tool) || isExcluded(tool) || isExcluded(exposed)) return [];
    const advice = 'only its server can mend that; to accept the loss, add the tool to "excludeTools"';
    const reason = `it is left out, since a client would refuse its definition: ${shown(flaw)} (${advice})`;
    return { code: "malformed", group, server, tool, exposed: shown(exposed), reason };
  });
}

/** What is wrong with the schemas of a tool that is served. */
export function* schemaProblems(view: View, { mountId, item, exposed, takenId }: Route): Generator<Problem> {
  const { name: server, group, mask } = view.source.mounts.get(mountId)!.entry;
  const tool = { group, server, tool: item.name, exposed };
  const flaw = takenId ? `${takenId.by} has another with the "$id" ${JSON.stringify(takenId.id)}` : item.schemaFlaw;
  if (flaw) {
    const reason = `it is served without its outputSchema, for which a client could refuse every tool: ${mask.text(flaw).slice(0, LONGEST_TEXT)}`;
    yield { ...tool, code: "output_schema", reason };
  }
  const input = new Json(item.text).get("inputSchema");
  const keyword = ["oneOf", "anyOf", "allOf"].find((key) => input?.get(key));
  if (keyword) {
    const reason = `its inputSchema has "${keyword}" at the top level, for which some model APIs refuse the whole request; if yours does, add the tool to "excludeTools"`;
    yield { ...tool, code: "input_schema", reason };
  }
}

/**
 * What is wrong with a view's files and servers, as far as its token may know of them. Tools that the user chose to hide
 * are no problem here.
 */
export function* problemsOf(view: View, groups = view.source.groups): Generator<Problem> {
  const { mounts, sessionId, config, token } = view.source;
  for (const root of config.refusedRoots ?? []) {
    const { reason, details } = unnamedFolder(root);
    yield { code: "refused_root", group: "workspace", reason, fix: details.fix };
  }
  for (const group of GROUPS) {
    const { error, entries = [] } = groups?.[group] ?? {};
    // The mistake may name any server.
    const reason =
      error && token?.limitsTools ? `the ${group} file has a mistake, which \`patchbay check\` shows` : error;
    if (reason) yield { code: "invalid", group, reason };
    for (const entry of entries)
      if ("skip" in entry && entry.skip.code !== "self" && view.mayKnowOf(entry)) yield skipProblem(entry);
  }
  for (const mount of mounts.values()) {
    const { entry, upstream } = mount;
    const { name: server, group } = entry;
    if (!view.mayKnowOf(entry)) continue;
    const changes = entry.fields.pin ? view.pinChanges(mount).length : 0;
    if (changes) {
      const reason = `it has ${changes} new or changed definitions, which are withheld until they are approved`;
      yield { code: "unapproved", group, server, reason, fix: fixFor(entry, sessionId, "approve", server) };
    }
    const failure = faultProblem(mount, sessionId);
    if (failure) yield failure;
    else if (upstream.isOverdue) yield { code: "starting", group, server, reason: "its tools appear when it is ready" };
  }
}

export const hasProblems = (view: View): boolean => !problemsOf(view).next().done;

/** An agent is not shown a server's stderr, but is told that there is some. */
export const reasonForAgent = ({ reason, stderr }: Problem): string =>
  stderr ? `${reason} (\`patchbay logs\` shows what it wrote)` : reason;

/** A problem as an agent is told of it. */
export function showProblem(problem: Problem): string {
  const { code, server, fix } = problem;
  const reason = reasonForAgent(problem);
  if (server === undefined && code === "invalid")
    return `${reason}. The last good entries stay until the file is fixed.`;
  if (code === "starting") return `${server} is still starting; ${reason}.`;
  return `${server === undefined ? "" : `${server}: `}${reason}${fix ? `\n  To fix this, run: ${showFix(fix)}` : ""}`;
}
