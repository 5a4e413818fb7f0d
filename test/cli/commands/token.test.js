import { describe, expect, test } from "vitest";
import { ensureTokens, restrictedTokenIn } from "../../../src/state/tokens.ts";
import { mint, revoke } from "../../server/tokens/support.js";
import { bridge } from "../../support/bridge.js";
import { rpc } from "../../support/client.js";
import { shareSetup } from "../../support/setup.js";
import { fixture, gateway, namesOf, patchbay, scratch, served, workspace } from "../../support/world.js";

const INITIALIZE = `${JSON.stringify(rpc("initialize", { protocolVersion: "2025-11-25" }))}\n`;
const toolsOf = async (client) => namesOf((await client.request("tools/list")).result.tools);

describe("with a daemon that has named no folder", () => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture() }, { named: false });
    const sessionsOf = async (name) => (await bay.sessions()).filter(({ tokenName }) => tokenName === name);
    return { bay, sessionsOf };
  });

  test("token create prints the token alone, and keeps every limit", async ({ bay }) => {
    const cwd = scratch();
    const flags = ["--workspace", ".", "--tools", "s__{a,b},x", "--tools", "y", "--readonly", "--ttl", "8h"];
    const created = await patchbay(scratch(), ["token", "create", "cli", ...flags, "--home", bay.home], { cwd });
    expect(created).toMatchObject({ code: 0, stdout: expect.stringMatching(/^pbr_[\da-f]{48}\n$/) });
    const { tokens } = JSON.parse((await patchbay(bay.home, ["token", "list", "--json"])).stdout);
    expect(tokens.find(({ name }) => name === "cli")).toMatchObject({
      workspace: cwd,
      tools: ["s__{a,b}", "x", "y"],
      readonly: true,
      expiresAt: expect.any(String),
    });
    expect(await patchbay(bay.home, ["token", "craete", "x"])).toMatchObject({ code: 2, stdout: "" });
  });

  test("token create warns of the globs that match no tool, and names no folder", async ({ bay }) => {
    const cwd = scratch();
    const words = ["token", "create", "typo", "--workspace", ".", "--tools", "echo,s__echo,t__*,s__who*"];
    const { code, stderr } = await patchbay(bay.home, words, { cwd });
    expect({ code, warned: stderr.match(/(?<=^warning: )\S+/gm) }).toEqual({ code: 0, warned: ['"echo"', '"t__*"'] });
    expect((await bay.connect("legacy", { query: { workspace: cwd } })).greeting.status).toBe(403);
  });

  test.for([
    ["ls", /^TOKEN|^No restricted tokens/],
    ["craete", /has create, list and revoke/],
    ["create --help", /--json[^]*--home/],
  ])("token %s is helpful", async ([words, expected], { bay }) => {
    const { stdout, stderr } = await patchbay(bay.home, ["token", ...words.split(" ")]);
    expect(stdout + stderr).toMatch(expected);
  });

  test("connect gets the token's workspace and limits, lends no variable, and ends its session", async ({
    bay,
    sessionsOf,
  }) => {
    const own = scratch();
    const env = {
      PATCHBAY_TOKEN: await mint(bay, "local", { workspace: own, tools: ["s__whoami"] }),
      AWS_PROFILE: "prod",
    };
    const client = await bridge(bay.home, "legacy", { env });
    expect(await toolsOf(client)).toEqual(["s__whoami"]);
    const seen = await client.ask("s__whoami");
    expect({ cwd: seen.cwd, profile: seen.env.AWS_PROFILE }).toEqual({ cwd: own, profile: undefined });
    client.child.kill("SIGKILL");
    await expect.poll(() => sessionsOf("local")).toEqual([]);
  });

  test("connect tells its client that the token has ended, and takes no stored one", async ({ bay }) => {
    const env = { PATCHBAY_TOKEN: await mint(bay, "ending"), PATCHBAY_ADMIN_TOKEN: bay.tokens.admin };
    const client = await bridge(bay.home, "legacy", { env });
    await revoke(bay, "ending");
    for (const name of ["s__echo", "s__whoami"])
      expect((await client.call(name)).error.message).toContain("was revoked");
    const late = await patchbay(bay.home, ["connect"], { env, input: INITIALIZE });
    expect(late).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("was revoked"),
      stderr: expect.stringContaining("was revoked"),
    });
  });

  test("connect does not pass over the entries of a folder that no admin has named", async ({ bay }) => {
    const env = { PATCHBAY_TOKEN: await mint(bay, "unnamed") };
    const { stderr } = await patchbay(bay.home, ["connect"], { env, input: INITIALIZE, cwd: workspace({}) });
    expect(stderr).toContain("patchbay trust");
  });

  test("call does not put the stored admin token in the place of a restricted one", async ({ bay }) => {
    const env = { PATCHBAY_TOKEN: await mint(bay, "shell", { tools: [] }) };
    expect(await patchbay(bay.home, ["call", "s__echo"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("restricted token"),
    });
  });

  test("headers passes the token on, and names no folder to the daemon", async ({ bay, sessionsOf }) => {
    const env = { PATCHBAY_TOKEN: await mint(bay, "helper", { tools: ["s__echo"] }) };
    const { stdout } = await patchbay(bay.home, ["headers"], { env, cwd: scratch() });
    const headers = Object.fromEntries(new Headers(JSON.parse(stdout)));
    expect(await (await bay.connect("modern", { headers })).tools()).toEqual(["s__echo"]);
    expect((await sessionsOf("helper")).map((each) => each.workspace)).toEqual([undefined]);
  });
});

test("connect needs only the URL and the token, also for parameter headers and after a restart", async () => {
  const first = await gateway({ s: await served({ era: "modern", via: "http" }, { stateless: true }) });
  const cwd = scratch();
  const env = { PATCHBAY_URL: first.url, PATCHBAY_TOKEN: await mint(first, "ci", { tools: ["s__mirrored"] }) };
  const client = await bridge(scratch(), "modern", { env, cwd });
  expect((await client.ask("s__mirrored", { region: "eu" })).headers).toMatchObject({ "mcp-param-region": "eu" });
  await first.close();
  const bay = await gateway(undefined, { home: first.home, port: Number(new URL(first.url).port) });
  expect(await toolsOf(client)).toEqual(["s__mirrored"]);
  expect(await bay.sessions()).toMatchObject([{ tokenName: "ci", workspace: cwd }]);
  const listenEnded = client.next("answer listen");
  await revoke(bay, "ci");
  expect((await listenEnded).error.message).toContain("was revoked");
});

test("a daemon that an agent starts does not take its restricted token for a built-in one", () => {
  const state = scratch();
  const stored = ensureTokens(state, {});
  expect(ensureTokens(state, { PATCHBAY_TOKEN: " pbr_a", PATCHBAY_ADMIN_TOKEN: '"pbr_b"' })).toEqual(stored);
});

test.for(['"pbr_a"', "Bearer pbr_a", '{"token":"pbr_a"}', "pbr_a\nCreated"])(
  "PATCHBAY_TOKEN=%j does not pass for no restricted token",
  (value) => {
    expect(() => restrictedTokenIn({ PATCHBAY_TOKEN: value })).toThrow("the restricted token alone");
  },
);

test.for(["$PATCHBAY_TOKEN", "${PATCHBAY_TOKEN}", "${env:PATCHBAY_TOKEN}", "{env:PATCHBAY_TOKEN}", "%PATCHBAY_TOKEN%"])(
  "a client's unexpanded %s does not become the agent token",
  (value) => expect(ensureTokens(scratch(), { PATCHBAY_TOKEN: value }).agent).toMatch(/^pb_/),
);
