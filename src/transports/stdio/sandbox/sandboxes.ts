import { existsSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import type { Command, Entry, Sandbox } from "../../../config/entry.js";
import type { Settings } from "../../../config/settings.js";
import type { Trust } from "../../../config/trust/trust.js";
import { Fault, messageOf } from "../../../util/fault.js";
import { makeFolder } from "../../../util/folders.js";
import { randomId } from "../../../util/hash.js";
import { packageFile } from "../../../util/package.js";
import { isFolder, isWithin, realPath, resolvedPath } from "../../../util/paths.js";
import { SYSTEM } from "../../../util/system.js";
import type { Program } from "../containers.js";
import { PRELOAD } from "../npx/preloaded.js";
import { absentDenials, type FileRules, fileRules, hidingMounts } from "./files.js";
import { launchScript } from "./launch-script.js";
import type { Plan } from "./plan.js";
import { registriesOf } from "./registries.js";
import { findHelpers, type Helpers, MissingHelpers, unenforceable, whyUnsupported } from "./requirements.js";
import { makeHostFolder, makePlaceholder, missingParts, removeTraces, socketsFolder, type Traces } from "./traces.js";

/** A child process runs the host, so this is the built file even when the gateway runs from source. */
const HOST = packageFile("dist/transports/stdio/sandbox/host.js");
const LOOPBACK = /^(?:localhost|127\.[\d.]+|\[::1\])(?::|$)/i;

/** Every address at which this machine reaches a port of its own. */
function ownAddresses(port: string, host: string): string[] {
  const local = Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address));
  const hosts = new Set(["localhost", "0.0.0.0", "::", "127.0.0.1", "::1", host, ...local]);
  return [...hosts].map((each) => `${each.includes(":") ? `[${each}]` : each}:${port}`);
}

/**
 * The variables that a sandbox changes. Launchers get a cache of the server's own, since programs outside the sandbox
 * run what the user's cache holds. A cache that the entry names stays.
 */
function environmentIn(env: Program["env"], launch: Command, cache: string, temp: string, domains: string[]) {
  const caches = { npm_config_cache: "npm", UV_CACHE_DIR: "uv", UV_TOOL_DIR: "uv-tools" };
  const isNamed = (name: string) => Object.keys(launch.env).some((own) => own.toLowerCase() === name.toLowerCase());
  const moved = Object.entries(caches).flatMap(([name, folder]) =>
    isNamed(name) ? [] : [[name, join(cache, folder)]],
  );
  // The sandbox has a loopback of its own. The machine's is reached through the proxy.
  const direct = domains.some((domain) => LOOPBACK.test(domain)) ? "" : "localhost,127.0.0.1,::1";
  const isReplaced = (name: string) =>
    /^npm_config_(?:https_|no)?proxy$/i.test(name) || (name === "NPM_CONFIG_CACHE" && !isNamed(name));
  return {
    NODE_USE_ENV_PROXY: "1",
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !isReplaced(name))),
    ...Object.fromEntries(moved),
    TMPDIR: temp,
    NO_PROXY: direct,
    no_proxy: direct,
  };
}

/** The library's settings for Linux. Its search for files such as `.git/config` is led to the writable folders. */
const linuxConfig = ({ bwrap, socat, rg, seccomp }: Helpers, { writable }: FileRules) => ({
  bwrapPath: bwrap,
  socatPath: socat,
  seccomp: { applyPath: seccomp },
  ripgrep: { command: rg, args: ["--no-config", "--no-ignore", "--iglob", ".env", ...writable.filter(isFolder)] },
});

/** What a sandbox depends on besides its entry. */
export interface Surroundings {
  settings: Settings;
  trust: Pick<Trust, "covering">;
}

export interface Gateway extends Surroundings {
  /** The daemon's port, which no sandbox may reach. */
  port(): string;
}

/** Checks that a sandbox can be enforced, and changes nothing on disk. Only Linux has helpers. */
function examine(launch: Command, sandbox: Sandbox, { settings, trust }: Surroundings) {
  const reason = whyUnsupported(launch);
  if (reason) throw unenforceable(reason);
  const trustsEdits = sandbox.workspace !== undefined && trust.covering(sandbox.workspace) !== undefined;
  const files = fileRules(launch, sandbox, settings, trustsEdits);
  return {
    files,
    helpers: SYSTEM.sandbox === "bubblewrap" ? findHelpers(settings.env.PATH, files.writable) : undefined,
  };
}

/** Why an entry's sandbox could not be enforced now, if it has one; or else which of its denied paths do not exist. */
export function diagnoseSandbox(
  { launch, mask }: Entry,
  surroundings: Surroundings,
): { sandboxProblem?: string; sandboxFix?: string; absentDenials?: string[] } {
  try {
    if (launch.transport !== "stdio" || !launch.sandbox) return {};
    examine(launch, launch.sandbox, surroundings);
    const absent = absentDenials(launch, launch.sandbox).map((path) => mask.config(path));
    return absent.length ? { absentDenials: absent } : {};
  } catch (error) {
    return {
      sandboxProblem: mask.text(messageOf(error)),
      sandboxFix: error instanceof MissingHelpers ? error.install : undefined,
    };
  }
}

/** Prepares the sandboxes of servers. Each is made by a host process of its own, which alone loads the library. */
export class Sandboxes {
  constructor(private readonly gateway: Gateway) {}

  /**
   * Returns the program that runs `program` in the sandbox of `launch`. `running` are the traces of the other sandboxes.
   * The caller removes the new traces once that program has ended. Throws, and leaves none, if it cannot be enforced.
   */
  prepare(program: Program, launch: Command, sandbox: Sandbox, running: Traces[]): { host: Program; traces: Traces } {
    const traces: Traces = { scratch: [], placeholders: [] };
    try {
      const { files, helpers } = examine(launch, sandbox, this.gateway);
      const id = randomId(9);
      const folder = makeHostFolder(id);
      const temp = join(resolvedPath(sandbox.cache), "..", `tmp-${id}`);
      traces.scratch.push(folder, temp);
      for (const each of [temp, ...files.given, ...Object.values(this.gateway.settings.folders)]) makeFolder(each);
      if (helpers) this.#makeMountPoints(files, running, traces);
      return { host: this.#host(program, launch, sandbox, { files, helpers, folder, temp }), traces };
    } catch (error) {
      removeTraces(traces, running);
      throw error instanceof Fault ? error : unenforceable(`cannot be prepared: ${messageOf(error)}`);
    }
  }

  /** Makes the paths that mounts need. Each placeholder is noted in `traces` before it is made. */
  #makeMountPoints({ writable, given, reserved }: FileRules, running: Traces[], traces: Traces): void {
    const isWritable = (path: string) => [...writable, ...given].some((folder) => isWithin(folder, path));
    for (const path of writable) if (!existsSync(path) && !isWritable(dirname(path))) makeFolder(path);
    const standing = running.flatMap(({ placeholders }) => placeholders);
    for (const path of reserved.filter(isWritable)) {
      traces.placeholders.push(...standing.filter((each) => isWithin(each, path)), ...missingParts(path));
      if (!existsSync(path)) makePlaceholder(path);
    }
  }

  #host(
    program: Program,
    launch: Command,
    sandbox: Sandbox,
    { files, helpers, folder, temp }: { files: FileRules; helpers: Helpers | undefined; folder: string; temp: string },
  ): Program {
    const { gateway } = this;
    const { writable, given, denyRead, allowRead, denyWrite, watched } = files;
    const allowedDomains = [...sandbox.allowedDomains, ...registriesOf(program, [...writable, ...given])];
    const deniedDomains = [...sandbox.deniedDomains, ...ownAddresses(gateway.port(), gateway.settings.host)];
    const env = environmentIn(program.env, launch, resolvedPath(sandbox.cache), temp, allowedDomains);
    const { script, remounts, carriers } = launchScript({ ...program, env }, helpers ? hidingMounts(files) : []);
    const shell = helpers?.bash ?? "/bin/bash";
    const plan: Plan = {
      config: {
        network: { allowedDomains, deniedDomains },
        filesystem: {
          allowWrite: [...writable, ...given, temp],
          denyRead,
          allowRead: [
            ...allowRead,
            ...given,
            temp,
            folder,
            ...(launch.ignoresProject ? [realPath(PRELOAD)] : []),
            ...(helpers ? [helpers.seccomp] : []),
          ],
          denyWrite: [...denyWrite, socketsFolder()],
        },
        ...(helpers && linuxConfig(helpers, files)),
      },
      script,
      remounts,
      shell,
      watched: helpers ? watched : [],
      scratch: [folder, temp],
    };
    // The proxy of the session or the daemon, and never the entry's, carries what the sandbox lets out.
    const network = Object.entries(launch.launcher).filter(([name]) => /^(?:https?|no)_proxy$/i.test(name));
    // With a home that nobody can make, bash reads no `.bashrc`, and the library opens no folder of logs to the server.
    const own = {
      PATH: SYSTEM.defaultPath,
      HOME: "/proc/none",
      TMPDIR: folder,
      PATCHBAY_SANDBOX: JSON.stringify(plan),
    };
    // The library guards names such as `.bashrc` in its own working folder by creating them, so that is not the project.
    return {
      command: process.execPath,
      args: [HOST],
      cwd: folder,
      env: { ...Object.fromEntries(network), ...carriers, ...own },
    };
  }
}
