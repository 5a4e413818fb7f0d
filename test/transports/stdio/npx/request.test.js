import { createRequire } from "node:module";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isUnpinned, readRequest, wordsOf } from "../../../../src/transports/stdio/npx/request.ts";
import { NPX } from "../../../support/registry.js";
import { holds } from "../../../support/seeded.js";

const read = (line) => readRequest(line.split(" "));

test.each([
  ["notes", { yes: false, spec: "notes", bin: undefined, args: [] }],
  ["-y @acme/notes@latest -y --port 1", { yes: true, spec: "@acme/notes@latest", args: ["-y", "--port", "1"] }],
  ["--yes -q -- notes@^1.2 -- a", { options: ["-q"], spec: "notes@^1.2", args: ["--", "a"] }],
  ["--package=a@1.0.0 tool x", { spec: "a@1.0.0", bin: "tool", args: ["x"] }],
  ["--registry http://registry.test/ notes", { options: ["--registry=http://registry.test/"], spec: "notes" }],
])("npx %s is understood", (line, request) => expect(read(line)).toMatchObject(request));

test.each([
  "-y",
  "-p",
  "-p -y notes",
  "-c notes",
  "--prefer-online notes",
  "--no-install notes",
  "--prefix=/opt notes",
  "-yq notes",
  ".",
  "./notes",
  "acme/notes",
  "github:acme/notes",
  "notes.tgz",
  "notes@npm:other",
  "notes@.",
  "https://registry.test/notes",
  "-p notes ./tool",
  "-p notes -p other notes",
  "notes [ab].txt",
  "notes {a,b}",
])("npx %s is left to npx", (line) => expect(read(line)).toBeUndefined());

test.each([
  ["notes", true],
  ["@acme/notes@next", true],
  ["notes@1.2", true],
  ["-p a@~1.0.0 a", true],
  ["@acme/notes@1.2.3-rc.1", false],
])("whether npx %s may mean another version later is %s", (line, moves) => expect(isUnpinned(read(line))).toBe(moves));

const text = (...parts) => fc.array(fc.constantFrom(...parts), { maxLength: 5 }).map((all) => all.join(""));

test("a spec that is understood is one that npm looks up in a registry", () => {
  const parse = createRequire(NPX)("npm-package-arg");
  const isFromRegistry = (spec) => {
    try {
      return parse(spec).registry === true && parse(spec).type !== "alias";
    } catch {
      // npm refuses it, so it is never given an answer.
      return true;
    }
  };
  const specs = text("a", "@", "@s/", "/", ".", ":", "1.0.0", "^", "~", "#", ".tgz", "npm:", "git", " ");
  holds(specs, (spec) => readRequest([spec]) && expect(isFromRegistry(spec)).toBe(true));
});

test("the words that npm is asked with mean the same request", () => {
  const words = fc.array(fc.constantFrom("-y", "-q", "-p", "--package=b", "--", "a", "a@1", "--loglevel", "-x"));
  holds(words, (given) => {
    const request = readRequest(given);
    if (request) expect(readRequest([...wordsOf(request), ...request.args])).toEqual(request);
  });
});
