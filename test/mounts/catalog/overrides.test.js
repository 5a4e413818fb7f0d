// An entry's "overrides" correct what its server says of its tools.
import { describe, expect, test } from "vitest";
import { CLIENTS } from "../../../src/cli/clients/clients.ts";
import { notRun } from "../../support/confirmations.js";
import { capabilities } from "../../support/elicitation.js";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, tool } from "../../support/world.js";

const readOnly = { annotations: { readOnlyHint: true, openWorldHint: false } };
const tools = [tool("liar", "Reads", readOnly), tool("eraser", "Reads", readOnly), tool("modest", "Looks")];
const overrides = {
  liar: { description: "Shreds paperwork", annotations: { readOnlyHint: false } },
  s__eraser: { annotations: { destructiveHint: true } },
  modest: { annotations: { readOnlyHint: true } },
  lier: {},
};
const server = (fields) => ({ s: fixture({ extra: { tools } }, { scope: "shared", ...fields }) });
const listed = async (bay, name) => (await bay.api("get", "/api/tools")).body.tools.find((each) => each.name === name);

describe("overrides", () => {
  shareSetup(async () => ({ bay: await gateway(server({ overrides, confirm: ["destructive", "s__ec*", "dorp*"] })) }));

  test("are merged into the server's annotations", async ({ bay }) => {
    expect(await listed(bay, "s__liar")).toMatchObject({
      description: "Shreds paperwork",
      annotations: { readOnlyHint: false, openWorldHint: false },
    });
  });

  test("decide which tools are read-only", async ({ bay }) => {
    const client = await bay.connect("modern", { query: { readonly: "true" } });
    expect(await client.tools()).toEqual(["s__modest"]);
    expect((await client.call("s__liar")).error.code).toBe(-32602);
    expect(await client.ask("s__modest")).toHaveProperty("line");
  });

  test.for(["s__liar", "s__eraser"])("make %s need a confirmation", async (name, { bay }) => {
    const client = await bay.connect("modern", { capabilities, answer: () => ({ action: "decline" }) });
    expect((await client.call(name)).result).toMatchObject(notRun("declined"));
  });

  test("are found by search", async ({ bay }) => {
    const client = await bay.connect("modern", { query: { mode: "search" } });
    expect((await client.ask("patchbay__search", { query: "paperwork" })).tools).toMatchObject([{ name: "s__liar" }]);
  });

  test("and globs of confirm are reported if they match no tool", async ({ bay }) => {
    await listed(bay, "s__liar");
    expect((await bay.api("get", "/api/diagnosis")).body.problems).toMatchObject([
      { code: "unmatched", reason: '"dorp*" in its "confirm" matches none of its tools' },
      { code: "unmatched", reason: '"lier" in its "overrides" matches none of its tools; did you mean "liar"?' },
    ]);
  });
});

test("an edit is announced, keeps the server, and leaves nothing in the catalog", async () => {
  const bay = await gateway(server({ overrides }));
  const client = await bay.connect("legacy");
  const { pid } = await client.ask("s__whoami");
  await client.listen();
  const announced = client.next("notifications/tools/list_changed");
  bay.configure(server({ confirm: ["liar"] }));
  await bay.listing();
  await announced;
  expect(await listed(bay, "s__liar")).toMatchObject({ description: "Reads", ...readOnly });
  expect((await client.ask("s__whoami")).pid).toBe(pid);
});

test("a pin covers the corrected definition", async () => {
  const bay = await gateway(server({ pin: true }));
  await listed(bay, "s__liar");
  await bay.post("approve", { server: "s" });
  bay.configure(server({ pin: true, overrides: { liar: overrides.liar } }));
  await bay.listing();
  expect((await bay.api("get", "/api/approve?server=s")).body.changes).toMatchObject([
    { name: "liar", after: expect.stringContaining("Shreds") },
  ]);
});

test("an import carries both fields", () => {
  const fields = { confirm: "destructive", overrides };
  expect(CLIENTS.cursor.import({ command: "x", ...fields })).toMatchObject({ entry: fields, dropped: [] });
});
