import { GROUPS } from "../../config/entry.js";
import { Json } from "../../protocol/json/json.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import type { MountSet } from "../sessions/mount-set.js";
import { type Problem, problemsOf, showProblem } from "../view/problems.js";
import { BUILTIN } from "../view/table.js";
import type { View } from "../view/view.js";

export const STATUS_TOOL = Json.of({
  name: BUILTIN.status,
  description:
    "Some configured MCP servers are unavailable. Call this to learn which, why, and the command with which the user can fix it.",
  inputSchema: { type: "object", properties: {} },
  annotations: { readOnlyHint: true },
});

/** The problems that concern a client with this filter. */
export const problemsFor = (view: View, filter: ToolFilter): Problem[] =>
  [...problemsOf(view)].filter(({ group, server }) => server === undefined || !filter.leavesOut(group, server));

/** What the status tool answers. */
export function statusReport({ view, mounts, groups, token }: MountSet, filter: ToolFilter): string {
  const problems = problemsFor(view, filter);
  if (problems.length) return problems.map((problem) => `- ${showProblem(problem)}`).join("\n");
  const names = [...mounts.values()].flatMap(({ entry }) =>
    filter.leavesOut(entry.group, entry.name) || !view.mayKnowOf(entry) ? [] : [entry.name],
  );
  if (names.length) return `Nothing is wrong. Mounted: ${names.join(", ")}.`;
  if (token?.limitsTools)
    return "Your token allows no tool of any mounted server. `patchbay token list` shows its limits.";
  const files = GROUPS.flatMap((group) => groups?.[group].file ?? []);
  return `No server is mounted. Add one to ${files.join(" or ")}; it appears here within a second.`;
}
