// Runs the official scenarios of the skills extension against a server directly and through the gateway. Each check must
// end through the gateway as it does directly, and none may fail.
import { once } from "node:events";
import { createServer } from "node:http";
import { skillFiles, skillServer } from "../test/fixtures/skills.js";
import { checksOf, withGateway } from "./suite.js";

const SCENARIOS = ["enumeration", "manifest", "directory"].map((name) => `sep-2640-skills-${name}`);

const runAll = (url) => Promise.all(SCENARIOS.map((scenario) => checksOf(url, scenario)));

const files = { ...skillFiles("refunds", "billing"), ...skillFiles("team/reports", "billing") };
const server = createServer((await skillServer(files, { pageSize: 1 })).handler).listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}/mcp`;

const direct = await runAll(url);
for (const era of ["legacy", "modern"]) {
  const relayed = await withGateway({ url, era }, (gateway) => runAll(`${gateway.url}/mcp`));
  const passed = SCENARIOS.filter((scenario, index) => {
    const checks = relayed[index];
    // The runner skips every check of a server that does not declare the extension.
    const isGood = checks.join() === direct[index].join() && checks.every((check) => /^(?:SUCCESS|INFO) /.test(check));
    if (!isGood) console.log(scenario, { directly: direct[index], throughTheGateway: checks });
    return isGood;
  });
  if (passed.length < SCENARIOS.length) process.exitCode = 1;
  console.log(
    `Skills, upstream era ${era}: ${passed.length} of ${SCENARIOS.length} scenarios (${relayed.flat().length} checks) pass as they do directly`,
  );
}
server.close().closeAllConnections();
