import fc from "fast-check";
import { expect, test } from "vitest";
import { Lines } from "../../../src/transports/stdio/lines.ts";
import { holds } from "../../support/seeded.js";

test("lines come out the same however the stream is cut", () => {
  holds(fc.array(fc.stringMatching(/^[a-z]{1,12}$/)), fc.integer({ min: 1, max: 9 }), (written, size) => {
    const got = [];
    const lines = new Lines(
      8,
      (line) => got.push(String(line)),
      () => got.push("too long"),
    );
    const stream = written.map((line) => `${line}\n`).join("");
    for (let at = 0; at < stream.length; at += size) lines.push(Buffer.from(stream.slice(at, at + size)));
    expect(got).toEqual(written.map((line) => (line.length > 8 ? "too long" : line)));
  });
});

test("a line that begins with a byte order mark and passes the limit is known by its ends", () => {
  const got = [];
  const lines = new Lines(100_000, expect.unreachable, (ends) => got.push(ends));
  for (const chunk of [`\ufeffstart${"x".repeat(70_000)}`, "x".repeat(70_000), "end\n"]) lines.push(Buffer.from(chunk));
  expect(got).toEqual([`start${"x".repeat(192)}end`]);
});
