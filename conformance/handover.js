// The command that the runner starts for each client scenario. It hands the scenario to clients.js, which has the
// gateway loaded already.
import { request } from "node:http";

const [driver, url] = process.argv.slice(2);
const { MCP_CONFORMANCE_CONTEXT: context = "{}", MCP_CONFORMANCE_SCENARIO: scenario } = process.env;
request(driver, { method: "POST", agent: false }, (response) => {
  response.pipe(process.stderr);
  process.exitCode = response.statusCode === 200 ? 0 : 1;
}).end(JSON.stringify({ url, scenario, context: JSON.parse(context) }));
