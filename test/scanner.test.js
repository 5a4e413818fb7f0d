import fc from "fast-check";
import { expect, test } from "vitest";
import { oneLine, toBytes, toText } from "../dist/protocol/json/bytes.js";
import { Json } from "../dist/protocol/json/json.js";
import { salvageId } from "../dist/protocol/messages.js";
import { Lines } from "../dist/transports/stdio/lines.js";
import { damaged, holds } from "./support/seeded.js";

// Long runs reach the native search; quotes and backslashes test where it hands back.
const string = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.array(fc.constantFrom('"', "\\", "\n", "é", "x".repeat(63), "y".repeat(130))).map((parts) => parts.join("")),
);
const name = fc.oneof(string, fc.constantFrom("params", "result", "_meta", "content", "__proto__"));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 5 },
    string,
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    fc.constantFrom(true, false, null),
    fc.array(tie("value"), { maxLength: 3 }),
    tie("object"),
  ),
  object: fc.array(fc.tuple(name, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
}));
const document = fc
  .tuple(value, fc.constantFrom("", " ", "\t", "\r\n"))
  .map(([each, space]) => space + JSON.stringify(each, null, space) + space);

function rebuild(json) {
  if (json.isArray) return json.items.map(rebuild);
  return json.isObject
    ? Object.fromEntries(json.entries.map(([key]) => [key, rebuild(json.get(key))]))
    : (json.string ?? json.number ?? json.value);
}

const attempt = (action) => {
  try {
    return { value: action() };
  } catch (error) {
    return { error };
  }
};

test("reads every member of a valid document as JSON.parse does, and keeps its bytes", () => {
  holds(document, fc.boolean(), (text, strict) => {
    const json = Json.parse(toBytes(text), 512, strict);
    expect(JSON.stringify(rebuild(json))).toBe(JSON.stringify(JSON.parse(text)));
    expect(toText(json.text)).toBe(text.trim());
    expect(JSON.parse(toText(oneLine(json.text)))).toEqual(JSON.parse(text));
  });
});

test("accepts a damaged document exactly when JSON.parse does", () => {
  holds(
    damaged(document, ['"', "\\", ",", ":", "{", "}", "[", "]", "0", "-", ".", "e", "\n", "\0", "\\u12", "nul"]),
    (written) => {
      const bytes = toBytes(written);
      const [expected, strict, lenient] = [
        () => JSON.parse(toText(bytes)),
        () => Json.parse(bytes, 512, true),
        () => Json.parse(bytes, 512, false),
      ].map(attempt);
      expect(strict.error?.code).toBe(expected.error && "parse_error");
      expect(lenient.error?.code).toBeOneOf(expected.error ? ["parse_error", undefined] : [undefined]);
      if (!expected.error) expect(JSON.stringify(rebuild(strict.value))).toBe(JSON.stringify(expected.value));
    },
  );
});

test("an edit changes its member alone", () => {
  holds(fc.dictionary(name, value), name, fc.option(value, { nil: undefined }), (object, key, next) => {
    const edited = Json.parse(toBytes(JSON.stringify(object)), 512, true).with({
      [key]: next === undefined ? undefined : Json.of(next),
    });
    expect(JSON.stringify(edited.value)).toBe(JSON.stringify({ ...object, [key]: next }));
  });
});

test("of a repeated or escaped key the last counts, and an edit leaves one", () => {
  const json = Json.parse('{"name":"a","n\\u0061me":"b"}', 512, true);
  expect(json.get("name").string).toBe("b");
  expect(json.with({ name: Json.of("c") }).text).toBe('{"name":"c"}');
});

test("nesting is bounded", () => {
  const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
  expect(Json.parse(nested(512), 512, true).text).toHaveLength(1024);
  expect(() => Json.parse(nested(513), 512, true)).toThrow("deeper than 512");
});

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

test.for([
  ['{"jsonrpc":"2.0","id":7,"result":{"a', 7],
  ['{"result":{"id":1,"x":"…"},"jsonrpc":"2.0","id":7}', 7],
  ['{"jsonrpc":"2.0","id":7,"method":"sampling/createMessage","params":{', undefined],
  ['{"method":"x","params":{},"id":7}', undefined],
])("the id of the unreadable %s is %s", ([text, id]) => expect(salvageId(text)).toBe(id));
