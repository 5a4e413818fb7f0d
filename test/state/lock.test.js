import { expect, test } from "vitest";
import { daemon, scratch } from "../support/world.js";

test("of four daemons that race for a home, exactly one starts", async () => {
  const home = scratch();
  const results = await Promise.allSettled(Array.from({ length: 4 }, () => daemon(undefined, { home })));
  const refusals = results.filter(({ status }) => status === "rejected").map(({ reason }) => reason.message);
  expect(refusals).toEqual(Array(3).fill(expect.stringContaining("is held by the daemon with pid")));
});
