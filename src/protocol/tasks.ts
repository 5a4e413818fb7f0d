// What tasks look like on the wire, in the form of 2025-11-25 and in the extension of the modern era.
import { Fault } from "../util/fault.js";
import { Json } from "./json/json.js";
import { withMeta } from "./translation.js";

const EXTENSION = "io.modelcontextprotocol/tasks";
const RELATED_TASK = "io.modelcontextprotocol/related-task";

/** The capability of a modern client or server. */
export const MODERN_TASKS = Json.of({ extensions: { [EXTENSION]: {} } });

/** The capability of a legacy server. */
export const LEGACY_TASKS = Json.of({ tasks: { list: {}, cancel: {}, requests: { tools: { call: {} } } } });

export const TASK_NOTIFICATION = { legacy: "notifications/tasks/status", modern: "notifications/tasks" };

export const isTaskNotification = (method: string): boolean =>
  method === TASK_NOTIFICATION.legacy || method === TASK_NOTIFICATION.modern;

/** The modern requests whose `Mcp-Name` is their task's id. */
export const TASK_METHODS = new Set(["tasks/get", "tasks/update", "tasks/cancel"]);

export const hasModernTasks = (capabilities: Json | undefined): boolean =>
  capabilities?.get("extensions")?.get(EXTENSION)?.isObject === true;

export const servesLegacyTasks = (capabilities: Json): boolean =>
  capabilities.get("tasks")?.get("requests")?.get("tools")?.get("call")?.isObject === true;

export const taskSupportOf = (tool: Json): string | undefined => tool.get("execution")?.get("taskSupport")?.string;

/** The refusal for a modern request that needs the extension, and does not declare it. */
export const tasksNotDeclared = (what: string): Fault =>
  new Fault("missing_capability", `${what} needs the extension ${EXTENSION}, which the client did not declare`, {
    data: { requiredCapabilities: MODERN_TASKS.value },
  });

/** The task that a legacy message belongs to. */
export const relatedTaskOf = (message: Json): string | undefined =>
  message.get("_meta")?.get(RELATED_TASK)?.get("taskId")?.string;

/** A legacy message as one of this task, or of none. */
export const relatedTo = (message: Json, taskId: string | undefined): Json =>
  withMeta(message, { [RELATED_TASK]: taskId === undefined ? undefined : Json.of({ taskId }) });
