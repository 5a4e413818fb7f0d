// The text by which a user judges a call.
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  briefQuestion,
  QUESTION_LENGTH,
  questionText,
  showArguments,
} from "../../../src/mounts/confirmation/question.ts";
import { Json } from "../../../src/protocol/json/json.ts";
import { holds } from "../../support/seeded.js";

const parse = (text) => Json.parse(Buffer.from(text), Infinity, true);
const question = (text, tool = "t") =>
  questionText({ id: "1", server: "s", tool }, showArguments(parse(text), QUESTION_LENGTH)).split("\n");

test.for([
  ['{"a": "x\\ny\\u001b[2K\\u009b"}', 'a: "x\\ny\\u001b[2K\\u009b"'],
  ['{"a": "\u202egpj\u200b\u2028\u00a0\u{e0041}"}', 'a: "\\u202egpj\\u200b\\u2028\\u00a0\\udb40\\udc41"'],
  ['{"a": "\\u0072m é 日本"}', 'a: "rm é 日本"'],
  ['{"a":\n\n   [ 9007199254740993,\n 1.0, {"b" : null} ]}', 'a: [9007199254740993, 1.0, {"b": null}]'],
  ['{"a: 1\\n  b": 2}', '"a: 1\\n  b": 2'],
])("%j is shown as %s", ([text, line]) => {
  expect(question(text).slice(1)).toEqual([`  ${line}`]);
});

test("a tool's name cannot add a line", () => {
  expect(question("{}", 'a"\n\u202e')).toEqual(['Run the tool "a\\"\\n\\u202e" of the server "s", with no arguments?']);
});

test.for(['{"a": 1, "a": 2}', '{"a": 1, "A": 2}', '{"x": [{"k": 1, "\\u212a": 2}]}'])("%s gets a warning", (text) => {
  const [, warning, ...lines] = question(text);
  expect(warning).toContain("more than once");
  expect(lines.join()).toMatch(/1.*2/);
});

test("a key that two objects have, or that is also a value, gets no warning", () => {
  expect(question('{"x": {"k": {"k": "k", "v": {}}, "v": ["v", "v"]}}').slice(1)).toEqual([
    '  x: {"k": {"k": "k", "v": {}}, "v": ["v", "v"]}',
  ]);
});

test("a value is read only as far as it is shown", () => {
  // Its end is not JSON, so reading all of it would throw.
  const value = new Json(`${"[".repeat(500)}${"0,".repeat(2000)}?`);
  expect(showArguments(Json.object({ value }), QUESTION_LENGTH)).toMatchObject({ isCut: true });
});

test.for([
  ["wide characters", `{"a": "${"日".repeat(100)}"}`],
  ["a warning", `{"a": 1, "a": "${"x".repeat(90)}"}`],
])("a brief question that may be cut for %s says where to see it whole", ([, text]) => {
  expect(briefQuestion({ id: "1", server: "s", tool: "t" }, parse(text))).toContain("patchbay pending 1");
});

test("arguments beyond the room are counted", () => {
  const lines = question(JSON.stringify(Object.fromEntries(Array.from({ length: 100 }, (_, at) => [`k${at}`, at]))));
  expect([lines[1], lines.at(-1)]).toEqual([expect.stringContaining("patchbay pending 1"), "  … (60 more)"]);
});

test("any arguments are shown exactly, or else are said to be cut", () => {
  const unit = fc.constantFrom("a", " ", '"', "\\", "\n", "\u202e", "\ud83d", "😀", "é", "word ".repeat(60));
  const keys = fc.string({ unit }).map((key) => `.${key}`);
  holds(fc.dictionary(keys, fc.jsonValue({ stringUnit: unit, maxDepth: 2 }), { maxKeys: 4 }), (given) => {
    const json = Json.of(given);
    const [whole, shown] = [Infinity, QUESTION_LENGTH].map((limit) => showArguments(json, limit));
    expect(JSON.parse(`{${whole.lines.join()}}`)).toEqual(json.value);
    expect(shown.isCut).toBe(shown.lines.join() !== whole.lines.join());
    expect(shown.lines.join("")).not.toMatch(/\p{C}/u);
    expect(shown.lines.join("").length).toBeLessThan(QUESTION_LENGTH + 100);
  });
});
