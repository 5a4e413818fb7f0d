import { once } from "node:events";
import { request } from "node:http";
import { expect, test } from "vitest";
import { eventually } from "../support/setup.js";
import { gateway } from "../support/world.js";

/** Resolves to the function that hangs up. That resolves once the daemon has closed the connection too. */
async function attach({ url, tokens }, body) {
  const headers = { authorization: `Bearer ${tokens.admin}`, "content-type": "application/json" };
  const outgoing = request(`${url}/api/attach`, { method: "POST", headers, agent: false });
  const [response] = await once(outgoing.end(JSON.stringify({ sessionId: "me", ...body })), "response");
  response.resume().on("error", () => {});
  return () => once(response.socket.end(), "close");
}

const sessionIds = async (bay) =>
  (await bay.api("get", "/api/sessions")).body.sessions.map(({ sessionId }) => sessionId);

test("a session stays when the first of two holders hangs up", async () => {
  const bay = await gateway({});
  const [hangUp] = [await attach(bay), await attach(bay)];
  await hangUp();
  expect(await sessionIds(bay)).toEqual(["me"]);
});

test("a session ends when its last holder hangs up", async () => {
  const bay = await gateway({});
  for (const hangUp of [await attach(bay), await attach(bay)]) await hangUp();
  await eventually(async () => expect(await sessionIds(bay)).toEqual([]));
});

test("a session stays if one of its holders asked to keep it", async () => {
  const bay = await gateway({});
  for (const hangUp of [await attach(bay, { keep: true }), await attach(bay)]) await hangUp();
  expect(await sessionIds(bay)).toEqual(["me"]);
});
