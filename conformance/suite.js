import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createGateway } from "../dist/index.js";

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export async function inScratch(work) {
  const folder = mkdtempSync(join(tmpdir(), "patchbay-conformance-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Runs `work` on a gateway that mounts this entry as "fixture", with its names bare. */
export const withGateway = (entry, work, logLevel = "warn") =>
  inScratch(async (home) => {
    const config = join(home, "mcp.json");
    writeFileSync(config, JSON.stringify({ fixture: { ...entry, prefix: "" } }));
    // The runner cannot send a token.
    const gateway = await createGateway({ home, config, port: 0, auth: false, logLevel, env: {} });
    try {
      return await work(gateway);
    } finally {
      await gateway.close();
    }
  });

/** Runs the official runner, on the Node that it needs. */
export const runSuite = (...args) =>
  inScratch(async (home) => {
    const program = here("node_modules/@modelcontextprotocol/conformance/dist/index.js");
    const runner = spawn(here("node_modules/node/bin/node"), [program, ...args], { cwd: home, env: { HOME: home } });
    let output = "";
    runner.stdout.on("data", (chunk) => (output += chunk));
    let errors = "";
    runner.stderr.on("data", (chunk) => (errors += chunk));
    const [code] = await once(runner, "close");
    return { code, output: errors + output };
  });

/** Each check of a scenario, as its status and its id. */
export const checksOf = (url, scenario) =>
  inScratch(async (folder) => {
    const { output } = await runSuite("server", "--url", url, "--scenario", scenario, "--output-dir", folder);
    const file = readdirSync(folder, { recursive: true }).find((name) => name.endsWith("checks.json"));
    if (!file) throw new Error(output);
    return JSON.parse(readFileSync(join(folder, file), "utf8")).map(({ status, id }) => `${status} ${id}`);
  });

/** Prints how many scenarios pass through the gateway with the checks that they have directly, and fails the run unless all do. */
export function compareChecks(title, scenarios, direct, relayed) {
  const passed = scenarios.filter((scenario, index) => {
    const checks = relayed[index];
    // The runner skips every check of a server that does not declare the extension.
    const isGood = checks.join() === direct[index].join() && checks.every((check) => /^(?:SUCCESS|INFO) /.test(check));
    if (!isGood) console.log(scenario, { directly: direct[index], throughTheGateway: checks });
    return isGood;
  });
  if (passed.length < scenarios.length) process.exitCode = 1;
  console.log(
    `${title}: ${passed.length} of ${scenarios.length} scenarios (${relayed.flat().length} checks) pass as they do directly`,
  );
}
