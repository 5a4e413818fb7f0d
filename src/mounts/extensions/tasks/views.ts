// A task as clients of each era see it.
import { errorOf, modernFault } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import { inputRequest } from "../../../protocol/translation.js";
import { Fault } from "../../../util/fault.js";
import type { Task } from "./task.js";

const COMPLETE = Json.of("complete");

/** A tool's own error fails a legacy task, and completes a modern one. */
function statusOf({ outcome, inputs }: Task, modern: boolean): string {
  if (!outcome) return inputs.size ? "input_required" : "working";
  if (outcome instanceof Fault) return outcome.code === "cancelled" ? "cancelled" : "failed";
  return !modern && outcome.get("isError")?.text === "true" ? "failed" : "completed";
}

export const summaryOf = (task: Task, modern: boolean): Json =>
  Json.of({
    taskId: task.id,
    status: statusOf(task, modern),
    statusMessage: task.message,
    createdAt: new Date(task.createdAt),
    lastUpdatedAt: new Date(task.updatedAt),
    [modern ? "ttlMs" : "ttl"]: task.ttl,
    [modern ? "pollIntervalMs" : "pollInterval"]: task.interval,
  });

/** The answer to the `tools/call` that made the task. */
export const creationOf = (task: Task, modern: boolean): Json =>
  modern ? summaryOf(task, true).with({ resultType: Json.of("task") }) : Json.object({ task: summaryOf(task, false) });

/** The task with its input requests, its result or its error, as a modern client gets it. */
export function detailsOf(task: Task): Json {
  const { outcome, inputs } = task;
  const summary = summaryOf(task, true);
  if (outcome instanceof Fault)
    return outcome.code === "cancelled" ? summary : summary.with({ error: errorOf(modernFault(outcome)) });
  if (outcome) return summary.with({ result: outcome.with({ resultType: COMPLETE }) });
  const requests = [...inputs].map(([key, { method, params }]) => [key, inputRequest(method, params)] as const);
  return inputs.size ? summary.with({ inputRequests: Json.object(Object.fromEntries(requests)) }) : summary;
}
