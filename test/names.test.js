import fc from "fast-check";
import { expect, test } from "vitest";
import { toList } from "../dist/mounts/catalog/catalog.js";
import { exposedName, fitOf } from "../dist/mounts/view/names.js";
import { Tables } from "../dist/mounts/view/table.js";
import { Json } from "../dist/protocol/json/json.js";
import { holds } from "./support/seeded.js";

const template = "{server}__{tool}";
const word = fc.oneof(
  fc.string({ unit: "grapheme", minLength: 1, maxLength: 60 }),
  fc.constantFrom("a", "a.b", "a b", "a_b", "a__b", "b", "status", "patchbay", "x".repeat(50)),
);
const server = fc.record({
  name: word,
  prefix: fc.option(fc.constantFrom("", "p"), { nil: undefined }),
  tools: fc.uniqueArray(word, { maxLength: 5 }),
});
const servers = fc.uniqueArray(server, { selector: ({ name }) => name, maxLength: 6 });

const partOf = ({ name, prefix, tools }) => ({
  mountId: name,
  naming: { template, server: name, suffix: "", prefix },
  list: toList(
    "tools",
    tools.map((tool) => Json.of({ name: tool })),
  ),
});
const namesOf = (table) =>
  [...table.routes.values()].map(({ exposed, mountId, item }) => [exposed, mountId, item.name]);

test("every tool gets a valid name of its own, the same every time", () => {
  holds(servers, (all) => {
    const names = namesOf(new Tables().get("tools", all.map(partOf)));
    expect(names.map(([, ...own]) => own)).toEqual(all.flatMap(({ name, tools }) => tools.map((tool) => [name, tool])));
    for (const [exposed] of names) expect(exposed).toMatch(/^(?!patchbay__status$)[\w-]{1,48}$/);
    expect(namesOf(new Tables().get("tools", all.map(partOf)))).toEqual(names);
  });
});

test("a name keeps its owner while other servers come and go", () => {
  holds(
    servers.chain((all) => fc.array(fc.shuffledSubarray(all), { maxLength: 5 })),
    (steps) => {
      const tables = new Tables();
      let previous;
      for (const mounted of steps) {
        const table = tables.get("tools", mounted.map(partOf), previous);
        const stayed = previous ? namesOf(previous).filter(([, id]) => mounted.some(({ name }) => name === id)) : [];
        expect(namesOf(table)).toEqual(expect.arrayContaining(stayed));
        previous = table;
      }
    },
  );
});

test.for([
  ["postgres", "query", /^postgres__query$/],
  ["Design Tool for Web", "get.user", /^Design_Tool_for_Web__get_user$/],
  ["café", "x", /^cafe__x$/],
  ["文档", "search", /^[\da-f]{6}__search$/],
  [
    "io.example.Team/some-long-server-name",
    "create_pull_request",
    /^io_example_Team_some__create_pull_request_[\da-f]{6}$/,
  ],
])("%s and %s give %s", ([name, tool, expected]) =>
  expect(exposedName({ template, server: name, suffix: "" }, tool)).toMatch(expected),
);

test.for([
  ["a://{x}/data", "a://1/2/data", 9],
  ["a://{x}/data", "a://1/other", -1],
  ["a://b{?q}", "a://b?q=1", 5],
  ["ab{x}bc", "abc", -1],
])("%s fits %s by %i", ([uriTemplate, uri, fit]) => expect(fitOf(uriTemplate, uri)).toBe(fit));
