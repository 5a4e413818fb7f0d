import { expect, test } from "vitest";
import { Json } from "../../src/protocol/json/json.ts";

test("an excerpt does not end in the middle of a word, which could be a secret", () => {
  const filler = "word ".repeat(38);
  expect(Json.of(`${filler}a-secret-that-spans-the-cut`).excerpt).toBe(`"${filler}…`);
});
