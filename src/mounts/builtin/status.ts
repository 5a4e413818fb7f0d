import { GROUPS } from "../../config/entry.js";
import { Json } from "../../protocol/json/json.js";
import type { MountSet } from "../sessions/mount-set.js";
import { problemsOf, showProblem } from "../view/problems.js";
import { BUILTIN } from "../view/table.js";

export const STATUS_TOOL = Json.of({
  name: BUILTIN.status,
  description:
    "Some configured MCP servers are unavailable. Call this to learn which, why, and the command with which the user can fix it.",
  inputSchema: { type: "object", properties: {} },
  annotations: { readOnlyHint: true },
});

/** What the status tool answers. */
export function statusReport({ view, mounts, groups }: MountSet): string {
  const problems = [...problemsOf(view)];
  if (problems.length) return problems.map((problem) => `- ${showProblem(problem)}`).join("\n");
  if (mounts.size)
    return `Nothing is wrong. Mounted: ${[...mounts.values()].map(({ entry }) => entry.name).join(", ")}.`;
  const files = GROUPS.flatMap((group) => groups?.[group].file ?? []);
  return `No server is mounted. Add one to ${files.join(" or ")}; it appears here within a second.`;
}
