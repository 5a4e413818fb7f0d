// POST /api/connect, /api/restart and /api/disconnect.
import { expect, test } from "vitest";
import { twoSessions } from "../support/rest.js";
import { gone } from "../support/world.js";

async function connected() {
  const { bay, client } = await twoSessions();
  const control = async (action, server = "w") =>
    (await bay.post(action, { server, sessionId: "a" })).body.workspace.servers[0];
  return { client, control, first: await control("connect") };
}

test("connect starts the process that calls then reach", async () => {
  const { client, first } = await connected();
  expect(first).toMatchObject({ status: "ready", pid: (await client.ask("w__whoami")).pid });
});

test("restart replaces the process of a server given by its mount name", async () => {
  const { control, first } = await connected();
  const second = await control("restart", first.mountName);
  expect(second).toMatchObject({ status: "ready" });
  expect(second.pid).not.toBe(first.pid);
});

test("disconnect stops the process but keeps the tools listed", async () => {
  const { control, first } = await connected();
  expect(await control("disconnect")).toMatchObject({ status: "idle", tools: first.tools });
  await gone(first.pid);
});

test("a call after disconnect starts the server again", async () => {
  const { client, control } = await connected();
  await control("disconnect");
  expect((await client.call("w__echo")).result).toBeDefined();
});
