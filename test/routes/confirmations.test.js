// The queue of calls whose clients cannot ask, over REST and on the command line.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { bridge } from "../support/bridge.js";
import { answerQueued, notRun, queued, queueOf } from "../support/confirmations.js";
import { shareSetup } from "../support/setup.js";
import { ERAS, fixture, gateway, patchbay } from "../support/world.js";

shareSetup(async () => {
  const bay = await gateway({ s: fixture({}, { scope: "shared", confirm: ["echo"] }) });
  const connect = (era, session = randomUUID()) => bay.connect(era, { query: { session }, name: "agent" });
  return { bay, connect };
});

describe.for(ERAS)("a %s client's call", (era) => {
  test("is listed, and runs once when it is allowed", async ({ bay, connect }) => {
    const reply = (await connect(era, era)).ask("s__echo", { a: 1 }, { id: "call" });
    const [waiting] = await queued(bay);
    expect(waiting).toEqual({
      id: expect.stringMatching(/^[\da-f]{16}$/),
      server: "s",
      tool: "echo",
      name: "s__echo",
      arguments: { a: 1 },
      question: 'Run the tool "echo" of the server "s"?\n  a: 1',
      sessionId: era,
      program: "agent",
      token: "agent",
      requestId: "call",
      expires: expect.any(String),
    });
    expect((await bay.post(`confirmations/${waiting.id}`, { allow: true })).body).toMatchObject({ allowed: true });
    expect((await reply).line).toContain('"a":1');
    expect((await bay.post(`confirmations/${waiting.id}`, { allow: true })).status).toBe(404);
  });

  test("leaves the queue when it is cancelled", async ({ bay, connect }) => {
    const { cancel } = (await connect(era)).begin("s__echo");
    await queued(bay);
    await cancel();
    expect(await queued(bay, 0)).toEqual([]);
  });
});

test("a switch refuses a waiting call", async ({ bay, connect }) => {
  const reply = (await connect("legacy", "switched")).call("s__echo");
  await queued(bay);
  await bay.post("toggle", { sessionId: "switched", server: "s", tool: "echo", enabled: false });
  expect((await reply).result).toMatchObject(notRun("switched off"));
});

test("a running mark does not block an answer", async ({ bay, connect }) => {
  const reply = (await connect("legacy", "marked")).call("s__echo");
  await bay.mark("marked", true);
  expect((await answerQueued(bay, { allow: false })).status).toBe(200);
  expect((await reply).result).toMatchObject(notRun("the user denied it"));
  await bay.mark("marked", false);
});

test("a REST call waits through bad answers, and is not allowed for a session that it lacks", async ({ bay }) => {
  const reply = bay.post("call", { name: "s__echo" }).then(({ body }) => body);
  for (const body of [{}, { allow: "yes" }, { allow: true, session: true }])
    expect((await answerQueued(bay, body)).status).toBe(400);
  await answerQueued(bay, { allow: false });
  expect(await reply).toMatchObject(notRun("denied"));
});

test("`pending` and `allow --session` let a bridge's calls through", async ({ bay }) => {
  const client = await bridge(bay.home, "legacy");
  const reply = client.ask("s__echo", { text: "a\u001b[2J" });
  const [{ id }] = await queued(bay);
  expect((await patchbay(bay.home, ["pending"])).stdout).toMatch(
    new RegExp(`^${id} .*s left\\nRun the tool "echo".*\\n  text: "a\\\\u001b\\[2J"\\n`),
  );
  expect((await patchbay(bay.home, ["allow", id, "--session"])).stdout).toContain("rest of its session");
  expect([await reply, await client.ask("s__echo")]).toMatchObject([{ line: expect.any(String) }, {}]);
  expect(await queueOf(bay)).toEqual([]);
});

test("`call` fails once `deny` has refused it", async ({ bay }) => {
  const called = patchbay(bay.home, ["call", "s__echo", "--global"]);
  const [{ id }] = await queued(bay);
  expect((await patchbay(bay.home, ["deny", id])).stdout).toBe("Denied s__echo.\n");
  expect(await called).toMatchObject({ code: 1, stdout: expect.stringContaining("was not run") });
});
