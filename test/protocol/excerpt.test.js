import { expect, test } from "vitest";
import { Json } from "../../src/protocol/json/json.ts";

test("an excerpt does not end inside a string, which could hold a secret", () => {
  const filler = "x".repeat(170);
  expect(Json.of({ filler, key: "correct horse battery staple" }).excerpt).toBe(`{"filler":"${filler}","key":…`);
});

test("a string's start is decoded, wherever it is cut", () => {
  const text = 'a\n\\\\u0041\\"\u0001\\\u0002z';
  const json = Json.of(text);
  const starts = Array.from({ length: json.size }, (_, index) => json.stringStart(index + 1));
  expect([...new Set(starts)]).toEqual(Array.from({ length: text.length + 1 }, (_, end) => text.slice(0, end)));
});
