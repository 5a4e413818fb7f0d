// Large messages take several turns of the event loop. What is sent before and after them keeps its place.
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { resultOf, STREAM } from "../fixtures/scripted.js";
import { rpc, said } from "../support/client.js";
import { mountScripted } from "../support/remote.js";
import { fixture, gateway } from "../support/world.js";

const MiB = 2 ** 20;

test("a cancellation that overtakes its request's body still cancels the call", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy");
  await client.call("s__echo");
  const body = JSON.stringify(rpc("tools/call", { name: "s__hold", arguments: { padding: "x".repeat(MiB) } }, "big"));
  const headers = { ...client.headers, "content-type": "application/json", expect: "100-continue" };
  const upload = request(client.url, { method: "POST", headers });
  upload.flushHeaders();
  await once(upload, "continue");
  await client.notify("notifications/cancelled", { requestId: "big" });
  const [response] = await once(upload.end(body), "response");
  expect(await text(response)).not.toContain('"id"');
  expect(said(await client.call("s__holding", { count: 0 }))).toBe(0);
});

test.for([1, 5])("a request of %i MiB reaches an HTTP server whole, and with its length", async (size) => {
  const { script, client } = await mountScripted();
  let message, length;
  script["tools/call"] = ({ req }, received) => void ([message, length] = [received, req.headers["content-length"]]);
  const given = { rows: Array.from({ length: size * 1024 }, (_, index) => `${"é".repeat(512)}${index}`) };
  await client.call("s__work", given);
  expect(message.params.arguments).toEqual(given);
  expect(Number(length)).toBe(Buffer.byteLength(JSON.stringify(message)));
});

test("a server's reply does not overtake the long event before it", async () => {
  const { script, client } = await mountScripted();
  script["tools/call"] = (response, message) => {
    const { progressToken } = message.params._meta;
    const params = `{"progressToken":${progressToken},"progress":1,"rows":[${"0,".repeat(MiB)}0]}`;
    const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":${params}}`;
    return response.writeHead(200, STREAM).end(`data: ${progress}\n\ndata: ${resultOf(message, "done")}\n\n`);
  };
  const reply = await client.call("s__work", {}, { meta: { progressToken: "p" } });
  expect(reply.events.map(({ method }) => method)).toEqual(["notifications/progress"]);
  expect(said(reply)).toBe("done");
});

test("a result of many blocks, after a flood of other lines, arrives although its server exits at once", async () => {
  const client = await (await gateway({ s: fixture() })).connect("legacy", { version: "2025-03-26" });
  const code = `
    const content = Array.from({ length: 10000 }, (_, index) => ({ type: "resource_link", uri: "a://" + index, name: "a" }));
    const reply = JSON.stringify({ jsonrpc: "2.0", id: context.id, result: { content } });
    process.stdout.write("[INFO] working\\n".repeat(10000) + reply + "\\n", () => process.exit());
    await new Promise(() => {});`;
  const { result } = await client.call("s__run", { code });
  expect(result.content).toHaveLength(10_000);
  expect(result.content.at(-1)).toMatchObject({ type: "text", text: expect.stringContaining("a://9999") });
});
