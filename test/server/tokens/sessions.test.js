import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { rpc, said } from "../../support/client.js";
import { asking, capabilities, FORM, YES } from "../../support/elicitation.js";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, gateway, scratch, workspace } from "../../support/world.js";
import { mint, revoke } from "./support.js";

const refusalOf = async (client) => {
  const { status, error } = await client.firstReply("tools/list");
  return { status, code: error?.data?.code };
};

describe("a token's sessions", () => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture({}, { scope: "shared" }) });
    return {
      bay,
      token: await mint(bay, "ci", { tools: ["s__echo", "s__ask", "s__hold"] }),
      other: await mint(bay, "other"),
    };
  });

  test.for(ERAS)("do not include a named one that another opened (%s)", async (era, { bay, token, other }) => {
    await bay.post("mount", { sessionId: `review-${era}` });
    await (await bay.connect("modern", { token: other, query: { session: "theirs" } })).tools();
    const byQuery = await bay.connect(era, { token, query: { session: `review-${era}` } });
    const byHeader = await bay.connect(era, { token, headers: { "patchbay-session": `review-${era}` } });
    for (const client of [byQuery, byHeader])
      expect(await refusalOf(client)).toEqual({ status: 403, code: "forbidden" });
    for (const secret of [token, bay.tokens.agent])
      expect(
        await refusalOf(await bay.connect(era, { token: secret, query: { session: "~other:theirs" } })),
      ).toMatchObject({ status: 400 });
    expect(await (await bay.connect(era, { token, query: { session: "theirs" } })).tools()).not.toContain("s__whoami");
  });

  test.for(ERAS)("take no name from a wider client that comes later (%s)", async (era, { bay, token }) => {
    const query = { session: `squatted-${era}` };
    const early = await bay.connect(era, { token, query });
    await early.tools();
    await bay.post("mount", { sessionId: query.session, env: { SECRET: "of the admin" } });
    expect(await (await bay.connect(era, { query })).tools()).toContain("s__whoami");
    expect(await early.tools()).toEqual(["s__echo", "s__hold", "s__ask"]);
    const sessions = (await bay.sessions()).filter(({ sessionId }) => sessionId.endsWith(query.session));
    expect(sessions.map(({ sessionId, tokenName }) => [sessionId, tokenName])).toEqual([
      [`~ci:${query.session}`, "ci"],
      [query.session, undefined],
    ]);
  });

  test("are not shared with the unnamed modern clients of other tokens", async ({ bay, token, other }) => {
    for (const secret of [bay.tokens.agent, token, other, token])
      await (await bay.connect("modern", { token: secret, name: "same" })).tools();
    const sessions = (await bay.sessions()).filter(({ programs }) => programs?.includes("same"));
    expect(sessions.map(({ tokenName }) => tokenName)).toEqual([undefined, "ci", "other"]);
  });

  test("cannot be entered by an Mcp-Session-Id, in either direction", async ({ bay, token, other }) => {
    const { agent, admin } = bay.tokens;
    for (const [owner, intruder] of [
      [agent, token],
      [admin, token],
      [other, token],
      [token, agent],
      [token, admin],
    ]) {
      const client = await bay.connect("legacy", { token: owner });
      const headers = { authorization: `Bearer ${intruder}` };
      const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
      const replies = [
        await client.send(rpc("tools/list"), { headers }),
        await client.send([rpc("ping")], { headers }),
        await client.send(cancel, { headers }),
        await client.send(undefined, { method: "GET", headers: { ...headers, "last-event-id": "1" } }),
        await client.send(undefined, { method: "DELETE", headers }),
      ];
      expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 404, 404]);
      expect(await client.tools()).toContain("s__echo");
    }
  });

  test("keep a parked call from another token", async ({ bay, token }) => {
    const [own, agent] = await Promise.all(
      [token, undefined].map((each) => bay.connect("modern", { token: each, capabilities })),
    );
    for (const [first, second] of [
      [own, agent],
      [agent, own],
    ]) {
      const { requestState } = (await first.round("tools/call", asking(FORM))).result;
      const retry = { ...asking(FORM), requestState, inputResponses: { q1: YES } };
      expect((await second.round("tools/call", retry)).error.message).toContain("another request's");
      expect(said(await first.round("tools/call", retry))).toEqual([[YES]]);
    }
  });
});

test("sessions stay their token's after a restart, and a new token of the same name inherits none", async () => {
  const first = await gateway({});
  const token = await mint(first, "ci");
  const [own, agent] = [
    await first.connect("legacy", { token, query: { session: "s" } }),
    await first.connect("legacy"),
  ];
  await first.close();
  const bay = await gateway({}, { home: first.home });
  const ping = async (client, secret) => {
    client.url = `${bay.url}/mcp`;
    return (await client.send(rpc("ping"), { headers: { authorization: `Bearer ${secret}` } })).status;
  };
  expect([await ping(agent, token), await ping(own, bay.tokens.agent), await ping(own, token)]).toEqual([
    404, 404, 200,
  ]);
  await revoke(bay, "ci");
  const successor = await mint(bay, "ci");
  expect([await ping(own, token), await ping(own, successor)]).toEqual([401, 404]);
  expect((await bay.sessions()).filter(({ tokenName }) => tokenName)).toEqual([]);
});

test("with --no-auth a token still restricts, its session needs it, and a dead one is refused", async () => {
  const bay = await gateway({ s: fixture() }, { auth: false });
  const token = await mint(bay, "ci", { tools: ["s__echo"] });
  const client = await bay.connect("legacy", { token });
  expect(await client.tools()).toEqual(["s__echo"]);
  expect((await client.send(rpc("tools/list"), { headers: { authorization: undefined } })).status).toBe(404);
  await revoke(bay, "ci");
  expect(await refusalOf(await bay.connect("modern", { token }))).toEqual({ status: 401, code: "unauthorized" });
});

describe("a token with a workspace", () => {
  shareSetup(async () => {
    const outer = workspace({});
    const [own, outside] = [join(outer, "app"), scratch()];
    mkdirSync(join(own, "src"), { recursive: true });
    symlinkSync(outside, join(own, "link"));
    const bay = await gateway({ s: fixture() }, { named: false, workspace: outside });
    return { bay, own, outer, outside, token: await mint(bay, "ci", { workspace: own }) };
  });

  test.for(ERAS)("gets it if it names none, or a folder inside (%s)", async (era, { bay, own, token }) => {
    for (const query of [
      {},
      { workspace: own },
      { cwd: join(own, "src") },
      { workspace: join(own, "src"), session: era },
    ])
      expect(await refusalOf(await bay.connect(era, { token, query }))).toMatchObject({ status: 200 });
    const workspaces = (await bay.sessions()).flatMap((each) => (each.tokenName === "ci" ? each.workspace : []));
    expect(new Set(workspaces)).toEqual(new Set([own]));
    expect(await refusalOf(await bay.connect(era, { query: { workspace: own } }))).toMatchObject({ status: 403 });
  });

  test.for(ERAS)("is led outside by no address (%s)", async (era, { bay, own, outer, outside, token }) => {
    for (const folder of [outside, outer, join(own, "link"), `${own}/..`, `${own}-other`, join(outside, "missing")]) {
      for (const way of [
        { query: { workspace: folder } },
        { query: { cwd: folder } },
        { headers: { "patchbay-workspace": folder } },
      ])
        expect(await refusalOf(await bay.connect(era, { token, ...way }))).toEqual({ status: 403, code: "forbidden" });
    }
  });

  test.for(ERAS)("is led outside by no root (%s)", async (era, { bay, own, outside, token }) => {
    const urlOf = (path) => pathToFileURL(path).href;
    const escapes = [urlOf(outside), urlOf(join(own, "link")), `${urlOf(own)}/../`, "file:///no-such-top/x", outside];
    let uris = escapes;
    const answer = () => ({ roots: uris.map((uri) => ({ uri })) });
    const client = await bay.connect(era, { token, capabilities: { roots: {} }, answer });
    const roots = async () => (await client.ask("s__ask", { rounds: [[{ method: "roots/list" }]] }))[0][0].roots;
    expect(await roots()).toEqual([{ uri: urlOf(own) }]);
    uris = [...escapes, urlOf(join(own, "src"))];
    expect(await roots()).toEqual([{ uri: urlOf(join(own, "src")) }]);
    expect((await client.ask("s__whoami")).cwd).toBe(own);
  });

  test.for(ERAS)("is refused while a link has the folder's place (%s)", async (era, { bay, outside }) => {
    const folder = scratch();
    const token = await mint(bay, `moved-${era}`, { workspace: folder });
    const earlier = await bay.connect(era, { token });
    await earlier.tools();
    rmSync(folder, { recursive: true });
    symlinkSync(outside, folder);
    expect(await earlier.call("s__whoami")).toMatchObject({ status: 403, error: { data: { code: "forbidden" } } });
    expect(await refusalOf(await bay.connect(era, { token }))).toEqual({ status: 403, code: "forbidden" });
    rmSync(folder);
    mkdirSync(folder);
    expect((await earlier.ask("s__whoami")).cwd).toBe(folder);
  });

  test("differs from one without, which opens the folders that the agent token does", async ({ bay, own, outside }) => {
    const token = await mint(bay, "anywhere");
    const statusAt = async (folder) =>
      (await refusalOf(await bay.connect("modern", { token, query: { workspace: folder } }))).status;
    expect([await statusAt(outside), await statusAt(own)]).toEqual([200, 403]);
  });
});
