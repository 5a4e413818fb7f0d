// Servers that send `list_changed` far more often than their lists change.
import { expect, test } from "vitest";
import { ToolFilter } from "../../../src/mounts/policy/tool-filter.ts";
import { every } from "../../../src/util/clock.ts";
import { methodsOf } from "../../support/client.js";
import { core, entry, START_MS } from "../../support/core/core.js";
import { clientOf, ERAS, fixture, tool } from "../../support/world.js";

const CHANGED = "notifications/tools/list_changed";
const HABITS = {
  "after every list": ({ server }) => (server.afterList = () => server.notify(CHANGED)),
  "half a second after every list": ({ server, clock }) =>
    (server.afterList = () => clock.after(500, () => server.notify(CHANGED))),
  "every 20 ms": ({ server, clock }) => every(clock, 20, () => server.notify(CHANGED)),
};

/** A used server with this habit, and a session that notes what it is told. */
async function announcing(habit) {
  const bay = await core({ s: entry({ scope: "shared" }) });
  const session = bay.session("a");
  bay.call("s", "first", session.mountSet);
  await bay.clock.advance(START_MS);
  const server = bay.servers.at(-1);
  server.answer("first");
  await bay.clock.advance();
  const told = [];
  session.clients.listen({ filter: ToolFilter.NONE, notify: (method) => told.push(method), close() {} });
  HABITS[habit]?.({ ...bay, server });
  server.notify(CHANGED);
  const fetches = () => server.methods.filter((method) => method === "tools/list").length - 1;
  return { ...bay, server, set: session.mountSet, told, fetches };
}

test.for(Object.keys(HABITS))("notifications %s cause few fetches, and reach no client", async (habit) => {
  const { clock, fetches, told } = await announcing(habit);
  await clock.advance(10_000);
  expect(fetches()).toBeLessThan(12);
  expect(told).toEqual([]);
});

test.for(Object.keys(HABITS))("amid notifications %s, each real change arrives within 2 s", async (habit) => {
  const { clock, server, tools, told } = await announcing(habit);
  for (const pause of [6200, 300, 2700, 9100]) {
    await clock.advance(pause);
    tools.push(`new${pause}`);
    server.notify(CHANGED);
    await clock.advance(2100);
    expect(told.splice(0)).toEqual([CHANGED]);
  }
});

test("an echo that goes on is fetched twice a minute", async () => {
  const { clock, fetches } = await announcing("after every list");
  await clock.advance(120_000);
  const before = fetches();
  await clock.advance(600_000);
  expect(fetches() - before).toBe(20);
});

test("a list that differs every time backs off too, although clients list again", async () => {
  const { clock, server, tools, set, fetches } = await announcing();
  server.afterList = () => tools.push(`new${tools.length}`) && server.notify(CHANGED);
  every(clock, 50, () => set.view.whenLoaded({ kind: "tools", filter: ToolFilter.NONE }));
  await clock.advance(10_000);
  expect(fetches()).toBeLessThan(12);
});

test("a list shows at once what a call has changed, during the backoff", async () => {
  const { clock, server, tools, set, call } = await announcing("every 20 ms");
  await clock.advance(6000);
  call("s", "grow", set);
  tools.push("new");
  server.answer("grow");
  await Promise.all([set.view.whenLoaded({ kind: "tools", filter: ToolFilter.NONE }), clock.advance(1)]);
  expect([...set.view.table("tools").routes.keys()]).toEqual(["s__work", "s__new"]);
});

test("changes that calls make one after another are each told at once", async () => {
  const { clock, server, tools, set, call, told } = await announcing();
  for (let change = 0; change < 10; change++) {
    await clock.advance(50);
    call("s", change, set);
    tools.push(`new${change}`);
    server.notify(CHANGED);
    server.answer(change);
  }
  await clock.advance(50);
  expect(told).toHaveLength(10);
});

test.for(ERAS)("of a %s server that announces every list, a client hears only the list that changed", async (era) => {
  const client = await clientOf({ s: fixture({ era, quirk: "announces" }) }, "legacy");
  await client.ask("s__whoami");
  await client.request("resources/list");
  await client.listen();
  for (const name of ["first", "second"]) {
    await client.tools();
    client.heard.length = 0;
    const notification = client.next(CHANGED);
    await client.ask("s__grow", { item: tool(name) });
    await notification;
  }
  expect(methodsOf(client.heard)).toEqual([CHANGED]);
});
