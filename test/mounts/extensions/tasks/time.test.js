// What time and limits do to a task, on a manual clock.
import { expect, test } from "vitest";
import { Json } from "../../../../src/protocol/json/json.ts";
import { core, entry, requestFor } from "../../../support/core/core.js";

const HOUR = 3_600_000;
const RESULT = { content: [] };
const BUSY = { error: { code: -32603, message: "busy" } };
const working = (pollInterval) => ({ result: { taskId: "own", status: "working", pollInterval } });
const count = ({ methods }, method) => methods.filter((each) => each === method).length;

/** A session whose client has made a call that the server runs as a task. With `holds`, the client has the task. */
async function running({ holds, fields, options } = {}) {
  const world = await core({ s: entry({ scope: "session", ...fields }, { TASKS: "1" }), other: entry() }, options);
  const session = world.session("own");
  const heard = [];
  const params = Json.of({ name: "s__work", arguments: {}, task: holds && {}, _meta: { progressToken: "p" } });
  const request = requestFor(session.mountSet, { params, notify: (_method, given) => heard.push(given.value) });
  world.mounts.call(session.mountSet, "tools/call", params, request);
  await world.clock.advance(1000);
  const state = () => {
    const asking = requestFor(session.mountSet);
    const named = Json.of({ taskId: request.outcomes[0].task.taskId });
    world.mounts.extensions.handlerOf("tasks/get")(session.mountSet, named, asking);
    return world.clock.advance().then(() => asking.outcomes[0]);
  };
  return { ...world, own: session, request, heard, state, server: world.servers.findLast(({ name }) => name === "s") };
}

test("a task outlasts polls that fail for a while, but not for a minute", async () => {
  const { clock, server, request } = await running({ fields: { timeout: "1h" } });
  for (const [polled, ms] of [
    [BUSY, 50_000],
    [working(), 2000],
    [BUSY, 50_000],
  ]) {
    server.polled = polled;
    await clock.advance(ms);
  }
  expect(request.outcomes).toEqual([]);
  await clock.advance(15_000);
  expect({ outcomes: request.outcomes, cancels: count(server, "tasks/cancel") }).toEqual({
    outcomes: ["upstream_error"],
    cancels: 1,
  });
});

test.for([
  [0, 3000, 30],
  [-5, 3000, 30],
  ["soon", 3000, 3],
  [1e300, 90_000, 3],
])("an interval of %s gives, in %i ms, %i polls", async ([interval, ms, polls]) => {
  const { clock, server } = await running({ holds: true });
  server.polled = working(interval);
  await clock.advance(1000);
  const before = count(server, "tasks/get");
  await clock.advance(ms);
  expect(count(server, "tasks/get") - before).toBe(polls);
});

test("a status notification fetches the result, although the open request has no answer", async () => {
  const { clock, server, state } = await running({ holds: true });
  server.polled = working(30_000);
  await clock.advance(1000);
  server.notify("notifications/tasks/status", { taskId: "own", status: "completed", statusMessage: "done" });
  expect(count(server, "tasks/result")).toBe(2);
  server.answer("task");
  expect(await state()).toMatchObject({ status: "completed", statusMessage: "done" });
});

test("a waiting call's polls double up to the server's interval", async () => {
  const { clock, server } = await running();
  server.polled = working(30_000);
  await clock.advance(30_000);
  expect(count(server, "tasks/get")).toBe(11);
});

test("the listing counts a task that runs in a process from before an edit", async () => {
  const { clock, mounts, edit } = await running({ holds: true });
  edit({ s: entry({ scope: "session" }, { VERSION: "2" }) });
  await clock.advance(3000);
  expect(mounts.listing(mounts.global).global.servers).toMatchObject([{ name: "s", tasks: 1 }]);
});

test("a task keeps its idle server and session, and fails at the age limit", async () => {
  const { clock, server, state } = await running({ holds: true, fields: { idleTimeout: "1s" } });
  server.polled = working(30_000);
  await clock.advance(24 * HOUR - 1000);
  expect({ alive: server.alive, ...(await state()) }).toMatchObject({ alive: true, status: "working" });
  await clock.advance(5000);
  expect(await state()).toMatchObject({
    status: "failed",
    statusMessage: expect.stringContaining("did not end within"),
  });
  expect({ alive: server.alive, cancels: count(server, "tasks/cancel") }).toEqual({ alive: false, cancels: 1 });
});

test("a task's server is not evicted at --max-processes", async () => {
  const { clock, server, state, call, session } = await running({ holds: true, options: { maxProcesses: 1 } });
  await clock.advance(600_000);
  call("other", "a", session("next").mountSet);
  await clock.advance(60_000);
  server.answer("task");
  expect(await state()).toMatchObject({ status: "completed" });
});

test("a legacy server's own progress reaches a waiting client, and holds off the time-out", async () => {
  const { clock, server, request, heard } = await running({ fields: { timeout: "10s" } });
  for (const progress of [1, 2, 3]) {
    await clock.advance(8000);
    server.notify("notifications/progress", { progressToken: server.progressToken, progress });
  }
  server.answer("task");
  expect(heard).toMatchObject([{ progress: 1 }, { progress: 2 }, { progress: 3 }]);
  expect(request.outcomes).toEqual([RESULT]);
});
