// What a sandbox needs of the machine and of the entry. A start and `doctor` ask the same question.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import type { Command } from "../../../config/entry.js";
import type { SandboxRules } from "../../../config/file/sandbox.js";
import { findProgram } from "../../../config/resolve/command.js";
import { Fault } from "../../../util/fault.js";
import { isWithin, realPath } from "../../../util/paths.js";
import { SYSTEM } from "../../../util/system.js";
import { hidesContainer, runsContainer } from "../containers.js";

/** The programs that make a sandbox on Linux, by their full paths. */
export interface Helpers {
  bwrap: string;
  socat: string;
  rg: string;
  bash: string;
  seccomp: string;
}

const PACKAGES = { bwrap: "bubblewrap", socat: "socat", rg: "ripgrep", bash: "bash" };
const PROBE_MS = 5000;

/** The fault of a server that does not start, because its sandbox cannot be enforced. */
export const unenforceable = (reason: string): Fault => new Fault("upstream_failed", `its sandbox ${reason}`);

/** The same, for a lack of programs. `install` is the command that gets them on Debian and Ubuntu. */
export class MissingHelpers extends Fault {
  readonly install: string;

  constructor(packages: string[]) {
    const install = `sudo apt install ${packages.join(" ")}`;
    const where = "on the daemon's PATH, outside the folders that the server may write";
    super("upstream_failed", `its sandbox needs ${packages.join(", ")} ${where}; install with: ${install}`);
    this.install = install;
  }
}

export const libraryFolder = (): string =>
  dirname(createRequire(import.meta.url).resolve("@anthropic-ai/sandbox-runtime/package.json"));

/** Why no machine could put a command in a sandbox, or this system cannot. */
export function whyUnsupported(program: Pick<Command, "command" | "args">, system = SYSTEM): string | undefined {
  if (!system.sandbox) return "needs Linux or macOS";
  if (!runsContainer(program) && !hidesContainer(program)) return undefined;
  return "cannot hold a container, which the engine starts outside it; limit the container with the engine's options";
}

export const GLOB = /[*?[\]]/;

/** A rule for a folder covers all that is below it, so `folder/**` needs no glob. */
export const withoutAllBelow = (rule: string): string => rule.replace(/\/\*\*$/, "/");

/** Says which glob the library would skip. On Linux it expands only those of `denyRead`, and none from the root. */
export function skippedGlob({
  allowWrite,
  denyRead,
  denyWrite,
}: Pick<SandboxRules, "allowWrite" | "denyRead" | "denyWrite">): string | undefined {
  if (SYSTEM.sandbox !== "bubblewrap") return undefined;
  const fromRoot = denyRead.filter((rule) => rule.startsWith("/") && GLOB.test(rule.split("/")[1]!));
  const glob = [...allowWrite, ...denyWrite, ...fromRoot].find((rule) => GLOB.test(withoutAllBelow(rule)));
  return glob && `cannot enforce the glob ${glob} on Linux; name each file or folder`;
}

/** The helpers that have made a sandbox here. A failure is not remembered, as the user may mend it. */
const proven = new Set<string>();

/** Makes the namespaces that a real start would, around a program that does nothing. */
function probe({ bwrap, seccomp }: Helpers): void {
  if (proven.has(bwrap)) return;
  const namespaces = ["--unshare-user", "--unshare-pid", "--unshare-net", "--cap-drop", "ALL"];
  const asRoot = process.getuid?.() === 0 ? ["--cap-add", "CAP_SETFCAP"] : [];
  const mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"];
  const args = [...namespaces, ...asRoot, ...mounts, "--", seccomp, "/usr/bin/env", "-S", "-i"];
  const { status, stderr, error } = spawnSync(bwrap, args, { env: {}, cwd: "/", encoding: "utf8", timeout: PROBE_MS });
  if (status === 0) return void proven.add(bwrap);
  const cause = error?.message ?? (stderr.trim().split("\n")[0] || `${bwrap} failed`);
  const advice = "it needs user namespaces, which a container's profile, AppArmor or a sysctl may forbid";
  throw unenforceable(`cannot be made on this machine (${cause}); ${advice}`);
}

/**
 * Finds the helpers on the daemon's `path`, and tries them. They run outside the sandbox, so none is taken from a folder
 * that a project fills or that is among the `writable`. Throws with what to install.
 */
export function findHelpers(path = "", writable: string[] = []): Helpers {
  const isSafe = (place: string) =>
    isAbsolute(place) && basename(place) !== ".bin" && !writable.some((folder) => isWithin(folder, realPath(place)));
  const folders = path.split(delimiter).filter(isSafe);
  const missing: string[] = [];
  const find = (name: keyof typeof PACKAGES) => {
    const places = name === "bash" ? ["/bin", ...folders] : folders;
    const found = places.map((folder) => findProgram(join(folder, name))).find((file) => file && isSafe(file));
    if (!found) missing.push(PACKAGES[name]);
    return realPath(found ?? "");
  };
  const seccomp = join(libraryFolder(), "vendor", "seccomp", process.arch, "apply-seccomp");
  const helpers = { bwrap: find("bwrap"), socat: find("socat"), rg: find("rg"), bash: find("bash"), seccomp };
  if (missing.length) throw new MissingHelpers(missing);
  // Without the filter the library would go on, and leave every Unix socket of the machine open.
  if (!findProgram(seccomp)) throw unenforceable(`has no seccomp filter for ${process.arch} processors`);
  probe(helpers);
  return helpers;
}
