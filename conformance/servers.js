// Runs the official server scenarios through the gateway. With a URL as its argument, that server is mounted instead of
// the fixture.
import { withGateway, here, runSuite } from "./suite.js";

const [url] = process.argv.slice(2);
const server = url ? { url } : { command: process.execPath, args: [here("fixture.js")] };
const RUNS = [
  ["2025-11-25", "legacy"],
  ["2025-11-25", "auto"],
  ["2026-07-28", "auto"],
];

for (const [requirements, era] of RUNS) {
  const { code, output } = await withGateway({ ...server, era }, (gateway) =>
    runSuite("server", "--url", `${gateway.url}/mcp`, "--requirements", requirements),
  );
  const [summary, unscored = ""] = output.slice(output.lastIndexOf("=== SUMMARY")).split("Not scored");
  const scored = [...summary.matchAll(/^([✓✗]) (\S+):/gm)].filter(([, , name]) => !unscored.includes(` ${name} (`));
  const passed = scored.filter(([, mark]) => mark === "✓").length;
  if (code !== 0 || !passed) {
    console.log(output);
    process.exitCode = 1;
  }
  console.log(
    `As a server, requirements of ${requirements}, upstream era ${era}: ${passed} of ${scored.length} scenarios pass`,
  );
}
