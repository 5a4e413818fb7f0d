// Runs the official scenarios of the skills extension against a server directly and through the gateway. Each check must
// end through the gateway as it does directly, and none may fail.
import { once } from "node:events";
import { createServer } from "node:http";
import { skillFiles, skillServer } from "../test/fixtures/skills.js";
import { checksOf, compareChecks, withGateway } from "./suite.js";

const SCENARIOS = ["enumeration", "manifest", "directory"].map((name) => `sep-2640-skills-${name}`);

const runAll = (url) => Promise.all(SCENARIOS.map((scenario) => checksOf(url, scenario)));

const files = { ...skillFiles("refunds", "billing"), ...skillFiles("team/reports", "billing") };
const server = createServer((await skillServer(files, { pageSize: 1 })).handler).listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}/mcp`;

const direct = await runAll(url);
for (const era of ["legacy", "modern"]) {
  const relayed = await withGateway({ url, era }, (gateway) => runAll(`${gateway.url}/mcp`));
  compareChecks(`Skills, upstream era ${era}`, SCENARIOS, direct, relayed);
}
server.close().closeAllConnections();
