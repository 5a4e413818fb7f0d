import fc from "fast-check";
import { expect, test } from "vitest";
import { Rope } from "../../src/protocol/json/rope.ts";
import { SliceQueue } from "../../src/protocol/json/slice-queue.ts";
import { holdsIn } from "../support/seeded.js";

const textOf = (slices) => slices.map((slice) => slice.toString("latin1")).join("");
const ropeOf = (parts) => parts.reduce((rope, part) => rope.append(Buffer.from(part, "latin1")), new Rope());

test("what is queued is taken whole and in order, on one line where that is asked for", () => {
  const parts = fc.array(fc.constantFrom("a", "\xe9\n", "\r", "x\n".repeat(40_000)), { maxLength: 5 });
  const piece = fc.record({ parts, isRope: fc.boolean(), onOneLine: fc.boolean() });
  holdsIn(100, fc.array(piece, { maxLength: 4 }), (pieces) => {
    const queue = new SliceQueue();
    for (const each of pieces) queue.push(each.isRope ? ropeOf(each.parts) : each.parts.join(""), each.onOneLine);
    let taken = "";
    while (queue.length) taken += textOf(queue.take());
    const spaced = (part) => (part.length > 2 ? "x ".repeat(40_000) : part.replace(/[\r\n]/, " "));
    expect(taken === pieces.flatMap((each) => (each.onOneLine ? each.parts.map(spaced) : each.parts)).join("")).toBe(
      true,
    );
    expect(queue.held).toBe(0);
  });
});

test("a message can be withdrawn only until some of it is taken", () => {
  const queue = new SliceQueue();
  for (const id of [1, 2, 3]) for (const piece of [String(id).repeat(2 ** 18), "\n"]) queue.push(piece, false, id);
  queue.take();
  queue.withdraw(1);
  queue.withdraw(2);
  expect(textOf(queue.take(Infinity)).replace(/3+/, "3")).toBe("\n3\n");
});
