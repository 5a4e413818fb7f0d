// A task as clients of each era see it.
import { errorOf, modernFault } from "../../../protocol/errors.js";
import { Json } from "../../../protocol/json/json.js";
import { inputRequest } from "../../../protocol/translation.js";
import { Fault } from "../../../util/fault.js";
import { LONGEST_MESSAGE } from "./bounds.js";
import type { Task } from "./task.js";

const COMPLETE = Json.of("complete");

/** A tool's own error completes a modern task. It fails a legacy one, unless a legacy server has said otherwise. */
export function statusOf({ outcome, inputs, ending }: Task, modern: boolean): string {
  if (!outcome) return inputs.size ? "input_required" : "working";
  if (outcome instanceof Fault) return outcome.code === "cancelled" ? "cancelled" : "failed";
  if (modern) return "completed";
  const hasFailed = ending && !ending.modern ? ending.status === "failed" : outcome.get("isError")?.text === "true";
  return hasFailed ? "failed" : "completed";
}

/** Clients do not fetch the result of a failed task, so the message has the tool's error, unless the server gave a reason. */
function messageOf(task: Task, modern: boolean): string | undefined {
  const { outcome, ending, message } = task;
  if (!outcome || outcome instanceof Fault || statusOf(task, modern) !== "failed") return message;
  if (message && ending?.status === "failed") return message;
  const texts = outcome.get("content")?.items.flatMap((block) => block.get("text")?.string ?? []);
  return texts?.join("\n").slice(0, LONGEST_MESSAGE) || message;
}

export const summaryOf = (task: Task, modern: boolean): Json =>
  Json.of({
    taskId: task.id,
    status: statusOf(task, modern),
    statusMessage: messageOf(task, modern),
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
