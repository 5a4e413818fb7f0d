import { once } from "node:events";
import { request } from "node:http";
import { describe, expect, test } from "vitest";
import { callsOf, rpc } from "../../support/client.js";
import { queued, queueOf } from "../../support/confirmations.js";
import { asking, capabilities, FORM } from "../../support/elicitation.js";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, gateway, gone } from "../../support/world.js";
import { mint, revoke } from "./support.js";

describe("the end of a token", () => {
  shareSetup(async () => {
    const bay = await gateway({
      s: fixture({}, { scope: "shared" }),
      asker: fixture({}, { scope: "shared" }),
      own: fixture(),
      careful: fixture({}, { scope: "shared", confirm: ["echo"] }),
    });
    const agent = await bay.connect("modern");
    const cancellations = async (server = "s") =>
      (await agent.ask(`${server}__seen`)).filter(({ method }) => method === "notifications/cancelled").length;
    return { bay, agent, cancellations };
  });

  test.for(ERAS)("ends its calls, streams, sessions and servers (%s)", async (era, { bay, agent, cancellations }) => {
    const client = await bay.connect(era, { token: await mint(bay, era) });
    const { pid } = await client.ask("own__whoami");
    await client.listen();
    const before = await cancellations();
    const held = client.call("s__hold");
    await agent.call("s__holding", { count: 1 });
    expect((await revoke(bay, era)).body).toEqual({ name: era, revoked: true });
    expect((await held).error.message).toContain(`the token ${era} was revoked`);
    await client.stream.ended;
    expect(await cancellations()).toBe(before + 1);
    expect((await bay.sessions()).filter(({ tokenName }) => tokenName === era)).toEqual([]);
    await gone(pid);
    expect(await client.request("tools/list")).toMatchObject({
      status: 401,
      error: { message: expect.stringContaining("revoked") },
    });
  });

  test("cancels a parked call at its server", async ({ bay, cancellations }) => {
    const client = await bay.connect("modern", { token: await mint(bay, "parked"), capabilities });
    expect((await client.round("tools/call", { ...asking(FORM), name: "asker__ask" })).result.resultType).toBe(
      "input_required",
    );
    await revoke(bay, "parked");
    expect(await cancellations("asker")).toBe(1);
  });

  test.for(ERAS)("takes its call out of the confirmation queue, unsent (%s)", async (era, { bay, agent }) => {
    const client = await bay.connect(era, { token: await mint(bay, "queued") });
    const waiting = client.call("careful__echo");
    const [{ id, token }] = await queued(bay);
    expect(token).toBe("queued");
    await revoke(bay, "queued");
    expect(await queueOf(bay)).toEqual([]);
    expect((await waiting).text).toContain("the token queued was revoked");
    expect((await bay.post(`confirmations/${id}`, { allow: true })).status).toBe(404);
    expect(callsOf(await agent.ask("careful__seen"), "echo")).toEqual([]);
  });

  test("refuses a request whose body was still on its way", async ({ bay }) => {
    const token = await mint(bay, "slow");
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", expect: "100-continue" };
    const outgoing = request(`${bay.url}/mcp`, { method: "POST", headers });
    await once(outgoing, "continue");
    await revoke(bay, "slow");
    const [response] = await once(
      outgoing.end(JSON.stringify(rpc("initialize", { protocolVersion: "2025-11-25" }))),
      "response",
    );
    expect(response.resume().statusCode).toBe(401);
  });

  test("comes by itself when it expires", async ({ bay }) => {
    const client = await bay.connect("modern", { token: await mint(bay, "brief", { ttl: "700ms" }) });
    // On a busy machine the call may arrive too late to begin.
    expect((await client.call("s__hold")).error.message).toContain("has expired");
    expect((await bay.api("get", "/api/tokens/brief")).status).toBe(404);
  });
});

test.for(ERAS)("the end of a token ends a call that waits for a catalog (%s)", async (era) => {
  const bay = await gateway({}, { listTimeout: "10m" });
  const client = await bay.connect(era, { token: await mint(bay, "ci"), query: { session: "s" } });
  await client.tools();
  bay.configure({ mute: { command: "sleep", args: ["600"] } });
  await bay.listing();
  const lastSeen = async () => (await bay.sessions())[0].lastSeen;
  const before = await lastSeen();
  const waiting = client.call("mute__work");
  await expect.poll(async () => Date.parse(await lastSeen()) - Date.parse(before)).toBeGreaterThan(1);
  await revoke(bay, "ci");
  expect(await waiting).toMatchObject({ status: 200, error: { message: "the token ci was revoked" } });
});
