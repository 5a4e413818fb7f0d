import { expect, test } from "vitest";
import { HEAP_FLAGS, liveMiB } from "../support/usage.js";
import { daemon, fixture } from "../support/world.js";

test("replies that nobody reads are cut off before they fill the daemon's memory", async () => {
  const bay = await daemon(
    { s: fixture({ quirk: "forgetful" }) },
    { node: HEAP_FLAGS, args: ["--max-message", "16MiB"] },
  );
  const client = await bay.connect("legacy");
  const before = await liveMiB(bay.child);
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "s__sleep", arguments: { ms: 0, padding: 15e6 } },
  });
  const unread = [];
  while (unread.length < 10)
    unread.push(
      await fetch(client.url, {
        method: "POST",
        headers: { ...client.headers, "content-type": "application/json" },
        body,
      }),
    );
  await expect.poll(async () => (await liveMiB(bay.child)) - before, { interval: 300 }).toBeLessThan(40);
  await expect(unread[0].text()).rejects.toThrow("terminated");
});
