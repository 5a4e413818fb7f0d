import { expect, test } from "vitest";
import { Backoff } from "../../src/util/backoff.ts";
import { ManualClock } from "../support/core/clock.js";

test("the delay is none after one failure, and then doubles from 250 ms up to 30 s", () => {
  const backoff = new Backoff(new ManualClock());
  const delays = Array.from({ length: 10 }, () => (backoff.failed(), backoff.delay()));
  expect(delays).toEqual([0, 250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
});

test("a failure after a stable run counts as the first", async () => {
  const clock = new ManualClock();
  const backoff = new Backoff(clock, 1000);
  for (let count = 0; count < 5; count++) backoff.failed();
  backoff.started();
  await clock.advance(1001);
  backoff.failed();
  expect(backoff.failures).toBe(1);
});
