// Usage: npm run bench [-- PART[:CASE,CASE] ...]. docs/performance.md has the method.
import { spawnSync } from "node:child_process";
import { cpus } from "node:os";

// Where the system allows it, everything runs in a network namespace that has only loopback.
const ISOLATE = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
if (!process.env.BENCH_ISOLATED && spawnSync("unshare", [...ISOLATE, "true"]).status === 0) {
  const env = { ...process.env, BENCH_ISOLATED: "1" };
  process.exit(spawnSync("unshare", [...ISOLATE, ...process.argv], { stdio: "inherit", env }).status ?? 1);
}

const PARTS = {
  ...(await import("./peers.js")),
  ...(await import("./paths.js")),
  ...(await import("./large.js")),
  ...(await import("./fairness.js")),
  ...(await import("./features.js")),
  ...(await import("./search.js")),
  ...(await import("./volume.js")),
  ...(await import("./npx.js")),
  scale: (await import("./scale.js")).scale,
};
console.log(`${cpus().length} × ${cpus()[0].model}, ${process.platform}, Node ${process.version}`);
for (const wanted of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) {
  const [part, cases] = wanted.split(":");
  if (!PARTS[part]) throw new Error(`there is no part ${part}; there are ${Object.keys(PARTS).join(", ")}`);
  await PARTS[part](cases?.split(","));
}
process.exit();
