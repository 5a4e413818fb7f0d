// The table that gives each tool its exposed name.
import fc from "fast-check";
import { expect, test } from "vitest";
import { ListBuilder } from "../../../src/mounts/catalog/catalog.ts";
import { Tables } from "../../../src/mounts/view/table.ts";
import { Json } from "../../../src/protocol/json/json.ts";
import { holds } from "../../support/seeded.js";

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

function partOf({ name, prefix, tools }) {
  const list = new ListBuilder("tools");
  for (const tool of tools) list.add(Json.of({ name: tool }));
  return { mountId: name, naming: { template, server: name, suffix: "", prefix }, list: list.finish() };
}
const namesOf = (table) =>
  [...table.routes.values()].map(({ exposed, mountId, item }) => [exposed, mountId, item.name]);

test("every tool is in the table once, in order", () => {
  holds(servers, (all) => {
    const names = namesOf(new Tables().get("tools", all.map(partOf)));
    expect(names.map(([, ...own]) => own)).toEqual(all.flatMap(({ name, tools }) => tools.map((tool) => [name, tool])));
  });
});

test("every exposed name is valid and not reserved", () => {
  holds(servers, (all) => {
    const names = namesOf(new Tables().get("tools", all.map(partOf)));
    for (const [exposed] of names) expect(exposed).toMatch(/^(?!patchbay__status$)[\w-]{1,48}$/);
  });
});

test("the same servers get the same names every time", () => {
  holds(servers, (all) => {
    const names = namesOf(new Tables().get("tools", all.map(partOf)));
    expect(namesOf(new Tables().get("tools", all.map(partOf)))).toEqual(names);
  });
});

test("a tool keeps its exposed name while other servers come and go", () => {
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
