// A result of many blocks is changed in steps, and must come out as if it had been changed in one.
import fc from "fast-check";
import { expect, test } from "vitest";
import { legacyResult, mapUris, mapUrisInSteps } from "../../src/protocol/content.ts";
import { readJson } from "../../src/protocol/json/incoming.ts";
import { Json } from "../../src/protocol/json/json.ts";
import { atOnce } from "../../src/util/turns.ts";
import { holdsIn } from "../support/seeded.js";

const IMAGES = Array(150).fill(`{"type":"image","data":"${"A".repeat(250)}"}`);
const block = fc.constantFrom(
  '{"type":"text","text":"é"}',
  '{"type":"resource_link","uri":"a://b"}',
  '{"type":"resource","resource":{"\\u0075ri":"a://c"}}',
  '{"type":"\\u0061udio","mimeType":"audio/wav"}',
);
const result = fc
  .tuple(
    fc.constantFrom("content", "contents", "messages"),
    fc.array(fc.tuple(block, fc.nat(300)), { maxLength: 3 }),
    fc.constantFrom(undefined, "null", '{"a":"\\"é"}', `[${'"\\\\é",\n'.repeat(9000)}1]`),
  )
  .map(([key, placed, structured]) => {
    const blocks = placed.reduce((all, [each, at]) => all.toSpliced(at, 0, each), [...IMAGES, ...IMAGES]);
    const items = key === "messages" ? blocks.map((each) => `{"content":${each}}`) : blocks;
    return Buffer.from(`{"${key}":[${items.join()}]${structured ? `,"structuredContent":${structured}` : ""}}`);
  });
const [inRuns, whole] = [(bytes) => readJson(bytes, 512, false), (bytes) => Json.parse(bytes, 512, false)];
const moved = (uri) => `moved+${uri}`;

test("its URIs are changed", () => {
  holdsIn(50, result, (bytes) => {
    expect(atOnce(mapUrisInSteps(inRuns(bytes), moved)).text).toBe(mapUris(whole(bytes), moved).text);
  });
});

test("it is translated for a legacy client", () => {
  holdsIn(50, result, fc.constantFrom("2024-11-05", "2025-11-25"), fc.boolean(), (bytes, version, wrapped) => {
    const [stepped, atOneGo] = [atOnce(mapUrisInSteps(inRuns(bytes), moved)), mapUris(whole(bytes), moved)];
    expect(atOnce(legacyResult(stepped, version, wrapped)).text).toBe(
      atOnce(legacyResult(atOneGo, version, wrapped)).text,
    );
  });
});

test("no step goes through more than a part of its blocks", () => {
  const links = Array.from({ length: 5000 }, (_, index) => ({ type: "resource_link", uri: `a://${index}` }));
  let seen = 0;
  mapUrisInSteps(inRuns(Buffer.from(JSON.stringify({ content: links }))), (uri) => (seen++, uri)).next();
  expect(seen).toSatisfy((count) => count > 0 && count < 500);
});
