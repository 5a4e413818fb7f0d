// Packages of the fixture server, and an npm that knows only a registry of the test's own.
import { chmodSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { said } from "./client.js";
import { startRegistry } from "./registry.js";
import { cleanUp } from "./setup.js";
import { FIXTURE, gateway, scratch, tool, write } from "./world.js";

export const PACKAGE = "@acme/notes";

/** Writes a package with two programs. Each is the fixture server, with a tag and a tool that say which one it is. */
export function writePackage(folder, version, more) {
  const bin = { other: "other.js", notes: "notes.js" };
  write(join(folder, "package.json"), JSON.stringify({ name: PACKAGE, version, bin, ...more }));
  for (const [name, file] of Object.entries(bin)) {
    const flags = ["--tag", `${name} ${version}`, "--extra", JSON.stringify({ tools: [tool("edition", version)] })];
    const code = `process.argv.splice(2, 0, ...${JSON.stringify(flags)}); require(${JSON.stringify(FIXTURE)});`;
    chmodSync(write(join(folder, file), `#!/usr/bin/env node\n${code}`), 0o755);
  }
  return folder;
}

/** Puts the package into a project's `node_modules`, as an install does. */
export function install(project, version) {
  const program = join(writePackage(join(project, "node_modules", PACKAGE), version), "notes.js");
  const link = join(project, "node_modules", ".bin", "notes");
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(relative(dirname(link), program), link);
}

export const npx = (args = ["-y", PACKAGE], fields) => ({ command: "npx", args, era: "legacy", ...fields });

/** A user whose registry has version 1.0.0 of the package. `npmrc` are further lines of that user's `.npmrc`. */
export async function npmUser(npmrc = "", manifest) {
  const registry = await startRegistry();
  cleanUp(registry.close);
  const publish = (version) => registry.publish(writePackage(scratch(), version, manifest));
  await publish("1.0.0");
  const HOME = scratch();
  const settings = `registry=${registry.url}\nprefix=${HOME}/global\naudit=false\nupdate-notifier=false\n`;
  write(join(HOME, ".npmrc"), settings + npmrc);
  const env = { PATH: process.env.PATH, HOME };
  return {
    registry,
    publish,
    env,
    /** How many times npm has run, by its logs. */
    npmRuns: () => readdirSync(join(HOME, ".npm", "_logs")).length,
    gateway: (servers, options) => gateway(servers, { env, ...options }),
  };
}

/** What a server knows of its own start, and the name of the program whose child it is. */
export async function startOf(client, server = "notes") {
  const { tag, cwd, argv, env, pid } = said(await client.call(`${server}__whoami`));
  const parent = said(await client.call(`${server}__run`, { code: "return process.ppid" }));
  return { tag, cwd, args: argv.slice(4), env, pid, isDirect: parent === process.pid };
}
