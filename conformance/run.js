// Runs the official server scenarios through the gateway. With a URL as its argument, that server is mounted instead of
// the fixture.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createGateway } from "../dist/index.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const [url] = process.argv.slice(2);
const server = url ? { url } : { command: process.execPath, args: [here("fixture.js")] };
const RUNS = [
  ["2025-11-25", "legacy"],
  ["2025-11-25", "auto"],
  ["2026-07-28", "auto"],
];

for (const [requirements, era] of RUNS) {
  const home = mkdtempSync(join(tmpdir(), "patchbay-conformance-"));
  const config = join(home, "mcp.json");
  writeFileSync(config, JSON.stringify({ fixture: { ...server, era, prefix: "" } }));
  // The runner cannot send a token.
  const gateway = await createGateway({ home, config, port: 0, auth: false, logLevel: "warn" });
  const args = [
    here("node_modules/@modelcontextprotocol/conformance/dist/index.js"),
    "server",
    "--url",
    `${gateway.url}/mcp`,
    "--requirements",
    requirements,
  ];
  const runner = spawn(here("node_modules/node/bin/node"), args, { cwd: home, stdio: ["ignore", "pipe", "inherit"] });
  let output = "";
  runner.stdout.on("data", (chunk) => (output += chunk));
  const [code] = await once(runner, "close");
  const [summary, unscored = ""] = output.slice(output.lastIndexOf("=== SUMMARY")).split("Not scored");
  const scored = [...summary.matchAll(/^([✓✗]) (\S+):/gm)].filter(([, , name]) => !unscored.includes(` ${name} (`));
  const passed = scored.filter(([, mark]) => mark === "✓").length;
  if (code !== 0 || !passed) {
    console.log(output);
    process.exitCode = 1;
  }
  console.log(`Requirements of ${requirements}, upstream era ${era}: ${passed} of ${scored.length} scenarios pass`);
  await gateway.close();
  rmSync(home, { recursive: true });
}
