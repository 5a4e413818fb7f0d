// The tests start thousands of server processes, which spend most of their lives loading modules. So each server is
// bundled into one file for a run. The gateway is never bundled: the tests run it as it is shipped.
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

// CommonJS starts faster, but has no top-level await, which the official servers use.
const fixture = (name) => ({ input: `test/fixtures/${name}.js`, format: "cjs", extension: "cjs" });
const official = (name) => ({
  input: `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`,
  format: "esm",
  extension: "mjs",
});

const SERVERS = {
  server: fixture("server"),
  project: fixture("project"),
  tasks: fixture("tasks"),
  everything: official("everything"),
  filesystem: official("filesystem"),
  memory: official("memory"),
};

/** The script of a fixture server or an official one. */
export const bundleOf = (name) =>
  join(process.env.VISIBLE_TMPDIR ?? tmpdir(), "servers", `${name}.${SERVERS[name].extension}`);

/** Lets a bundled module find the files that lie beside its source. */
const keepModuleUrls = {
  name: "keep-module-urls",
  transform: {
    filter: { code: "import.meta.url" },
    handler: (code, file) => code.replaceAll("import.meta.url", JSON.stringify(pathToFileURL(file))),
  },
};

export async function bundleServers(cwd) {
  const { build } = await import("rolldown");
  await build(
    Object.entries(SERVERS).map(([name, { input, format }]) => ({
      cwd,
      input,
      platform: "node",
      plugins: [keepModuleUrls],
      output: { file: bundleOf(name), format, codeSplitting: false },
    })),
  );
}
