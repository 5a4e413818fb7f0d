import type { IncomingHttpHeaders } from "node:http";
import type { Json } from "../../../protocol/json/json.js";
import type { Outcome } from "../../../protocol/messages.js";
import { relatedTo, TASK_NOTIFICATION } from "../../../protocol/tasks.js";
import type { Clock } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import type { Call, CallRequest } from "../../calls/call.js";
import type { Item } from "../../catalog/catalog.js";
import type { ToolFilter } from "../../policy/tool-filter.js";
import type { MountSet } from "../../sessions/mount-set.js";
import { MAX_AGE_MS, within } from "./bounds.js";
import type { Report } from "./report.js";
import type { TaskTable } from "./table.js";
import { Task, type Work } from "./task.js";
import { creationOf, summaryOf } from "./views.js";

/** Of a task that is made only to hold an outcome that is known already. */
const NO_WORK: Work = { bytes: 0, setAwaited() {}, refresh: () => undefined, abort() {}, mask: (text) => text };

/**
 * The caller of a call whose client takes a task. Until `handOver` it stands for the client's request. From then on that
 * request is answered, and what the call says goes to the task.
 */
export class TaskCaller implements CallRequest {
  readonly identity: object | string;
  readonly modern: boolean;
  readonly capabilities: Json;
  readonly info: Json | undefined;
  readonly level: number | undefined;
  readonly headers: IncomingHttpHeaders;
  readonly filter: ToolFilter;
  readonly tokenName: string | undefined;
  readonly id?: Json;
  readonly isTask = true;
  /** How long a legacy client has asked the task to be kept. */
  readonly ttl: number | undefined;
  /** Set once the call is at its server. */
  refresh: Work["refresh"] | undefined;
  #task: Task | undefined;

  constructor(
    private readonly request: CallRequest,
    private readonly set: MountSet,
    private readonly table: TaskTable,
    private readonly clock: Clock,
  ) {
    ({ identity: this.identity, modern: this.modern, capabilities: this.capabilities, info: this.info } = request);
    ({ level: this.level, headers: this.headers, filter: this.filter, tokenName: this.tokenName } = request);
    if (request.id) this.id = request.id;
    const ttl = request.modern ? undefined : request.params?.get("task")?.get("ttl")?.number;
    this.ttl = ttl === undefined ? undefined : within(ttl, 1, MAX_AGE_MS);
  }

  get task(): Task | undefined {
    return this.#task;
  }

  get call(): Call | undefined {
    return this.request.call;
  }

  set call(call: Call | undefined) {
    this.request.call = call;
  }

  get abandoned(): boolean {
    return !this.#task && this.request.abandoned;
  }

  get isUnheard(): boolean {
    return this.#task ? !this.#task.isAwaited : (this.request.isUnheard ?? false);
  }

  get isReachable(): boolean {
    return this.request.isReachable ?? true;
  }

  /** Answers the client with a task for this call. From now on only the task can cancel the call. */
  handOver(call: Call, report?: Report): Task {
    const work: Work = {
      bytes: call.params.size,
      setAwaited: (isAwaited) => (isAwaited ? call.unpark() : call.park()),
      refresh: (isUrgent) => this.refresh?.(isUrgent),
      abort: (fault) => call.settle(fault),
      mask: (text) => call.target.mount.entry.mask.text(text),
    };
    call.caller = this;
    this.call = undefined;
    const task = this.#create(work, report);
    if (!this.modern) task.watchers.add(() => this.request.notify(TASK_NOTIFICATION.legacy, summaryOf(task, false)));
    call.park();
    return task;
  }

  /** The extension has no notifications for a task but its status, so a progress message becomes that. */
  notify(method: string, params: Json): void {
    const task = this.#task;
    if (!task || !this.modern) return this.request.notify(method, task ? relatedTo(params, task.id) : params);
    const message = method === "notifications/progress" ? params.get("message")?.string : undefined;
    if (message) task.say(message);
  }

  ask(method: string, params: Json, signal: AbortSignal): Promise<Json> {
    const task = this.#task;
    if (!task) return this.request.ask(method, params, signal);
    return task.ask(method, params, signal, !this.modern && this.isReachable ? this.request : undefined);
  }

  /** A legacy client that has asked for a task takes no other result, so even a refusal that is one comes as a task, if there is room. */
  settle(outcome: Outcome, item?: Item): void {
    if (!this.#task && (outcome instanceof Fault || this.table.refusal(this.set, 0)))
      return this.request.settle(outcome, item);
    const task = this.#task ?? this.#create(NO_WORK);
    task.end(this.table.admit(task, this.set, outcome), item);
  }

  #create(work: Work, report?: Report): Task {
    const task = (this.#task = new Task(work, this.ttl, this.clock));
    if (report) task.update(report);
    this.table.add(task, this.set, this);
    this.request.settle(creationOf(task, this.modern));
    return task;
  }
}
