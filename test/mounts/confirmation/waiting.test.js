// How a call's wait for its confirmation ends, on the manual clock.
import { describe, expect, test } from "vitest";
import { Json } from "../../../src/protocol/json/json.ts";
import { Fault } from "../../../src/util/fault.ts";
import { notRun } from "../../support/confirmations.js";
import { core, entry, START_MS } from "../../support/core/core.js";

const CONFIRMED = entry({ confirm: "destructive", timeout: "1s" });
const ALLOW = { is: "allowed" };

async function waiting(more) {
  const bay = await core({ s: CONFIRMED, free: entry() });
  const session = bay.session("a");
  await bay.clock.advance(3000);
  const progress = [];
  const notify = (_, params) => progress.push(params.value.progress);
  const call = (tag, set = session.mountSet) => bay.call("s", tag, set, { notify, ...more });
  const started = bay.servers.length;
  const request = call("first");
  await bay.clock.advance();
  const { confirmations } = bay.mounts;
  const received = () => bay.servers.flatMap((server) => server.received);
  return { bay, session, call, request, progress, confirmations, received, starts: () => bay.servers.length - started };
}

test("a call is refused after two minutes, with progress until then and no server started", async () => {
  const { bay, request, progress, confirmations, starts } = await waiting();
  await bay.clock.advance(119_999);
  expect(request.outcomes).toEqual([]);
  await bay.clock.advance(60_000);
  expect(request.outcomes).toMatchObject([notRun("nobody answered within 2")]);
  expect(progress).toHaveLength(24);
  expect(progress).toEqual([...new Set(progress)].toSorted((a, b) => a - b));
  expect({ queue: confirmations.queue, starts: starts() }).toEqual({ queue: [], starts: 0 });
});

test("a queued call is logged without its arguments", async () => {
  const { bay, confirmations } = await waiting();
  const line = bay.logged.find(({ id }) => id === confirmations.queue[0].id);
  expect(line).toMatchObject({ server: "s", tool: "work", msg: expect.stringContaining("patchbay pending") });
  expect(JSON.stringify(line)).not.toContain("first");
});

test("the wait does not use up the call's own time-out", async () => {
  const { bay, request, confirmations } = await waiting();
  await bay.clock.advance(100_000);
  confirmations.queue[0].answer(ALLOW);
  await bay.clock.advance(START_MS + 900);
  bay.servers.at(-1).answer("first");
  expect(request.outcomes).toEqual([{ content: [] }]);
});

test("a call counts as running only once it is allowed", async () => {
  const { bay, session, confirmations } = await waiting();
  expect(session.mountSet.blockers()).toEqual([]);
  confirmations.queue[0].answer(ALLOW);
  await bay.clock.advance();
  expect(session.mountSet.blockers()).toMatchObject([{ tool: "s__work" }]);
});

describe.for([
  ["an edit of its entry", ({ bay }) => bay.edit({ s: { ...CONFIRMED, confirm: [] } }), "entry was edited"],
  ["the removal of its entry", ({ bay }) => bay.edit({}), "unmounted"],
  ["a running mark without its tool", ({ session }) => session.setMark(1000, { globs: [], matches: () => false }), ""],
  ["the end of its session", ({ bay, session }) => bay.mounts.sessions.end(session), "wait was ended"],
])("%s", ([, change, why]) => {
  test("refuses a waiting call", async () => {
    const world = await waiting();
    change(world);
    await world.bay.clock.advance();
    expect(world.request.outcomes).toMatchObject([notRun(why)]);
    expect(world.confirmations.queue).toEqual([]);
  });

  test("wins over an answer in the same instant", async () => {
    const world = await waiting();
    const [confirmation] = world.confirmations.queue;
    change(world);
    confirmation.answer(ALLOW);
    await world.bay.clock.advance(1000);
    expect(world.received()).toEqual([]);
  });
});

test("an edit of another entry leaves a call waiting", async () => {
  const { bay, confirmations } = await waiting();
  bay.edit({ s: CONFIRMED });
  await bay.clock.advance();
  expect(confirmations.queue).toHaveLength(1);
});

test("a cancelled call leaves the queue", async () => {
  const { request, confirmations } = await waiting();
  request.call.cancel("no longer needed");
  expect(confirmations.queue).toEqual([]);
});

test("a shutdown refuses a waiting call before it drains the others", async () => {
  const { bay, session, request } = await waiting();
  const running = bay.call("free", "slow", session.mountSet);
  await bay.clock.advance(START_MS);
  void bay.mounts.close();
  expect({ waiting: request.outcomes, running: running.outcomes }).toMatchObject({
    waiting: [notRun("shutting down")],
    running: [],
  });
});

test("a call whose client has gone since the question joins the queue", async () => {
  const ask = () => Promise.reject(new Fault("cancelled", "the client has gone"));
  const { confirmations } = await waiting({ capabilities: Json.of({ elicitation: {} }), ask });
  expect(confirmations.queue).toHaveLength(1);
});

test("one session cannot fill the queue", async () => {
  const { bay, call, confirmations } = await waiting();
  const last = Array.from({ length: 64 }, (_, index) => call(index)).at(-1);
  expect(last.outcomes).toMatchObject([notRun("too many")]);
  call("other", bay.session("b").mountSet);
  await bay.clock.advance(3000);
  expect(confirmations.queue).toHaveLength(65);
});

test.for([
  ["is kept while nothing changes", () => {}, 0],
  ["ends with an edit of its entry", ({ bay }) => bay.edit({ s: { ...CONFIRMED, description: "new" } }), 1],
  ["ends when the session goes idle", ({ session }) => (session.deactivate(), session.activate()), 1],
])("the choice for a session %s", async ([, change, times]) => {
  const world = await waiting();
  const { bay, confirmations, call } = world;
  confirmations.queue[0].answer({ ...ALLOW, forSession: true });
  await bay.clock.advance(START_MS);
  bay.servers.at(-1).answer("first");
  change(world);
  for (const tag of ["may get the notice of lost state", "second"]) {
    for (const each of confirmations.queue) each.answer({ is: "denied", why: "no" });
    call(tag);
    await bay.clock.advance(500);
  }
  expect(confirmations.queue).toHaveLength(times);
});
