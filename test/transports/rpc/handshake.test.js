// Finding out which era a server speaks.
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { clientOf, ERAS, fixture, fixtureReadingShell, gateway, journal } from "../../support/world.js";

const methodsSeen = async (client) => (await client.ask("s__seen")).map(({ method }) => method);

describe.for(["ignore-probe", "exit-on-probe"])("a legacy server with the quirk %s", (quirk) => {
  shareSetup(async () => {
    const { env, starts } = journal();
    const bay = await gateway({ s: fixture({ quirk }, { env }) });
    const tools = await (await bay.connect("modern")).tools();
    await bay.close();
    const before = starts();
    const methods = await methodsSeen(await (await gateway(undefined, { home: bay.home })).connect("modern"));
    return { tools, methods, laterStarts: starts() - before };
  });

  test("is served", ({ tools }) => {
    expect(tools).toContain("s__echo");
  });

  test("is not probed again after a restart", ({ methods, laterStarts }) => {
    expect({ firstMethod: methods[0], laterStarts }).toEqual({ firstMethod: "initialize", laterStarts: 1 });
  });
});

test.for(ERAS)("a %s server that starts slowly is spoken to in its own era", async (era) => {
  const client = await (await gateway({ s: fixture({ era, delay: 2300 }) })).connect("modern");
  const { line } = await client.ask("s__echo");
  if (era === "modern") expect(line).toContain("protocolVersion");
  else expect(line).not.toContain("protocolVersion");
});

test("a cached era that no longer holds is detected again", async () => {
  const bay = await gateway({ s: fixtureReadingShell("era") }, { env: { SHELL: "legacy" } });
  await (await bay.connect("modern")).tools();
  await bay.close();
  const client = await (await gateway(undefined, { home: bay.home, env: { SHELL: "modern" } })).connect("legacy");
  expect((await methodsSeen(client))[0]).toBe("server/discover");
});

test("a server whose entry gives its era is not probed", async () => {
  const client = await clientOf({ s: fixture({}, { era: "legacy" }) }, "modern");
  expect(await methodsSeen(client)).not.toContain("server/discover");
});

test("a server whose entry gives the wrong era fails", async () => {
  const bay = await gateway({ wrong: fixture({}, { era: "modern" }) });
  await expect.poll(async () => (await bay.server("wrong")).status).toBe("failed");
});
