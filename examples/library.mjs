// A gateway inside a program, with a tool of that program's own. Run it with: node examples/library.mjs
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createGateway } from "mcp-patchbay";

const home = mkdtempSync(join(tmpdir(), "patchbay-example-"));
const gateway = await createGateway({ home, port: 0, logLevel: "warn" });

const clock = gateway.register({
  id: "clock",
  description: "Waits",
  tools: [
    {
      name: "wait",
      description: "Waits for some milliseconds",
      inputSchema: { type: "object", properties: { ms: { type: "integer" } }, required: ["ms"] },
      execute: ({ ms }, { signal }) => sleep(ms, `waited ${ms} ms`, { signal }),
    },
  ],
});

// An agent would connect to `${gateway.url}/mcp` with `gateway.tokens.agent`.
const response = await fetch(`${gateway.url}/api/call`, {
  method: "POST",
  headers: { authorization: `Bearer ${gateway.tokens.admin}`, "content-type": "application/json" },
  body: JSON.stringify({ name: "clock__wait", arguments: { ms: 10 } }),
});
console.log((await response.json()).content[0].text);

clock.dispose();
await gateway.close();
rmSync(home, { recursive: true });
