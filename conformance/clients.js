// Runs the official client scenarios against the gateway. run.js starts it where only loopback exists.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { drive } from "./driver.js";
import { here, runSuite } from "./suite.js";

/** Extensions of the protocol that the gateway does not implement. docs/remote.md has the reasons. */
const NOT_APPLICABLE = /^auth\/(?:dpop|enterprise-managed|wif-jwt)/;
/** In these the gateway must refuse to go on, or the server answers no call. In any other, the agent must get through. */
const DEAD_ENDS = /mismatch$|retry-limit$|iss-(?:supported-missing|wrong-issuer|unexpected|normalized)$|no-deref$/;
const RUNS = [
  ["2025-11-25", "--requirements", "2025-11-25"],
  ["2026-07-28", "--requirements", "2026-07-28"],
  ["2025-03-26", "--suite", "backcompat"],
];

let modern;
let queue = Promise.resolve();
const stuck = new Map();
// The runner starts all scenarios at once. They are played in turn, since one of them measures a pause.
const driver = createServer(async (request, response) => {
  const task = await json(request);
  if (NOT_APPLICABLE.test(task.scenario)) return response.end();
  queue = queue
    .then(() => drive(task, modern))
    .catch((error) => {
      if (!DEAD_ENDS.test(task.scenario)) stuck.set(task.scenario, error.message);
      response.writeHead(500).write(error.message);
    })
    .then(() => response.end());
});
await once(driver.listen(0, "127.0.0.1"), "listening");
const command = `"${process.execPath}" "${here("handover.js")}" http://127.0.0.1:${driver.address().port}`;

for (const [version, ...selection] of RUNS) {
  modern = version === "2026-07-28";
  stuck.clear();
  const { output } = await runSuite("client", "--command", command, "--timeout", "120000", ...selection);
  const all = [...output.slice(output.lastIndexOf("SUMMARY ===")).matchAll(/^([✓✗]) (\S+): (\d+) passed/gm)];
  const applicable = all.filter(([, , name]) => !NOT_APPLICABLE.test(name));
  const passed = applicable.filter(([, mark, name, checks]) => mark === "✓" && checks > 0 && !stuck.has(name)).length;
  if (!passed || passed < applicable.length) {
    console.log(output, stuck);
    process.exitCode = 1;
  }
  const others = all.length - applicable.length;
  console.log(
    `As a client of ${version}: ${passed} of ${applicable.length} scenarios pass; ${others} more do not apply`,
  );
}
driver.close();
