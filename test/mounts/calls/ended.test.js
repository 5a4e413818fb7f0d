// Requests that end before they have become a call, or passed its checks.
import { expect, test } from "vitest";
import { core, entry, START_MS } from "../../support/core/core.js";

function outcomesIn({ mounts }) {
  const outcomes = [];
  mounts.events.on("ended", ({ verdict }) => outcomes.push(verdict.outcome));
  return outcomes;
}

/** Calls the tool of a server whose catalog is still being fetched. */
async function waitingForCatalog() {
  const bay = await core({});
  bay.edit({ s: entry() });
  return { bay, outcomes: outcomesIn(bay), request: bay.call("s", "one") };
}

test("a request that waits for a catalog ends once, as the call that it becomes", async () => {
  const { bay, outcomes } = await waitingForCatalog();
  await bay.clock.advance(START_MS * 3);
  bay.servers.at(-1).answer("one");
  await bay.clock.advance();
  expect(outcomes).toEqual(["ok"]);
});

test("a request that is given up while it waits for a catalog ends as cancelled", async () => {
  const { bay, outcomes, request } = await waitingForCatalog();
  request.abandoned = true;
  await bay.clock.advance(START_MS * 3);
  expect({ outcomes, replies: request.outcomes }).toEqual({ outcomes: ["cancelled"], replies: [] });
});

test("a request that waits for a catalog at shutdown ends once", async () => {
  const { bay, outcomes, request } = await waitingForCatalog();
  await bay.close();
  expect({ outcomes, replies: request.outcomes }).toEqual({ outcomes: ["cancelled"], replies: ["cancelled"] });
});

test("a call that is held back by the notice of lost state says so", async () => {
  const bay = await core({ s: entry() });
  const { mountSet } = bay.session("a");
  const outcomes = outcomesIn(bay);
  bay.call("s", "one", mountSet);
  await bay.clock.advance(START_MS * 3);
  bay.servers.at(-1).answer("one");
  bay.servers.at(-1).crash();
  bay.call("s", "two", mountSet);
  await bay.clock.advance(START_MS * 3);
  expect(outcomes).toEqual(["ok", "state_lost"]);
});

test.for([
  ["nobody answers", (bay) => bay.clock.advance(120_000)],
  ["the daemon stops", (bay) => bay.close()],
])("a call that waits for its user ends once, as unconfirmed, when %s", async ([, end]) => {
  const bay = await core({ s: entry({ confirm: "destructive" }) });
  const outcomes = outcomesIn(bay);
  bay.call("s", "one", bay.mounts.global, { notify() {} });
  await end(bay);
  expect(outcomes).toEqual(["unconfirmed"]);
});
