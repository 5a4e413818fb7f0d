import fc from "fast-check";
import { expect, test } from "vitest";
import { MOST_TASKS } from "../../../../src/mounts/extensions/tasks/bounds.ts";
import { TaskTable } from "../../../../src/mounts/extensions/tasks/table.ts";
import { Task } from "../../../../src/mounts/extensions/tasks/task.ts";
import { detailsOf } from "../../../../src/mounts/extensions/tasks/views.ts";
import { Json } from "../../../../src/protocol/json/json.ts";
import { Fault } from "../../../../src/util/fault.ts";
import { ManualClock } from "../../../support/core/clock.js";
import { requestFor } from "../../../support/core/core.js";
import { holds } from "../../../support/seeded.js";

function newTask(clock) {
  const work = { bytes: 0, isAwaited: false, refresh() {}, mask: (text) => text };
  const task = new Task(work, 120_000, clock);
  work.setAwaited = (isAwaited) => (work.isAwaited = isAwaited);
  work.abort = (fault) => task.end(fault);
  return { task, work };
}

const ENDS = { completed: Json.of({ content: [] }), failed: new Fault("upstream_failed", "crashed") };
const STEPS = ["ask", "ask", "answer", "withdraw", "wait", "report", "cancelled", "completed", "failed"];

test("a task's status follows its inputs, its first end is final, and each waiter is answered once", () => {
  holds(fc.array(fc.tuple(fc.constantFrom(...STEPS), fc.nat(4)), { maxLength: 20 }), (steps) => {
    const { task, work } = newTask(new ManualClock());
    const [open, waiters] = [new Map(), []];
    let [end, asked] = [undefined, 0];
    for (const [step, number] of steps) {
      const key = `q${number}`;
      if (step === "ask") {
        const withdrawn = new AbortController();
        task.ask("roots/list", Json.EMPTY, withdrawn.signal).catch(() => {});
        if (!end) open.set(`q${++asked}`, withdrawn);
      } else if (step === "answer" || step === "withdraw") {
        if (step === "answer") task.answer(Json.of({ [key]: {} }));
        else open.get(key)?.abort();
        open.delete(key);
      } else if (step === "wait")
        task.await(waiters[waiters.push(requestFor({}, { ask: () => new Promise(() => {}) })) - 1]);
      else if (step === "report") task.update({ status: "working", message: key, interval: 100 });
      else {
        if (step === "cancelled") task.abort(new Fault("cancelled", "no"));
        else task.end(ENDS[step]);
        end ??= step;
        open.clear();
      }
      const { status, inputRequests = {}, result, error } = detailsOf(task).value;
      expect({
        status,
        keys: Object.keys(inputRequests),
        payload: [!!result, !!error],
        answers: waiters.map(({ outcomes }) => outcomes.length),
        isRunning: !end && work.isAwaited,
      }).toEqual({
        status: end ?? (open.size ? "input_required" : "working"),
        keys: [...open.keys()],
        payload: [end === "completed", end === "failed"],
        answers: waiters.map(() => (end ? 1 : 0)),
        isRunning: !end && waiters.length > 0,
      });
    }
  });
});

function newTable() {
  const clock = new ManualClock();
  const table = new TaskTable({ clock, settings: { maxBuffered: 4000 } });
  const [set, holder] = [{ session: {} }, requestFor({})];
  const add = () => {
    const { task } = newTask(clock);
    table.add(task, set, holder);
    return task;
  };
  return { clock, add, held: () => table.list(set, holder), refusal: () => table.refusal(set, 0)?.code };
}

test("tasks are bounded in number, and only one that has been read gives way", () => {
  const { add, held, refusal } = newTable();
  const [first] = Array.from({ length: MOST_TASKS.ofOwner }, add);
  expect(refusal()).toBe("limit_reached");
  first.end(ENDS.completed);
  expect(refusal()).toBe("limit_reached");
  first.await(requestFor({}));
  expect(refusal()).toBeUndefined();
  add();
  expect(held()).not.toContain(first);
});

test("unread results stay for their time, and leave no room beyond the bound in bytes", async () => {
  const { clock, add, held, refusal } = newTable();
  const tasks = [add(), add()];
  for (const task of tasks) task.end(Json.of({ text: "x".repeat(600) }));
  await clock.advance(119_000);
  expect({ held: held().length, refusal: refusal() }).toEqual({ held: 2, refusal: "limit_reached" });
  await clock.advance(1000);
  expect(held()).toEqual([]);
});
