import fc from "fast-check";
import { expect, test } from "vitest";
import { exposedName, fitOf, plainName, plainNamer } from "../../../src/mounts/view/names.ts";
import { TemplateIndex } from "../../../src/mounts/view/templates.ts";
import { holds } from "../../support/seeded.js";

const template = "{server}__{tool}";

test.for([
  ["postgres", "query", /^postgres__query$/],
  ["Design Tool for Web", "get.user", /^Design_Tool_for_Web__get_user$/],
  ["café", "x", /^cafe__x$/],
  ["文档", "search", /^[\da-f]{6}__search$/],
  [
    "some-long-server-name",
    "create_pull_request_review_comment",
    /^some-long-server-name__create_pull_reques_[\da-f]{6}$/,
  ],
  [
    "io.example.Team/some-long-server-name",
    "create_pull_request",
    /^io_example_Team_some__create_pull_request_[\da-f]{6}$/,
  ],
])("server %j and tool %j give %s", ([name, tool, expected]) => {
  expect(exposedName({ template, server: name, suffix: "" }, tool)).toMatch(expected);
});

test.for([
  ["a://{x}/data", "a://1/2/data", 9],
  ["a://{x}/data", "a://1/other", -1],
  ["a://b{?q}", "a://b?q=1", 5],
  ["ab{x}bc", "abc", -1],
])("the template %s matches %s with the score %i", ([uriTemplate, uri, fit]) => {
  expect(fitOf(uriTemplate, uri)).toBe(fit);
});

const madeOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });

test("a name that needs no cleaning is the exposed one", () => {
  const word = madeOf("a", "_", ".", "é", "{tool}", "x".repeat(20));
  const naming = fc.record({
    template: fc.constantFrom(template, "{tool}_{mount}"),
    server: word,
    suffix: fc.constantFrom("", "_0a"),
    prefix: fc.option(word, { nil: undefined }),
  });
  holds(naming, word, (given, own) => {
    const quick = plainNamer(given)(own);
    if (quick !== undefined) expect([exposedName(given, own), plainName(given, own)]).toEqual([quick, quick]);
  });
});

test("the index finds the first of the templates that fit a URI best", () => {
  holds(fc.array(madeOf("a", "b", "/", "{x}")), madeOf("a", "b", "/"), (templates, uri) => {
    const index = new TemplateIndex();
    templates.forEach((each, position) => index.add(each, position));
    const fits = templates.map((each) => fitOf(each, uri));
    expect(index.ownerOf(uri) ?? -1).toBe(fits.indexOf(Math.max(0, ...fits)));
  });
});
