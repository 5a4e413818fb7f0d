// The default limit on a server's message, just under and just over.
import { describe, expect, test } from "vitest";
import { shareSetup } from "../../support/setup.js";
import { ERAS, fixture, smallHeapDaemon } from "../../support/world.js";

const MiB = 2 ** 20;

describe.for(ERAS)("for a %s client", (era) => {
  shareSetup(async () => {
    const client = await (await smallHeapDaemon({ s: fixture({ quirk: "forgetful" }) })).connect(era);
    const { pid } = await client.ask("s__whoami");
    const reply = (size) => {
      const code = `const [head, tail] = ['{"jsonrpc":"2.0","id":' + context.id + ',"result":{"content":[{"type":"text","text":"', '"}]}}'];
      context.send(head + "x".repeat(${size} - head.length - tail.length) + tail); await new Promise(() => {})`;
      return client.call("s__run", { code });
    };
    const fitting = (await reply(64 * MiB)).result.content[0].text.length;
    return { client, pid, fitting, over: await reply(64 * MiB + 1) };
  });

  test("a message of 64 MiB is relayed", ({ fitting }) => {
    expect(fitting).toBeGreaterThan(64 * MiB - 100);
  });

  test("a message of one more byte fails its call", ({ over }) => {
    expect(over.error.message).toContain("larger than 64 MiB (--max-message)");
  });

  test("the server keeps its process after a message that was too large", async ({ client, pid }) => {
    expect((await client.ask("s__whoami")).pid).toBe(pid);
  });
});
