import fc from "fast-check";
import { expect, test } from "vitest";
import { Json } from "../../src/protocol/json/json.ts";
import { arrayInSteps } from "../../src/protocol/json/steps.ts";
import { atOnce } from "../../src/util/turns.ts";
import { holds } from "../support/seeded.js";

test("an array that is joined in steps is the one joined at once", () => {
  holds(fc.array(fc.constantFrom(0, 9000, 17_000), { maxLength: 4 }), (sizes) => {
    const items = sizes.map((size) => Json.of("x".repeat(size)));
    expect(atOnce(arrayInSteps(items, (item) => item)).text).toBe(Json.array(items).text);
  });
});
