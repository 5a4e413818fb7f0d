// Loosening an approved entry's guards needs approval, and tightening them does not.
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isAsStrict } from "../../../src/config/trust/guards.ts";
import { approve, verdicts } from "../../support/approvals.js";
import { holds } from "../../support/seeded.js";
import { shareSetup } from "../../support/setup.js";
import { routesOf } from "../../support/tables.js";
import { fixture, gateway, workspace, write } from "../../support/world.js";

// An approval does not depend on whether the program exists, and one that does not costs no process.
const entry = (guards) => ({ s: { command: "patchbay-test-server", ...guards } });

describe("an approved entry", () => {
  shareSetup(async () => ({ bay: await gateway({}) }));

  async function verdictAfter(bay, approved, now) {
    const here = workspace(entry(approved));
    await approve(bay, here);
    write(join(here, ".mcp.json"), entry(now));
    return (await verdicts(bay, here)).s;
  }

  const STRICT_AND_LOOSE = [
    [{ excludeTools: ["drop"] }, {}],
    [{ excludeTools: ["drop"] }, { excludeTools: [] }],
    [{ excludeTools: ["drop", "write"] }, { excludeTools: ["drop"] }],
    [{ disabled_tools: ["drop"] }, {}],
    [{ includeTools: ["read"] }, {}],
    [{ includeTools: ["read"] }, { includeTools: ["read", "drop"] }],
    [{ includeTools: [] }, { includeTools: ["read"] }],
    [{ enabled_tools: ["read"] }, { enabled_tools: null }],
    [{ disabled: true }, {}],
    [{ disabled: true }, { disabled: false }],
    [{ enabled: false }, { enabled: true }],
    [{ confirm: "destructive" }, {}],
    [{ confirm: ["destructive", "send"] }, { confirm: "destructive" }],
    [{ confirm: ["*"] }, { confirm: ["send"] }],
    [{ sandboxEnabled: true }, {}],
    [{ sandbox: {} }, { sandbox: {}, sandboxEnabled: false }],
    [{ sandboxEnabled: true }, { sandbox: { filesystem: { allowWrite: ["${workspaceFolder}/.."] } } }],
    [{ sandbox: {} }, { sandbox: { network: { allowedDomains: ["example.com"] } } }],
    [{ sandbox: { filesystem: { denyRead: ["a", "b"] } } }, { sandbox: { filesystem: { denyRead: ["a"] } } }],
    [{ sandbox: { network: { deniedDomains: ["example.com"] } } }, { sandbox: {} }],
    [{ pin: true }, {}],
    [{ pin: true }, { pin: false }],
    [{}, { scope: "workspace" }],
    [{ scope: "workspace" }, { scope: "shared" }],
    [{}, { stateless: true }],
  ];

  test.for([
    ...STRICT_AND_LOOSE,
    [{ excludeTools: ["drop*"] }, { excludeTools: ["drop"] }],
    [{ includeTools: ["read"] }, { includeTools: ["*"] }],
    [{ excludeTools: ["s__drop"] }, { excludeTools: ["s__drop"], prefix: "other" }],
    [{ excludeTools: ["drop"] }, { pin: true }],
    [{ confirm: "destructive" }, { confirm: ["drop"] }],
    [{ confirm: ["s__drop"] }, { confirm: ["s__drop"], prefix: "other" }],
    [{}, { overrides: { drop: { annotations: { readOnlyHint: true } } } }],
    [{ overrides: { drop: { description: "a" } } }, { overrides: { drop: { description: "b" } } }],
    [{ overrides: { drop: { annotations: { readOnlyHint: false } } } }, {}],
    [{ network: "public" }, { network: "any" }],
  ])("with %j needs approval for %j", async ([approved, now], { bay }) => {
    expect(await verdictAfter(bay, approved, now)).toBe("untrusted");
  });

  test.for([
    ...STRICT_AND_LOOSE.map((pair) => pair.toReversed()),
    [{ excludeTools: ["a", "b"] }, { excludeTools: ["b", "a"] }],
    [{ excludeTools: ["drop"] }, { disabled_tools: ["drop"] }],
    [{ overrides: { a: {}, b: {} } }, { overrides: { b: {}, a: {} } }],
    [{ pin: true }, { pin: true, description: "words", timeout: "5s" }],
  ])("with %j stays approved with %j", async ([approved, now], { bay }) => {
    expect(await verdictAfter(bay, approved, now)).toBe("approved");
  });

  test("does not serve the tool that a pull stops excluding", async ({ bay }) => {
    const here = workspace({ s: fixture({}, { excludeTools: ["whoami"] }) });
    await approve(bay, here);
    const client = await bay.connect("modern", { query: { workspace: here, session: "pulled" } });
    await client.tools();
    write(join(here, ".mcp.json"), { s: fixture() });
    await bay.listing("pulled");
    expect((await client.call("s__whoami")).error?.message).toContain(`patchbay trust ${here}`);
  });

  test("cannot be loosened between the prompt and the answer", async ({ bay }) => {
    const here = workspace(entry({ pin: true }));
    const { digest } = (await bay.api("get", `/api/trust?path=${here}`)).body;
    write(join(here, ".mcp.json"), entry({}));
    expect((await bay.post("trust", { path: here, trusted: true, digest })).status).toBe(400);
  });
});

describe("guards that count as no looser", () => {
  const TOOLS = ["read", "read_all", "drop", "drop.all"];
  const visible = ({ disabled, ...guards }, tools = TOOLS) =>
    routesOf([{ name: "s", tools, ...guards }]).flatMap(({ item, excluded }) =>
      disabled || excluded ? [] : item.name,
    );
  const revealed = (now, approved, tools) =>
    isAsStrict(now, approved) ? visible(now, tools).filter((name) => !visible(approved, tools).includes(name)) : [];

  const globs = fc.subarray(["read", "read*", "drop", "*all", "s__drop", "s__drop_all", "p__*", "{read,drop}"]);
  const guards = fc.record(
    { includeTools: globs, excludeTools: globs, disabled: fc.boolean(), prefix: fc.constantFrom("p", "s", "") },
    { requiredKeys: [] },
  );

  test("show no tool that the approved ones hid", () => {
    // Two unrelated sets of guards are seldom comparable, so the second is an edit of the first.
    const dropped = fc.subarray(["includeTools", "excludeTools", "disabled", "prefix"], { maxLength: 1 });
    holds(guards, guards, fc.nat(15), dropped, (approved, other, choice, gone) => {
      const edits = Object.entries(other).filter((_, index) => choice & (1 << index));
      const now = Object.entries({ ...approved, ...Object.fromEntries(edits) }).filter(([key]) => !gone.includes(key));
      expect(revealed(Object.fromEntries(now), approved)).toEqual([]);
    });
  });

  test("include the approved ones with further exclusions", () => {
    holds(guards, globs, (approved, more) => {
      const now = { ...approved, excludeTools: [...more, ...(approved.excludeTools ?? [])] };
      expect(isAsStrict(now, approved)).toBe(true);
    });
  });

  test("show no tool that was excluded by the name that it got in a contest", () => {
    const tools = ["drop_all", "drop.all"];
    const { exposed } = routesOf([{ name: "s", tools }])[1];
    expect(revealed({ excludeTools: [exposed, "drop_all"] }, { excludeTools: [exposed] }, tools)).toEqual([]);
  });
});
