import { expect, test } from "vitest";
import { ALL_CAPABILITIES } from "../../support/client.js";
import { ERAS, fixture, gateway } from "../../support/world.js";

const ELICIT = {
  method: "elicitation/create",
  params: { message: "Go on?", requestedSchema: { type: "object", properties: {} } },
};
const ACCEPT = { action: "accept", content: {} };

test.for(ERAS)("a %s client answers an elicitation through two gateways", async (era) => {
  const inner = await gateway({ s: fixture() });
  const headers = { authorization: `Bearer ${inner.tokens.agent}` };
  const outer = await gateway({ inner: { url: `${inner.url}/mcp`, headers, era: "modern" } });
  const client = await outer.connect(era, { capabilities: ALL_CAPABILITIES, answer: () => ACCEPT });
  expect(await client.ask("inner__s__ask", { rounds: [[ELICIT], [ELICIT]] })).toEqual([[ACCEPT], [ACCEPT]]);
});

test("a handle from before a restart is refused, and does not reach a modern server", async () => {
  const client = await (await gateway({ s: fixture({ era: "modern" }) })).connect("modern");
  const reply = await client.round("tools/call", { name: "s__echo", requestState: "patchbay.0123456789abcdef" });
  expect(reply.error).toMatchObject({ code: -32602, message: expect.stringContaining("make the call again") });
});
