import fc from "fast-check";
import { expect, test } from "vitest";
import { idText, numberOfId } from "../../src/telemetry/history/ids.ts";
import { RecordMembers } from "../../src/telemetry/history/members.ts";

const RUNS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 100) };
const word = fc.constantFrom(undefined, "a", 'q"\\\n', "\ud800é", "ms");
const record = fc.record({
  time: fc.date({ noInvalidDate: true }).map((date) => date.toISOString()),
  sessionId: fc.constantFrom("a", "b"),
  client: word,
  token: fc.constantFrom(undefined, "ci"),
  sent: fc.boolean(),
  ms: fc.nat().map((micros) => micros / 1000),
  requestBytes: fc.nat(),
  resultBytes: fc.nat(),
  outcome: fc.constant("ok"),
  error: fc.option(word, { nil: undefined }),
});

test("a record's line has its own values, whichever records of its tool came before", () => {
  const target = { mount: {}, route: {}, name: "tool" };
  const property = fc.property(fc.array(record, { minLength: 30 }), (records) => {
    const members = new RecordMembers();
    for (const each of records) expect(JSON.parse(`{${members.of(each, target)}}`)).toEqual(each);
  });
  fc.assert(property, RUNS);
});

test("an id gives its number back", () => {
  const property = fc.property(fc.integer({ min: 0, max: 36 ** 10 - 1 }), (number) => {
    expect(numberOfId(idText(number))).toBe(number);
  });
  fc.assert(property, { ...RUNS, examples: [[36 ** 5], [36 ** 5 - 1], [36 ** 10 - 1]] });
});
