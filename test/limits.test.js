// Each limit just under and just over, with the heap capped. The sizes are the defaults.
import { expect, test } from "vitest";
import { said } from "./support/client.js";
import { daemon, fixture } from "./support/world.js";

const MiB = 2 ** 20;
const capped = (servers, ...args) => daemon(servers, { args, node: ["--max-old-space-size=128"] });
const quiet = fixture({ quirk: "forgetful" });

test("a request of 32 MiB, nested 512 deep", async () => {
  const client = await (await capped({ s: quiet })).connect("legacy");
  const call = (args) =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__sleep","arguments":${args}}}`;
  const sized = (size) =>
    call(`{"a":[${"0,".repeat(MiB)}"${"x".repeat(size - call('{"a":[""]}').length - 2 * MiB)}"]}`);
  expect((await client.send(sized(32 * MiB))).result).toBeDefined();
  for (const headers of [{}, { "transfer-encoding": "chunked" }]) {
    const refused = await client.send(sized(32 * MiB + 1), { headers });
    expect([refused.status, refused.error.message]).toEqual([413, "the body is larger than 32 MiB (--max-request)"]);
  }
  const nested = (depth) => call(`{"a":${"[".repeat(depth - 3)}${"]".repeat(depth - 3)}}`);
  expect((await client.send(nested(512))).result).toBeDefined();
  for (const depth of [513, 16e6])
    expect((await client.send(nested(depth))).error.message).toContain("512 levels (--max-depth)");
  expect((await client.send(`[${"0,".repeat(8 * MiB)}0]`)).error.message).toContain("members");
});

test.for(["legacy", "modern"])("a server's message of 64 MiB, to a %s client", async (era) => {
  const client = await (await capped({ s: quiet })).connect(era);
  const { pid } = await client.ask("s__whoami");
  const reply = (size) => {
    const code = `const [head, tail] = ['{"jsonrpc":"2.0","id":' + context.id + ',"result":{"content":[{"type":"text","text":"', '"}]}}'];
      context.send(head + "x".repeat(${size} - head.length - tail.length) + tail); await new Promise(() => {})`;
    return client.call("s__run", { code });
  };
  expect((await reply(64 * MiB)).result.content[0].text.length).toBeGreaterThan(64 * MiB - 100);
  expect((await reply(64 * MiB + 1)).error.message).toContain("larger than 64 MiB (--max-message)");
  expect((await client.ask("s__whoami")).pid).toBe(pid);
});

test("a config file of 1 MiB", async () => {
  const bay = await capped({});
  const padded = (name, size) => JSON.stringify({ [name]: fixture() }).padEnd(size);
  bay.configure(padded("fits", MiB));
  expect((await bay.listing()).global.error).toBeUndefined();
  bay.configure(padded("over", MiB + 1));
  expect((await bay.listing()).global).toMatchObject({
    error: expect.stringContaining("1 MiB (--max-config)"),
    servers: [{ name: "fits" }],
  });
});

test("1,024 calls in flight in a session", async () => {
  const bay = await capped({ s: quiet });
  const [client, other] = [await bay.connect("legacy", { version: "2025-03-26" }), await bay.connect("legacy")];
  const held = client.send(
    Array.from({ length: 1024 }, (_, id) => ({
      jsonrpc: "2.0",
      id,
      method: "tools/call",
      params: { name: "s__hold" },
    })),
  );
  expect(await other.ask("s__holding", { count: 1024 })).toBe(1024);
  expect((await client.call("s__echo")).error.message).toContain("1024 (--max-calls)");
  await other.ask("s__release");
  expect((await held).message.filter(({ result }) => result)).toHaveLength(1024);
});

test("10,000 sessions, of which idle unnamed ones are forgotten first", { timeout: 120_000 }, async () => {
  const bay = await capped({ s: quiet });
  const unnamed = await bay.connect("legacy");
  const open = (session) =>
    bay
      .connect("modern", { query: { session } })
      .then((client) => client.request("prompts/list", {}, { answers: false }));
  let next = 1;
  await Promise.all(
    Array.from({ length: 8 }, async () => {
      while (next < 10_000) await open(`s${next++}`);
    }),
  );
  expect((await unnamed.request("ping")).status).toBe(200);
  expect([(await open("last")).status, (await unnamed.request("ping")).status]).toEqual([200, 404]);
  const refused = await open("over");
  expect([refused.status, refused.error.message]).toEqual([429, expect.stringContaining("10000 (--max-sessions)")]);
});

test("128 live processes", async () => {
  // A shell costs a hundredth of what Node does.
  const reply = `printf '{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{},"tools":[{"name":"t"}],"content":[{"type":"text","text":"%s"}]}}\\n' "\${id%%,*}" $$`;
  const script = `while read -r line; do case $line in *'"id":'*) id=\${line#*'"id":'}; ${reply};; esac; done`;
  const bay = await capped({ s: { command: "sh", args: ["-c", script], era: "legacy", scope: "session" } });
  const clients = await Promise.all(Array.from({ length: 129 }, () => bay.connect("legacy")));
  const pids = await Promise.all(clients.slice(1).map((client) => client.ask("s__t")));
  expect(new Set(pids).size).toBe(128);
  expect((await clients[0].call("s__t")).error.message).toContain("128 (--max-processes)");
  await clients[1].send(undefined, { method: "DELETE" });
  expect(pids).not.toContain(said(await clients[0].call("s__t")));
});
