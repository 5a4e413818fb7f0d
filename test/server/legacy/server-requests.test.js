// Server requests that wait for a legacy client's answer.
import { expect, test } from "vitest";
import { ALL_CAPABILITIES, said } from "../../support/client.js";
import { asking, capabilities, FORM, YES } from "../../support/elicitation.js";
import { fixture, gateway } from "../../support/world.js";

test("a server request is withdrawn when its call is cancelled", async () => {
  const bay = await gateway({ s: fixture({ era: "modern" }) });
  const silent = await bay.connect("legacy", { capabilities });
  await silent.listen();
  const [question, withdrawn] = [silent.next("elicitation/create"), silent.next("notifications/cancelled")];
  const { cancel } = silent.begin("s__ask", { rounds: [[FORM]] });
  const { id } = await question;
  await cancel();
  expect((await withdrawn).params.requestId).toBe(id);
});

test("a modern server that keeps asking is stopped after 32 rounds", async () => {
  const bay = await gateway({ s: fixture({ era: "modern" }) });
  const patient = await bay.connect("legacy", { capabilities: ALL_CAPABILITIES, answer: () => YES });
  expect((await patient.call("s__ask", { rounds: Array.from({ length: 40 }, () => [FORM]) })).error.message).toContain(
    "32 rounds",
  );
});

test("cancelling one call does not withdraw a server request that another call may have caused", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy", { capabilities });
  const waiting = client.call("s__run", {
    code: `await new Promise((go) => (globalThis.go = go)); return context.ask(${JSON.stringify(FORM)})`,
  });
  await expect.poll(() => client.ask("s__run", { code: "return typeof globalThis.go" })).toBe("function");
  const question = client.next("elicitation/create");
  const { cancel } = client.begin("s__run", { code: "go(); await new Promise(() => {})" });
  const { id } = await question;
  await cancel();
  await client.send({ jsonrpc: "2.0", id, result: YES });
  expect(said(await waiting)).toEqual(YES);
});

test("a client that leaves during a server request does not block a refresh", async () => {
  const bay = await gateway({ s: fixture() });
  const leaver = await bay.connect("legacy", { capabilities });
  await leaver.request("tools/call", asking(FORM), { until: () => true });
  leaver.hangUp();
  expect((await bay.post("refresh", { wait: 20 })).status).toBe(200);
});
