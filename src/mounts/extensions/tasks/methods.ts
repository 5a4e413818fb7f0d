import { Json } from "../../../protocol/json/json.js";
import { required } from "../../../protocol/messages.js";
import { hasModernTasks, TASK_NOTIFICATION, tasksNotDeclared } from "../../../protocol/tasks.js";
import type { Client } from "../../../transports/rpc/request.js";
import { withTimeout } from "../../../util/async.js";
import type { Clock } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import type { CallRequest } from "../../calls/call.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { MethodHandler, Subscription } from "../extension.js";
import { REFRESH_MS } from "./bounds.js";
import type { TaskTable } from "./table.js";
import type { Task } from "./task.js";
import { detailsOf, statusOf, summaryOf } from "./views.js";

const UNKNOWN =
  "this session has no such task; it may have expired, given way to newer tasks after it was read, or been lost in a restart of the gateway";

type Serve = (task: Task, request: CallRequest, params: Json) => void;

/** The requests by which clients of both eras reach their tasks. */
export function taskMethods(table: TaskTable, clock: Clock): Record<string, MethodHandler> {
  const ofTask =
    (serve: Serve): MethodHandler =>
    (set, params, request) => {
      const task = table.find(required(params, "taskId"), set, request);
      if (!task) throw new Fault("invalid_params", UNKNOWN);
      serve(task, request, params);
    };

  /** Serves a request once the task has its server's state. */
  const ofCurrentTask = (isUrgent: boolean, serve: (task: Task, request: CallRequest) => void): MethodHandler =>
    ofTask((task, request) => {
      const refreshed = task.refresh(isUrgent);
      if (!refreshed) return serve(task, request);
      withTimeout(refreshed, REFRESH_MS, clock)
        .then(() => serve(task, request))
        .catch((error: unknown) => request.settle(Fault.from(error)));
    });

  const get = ofCurrentTask(false, (task, request) => {
    // A legacy client goes on to fetch only the result of a completed task.
    if (request.modern || statusOf(task, false) !== "completed") task.markRead();
    request.settle(request.modern ? detailsOf(task) : summaryOf(task, false));
  });

  const cancel = ofCurrentTask(true, (task, request) => {
    if (!(task.outcome ?? task.ending)) {
      task.abort(new Fault("cancelled", "the client cancelled the task"));
      task.markRead();
    } else if (!request.modern) throw new Fault("invalid_params", "the task has already ended");
    request.settle(request.modern ? Json.EMPTY : summaryOf(task, false));
  });

  const update = ofTask((task, request, params) => {
    const responses = params.get("inputResponses");
    if (!responses?.isObject) throw new Fault("invalid_params", '"inputResponses" must be an object');
    task.answer(responses);
    request.settle(Json.EMPTY);
  });

  const list: MethodHandler = (set, params, request) => {
    if (params.get("cursor")?.string) throw new Fault("invalid_params", "invalid cursor: this list has one page");
    request.settle(Json.object({ tasks: Json.array(table.list(set, request).map((task) => summaryOf(task, false))) }));
  };

  const byEra: Record<string, { legacy?: MethodHandler; modern?: MethodHandler }> = {
    "tasks/get": { legacy: get, modern: get },
    "tasks/cancel": { legacy: cancel, modern: cancel },
    "tasks/update": { modern: update },
    "tasks/result": { legacy: ofTask((task, request) => task.await(request)) },
    "tasks/list": { legacy: list },
  };
  const handlerOf =
    (method: string): MethodHandler =>
    (set, params, request) => {
      try {
        const serve = byEra[method]?.[request.modern ? "modern" : "legacy"];
        if (!serve) throw new Fault("unknown_method", `this protocol version has no method ${method}`);
        if (request.modern && !hasModernTasks(request.capabilities)) throw tasksNotDeclared(method);
        serve(set, params, request);
      } catch (error) {
        request.settle(Fault.from(error));
      }
    };
  return Object.fromEntries(Object.keys(byEra).map((method) => [method, handlerOf(method)]));
}

/** Serves the `taskIds` of a listen stream. A task that has ended, or waits for input, says so at once. */
export function listenToTasks(
  table: TaskTable,
  set: MountSet,
  taskIds: Json,
  request: CallRequest,
  notify: Client["notify"],
): Subscription {
  if (!hasModernTasks(request.capabilities)) throw tasksNotDeclared("listening to tasks");
  const tasks = new Set(taskIds.items.flatMap(({ string = "" }) => table.find(string, set, request) ?? []));
  const watched = [...tasks].map((task) => ({ task, tell: () => notify(TASK_NOTIFICATION.modern, detailsOf(task)) }));
  for (const { task, tell } of watched) {
    if (task.outcome ?? task.inputs.size) tell();
    if (!task.outcome) task.watchers.add(tell);
  }
  return {
    acknowledged: { taskIds: Json.of([...tasks].map(({ id }) => id)) },
    end: () => watched.forEach(({ task, tell }) => task.watchers.delete(tell)),
  };
}
