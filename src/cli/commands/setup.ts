import { isDeepStrictEqual } from "node:util";
import { Argument, Command, Option } from "commander";
import { isFolder, realFolder } from "../../util/paths.js";
import { leaveToGateway } from "../clients/claude.js";
import { CLIENTS } from "../clients/clients.js";
import { openDocument, spell } from "../clients/document.js";
import type { Written } from "../clients/entries.js";
import { entryFor, flagsOf, type Route, routeOf } from "../clients/route.js";
import type { Common } from "../daemon/client.js";
import { examples } from "../examples.js";
import { backUp, rewrite } from "../editing/files.js";
import { editing } from "../editing/locks.js";
import { narrowable, type Narrowing } from "../narrowing.js";
import { show } from "../output.js";
import { isCommittable } from "../editing/secrets.js";
import { ensureDaemon } from "./start.js";
import { tokenOf } from "./token.js";

interface Flags extends Common, Narrowing {
  http?: boolean;
  bridge?: boolean;
  reset?: boolean;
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
      .addOption(new Option("--bridge", "go back from a URL to `patchbay connect`").conflicts("http"))
      .option("--reset", "do not keep the transport, workspace and narrowing of an existing entry")
      .option("--workspace <dir>", "always this workspace, instead of the client's folder"),
  )
    .option("--json", "print JSON")
    .addHelpText("after", examples("setup claude-code --write", "setup codex --http", "setup cursor --readonly"))
    .action(run);

async function run(name: string, flags: Flags): Promise<void> {
  const client = CLIENTS[name]!;
  if (flags.http && !client.http) throw new Error(`the config file of ${name} takes no URL; leave out --http`);
  const file = client.file();
  const oldEntry = () => openDocument(flags, file).at(client.key, "patchbay");
  const before = routeOf(client, oldEntry());
  const route = chosen(flags, flags.reset ? {} : before);
  const { http, workspace = "." } = route;
  const leave = () =>
    name === "claude-code" && workspace && isFolder(workspace)
      ? leaveToGateway(flags, realFolder(workspace))
      : undefined;
  const project = leave();
  if (http && flags.write) await ensureDaemon(flags);
  const token = http && flags.write && !isCommittable(file) ? await tokenOf(flags, "agent") : undefined;
  const config = { [client.key]: { patchbay: entryFor(flags, client, route, token && "***") } };

  const notes = [
    ...(Object.keys(oldEntry()).length ? compared(before, route) : []),
    client.notes?.any,
    client.notes?.[http ? "http" : "bridge"],
    http && "Over HTTP the client does not start the daemon; `patchbay start` does.",
    token && `${file} holds the gateway's token: keep it out of version control.`,
    http && flags.write && !token && "Git could commit that file, so it holds no token.",
    http && !token && "Set PATCHBAY_TOKEN, where the client runs, to what `patchbay token` prints.",
    project && `Claude Code gets ${project.names.join(", ")} through the gateway alone; approve with: patchbay trust`,
  ].filter((note) => typeof note === "string");
  const report = { file, config, project: project && { file: project.file, config: project.config }, notes };
  if (!flags.write) {
    const parts = [report, ...(project ? [project] : [])];
    const blocks = parts.flatMap((part) => [`For ${part.file}:`, "", spell(part.file, part.config), ""]);
    return show(flags.json, report, () => [...blocks, ...notes, "--write merges it in."]);
  }

  const written = await editing(flags, () => {
    // Read again: the client may have written its files while the daemon started.
    const document = openDocument(flags, file);
    const changes = changesOf(document.at(client.key, "patchbay"), entryFor(flags, client, route, token), http);
    const own = Object.keys(changes).length
      ? { file, text: document.with([client.key, "patchbay"], changes) }
      : undefined;
    return [own, leave()].flatMap((edit) => {
      if (!edit) return [];
      const backup = backUp(flags, edit.file);
      rewrite(edit.file, edit.text, { secret: token !== undefined && edit === own });
      return [{ file: edit.file, backup }];
    });
  });
  show(flags.json, { ...report, written }, () => [
    ...(written.some((each) => each.file === file) ? [] : [`${file} is already set up.`]),
    ...written.map((each) => `Wrote ${each.file}${each.backup ? `; its old text is in ${each.backup}` : ""}.`),
    ...notes,
  ]);
}

const chosen = (flags: Flags, kept: Route): Route => ({
  http: flags.bridge ? undefined : (flags.http ?? kept.http),
  workspace: flags.workspace === undefined ? kept.workspace : realFolder(flags.workspace),
  session: kept.session,
  tools: flags.tools ?? kept.tools,
  readonly: flags.readonly ?? kept.readonly,
  mode: flags.mode ?? kept.mode,
});

/** What stays of an entry's route, and what changes. */
function compared(before: Route, after: Route): string[] {
  const spelled = (route: Route) => flagsOf(route).map((flag) => flag.join(" "));
  const [old, now] = [spelled(before), spelled(after)];
  return Object.entries({
    "Kept (--reset drops these)": old.filter((flag) => now.includes(flag)),
    Dropped: old.filter((flag) => !now.includes(flag)),
    Added: now.filter((flag) => !old.includes(flag)),
  }).flatMap(([label, list]) => (list.length ? [`${label}: ${list.join(" ")}`] : []));
}

/** The keys to set, and as `undefined` those to remove. The user's own are in neither. */
function changesOf(old: Written, entry: Written, http: boolean | undefined): Written {
  const isOurs = (key: string) => ROUTE_KEYS.test(key) || (http && COMMAND_KEYS.test(key));
  const keys = Object.keys({ ...entry, ...old }).filter((key) => isOurs(key) || !(key in old));
  const changed = keys.filter((key) => !isDeepStrictEqual(structuredClone(old[key]), entry[key]));
  return Object.fromEntries(changed.map((key) => [key, entry[key]]));
}
