import { GROUPS } from "../config/entry.js";
import { Json } from "../protocol/json/json.js";
import { shellWord } from "../util/fix.js";
import { sessionFlag } from "./policy/visibility.js";
import type { Session } from "./session.js";

export const STATUS_NAME = "patchbay__status";

export const STATUS_TOOL = Json.of({
  name: STATUS_NAME,
  description:
    "Some configured MCP servers are unavailable. Call this to learn which, why, and the command with which the user can mend it.",
  inputSchema: { type: "object", properties: {} },
  annotations: { readOnlyHint: true },
});

function* problems(session: Session): Generator<string> {
  for (const group of GROUPS) {
    const { error, entries = [] } = session.groups?.[group] ?? {};
    if (error) yield `${error}. The last good entries stay until the file is mended.`;
    for (const entry of entries) {
      if ("skip" in entry && entry.skip.code !== "self")
        yield `${entry.name} (${group}) is skipped: ${entry.skip.message}`;
    }
  }
  for (const mount of session.mounts.values()) {
    const { entry, upstream } = mount;
    const { fault } = upstream;
    const waiting = entry.fields.pin ? session.hub.pins.changes(session, mount).length : 0;
    if (!fault && !upstream.overdue && !waiting) continue;
    const where = sessionFlag(session, entry.group);
    if (waiting)
      yield `${entry.name} has ${waiting} new or changed definitions, which are withheld; to see and accept them, run: patchbay approve ${shellWord(entry.name)}${where}`;
    if (fault?.code === "needs_login") yield upstream.explain(fault, where).message;
    else if (fault)
      yield `${upstream.explain(fault).message}\nOnce that is mended, run: patchbay restart ${shellWord(entry.name)}${where}`;
    else if (upstream.overdue) yield `${entry.name} is still starting; its tools appear when it is ready.`;
  }
}

export const needsStatus = (session: Session): boolean => !problems(session).next().done;

/** What the status tool answers. */
export function statusReport(session: Session): string {
  const found = [...problems(session)];
  if (found.length) return found.map((problem) => `- ${problem}`).join("\n");
  if (session.mounts.size)
    return `Nothing is wrong. Mounted: ${[...session.mounts.values()].map(({ entry }) => entry.name).join(", ")}.`;
  const files = GROUPS.flatMap((group) => session.groups?.[group].file ?? []);
  return `No server is mounted. Add one to ${files.join(" or ")}; it appears here within a second.`;
}
