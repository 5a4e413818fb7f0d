// GET /api/events.
import { expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, gateway } from "../support/world.js";

shareSetup(async () => {
  const bay = await gateway({ g: fixture() });
  const response = await fetch(`${bay.url}/api/events`, { headers: { authorization: `Bearer ${bay.tokens.admin}` } });
  await bay.post("mount", { sessionId: "s" });
  await bay.post("call", { sessionId: "s", name: "g__echo", arguments: { secret: "hidden" } });
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream()))
    if ((text += chunk).includes("outcome")) break;
  return { text };
});

test("an event reports a new session", ({ text }) => {
  expect(text).toContain('event: session\ndata: {"type":"session","sessionId":"s","state":"opened"}');
});

test("an event reports a change of a session's mounts", ({ text }) => {
  expect(text).toContain('event: mounts\ndata: {"type":"mounts","sessionId":"s"}');
});

test("an event reports a call without its arguments", ({ text }) => {
  expect(text).toMatch(
    /event: call\ndata: {"type":"call","sessionId":"s","server":"g","method":"tools\/call","tool":"echo","ms":[\d.]+,"outcome":"ok"}/,
  );
});
