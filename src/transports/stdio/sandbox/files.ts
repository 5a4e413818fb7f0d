// Turns a sandbox's rules into paths that the library enforces as they are meant. It skips some rules without a word,
// such as a glob or a path that is missing, so each of those is made good here or refused.
import { existsSync, readlinkSync } from "node:fs";
import { dirname, extname, join, resolve } from "node:path";
import type { Command, Sandbox } from "../../../config/entry.js";
import { argumentPath } from "../../../config/resolve/command.js";
import type { Settings } from "../../../config/settings.js";
import { packageFile } from "../../../util/package.js";
import { isFolder, isWithin, resolvedPath, stampOf } from "../../../util/paths.js";
import { SYSTEM } from "../../../util/system.js";
import { GLOB, libraryFolder, skippedGlob, unenforceable, withoutAllBelow } from "./requirements.js";

/** The files of a workspace from which Patchbay takes commands. */
const CONFIG_FILES = [".mcp.json", ".env"];
/** What else in a folder makes git, a shell, an editor or an agent run a command. */
const RUNS_COMMANDS =
  `.git/hooks .git/config .gitconfig .gitmodules .envrc .npmrc .ripgreprc .bashrc .bash_profile .profile
  .zshrc .zprofile .vscode .idea .claude .claude.json .codex .cursor .gemini opencode.json opencode.jsonc`.split(/\s+/);
/** The library lets every sandbox write here. */
const SHARED_TEMP = "/tmp/claude";
const MOST_LINKS = 40;

/** Real paths, apart from the globs of `denyRead`. */
export interface FileRules {
  /** The folders and files of the user's that the server may write. */
  writable: string[];
  /** The folders that the gateway gives it to write. */
  given: string[];
  denyRead: string[];
  allowRead: string[];
  denyWrite: string[];
  /** The denied paths that must hold even if they are created or replaced while the server runs. */
  watched: string[];
  /** Those of them that the server must not create. */
  reserved: string[];
}

const isIn = (folders: string[], path: string) => folders.some((folder) => isWithin(folder, path));

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    // It is no link, is missing, or lies in a folder that is closed to this user.
    return undefined;
  }
}

/** A link on the way to `path` that lies in one of these folders, where a server could point it elsewhere. */
function replaceableLink(path: string, writable: string[], links = 0): string | undefined {
  const parent = dirname(path);
  if (parent === path || links > MOST_LINKS) return undefined;
  const above = replaceableLink(parent, writable, links);
  const target = linkTarget(path);
  if (above || target === undefined) return above;
  const folder = resolvedPath(parent);
  if (isIn(writable, folder)) return path;
  return replaceableLink(resolve(folder, target), writable, links + 1);
}

/** Bubblewrap's own /dev covers the machine's. What a server wrote to the /dev/shm in it would be lost unnoticed. */
function refuseCovered(folders: string[], mentioned: string[]): void {
  const covered =
    folders.find((path) => isWithin("/dev", path)) ?? mentioned.find((path) => isWithin("/dev/shm", path));
  if (covered) throw unenforceable(`has a /dev of its own, so it cannot show ${covered}; use a path outside /dev`);
}

/** What the gateway keeps. No sandboxed server may read or write it. */
const gatewayPaths = ({ folders, config, auditLog }: Settings) => [
  ...Object.values(folders),
  ...(isWithin(folders.config, config) ? [] : [config, join(dirname(config), ".env")]),
  ...(auditLog ? [auditLog] : []),
];

/** The code that runs outside the sandbox at the next start. */
const gatewayCode = () => [
  process.execPath,
  packageFile("dist"),
  packageFile("package.json"),
  libraryFolder().replace(/(?<=\/node_modules)\/.*/, ""),
];

/**
 * The paths of a server's sandbox. `trustsEdits` says that an edit of the workspace's `.mcp.json` would run with no
 * approval. Throws for a rule that would not hold.
 */
export function fileRules(
  { command, args, cwd, makeFolders, emptyFolder }: Command,
  sandbox: Sandbox,
  settings: Settings,
  trustsEdits: boolean,
): FileRules {
  const usesMounts = SYSTEM.sandbox === "bubblewrap";
  const pathsOf = (rules: string[]) => rules.map((rule) => resolve(cwd, withoutAllBelow(rule)));
  const real = (paths: string[]) => [...new Set(paths.map(resolvedPath))];
  const [allowed, unreadable, readOnly] = [
    pathsOf(sandbox.allowWrite),
    pathsOf(sandbox.denyRead),
    pathsOf(sandbox.denyWrite),
  ];
  const own = gatewayPaths(settings);
  const ownFolder = emptyFolder ?? (makeFolders && cwd);
  const { workspace } = sandbox;
  const given = real([sandbox.cache, ...(ownFolder ? [ownFolder] : [])]);
  const named = [...(workspace ? [workspace] : []), ...allowed];

  const mentioned = [command, ...args].map((word) => argumentPath(word, cwd));
  if (usesMounts) refuseCovered(real([cwd, ...named, ...given]), mentioned);
  const misread = real([...own, ...given, ...(workspace ? [workspace] : [])]).find((path) => GLOB.test(path));
  if (misread) throw unenforceable(`would read the path ${misread} as a glob; rename the folder`);
  const skipped = skippedGlob({ allowWrite: real(allowed), denyRead: unreadable, denyWrite: real(readOnly) });
  if (skipped) throw unenforceable(skipped);

  const hidden = unreadable.filter((path) => !GLOB.test(path));
  // In a preview, a rule such as `../shared` leads into the state folder.
  const wanted = real(named).filter((path) => !isIn(emptyFolder ? [...given, ...real(own)] : given, path));
  const taken = wanted.find((path) => isIn(real(own), path));
  if (taken) throw unenforceable(`cannot let it write ${taken}, which is Patchbay's own`);
  // The library applies a denial only inside what is allowed, and lets an allowed path show through a hidden one.
  const writable = wanted.filter((path) => !isIn(real(readOnly), path) && !real(hidden).includes(path));
  const ofWorkspace = workspace ? CONFIG_FILES.map((name) => join(workspace, name)) : [];
  // Otherwise a new file needs approval, and so does any value of `.env` that could change what runs.
  const configs = trustsEdits ? ofWorkspace : ofWorkspace.slice(0, 1).filter((path) => existsSync(path));
  const guarded = [...own, ...hidden, ...readOnly, ...configs];
  for (const path of [...allowed, ...guarded]) {
    const link = replaceableLink(path, [...writable, ...given]);
    if (link) throw unenforceable(`cannot hold ${path}, since the server could replace the link ${link}`);
  }
  // On macOS, a path that cannot be read can still be written, and a denial of writes has no exceptions.
  const deniable = usesMounts ? [] : real([...own, ...hidden]);
  const holdsGiven = (path: string) => given.some((each) => isWithin(path, each));
  const exposed = deniable.find((path) => holdsGiven(path) && isIn(writable, path));
  if (exposed) throw unenforceable(`cannot let it write around ${exposed} on macOS`);
  const absent = writable.find((path) => extname(path) && !existsSync(path) && !isIn(writable, dirname(path)));
  if (absent && usesMounts) throw unenforceable(`cannot let it write ${absent}, which does not exist; create it`);

  const inWritable = writable.flatMap((folder) => {
    // In a worktree or a submodule, `.git` is a file that says where git finds its config and hooks.
    const gitFile = stampOf(join(folder, ".git")) ? [".git"] : [];
    return [...CONFIG_FILES, ...RUNS_COMMANDS, ...gitFile].map((name) => join(folder, name));
  });
  const isSharedTempWanted = isIn(writable, SHARED_TEMP) || writable.some((path) => isWithin(SHARED_TEMP, path));
  const standing = [...inWritable, ...gatewayCode(), ...(isSharedTempWanted ? [] : [SHARED_TEMP])];
  return {
    writable,
    given,
    denyRead: [...real([...own, ...hidden]), ...unreadable.filter((path) => GLOB.test(path))],
    allowRead: sandbox.code.map((path) => resolvedPath(path)).filter((path) => !isIn(real(hidden), path)),
    // A mount over a missing path would put an empty file into the user's project.
    denyWrite: real([
      ...readOnly,
      ...configs,
      ...standing.filter((path) => !usesMounts || existsSync(path)),
      ...deniable.filter((path) => !holdsGiven(path) && !writable.some((each) => isWithin(path, each))),
    ]),
    watched: real([...guarded, ...ofWorkspace.filter((path) => existsSync(path))]),
    reserved: real([...own, ...readOnly, ...configs]),
  };
}

/** The denied paths that do not exist, and so may be mistyped. A glob counts if the folder that it starts in is missing. */
export function absentDenials({ cwd }: Command, { denyRead, denyWrite }: Sandbox): string[] {
  const fixedPart = (path: string): string => (GLOB.test(path) ? fixedPart(dirname(path)) : path);
  const paths = new Set([...denyRead, ...denyWrite].map((rule) => resolve(cwd, rule)));
  return [...paths].filter((path) => !existsSync(fixedPart(path)));
}

/** The folders over which Linux gets an empty one. A folder that is out of sight already gets none. */
export function hidingMounts({ denyRead, writable, given, allowRead }: FileRules): string[] {
  const hidden = denyRead.filter(isFolder);
  const shown = [...writable, ...given, ...allowRead];
  const isOutOfSight = (path: string) =>
    hidden.some(
      (above) =>
        above !== path && isWithin(above, path) && !shown.some((each) => isWithin(above, each) && isWithin(each, path)),
    );
  return hidden.filter((path) => path !== "/" && !isOutOfSight(path));
}
