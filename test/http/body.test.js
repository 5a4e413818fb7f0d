// The default limits on a request, just under and just over.
import { expect, test } from "vitest";
import { shareSetup } from "../support/setup.js";
import { fixture, smallHeapDaemon } from "../support/world.js";

const MiB = 2 ** 20;
const call = (args) =>
  `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__sleep","arguments":${args}}}`;
const sized = (size) => call(`{"a":[${"0,".repeat(MiB)}"${"x".repeat(size - call('{"a":[""]}').length - 2 * MiB)}"]}`);
const nested = (depth) => call(`{"a":${"[".repeat(depth - 3)}${"]".repeat(depth - 3)}}`);

shareSetup(async () => {
  const bay = await smallHeapDaemon({ s: fixture({ quirk: "forgetful" }) });
  return { client: await bay.connect("legacy") };
});

test("a request of 32 MiB is served", async ({ client }) => {
  expect((await client.send(sized(32 * MiB))).result).toBeDefined();
});

test.for([{}, { "transfer-encoding": "chunked" }])(
  "a request of one more byte is refused (headers %j)",
  async (headers, { client }) => {
    expect(await client.send(sized(32 * MiB + 1), { headers })).toMatchObject({
      status: 413,
      error: { message: "the body is larger than 32 MiB (--max-request)" },
    });
  },
);

test("a request nested 512 levels deep is served", async ({ client }) => {
  expect((await client.send(nested(512))).result).toBeDefined();
});

test.for([513, 16e6])("a request nested %i levels deep is refused", async (depth, { client }) => {
  expect((await client.send(nested(depth))).error.message).toContain("512 levels (--max-depth)");
});

test("a batch with millions of members is refused", async ({ client }) => {
  expect((await client.send(`[${"0,".repeat(8 * MiB)}0]`)).error.message).toContain("members");
});
