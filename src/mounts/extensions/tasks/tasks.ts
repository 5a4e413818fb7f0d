import type { Runtime } from "../../../config/runtime.js";
import { Json } from "../../../protocol/json/json.js";
import {
  hasModernTasks,
  LEGACY_TASKS,
  MODERN_TASKS,
  servesLegacyTasks,
  tasksNotDeclared,
  taskSupportOf,
} from "../../../protocol/tasks.js";
import type { Connection } from "../../../transports/rpc/connection.js";
import type { Client, SentRequest } from "../../../transports/rpc/request.js";
import { Fault } from "../../../util/fault.js";
import type { Call, CallRequest } from "../../calls/call.js";
import type { Item } from "../../catalog/catalog.js";
import type { MountSet } from "../../sessions/mount-set.js";
import type { SessionEvent } from "../../sessions/session.js";
import type { ToolEdit, View } from "../../view/view.js";
import type { Extension, MethodHandler, Subscription } from "../extension.js";
import { TaskCaller } from "./caller.js";
import { taskSupportFor } from "./definitions.js";
import { listenToTasks, taskMethods } from "./methods.js";
import type { Report } from "./report.js";
import { Run } from "./run.js";
import { TaskTable } from "./table.js";
import type { Task } from "./task.js";

const NOT_SENT: SentRequest = { isOpen: false, cancel() {} };

/** Carries tasks between clients and servers of either form, and runs them for clients that have none. */
export class Tasks implements Extension {
  readonly methods: Record<string, MethodHandler>;
  readonly #table: TaskTable;
  /** What each tool of a legacy server with tasks says of them, so that its definition is read once. */
  readonly #support = new WeakMap<Item, string>();

  constructor(
    events: { on(event: "session", listener: (event: SessionEvent) => void): unknown },
    private readonly runtime: Runtime,
  ) {
    this.#table = new TaskTable(runtime);
    this.methods = taskMethods(this.#table, runtime.clock);
    events.on("session", ({ sessionId, state }) => state === "ended" && this.#table.forgetSession(sessionId));
  }

  /** In the merged view a server with tasks may be mounted at any time, and capabilities cannot change. */
  capabilities(view: View, { modern, filter }: Pick<CallRequest, "modern" | "filter">): Json | undefined {
    const mount = view.mountFor(filter);
    const ofOne = mount && view.mayKnowOf(mount.entry) ? mount.upstream.catalog?.capabilities : undefined;
    if (ofOne && !hasModernTasks(ofOne) && !servesLegacyTasks(ofOne)) return undefined;
    return modern ? MODERN_TASKS : LEGACY_TASKS;
  }

  toolEdit(view: View, client: Pick<CallRequest, "modern" | "capabilities">): ToolEdit {
    return taskSupportFor(view, client);
  }

  wrapCall(set: MountSet, request: CallRequest): CallRequest | undefined {
    const asksForTask = !request.modern && request.params?.get("task")?.isObject;
    return asksForTask ? new TaskCaller(request, set, this.#table, this.runtime.clock) : undefined;
  }

  send(call: Call, connection: Connection): SentRequest | undefined {
    if (call.method !== "tools/call") return undefined;
    const asker = call.caller instanceof TaskCaller ? call.caller : undefined;
    const offer = this.#offersTask(call, connection, asker !== undefined);
    if (!offer && !asker) return undefined;
    const refusal = asker && !asker.task ? this.#table.refusal(call.set, call.params.size) : undefined;
    if (offer instanceof Fault) call.refuse(offer);
    else if (refusal) call.refuse(refusal);
    else return this.#start(call, connection, offer, asker);
    return NOT_SENT;
  }

  listen(set: MountSet, wanted: Json, request: CallRequest, notify: Client["notify"]): Subscription | undefined {
    const taskIds = wanted.get("taskIds");
    return taskIds?.items.length ? listenToTasks(this.#table, set, taskIds, request, notify) : undefined;
  }

  /**
   * Whether the server may make a task of this call. A modern server does not say which tools need one, and refuses only
   * after its handler has begun, so it is always offered one: a second attempt would run the handler twice.
   */
  #offersTask({ caller, target }: Call, { era, serverCapabilities }: Connection, isAsked: boolean): boolean | Fault {
    if (!(era === "modern" ? hasModernTasks : servesLegacyTasks)(serverCapabilities)) return false;
    const takesTask = isAsked || (caller.modern && hasModernTasks(caller.capabilities));
    const gatewayRuns = target.mount.entry.fields.tasks !== "client";
    if (era === "modern") return takesTask || gatewayRuns;
    const support = target.route && this.#supportOf(target.route.item);
    // To declare the extension is not to ask for a task: the same client gets a plain result from this server directly.
    if (support !== "required") return support === "optional" && isAsked;
    if (takesTask || gatewayRuns) return true;
    if (caller.modern) return tasksNotDeclared(target.exposed);
    return new Fault(
      "unknown_method",
      `${target.exposed} must be called as a task, since its entry has "tasks": "client"`,
    );
  }

  #supportOf(item: Item): string {
    if (!this.#support.has(item)) this.#support.set(item, taskSupportOf(new Json(item.text)) ?? "forbidden");
    return this.#support.get(item)!;
  }

  #start(call: Call, connection: Connection, isOffered: boolean, asker: TaskCaller | undefined): SentRequest {
    // Only a legacy server that is asked for a task answers at once. With any other, the task is the gateway's from the start.
    if (asker?.task) call[asker.task.isAwaited ? "unpark" : "park"]();
    else if (asker && (!isOffered || connection.era === "modern")) asker.handOver(call);
    if (!isOffered) return connection.start(call);
    const run: Run = new Run(call, connection, (report) => this.#handOver(call, run, report), this.runtime);
    run.send(asker?.ttl);
    return run;
  }

  /** Without room for a task, a modern client waits for the result as one without tasks does. */
  #handOver(call: Call, run: Run, report: Report): Task | undefined {
    const { caller, set, params } = call;
    const asker = caller instanceof TaskCaller ? caller : undefined;
    if (!asker && !(caller.modern && hasModernTasks(caller.capabilities))) return undefined;
    const refusal = asker?.task ? undefined : this.#table.refusal(set, params.size);
    if (refusal && asker) run.finish(refusal);
    if (refusal) return undefined;
    const taker = asker ?? new TaskCaller(caller, set, this.#table, this.runtime.clock);
    taker.refresh = (isUrgent) => run.refresh(isUrgent);
    return taker.task ?? taker.handOver(call, report);
  }
}
