import { describe, expect, test } from "vitest";
import { ALL_CAPABILITIES, said } from "../support/client.js";
import { cleanUp, eventually } from "../support/setup.js";
import { ERAS, fixture, gateway } from "../support/world.js";

const ELICIT = {
  method: "elicitation/create",
  params: { message: "Go on?", requestedSchema: { type: "object", properties: {} } },
};

describe("while the daemon waits for a call before it stops,", () => {
  async function withHeldCall(era) {
    const bay = await gateway({ s: fixture(), busy: fixture() });
    const client = await bay.connect(era, { capabilities: ALL_CAPABILITIES });
    const held = client.begin("busy__hold");
    await client.ask("busy__holding", { count: 1 });
    cleanUp(() => held.cancel());
    const beginShutdown = async () => {
      void bay.close();
      await eventually(async () => expect((await bay.api("get", "/readyz")).status).toBe(503));
    };
    return { client, beginShutdown };
  }

  test.for(ERAS)("a %s request with a made-up requestState is refused", async (era) => {
    const { client, beginShutdown } = await withHeldCall(era);
    await beginShutdown();
    expect(await client.round("tools/call", { name: "s__echo", requestState: "made up" })).toMatchObject({
      status: 503,
    });
  });

  test("a parked call can still be finished", async () => {
    const { client, beginShutdown } = await withHeldCall("modern");
    const call = { name: "s__ask", arguments: { rounds: [[ELICIT]] } };
    const { requestState } = (await client.round("tools/call", call)).result;
    await beginShutdown();
    const reply = await client.round("tools/call", {
      ...call,
      requestState,
      inputResponses: { q1: { action: "decline" } },
    });
    expect(said(reply)).toEqual([[{ action: "decline" }]]);
  });
});
