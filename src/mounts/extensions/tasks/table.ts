import type { Runtime } from "../../../config/runtime.js";
import type { Outcome } from "../../../protocol/messages.js";
import type { CancelTimer } from "../../../util/clock.js";
import { Fault } from "../../../util/fault.js";
import { SMALL_MESSAGE } from "../../../util/memory-budget.js";
import type { CallRequest } from "../../calls/call.js";
import type { MountSet } from "../../sessions/mount-set.js";
import { MOST_TASKS } from "./bounds.js";
import { sizeOf, type Task } from "./task.js";

type Holder = Pick<CallRequest, "tokenName" | "filter">;

interface Row {
  readonly task: Task;
  readonly set: MountSet;
  readonly key: string;
  cancelTimer?: CancelTimer;
}

/** A client that is narrowed to other tools must not get the results of these. */
const keyOf = ({ tokenName, filter }: Holder) => JSON.stringify([tokenName, filter.query]);

/** A restricted token can open many sessions, so they count as one. */
const ownerOf = (set: MountSet) => set.token ?? set.session;

const bytesOf = (rows: Row[]) => rows.reduce((sum, { task }) => sum + task.bytes, 0);
const isNeeded = ({ task }: Row) => !task.isRead;

/** The tasks that clients hold. Each is found only from the session, the token and the narrowing that made it. */
export class TaskTable {
  /** Oldest first. */
  readonly #rows = new Map<string, Row>();

  constructor(private readonly runtime: Runtime) {}

  /** Why a set cannot have one more task, whose request is of this size. Only tasks that have been read give way. */
  refusal(set: MountSet, bytes: number): Fault | undefined {
    const { needed, own } = this.#needed(set);
    const isFull =
      own.length >= MOST_TASKS.ofOwner ||
      needed.length >= MOST_TASKS.inAll ||
      (needed.length > 0 && bytesOf(needed) + bytes > this.#mostBytes) ||
      (own.length > 0 && bytesOf(own) + bytes > this.#mostBytes / 2);
    const reason = `no room for another task beside the ${own.length} of this session that are running or unread; fetch a result, or cancel a task`;
    return isFull ? new Fault("limit_reached", reason) : undefined;
  }

  /**
   * What a running task ends with. The size of its outcome was not known when it was made, so the bounds in bytes are doubled
   * for it. Beyond those, a large outcome is dropped, unless a client waits for it.
   */
  admit(task: Task, set: MountSet, outcome: Outcome): Outcome {
    if (task.isHeard || sizeOf(outcome) <= SMALL_MESSAGE) return outcome;
    const { needed, own } = this.#needed(set);
    const hasRoom = bytesOf(own) - task.bytes < this.#mostBytes && bytesOf(needed) - task.bytes < this.#mostBytes * 2;
    const reason =
      "the task has run, but its result was dropped, since unread results fill their share of --max-buffered; fetch results sooner";
    return hasRoom ? outcome : new Fault("limit_reached", reason);
  }

  add(task: Task, set: MountSet, holder: Holder): void {
    const row: Row = { task, set, key: keyOf(holder) };
    this.#rows.set(task.id, row);
    task.watchers.add(() => {
      if (!task.outcome || !this.#rows.has(task.id)) return;
      row.cancelTimer = this.runtime.clock.after(task.keptFor, () => this.#forget(row));
      this.#makeRoom(row);
    });
    this.#makeRoom(row);
  }

  find(id: string, set: MountSet, holder: Holder): Task | undefined {
    const row = this.#rows.get(id);
    return row && row.set.session === set.session && row.key === keyOf(holder) ? row.task : undefined;
  }

  list(set: MountSet, holder: Holder): Task[] {
    const key = keyOf(holder);
    return [...this.#rows.values()].flatMap((row) =>
      row.set.session === set.session && row.key === key ? [row.task] : [],
    );
  }

  /** The session has ended, and has cancelled its calls. */
  forgetSession(sessionId: string): void {
    for (const row of this.#rows.values())
      if (row.set.sessionId === sessionId && row.set.session?.state === "ended") this.#forget(row);
  }

  get #mostBytes(): number {
    return this.runtime.settings.maxBuffered / 2;
  }

  /** The tasks that are running or unread: all of them, and those of a set's owner. */
  #needed(set: MountSet): { needed: Row[]; own: Row[] } {
    const needed = [...this.#rows.values()].filter(isNeeded);
    return { needed, own: needed.filter((row) => ownerOf(row.set) === ownerOf(set)) };
  }

  #forget(row: Row): void {
    row.cancelTimer?.();
    this.#rows.delete(row.task.id);
  }

  /** Forgets the oldest tasks that have been read until the bounds hold: first those of `newest`'s owner, and then anyone's. */
  #makeRoom(newest: Row): void {
    const own = [...this.#rows.values()].filter(({ set }) => ownerOf(set) === ownerOf(newest.set));
    this.#trim(own, MOST_TASKS.ofOwner, this.#mostBytes / 2);
    this.#trim([...this.#rows.values()], MOST_TASKS.inAll, this.#mostBytes);
  }

  #trim(rows: Row[], mostRows: number, mostBytes: number): void {
    let [count, bytes] = [rows.length, bytesOf(rows)];
    for (const row of rows) {
      if (count <= mostRows && bytes <= mostBytes) return;
      if (isNeeded(row)) continue;
      count--;
      bytes -= row.task.bytes;
      this.#forget(row);
    }
  }
}
