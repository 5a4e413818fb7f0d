import { createParser } from "eventsource-parser";
import fc from "fast-check";
import { expect, test } from "vitest";
import { flatten, Rope } from "../../../src/protocol/json/rope.ts";
import { EventParser } from "../../../src/transports/network/event-parser.ts";
import { holds } from "../../support/seeded.js";

const LONG = ["x".repeat(3000), " y\xff".repeat(1000)];
const line = fc.tuple(
  fc.constantFrom("", "data", "data:", "data:", "data: ", "id: ", "event: ", ": ", "other: "),
  fc.constantFrom("", "", "short", ...LONG),
  fc.constantFrom("\n", "\r", "\r\n", "\n\n", "\r\r"),
);
const lines = fc.array(line, { maxLength: 8 });
const sizes = fc.array(fc.constantFrom(1, 2, 5, 6, 1100, 2900), { minLength: 1 });

function eventsOf(chunks) {
  const events = [];
  const parser = new EventParser({ onEvent: (event) => events.push(event), onComment() {} }, Infinity);
  for (const chunk of chunks) parser.feed(Buffer.from(chunk, "latin1"));
  return { events, parser };
}

test("the events are the library's own, however the stream is cut", () => {
  holds(lines, sizes, (all, cuts) => {
    const chunks = [];
    for (let rest = `${all.flat().join("")}\n\n\n`; rest; rest = rest.slice(chunks.at(-1).length))
      chunks.push(rest.slice(0, chunks.length > 40 ? 1100 : cuts[chunks.length % cuts.length]));
    const expected = [];
    const library = createParser({ onEvent: (event) => expected.push(event) });
    for (const chunk of chunks) library.feed(chunk);
    const { events, parser } = eventsOf(chunks);
    expect(events.map((event) => ({ ...event, data: flatten(event.data) }))).toEqual(expected);
    expect(parser.asideSize).toBe(0);
  });
});

test("the middle of a long line is counted while it is set aside, and is not copied", () => {
  expect(eventsOf(["data: a", ...LONG]).parser.asideSize).toBeGreaterThan(5990);
  const [{ data }] = eventsOf(["data: a", ...LONG, "z\n\n"]).events;
  expect(data).toBeInstanceOf(Rope);
});

test("a chunk that is set aside does not keep a much larger read alive", () => {
  const { events, parser } = eventsOf(["data: a"]);
  const read = Buffer.alloc(65_536, "x");
  for (const chunk of [read.subarray(0, 1100), read, Buffer.from("\n\n")]) parser.feed(chunk);
  const [{ data }] = events;
  expect(flatten(data)).toBe(`a${"x".repeat(66_636)}`);
  expect(data.buffers.filter(({ buffer }) => buffer === read.buffer).map(({ length }) => length)).toEqual([65_535]);
});
