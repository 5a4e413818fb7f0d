// Replies that are compressed, mislabelled or large.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { resolveSettings } from "../../../src/config/settings.ts";
import { Dialer } from "../../../src/transports/network/dialer.ts";
import { RequestSignal } from "../../../src/transports/network/request-signal.ts";
import { systemClock } from "../../../src/util/clock.ts";
import { createLog } from "../../../src/util/log.ts";
import { MemoryBudget, SMALL_MESSAGE } from "../../../src/util/memory-budget.ts";
import { resultOf, STREAM } from "../../fixtures/scripted.js";
import { remoteEntry } from "../../support/network.js";
import { JSON_TYPE, mountScripted, respond } from "../../support/remote.js";
import { cleanUp, shareSetup } from "../../support/setup.js";
import { listen, scratch } from "../../support/world.js";

const GZIP = { "content-encoding": "gzip" };
const event = (data) => `data: ${data}\n\n`;
const NO_ID = '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"cannot parse"}}';

describe("a reply", () => {
  shareSetup(async () => {
    const { script, client } = await mountScripted({}, {}, { maxMessage: "100KiB" });
    const callWith = (answer) => ((script["tools/call"] = answer), client.call("s__work"));
    return { callWith };
  });

  test.for([
    ["gzip", { ...JSON_TYPE, ...GZIP }, gzipSync],
    ["Brotli", { ...JSON_TYPE, "content-encoding": "br" }, brotliCompressSync],
    ["deflate", { ...JSON_TYPE, "content-encoding": "deflate" }, deflateSync],
    ["no content type", {}, String],
    ["the type text/html", { "content-type": "text/html" }, (text) => `\uFEFF\n${text}`],
    ["the type of an event stream", STREAM, String],
  ])("with %s is read", async ([, headers, encode], { callWith }) => {
    const reply = await callWith((response, message) => respond(200, headers, encode(resultOf(message)))(response));
    expect(reply).toMatchObject({ result: { content: [{ text: '"ok"' }] } });
  });

  test.for([
    ["102 Processing", (response) => response.writeProcessing()],
    ["103 Early Hints", (response) => response.writeEarlyHints({ link: "</a.css>; rel=preload" })],
  ])("is read after %s", async ([, interim], { callWith }) => {
    const reply = await callWith((response, message) => {
      interim(response);
      return respond(200, { ...JSON_TYPE, ...GZIP }, gzipSync(resultOf(message)))(response);
    });
    expect(reply).toMatchObject({ result: { content: [{ text: '"ok"' }] } });
  });

  test("in a compressed stream is read before the stream ends, however long the stream is", async ({ callWith }) => {
    const reply = await callWith((response, message) => {
      const gzip = createGzip();
      gzip.pipe(response.writeHead(200, { ...STREAM, ...GZIP }));
      gzip.write(": wait\n\n".repeat(30_000) + event(resultOf(message)));
      gzip.flush();
      return true;
    });
    expect(reply).toMatchObject({ result: { content: [{ text: '"ok"' }] } });
  });

  test.for([
    ["JSON", JSON_TYPE, `"${"x".repeat(1e6)}"`],
    ["an event", STREAM, event("x".repeat(1e6))],
    ["an event with comments between its lines", STREAM, `data: ${"x".repeat(1000)}\n:\n`.repeat(1000)],
    ["JSON with the type of an event stream", STREAM, `["${"x".repeat(1e6)}"]`],
  ])("is refused if it decompresses to %s past the limit", async ([, type, body], { callWith }) => {
    const { error } = await callWith(respond(200, { ...type, ...GZIP }, gzipSync(body)));
    expect(error.message).toContain("--max-message");
  });

  test.for([
    ["a compressed refusal", respond(500, GZIP, gzipSync("out of order")), "out of order"],
    ["damaged gzip", respond(200, GZIP, "plain text"), "compressed reply is damaged"],
    [
      "damaged Brotli",
      respond(200, { "content-encoding": "br" }, "plain text, and more of it"),
      "compressed reply is damaged",
    ],
    ["an error without an id", respond(200, JSON_TYPE, NO_ID), /^cannot parse$/],
    [
      "such an error in an open stream",
      (response) => (response.writeHead(200, STREAM).write(event(NO_ID)), true),
      /^cannot parse$/,
    ],
  ])("that is %s fails its call with the cause", async ([, answer, words], { callWith }) => {
    expect((await callWith(answer)).error.message).toMatch(words);
  });
});

/** The response of a server that answers with `handler`, and what reads it. */
async function get(handler, budget = new MemoryBudget(1e9, 60_000, systemClock)) {
  const settings = resolveSettings({ home: scratch(), env: {} });
  const dialer = new Dialer(settings, createLog("silent"), systemClock, undefined, budget);
  const network = await dialer.network(remoteEntry({ url: await listen(handler) }));
  cleanUp(() => network.close());
  const response = await network.request(network.url, { method: "GET", signal: new RequestSignal() }, {});
  return { reader: network.reader, response };
}

test.for([
  ["JSON", (reader, response) => reader.whole(response).then(({ length }) => length), 500_008],
  [
    "an event",
    (reader, response) => new Promise((done) => reader.events(response, ({ data }) => done(data.length))),
    500_000,
  ],
])("large %s waits for room in the memory budget, and gives it back", async ([, read, length]) => {
  const budget = new MemoryBudget(1e6, 60_000, systemClock);
  const other = budget.share({ direction: "reply", patience: Infinity });
  other.keep(1e6);
  const { reader, response } = await get((_, response) => response.end(event("x".repeat(500_000))), budget);
  const reading = read(reader, response);
  await expect.poll(() => reader.intake.readingMs).toBe(0);
  other.release();
  expect(await reading).toBe(length);
  await expect.poll(() => budget.used).toBe(0);
});

test.for([
  ["plain", "", (body) => body],
  ["compressed", "content-encoding: gzip\r\n", gzipSync],
])("a %s reply is whole if its server hangs up while its last bytes wait to be read", async ([, header, encode]) => {
  const body = Buffer.from(randomBytes(SMALL_MESSAGE / 2 + 1).toString("hex"));
  const sent = encode(body);
  let closed;
  const { reader, response } = await get(({ socket }) => {
    closed = once(socket, "close");
    socket.end(
      Buffer.concat([Buffer.from(`HTTP/1.1 200 OK\r\n${header}content-length: ${sent.length}\r\n\r\n`), sent]),
    );
  });
  await closed;
  expect((await reader.whole(response)).equals(body)).toBe(true);
});
