// `patchbay serve` and `patchbay token`.
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { daemon, fixture, listen, patchbay, scratch } from "../../support/world.js";

test("token prints, before the first start, the tokens that the daemon then uses", async () => {
  const home = scratch();
  const printed = [await patchbay(home, ["token"]), await patchbay(home, ["token", "--admin"])].map(({ stdout }) =>
    stdout.trim(),
  );
  const { tokens } = await daemon({}, { home });
  expect(printed).toEqual([tokens.agent, tokens.admin]);
});

describe("a flag's environment variable", () => {
  shareSetup(async () => {
    const bay = await daemon(
      { s: fixture() },
      { env: { PATCHBAY_TOOL_NAMES: "x_{server}_{tool}", PATCHBAY_NO_AUTH: "false" } },
    );
    return { client: await bay.connect("modern") };
  });

  test("sets the flag", async ({ client }) => {
    expect(await client.tools()).toContain("x_s_echo");
  });

  test("leaves a switch off if it says false", async ({ client }) => {
    expect((await client.request("tools/list", {}, { headers: { authorization: undefined } })).status).toBe(401);
  });
});

test("serve names the daemon that holds its home", async () => {
  const { home, child } = await daemon({});
  expect(await patchbay(home, ["serve", "--port", "0"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`pid ${child.pid}`),
  });
});

test("serve names a port that is in use", async () => {
  const { port } = new URL(await listen(() => {}));
  expect(await patchbay(scratch(), ["serve", "--port", port])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`port ${port} on 127.0.0.1 is already in use`),
  });
});

test.for([
  ["--port", "http", "--port must be"],
  ["--session-idle", "soon", "--session-idle must be a duration"],
  ["--tool-names", "{tool}", "--tool-names must be"],
  ["--workspace", "/no/such/folder", "is not a folder"],
])("serve refuses %s %s", async ([flag, value, words]) => {
  expect(await patchbay(scratch(), ["serve", flag, value])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(words),
  });
});
