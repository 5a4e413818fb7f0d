// Usage: npm run hosts [-- FOLDER]. Shows the official example app in Chromium, directly and through the gateway, and
// saves screenshots in FOLDER. CHROMIUM names the browser, unless `chromium` is on the PATH.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

// The example server listens on every interface, and a browser calls home. Both get only loopback, and end with the check.
const ISOLATE = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"];
const INIT = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"];

const check = [process.execPath, fileURLToPath(new URL("check.js", import.meta.url)), ...process.argv.slice(2)];
const { status, error } = spawnSync("unshare", [...ISOLATE, ...INIT, ...check], {
  stdio: "inherit",
  timeout: 120_000,
  killSignal: "SIGKILL",
});
if (error) throw error;
process.exitCode = status ?? 1;
