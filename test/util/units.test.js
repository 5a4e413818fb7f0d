import { expect, test } from "vitest";
import { readAmount, showAmount } from "../../src/util/units.ts";

test.for([
  ["90s", "duration", 90_000],
  ["1.5 m", "duration", 90_000],
  [60, "duration", 60_000],
  ["256KiB", "size", 262_144],
  ["12", "count", 12],
])("%j as a %s is %i", ([text, unit, amount]) => {
  expect(readAmount(text, unit)).toBe(amount);
});

test.for([
  ["soon", "duration"],
  ["0s", "duration"],
  ["-1", "count"],
  ["5MB", "size"],
])("%j is not a %s", ([text, unit]) => {
  expect(readAmount(text, unit)).toBeUndefined();
});

test.for([
  [90_000, "duration", "90 s"],
  [2 ** 25, "size", "32 MiB"],
  [1025, "size", "1025 bytes"],
])("the amount %i as a %s is shown as %j", ([amount, unit, text]) => {
  expect(showAmount(amount, unit)).toBe(text);
});
