// Usage: npm run conformance [-- URL]. Tests the gateway as a server and as a client; with a URL, only as a server in
// front of that one.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const ISOLATE = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
const [url] = process.argv.slice(2);
// The runner's servers listen on every interface, so they get a network namespace that has only loopback.
const isolated = !url && spawnSync("unshare", [...ISOLATE, "true"]).status === 0;

function run(script, ...args) {
  const words = [process.execPath, fileURLToPath(new URL(script, import.meta.url)), ...args];
  const [program, ...rest] = isolated ? ["unshare", ...ISOLATE, ...words] : words;
  if (spawnSync(program, rest, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}

run("servers.js", ...(url ? [url] : []));
if (!url) for (const extension of ["skills.js", "tasks.js"]) run(extension);
if (isolated) run("clients.js");
else if (!url) {
  console.log("The client scenarios were not run: they need a network namespace (unshare --net).");
  if (process.env.CI) process.exitCode = 1;
}
