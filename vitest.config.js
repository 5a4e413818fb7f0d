import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";

const cliTests = fileURLToPath(new URL("test/cli/", import.meta.url));

/** These take the most processor time, and run with ALL_TESTS=1. */
const HEAVY = [
  "test/project/deploy.test.js",
  "test/project/differential.test.js",
  "test/transports/stdio/backpressure.test.js",
];

export default {
  test: {
    include: ["test/**/*.test.js"],
    exclude: process.env.ALL_TESTS ? [] : HEAVY,
    globalSetup: ["test/support/folder.js", "test/support/build.js"],
    // These limits only end a test that hangs, so they leave room for a slow machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Most tests wait for a process, so more workers than cores are faster.
    maxWorkers: 5,
    // A worker makes many short-lived objects, so it gains from fewer collections.
    execArgv: ["--min-semi-space-size=32"],
    // No test mocks a module, so a worker can load src/ once for all of its files.
    isolate: false,
    reporters: "dot",
    expect: { poll: { timeout: 15_000, interval: 20 } },
    // The CLI's tests start it as a child process, so their imports do not tell watch mode to run them.
    watchTriggerPatterns: [
      {
        pattern: /\/src\/cli\//,
        testsToRun: () =>
          readdirSync(cliTests, { recursive: true })
            .filter((name) => name.endsWith(".test.js"))
            .map((name) => cliTests + name),
      },
    ],
    // Code that runs only in a child process, such as most of src/cli, is not measured.
    coverage: { provider: "v8", include: ["src/**"], reporter: ["text", "html"] },
  },
};
