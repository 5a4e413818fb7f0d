import { expect, test } from "vitest";
import { Json } from "../../src/protocol/json/json.ts";

test("an excerpt does not end inside a string, which could hold a secret", () => {
  const filler = "x".repeat(170);
  expect(Json.of({ filler, key: "correct horse battery staple" }).excerpt).toBe(`{"filler":"${filler}","key":…`);
});
