import { expect, test } from "vitest";
import { daemon, fixture, listen, patchbay, scratch, workspace } from "./support/world.js";

test("status shows the three groups and why something is skipped; trust shows and approves", async () => {
  const here = workspace({ "w\u001b[2J": fixture({}, { env: { KEY: "s3cret" } }) });
  const { home } = await daemon({ g: fixture(), unset: { command: "${NOPE}" } });
  const before = await patchbay(home, ["status"], { cwd: here });
  expect(before.stdout).toMatch(
    /^global .*\n +SERVER +TRANSPORT +STATE +TOOLS\n +g +stdio +(ready|idle) +17\n +unset +- +skipped +- +the variable NOPE/,
  );
  expect(before.stdout).toContain(`patchbay trust ${here}`);
  const trusted = await patchbay(home, ["trust", here]);
  expect([trusted.code, trusted.stdout]).toEqual([0, expect.stringContaining('env: {"KEY":"***"}')]);
  expect(before.stdout + trusted.stdout).not.toContain("\u001b");
  const listing = async () => JSON.parse((await patchbay(home, ["status", here, "--json"])).stdout);
  expect((await listing()).workspace.servers[0].tools).toHaveLength(17);
  await patchbay(home, ["trust", here, "--revoke"]);
  expect((await listing()).workspace.skipped[0].code).toBe("untrusted");
});

test("token works before the first start, and gives what the daemon then takes", async () => {
  const home = scratch();
  const printed = [await patchbay(home, ["token"]), await patchbay(home, ["token", "--admin"])].map(({ stdout }) =>
    stdout.trim(),
  );
  const { tokens } = await daemon({}, { home });
  expect(printed).toEqual([tokens.agent, tokens.admin]);
});

test("a flag's variable works, and a switch's can say no", async () => {
  const bay = await daemon(
    { s: fixture() },
    { env: { PATCHBAY_TOOL_NAMES: "x_{server}_{tool}", PATCHBAY_NO_AUTH: "false" } },
  );
  const client = await bay.connect("modern");
  expect(await client.tools()).toContain("x_s_echo");
  expect((await client.request("tools/list", {}, { headers: { authorization: undefined } })).status).toBe(401);
});

test("what keeps a command from working is named", async () => {
  const { port } = new URL(await listen(() => {}));
  const { home, child } = await daemon({});
  const cases = [
    [home, ["serve", "--port", "0"], `pid ${child.pid}`],
    [scratch(), ["serve", "--port", port], `port ${port} on 127.0.0.1 is already in use`],
    [scratch(), ["serve", "--port", "http"], "--port must be"],
    [scratch(), ["serve", "--session-idle", "soon"], "--session-idle must be a duration"],
    [scratch(), ["serve", "--tool-names", "{tool}"], "--tool-names must be"],
    [scratch(), ["serve", "--workspace", "/no/such/folder"], "is not a folder"],
    [scratch(), ["status"], "no daemon is running", 3],
    [scratch(), ["status", "--nope"], "unknown option", 2],
  ];
  for (const [where, args, words, code = 1] of cases)
    expect(await patchbay(where, args)).toMatchObject({ code, stderr: expect.stringContaining(words) });
});
