// The scanner that reads JSON without changing its bytes.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { oneLine, toBytes, toText } from "../../src/protocol/json/bytes.ts";
import { Json } from "../../src/protocol/json/json.ts";
import { damaged, holds } from "../support/seeded.js";

// Long runs of one character reach the native string search. Quotes and backslashes test where that search ends.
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

test("every member of a valid document is read as JSON.parse reads it", () => {
  holds(document, fc.boolean(), (text, strict) => {
    const json = Json.parse(toBytes(text), 512, strict);
    expect(JSON.stringify(rebuild(json))).toBe(JSON.stringify(JSON.parse(text)));
  });
});

test("a valid document keeps its bytes", () => {
  holds(document, fc.boolean(), (text, strict) => {
    const json = Json.parse(toBytes(text), 512, strict);
    expect(toText(json.text)).toBe(text.trim());
  });
});

test("a document keeps its value when it is put on one line", () => {
  holds(document, fc.boolean(), (text, strict) => {
    const json = Json.parse(toBytes(text), 512, strict);
    expect(JSON.parse(toText(oneLine(json.text)))).toEqual(JSON.parse(text));
  });
});

test("a damaged document is accepted exactly when JSON.parse accepts it", () => {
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

test("an edit changes only its own member", () => {
  holds(fc.dictionary(name, value), name, fc.option(value, { nil: undefined }), (object, key, next) => {
    const edited = Json.parse(toBytes(JSON.stringify(object)), 512, true).with({
      [key]: next === undefined ? undefined : Json.of(next),
    });
    expect(JSON.stringify(edited.value)).toBe(JSON.stringify({ ...object, [key]: next }));
  });
});

describe("a key that is repeated with an escape", () => {
  const repeated = () => Json.parse('{"name":"a","n\\u0061me":"b"}', 512, true);

  test("has its last value", () => {
    expect(repeated().get("name").string).toBe("b");
  });

  test("is left only once by an edit", () => {
    expect(repeated().with({ name: Json.of("c") }).text).toBe('{"name":"c"}');
  });
});

describe("nesting", () => {
  const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);

  test("is accepted up to the limit", () => {
    expect(Json.parse(nested(512), 512, true).text).toHaveLength(1024);
  });

  test("is refused beyond the limit", () => {
    expect(() => Json.parse(nested(513), 512, true)).toThrow("deeper than 512");
  });
});
