// Which client gets a server's request or log message.
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { methodsOf, said } from "../../support/client.js";
import { asking, capabilities, FORM, YES } from "../../support/elicitation.js";
import { shareSetup } from "../../support/setup.js";
import { clientOf, ERAS, fixture, gateway, workspace } from "../../support/world.js";

describe.for(
  ERAS.flatMap((era) => [
    [era, "in flight"],
    [era, "just cancelled"],
  ]),
)("while another %s client's call to a shared server is %s", ([era, state]) => {
  shareSetup(async () => {
    const bay = await gateway({ s: fixture({}, { scope: "shared" }) }, { drainTimeout: "50ms" });
    const [holder, asker] = [
      await bay.connect(era, { capabilities, answer: () => YES }),
      await bay.connect(era, { capabilities, answer: () => YES }),
    ];
    await asker.setLevel("debug");
    const { cancel } = holder.begin("s__hold");
    await asker.ask("s__holding", { count: 1 });
    if (state === "just cancelled") await cancel();
    const asked = await asker.request("tools/call", asking(FORM));
    return { bay, asked, logged: await asker.call("s__log", { levels: ["error"] }) };
  });

  test("a server request is refused with the fix", ({ asked }) => {
    expect(said(asked)[0][0].error.message).toContain('"scope": "session"');
  });

  test("a log message does not reach the caller", ({ logged }) => {
    expect(logged.events).toEqual([]);
  });

  test("a log message is kept in the server's log", async ({ bay }) => {
    expect((await bay.api("get", "/api/logs?server=s")).text).toContain("a line of error");
  });
});

test("parallel modern calls in a named session count as one client's", async () => {
  const client = await (
    await gateway({ s: fixture({}, { scope: "session" }) })
  ).connect("modern", { capabilities, answer: () => YES, query: { session: "me" } });
  client.begin("s__hold");
  await client.ask("s__holding", { count: 1 });
  expect(said(await client.request("tools/call", asking(FORM)))).toEqual([[YES]]);
});

test("a message between calls reaches the client only if the server is the session's own", async () => {
  const bay = await gateway({ own: fixture(), shared: fixture({}, { scope: "shared" }) });
  const client = await bay.connect("legacy");
  await client.listen();
  const line = (data) => ({ message: { method: "notifications/message", params: { level: "info", data } } });
  const heard = client.next("notifications/message");
  await client.ask("shared__later", line("shared"));
  await expect.poll(async () => (await bay.api("get", "/api/logs?server=shared")).text).toContain("shared\\");
  await client.ask("own__later", line("own"));
  expect((await heard).params.data).toBe("own");
});

describe("client capabilities", () => {
  shareSetup(async () => {
    const here = workspace();
    const bay = await gateway({ s: fixture({}, { scope: "session" }), shared: fixture({}, { scope: "shared" }) });
    const client = await bay.connect("legacy", {
      capabilities: { sampling: { tools: {} }, tasks: { list: {} } },
      query: { workspace: here },
    });
    const offered = async (server) => (await client.ask(`${server}__whoami`)).greeting.capabilities;
    return { here, client, toShared: await offered("shared"), toOwn: await offered("s") };
  });

  test("a shared server is offered sampling and elicitation but no roots", ({ toShared }) => {
    expect(toShared).toEqual({ sampling: {}, elicitation: { form: {}, url: {} } });
  });

  test("a session's server is offered roots and what its client declared, except tasks", ({ toOwn }) => {
    expect(toOwn).toEqual({ sampling: { tools: {} }, roots: { listChanged: true } });
  });

  test("the gateway itself answers a server's ping", async ({ client }) => {
    expect(said(await client.request("tools/call", asking({ method: "ping" })))).toEqual([[{}]]);
  });

  test("the workspace is the root of a client that has no roots", async ({ here, client }) => {
    const answers = said(await client.request("tools/call", asking({ method: "roots/list" })));
    expect(answers).toEqual([[{ roots: [{ uri: pathToFileURL(here).href }] }]]);
  });

  test("a change of roots is passed only to the session's server", async ({ client }) => {
    await client.notify("notifications/roots/list_changed");
    expect(methodsOf(await client.ask("s__seen"))).toContain("notifications/roots/list_changed");
    expect(methodsOf(await client.ask("shared__seen"))).not.toContain("notifications/roots/list_changed");
  });
});

describe("a legacy server's error that asks for a visit to a URL", () => {
  const visit = { mode: "url", url: "https://example.com/in", message: "Sign in" };
  const call = {
    name: "s__fail",
    arguments: { code: -32042, message: "sign in", data: { elicitations: [{ ...visit, elicitationId: "e" }] } },
  };

  const connect = (era, options) => clientOf({ s: fixture() }, era, options);

  test("reaches a legacy client as that error", async () => {
    const legacy = await connect("legacy", { capabilities });
    expect((await legacy.request("tools/call", call)).error.code).toBe(-32042);
  });

  test("is followed by the completion notification for a legacy client", async () => {
    const legacy = await connect("legacy", { capabilities });
    await legacy.listen();
    await legacy.request("tools/call", call);
    const done = legacy.next("notifications/elicitation/complete");
    await legacy.ask("s__later", {
      message: { method: "notifications/elicitation/complete", params: { elicitationId: "e" } },
    });
    expect((await done).params).toEqual({ elicitationId: "e" });
  });

  test("becomes an input request for a modern client", async () => {
    const modern = await connect("modern", { capabilities });
    expect(Object.values((await modern.round("tools/call", call)).result.inputRequests)).toEqual([
      { method: "elicitation/create", params: visit },
    ]);
  });

  test("fails the call if a modern client declines", async () => {
    const modern = await connect("modern", { capabilities, answer: () => ({ action: "decline" }) });
    expect((await modern.request("tools/call", call)).error.code).toBe(-32603);
  });

  test("fails the call if a modern client cannot open URLs", async () => {
    const modern = await connect("modern");
    expect((await modern.round("tools/call", call)).error.code).toBe(-32603);
  });
});
