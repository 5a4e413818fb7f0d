import { Json } from "../../../protocol/json/json.js";
import { hasModernTasks, taskSupportOf } from "../../../protocol/tasks.js";
import type { CallRequest } from "../../calls/call.js";
import type { ToolEdit, View } from "../../view/view.js";

const OPTIONAL = Json.of("optional");

/**
 * What tools say of task support to a client. A tool that requires a task is listed as optional, since the gateway runs the
 * task. The extension has no word for it, so a legacy client that declares tasks may use one for each tool of such a server.
 */
export function taskSupportFor(view: View, client: Pick<CallRequest, "modern" | "capabilities">): ToolEdit {
  const knowsTasks = !client.modern && client.capabilities.get("tasks") !== undefined;
  const leftToClient: string[] = [];
  const offered: string[] = [];
  for (const { id, entry, upstream } of view.source.mounts.values()) {
    const isClients = entry.fields.tasks === "client";
    if (isClients) leftToClient.push(id);
    if ((knowsTasks || (isClients && !client.modern)) && hasModernTasks(upstream.catalog?.capabilities))
      offered.push(id);
  }
  return {
    key: JSON.stringify([leftToClient, offered]),
    apply(tool, mountId) {
      const own = taskSupportOf(tool);
      const isOptional = own ? own === "required" && !leftToClient.includes(mountId) : offered.includes(mountId);
      if (!isOptional) return tool;
      return tool.with({ execution: (tool.get("execution") ?? Json.EMPTY).with({ taskSupport: OPTIONAL }) });
    },
  };
}
