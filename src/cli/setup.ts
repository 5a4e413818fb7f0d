import { spawnSync } from "node:child_process";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Argument, Command } from "commander";
import { realFolder, realPath } from "../config/paths.js";
import { nearestWith } from "../config/worktree.js";
import { leaveToGateway } from "./clients/claude.js";
import { type Client, CLIENTS } from "./clients/clients.js";
import { openDocument, spell } from "./clients/document.js";
import type { Written } from "./clients/entries.js";
import { type Common, daemonUrl, withQuery } from "./daemon.js";
import { examples } from "./examples.js";
import { backUp, localSettings, rewrite } from "./files.js";
import { MAIN } from "./launch.js";
import { narrowable, type Narrowing } from "./narrowing.js";
import { show } from "./output.js";
import { ensureDaemon } from "./start.js";
import { tokenOf } from "./token.js";

interface Flags extends Common, Narrowing {
  http?: boolean;
  write?: boolean;
  workspace?: string;
}

/** The keys of an earlier entry that say how to reach the gateway, and those that only a command may have. */
const ROUTE_KEYS = /^(?:type|command|args|url|httpUrl|headers|http_headers|bearer_token_env_var|oauth)$/;
const COMMAND_KEYS = /^(?:env|env_vars|environment|envFile|cwd)$/;

export const setup = (): Command =>
  narrowable(
    new Command("setup")
      .description("show a client's config for the gateway, or write it")
      .addArgument(new Argument("<client>").choices(Object.keys(CLIENTS)))
      .option("--write", "merge it into the client's file, after a backup")
      .option("--http", "connect by URL instead of through `patchbay connect`")
      .option("--workspace <dir>", "always this workspace, instead of the client's folder"),
  )
    .option("--json", "print JSON")
    .addHelpText("after", examples("setup claude-code --write", "setup codex --http", "setup cursor --readonly"))
    .action(run);

async function run(name: string, flags: Flags): Promise<void> {
  const client = CLIENTS[name]!;
  if (flags.http && !client.http) throw new Error(`the config file of ${name} takes no URL; leave out --http`);
  const file = client.file();
  const document = flags.write ? openDocument(flags, file) : undefined;
  const project = name === "claude-code" ? leaveToGateway(flags, realFolder(".")) : undefined;
  if (flags.http && flags.write) await ensureDaemon(flags);
  const token = flags.http && flags.write && !isCommittable(file) ? await tokenOf(flags, "agent") : undefined;
  const entryWith = (secret?: string) =>
    flags.http ? client.http!(urlOf(client, flags), secret) : bridge(client, flags);
  const config = { [client.key]: { patchbay: entryWith(token && "***") } };

  const notes = [
    client.notes?.any,
    client.notes?.[flags.http ? "http" : "bridge"],
    flags.http && "Over HTTP the client does not start the daemon; `patchbay start` does.",
    flags.http && flags.write && !token && "Git could commit that file, so it holds no token.",
    flags.http && !token && "Set PATCHBAY_TOKEN, where the client runs, to what `patchbay token` prints.",
    project && `Claude Code gets ${project.names.join(", ")} through the gateway alone; approve with: patchbay trust`,
  ].filter((note) => typeof note === "string");
  const report = { file, config, project: project && { file: project.file, config: project.config }, notes };
  if (!document) {
    const parts = [report, ...(project ? [project] : [])];
    const blocks = parts.flatMap((part) => [`For ${part.file}:`, "", spell(part.file, part.config), ""]);
    return show(flags.json, report, () => [...blocks, ...notes, "--write merges it in."]);
  }

  const old = document.at(client.key, "patchbay");
  const own = Object.entries(old).filter(([key]) => !ROUTE_KEYS.test(key) && !(flags.http && COMMAND_KEYS.test(key)));
  const entry = { ...entryWith(token), ...Object.fromEntries(own) };
  const same = isDeepStrictEqual(structuredClone(old), structuredClone(entry));
  const edits = [
    ...(same ? [] : [{ file, text: document.with([client.key, "patchbay"], entry) }]),
    ...(project ? [project] : []),
  ];
  const written = edits.map((edit) => {
    const backup = backUp(flags, edit.file);
    rewrite(edit.file, edit.text, { secret: token !== undefined && edit.file === file });
    return { file: edit.file, backup };
  });
  show(flags.json, { ...report, written }, () => [
    ...(same ? [`${file} is already set up.`] : []),
    ...written.map((each) => `Wrote ${each.file}${each.backup ? `; its old text is in ${each.backup}` : ""}.`),
    ...notes,
  ]);
}

/** By absolute paths: a client started from the desktop has no shell's PATH. */
function bridge(client: Client, { home, workspace, tools, readonly, mode }: Flags): Written {
  return client.stdio(process.execPath, [
    MAIN,
    "connect",
    ...(home ? ["--home", resolve(home)] : []),
    ...(workspace ? ["--workspace", realFolder(workspace)] : (client.bridgeFlags ?? [])),
    ...(tools === undefined ? [] : ["--tools", tools]),
    ...(readonly ? ["--readonly"] : []),
    ...(mode ? ["--mode", mode] : []),
  ]);
}

function urlOf({ folder }: Client, flags: Flags): string {
  const { tools, readonly, mode, workspace } = flags;
  const { host, port } = localSettings(flags);
  const path = withQuery("/mcp", { tools, readonly, mode, workspace: workspace && realFolder(workspace) });
  const { href, search } = new URL(path, daemonUrl(flags) ?? `http://${host}:${port}`);
  return folder && !workspace ? `${href}${search ? "&" : "?"}workspace=${folder}` : href;
}

/** Whether a file lies in a git checkout, as dotfiles often do, that does not ignore it. */
function isCommittable(file: string): boolean {
  const existing = nearestWith(file, ".")!;
  const real = realPath(existing) + file.slice(existing.length);
  const top = nearestWith(dirname(real), ".git");
  return top !== undefined && spawnSync("git", ["check-ignore", "--quiet", real], { cwd: top }).status !== 0;
}
