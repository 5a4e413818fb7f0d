// The scanner that reads JSON without changing its bytes.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { oneLine, toBytes, toText } from "../../src/protocol/json/bytes.ts";
import { IncomingJson } from "../../src/protocol/json/incoming.ts";
import { Json } from "../../src/protocol/json/json.ts";
import { Opener } from "../../src/protocol/json/opener.ts";
import { Rope } from "../../src/protocol/json/rope.ts";
import { Scanner } from "../../src/protocol/json/scanner.ts";
import { damaged, holds } from "../support/seeded.js";

// Long runs of one character reach the native string search. Quotes and backslashes test where that search ends.
const string = fc.oneof(
  fc.string({ unit: "binary" }),
  fc
    .array(fc.constantFrom('"', "\\", "\n", "é", "x".repeat(63), "y".repeat(130), 'a"'.repeat(70)))
    .map((parts) => parts.join("")),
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

/** Scans bytes in chunks of one size. */
function scanInChunks(bytes, size, strict) {
  const rope = new Rope();
  const scanner = new Scanner(new Opener(rope, Json.build, strict), 512, strict);
  for (let at = 0; at < bytes.length; at += size) {
    const chunk = bytes.subarray(at, at + size);
    rope.append(chunk);
    scanner.push(chunk);
  }
  return scanner.end(Buffer.alloc(0));
}

test("a document is read, or refused with the same reason, wherever its chunks end", () => {
  const written = fc.oneof(document, damaged(document, ['"', "\\", ",", "]", "0", ".", "e", "\n", "\\u12", "\\u00e9"]));
  const size = fc.oneof(fc.integer({ min: 1, max: 7 }), fc.integer({ min: 130, max: 400 }));
  const outcome = (read) => read.reason ?? [read.text, read.entries.map(([key, { text }]) => [key, text])];
  holds(written, size, fc.boolean(), (text, chunkSize, strict) => {
    const bytes = Buffer.from(text);
    expect(outcome(scanInChunks(bytes, chunkSize, strict))).toEqual(outcome(Json.read(bytes, 512, strict)));
  });
});

test("a long string is accepted exactly when JSON.parse accepts it", () => {
  const valid = fc.constantFrom("a", "é", '\\"', "\\\\", "\\n", "\\u00e9", "x".repeat(5000), 'ab\\"'.repeat(50));
  const part = fc.oneof({ arbitrary: valid, weight: 12 }, fc.constantFrom('"', "\\", "\t", "\x1f", "\\x", "\\u00g"));
  holds(fc.array(part), (parts) => {
    const text = `"${"x".repeat(128)}${parts.join("")}"`;
    expect(Json.read(toBytes(text), 512, true) instanceof Json).toBe(!attempt(() => JSON.parse(text)).error);
  });
});

describe("a message that is checked as it arrives", () => {
  function arrived(bytes, cut) {
    const incoming = new IncomingJson(512, true);
    for (const chunk of [bytes.subarray(0, cut), bytes.subarray(cut)]) incoming.push(chunk);
    return incoming.end();
  }
  const around = (middle) => Buffer.concat([Buffer.from(`"${"x".repeat(69_999)}`), middle, Buffer.from('"')]);

  test.for([0, 1, 2, 3, 4])("may have a chunk end %i bytes into a character", (into) => {
    expect(arrived(around(Buffer.from("😀")), 70_000 + into).string.slice(-3)).toBe("x😀");
  });

  test.for([0, 1, 2, 3])(
    "is refused for a character that is cut short, with a chunk's end %i bytes into it",
    (into) => {
      expect(arrived(around(Buffer.from("😀").subarray(0, 3)), 70_000 + into).reason).toContain("UTF-8");
    },
  );

  test("may begin with a byte order mark", () => {
    expect(arrived(Buffer.from(`\ufeff"${"x".repeat(70_000)}"`), 1).size).toBe(70_002);
  });

  test("is passed on in the buffers that it came in", () => {
    const bytes = Buffer.from(`{"params":{"name":"a","arguments":{"rows":[${"0,".repeat(50_000)}0]}}}`);
    const params = arrived(bytes, 70_000).get("params");
    const shared = params.with({ name: Json.of("b") }).source.buffers.filter(({ buffer }) => buffer === bytes.buffer);
    expect(Buffer.concat(shared).toString()).toBe(params.get("arguments").text);
  });

  test("is refused if its envelope is wide in many places", () => {
    const batch = `[${Array(30)
      .fill(`[${"0,".repeat(9000)}0]`)
      .join()}]`;
    expect(arrived(Buffer.from(batch), 70_000).reason).toBe("the envelope has more than 250000 members in all");
  });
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

test("a rope includes what its joined bytes include", () => {
  const bytes = fc.string({ unit: fc.constantFrom("a", "b"), maxLength: 6 }).map((text) => Buffer.from(text));
  holds(fc.array(bytes), bytes, (buffers, wanted) => {
    const rope = buffers.reduce((all, buffer) => all.append(buffer), Rope.of("c"));
    expect(rope.includes(wanted)).toBe(Buffer.concat(rope.buffers).includes(wanted));
  });
});
