import { expect, test } from "vitest";
import { core, entry, START_MS } from "../../support/core.js";

const HOUR = 3_600_000;

test("a list of a fresh catalog starts no server", async () => {
  const { mounts, servers, clock } = await core({ s: entry() });
  await clock.advance(HOUR - 10_000);
  void mounts.global.view.whenLoaded("tools");
  await clock.advance(START_MS);
  expect(servers).toHaveLength(1);
});

test("a list of a stale catalog has it checked without waiting for that", async () => {
  const { mounts, servers, clock } = await core({ s: entry() });
  await clock.advance(HOUR);
  const waitsFor = mounts.global.view.whenLoaded("tools");
  await clock.advance(START_MS);
  expect({ waitsFor, starts: servers.length }).toEqual({ waitsFor: undefined, starts: 2 });
});

test("a missing catalog whose fetch fails is tried five more times unasked", async () => {
  const { servers, clock } = await core({ s: entry({}, { FAILS: "1" }) });
  await clock.advance(HOUR);
  expect(servers).toHaveLength(6);
});

test("sessions that need the same catalog fetch it once", async () => {
  const bay = await core({});
  for (const id of ["a", "b", "c"]) bay.session(id);
  bay.edit({ s: entry({ scope: "session" }) });
  await bay.clock.advance(3000);
  expect(bay.servers).toHaveLength(1);
});
