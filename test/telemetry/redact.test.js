import { expect, test } from "vitest";
import { Json } from "../../src/protocol/json/json.ts";
import { secretArguments } from "../../src/telemetry/redact.ts";
import { atOnce } from "../../src/util/turns.ts";

test("a secret argument is found once and whole, wherever a step of the search ends", () => {
  for (let length = 65_500; length < 65_540; length++) {
    const given = Json.of({ a: "x".repeat(length), password: "hunter2", b: "x".repeat(5000) });
    expect(atOnce(secretArguments(given))).toEqual([{ written: "hunter2", isWhole: true }]);
  }
});

test("large arguments are searched in many steps", () => {
  expect([...secretArguments(Json.of({ a: "x".repeat(1e6) }))].length).toBeGreaterThan(10);
});
