import { Argument } from "commander";
import { Fault } from "../../util/fault.js";
import { isFolder, realFolder } from "../../util/paths.js";
import { CLIENTS } from "../clients/clients.js";
import { Document, serialize, type Written } from "../clients/files/document.js";
import { type EntryOptions, flagsOf } from "../clients/gateway-entry.js";
import { apply, noteInJournal, stateOf } from "../clients/plans/apply.js";
import { showRules, showWritten } from "../clients/plans/report.js";
import { httpNote, planSetup, usesHelper } from "../clients/plans/setup.js";
import { command, type FilterFlags } from "../command.js";
import { ensureDaemon } from "../daemon/ensure.js";
import { installLauncher } from "../daemon/launcher.js";
import { attach } from "../daemon/session.js";
import { tokenOf } from "../daemon/token.js";
import { globalFile } from "../editing/files.js";
import { isCommittable } from "../editing/secrets.js";
import { workspaceAt } from "../invocation.js";
import { print } from "../output.js";

interface Flags extends FilterFlags {
  http?: boolean;
  bridge?: boolean;
  reset?: boolean;
  write?: boolean;
  workspace?: string;
}

export default command("show a client's config for the gateway, or write it")
  .addArgument(new Argument("<client>", "the client program").choices(Object.keys(CLIENTS)))
  .option("--write", "merge it into the client's file, after a backup")
  .option("--http", "connect by URL instead of through `patchbay connect`")
  .exclusive("--bridge", "go back from a URL to `patchbay connect`", "http")
  .option("--reset", "do not keep the transport, workspace and tool filter of an existing entry")
  .option("--workspace <dir>", "always this workspace, instead of the client's folder")
  .toolFilterOptions()
  .examples("setup claude-code --write", "setup codex --http", "setup cursor --readonly")
  .action(run);

async function run(name: string, flags: Flags): Promise<void> {
  const client = CLIENTS[name]!;
  if (flags.http && !client.http)
    throw new Fault("invalid_request", `the config file of ${name} takes no URL; leave out --http`);
  const global = await globalFile();
  const shown = stateOf(name, global);
  if (!flags.reset) shown.refuseNamesake();
  const { file } = shown.document;
  const [before, wasSetUp] = [shown.options, shown.isSetUp];
  const options = chosen(flags, flags.reset ? {} : before);
  const { http, workspace = workspaceAt() } = options;
  const isPlainUrl = http && !usesHelper(shown, options);
  // This throws for a file that cannot be edited, before a daemon is started. No token is shown.
  const holdsToken = isPlainUrl && flags.write && !isCommittable(file);
  const plan = planSetup(shown, options, holdsToken ? "***" : undefined);
  if (isPlainUrl && flags.write) await ensureDaemon();
  // The agent token opens only a folder that an admin has named, as opening a session there does.
  if (isPlainUrl && flags.write && workspace && isFolder(workspace)) await attach(realFolder(workspace));
  const token = holdsToken ? await tokenOf("agent") : undefined;
  // A config that is only shown, to be pasted, runs the launcher too.
  if (!isPlainUrl) installLauncher();

  const notes = [
    ...(wasSetUp ? compared(before, options) : []),
    ...showRules(plan.rules),
    client.notes?.any,
    client.notes?.[http ? "http" : "bridge"],
    http && httpNote(shown),
    options.mode === "search" &&
      "In search mode the client asks about patchbay__search and patchbay__call as tools of their own: its allow rules for single tools do not reach inside them.",
    isPlainUrl && "Over HTTP the client does not start the daemon; `patchbay start` does.",
    isPlainUrl && "Over HTTP a project's folder must be named first: run `patchbay trust` in each other project.",
    token && `${file} holds the gateway's token: keep it out of version control.`,
    isPlainUrl && flags.write && !token && "Git could commit that file, so it holds no token.",
    isPlainUrl && !token && "Set PATCHBAY_TOKEN, where the client runs, to what `patchbay token` prints.",
    ...plan.notes,
  ].filter((note) => typeof note === "string");
  // The user's own keys are not shown: they may hold secrets.
  const own = Object.entries(shown.entry).filter(([key]) => !wasSetUp || !/^env(?:ironment)?$/.test(key));
  const config = { [client.key]: { patchbay: Object.fromEntries(own) } };
  const others = shown.draft.changed.flatMap((each) =>
    each.file === file ? [] : [{ file: each.file, config: addedTo(each) }],
  );
  const report = {
    file,
    config,
    project: others.find((each) => "disabledMcpjsonServers" in each.config),
    others,
    rules: plan.rules,
    notes,
  };
  if (!flags.write) {
    const blocks = [report, ...others].flatMap((part) => [
      `For ${part.file}:`,
      "",
      serialize(part.file, part.config),
      "",
    ]);
    return print(report, [...blocks, ...notes, "--write merges it in."]);
  }

  const { written } = await apply(name, global, (state) => {
    planSetup(state, options, token);
    noteInJournal(state);
  });
  print({ ...report, written }, [
    ...(written.some((each) => each.file === file) ? [] : [`${file} is already set up.`]),
    ...showWritten(written),
    ...notes,
  ]);
}

/** What a file's edits set or append. The rest of the file is not shown, since it may hold secrets. */
function addedTo({ changes }: Document): Written {
  const added = new Document("added.json", undefined);
  for (const { path, items, after } of changes) {
    // A value inside an item of a list is shown as an item that has only that value.
    if (/^\d+$/.test(path.at(-2) ?? "")) added.append(path.slice(0, -2), [{ [path.at(-1)!]: after }]);
    else if (items) added.append(path, items);
    else added.set(path, after);
  }
  return added.at();
}

const chosen = (flags: Flags, kept: EntryOptions): EntryOptions => ({
  http: flags.bridge ? undefined : (flags.http ?? kept.http),
  workspace: flags.workspace === undefined ? kept.workspace : realFolder(flags.workspace),
  session: kept.session,
  tools: flags.tools ?? kept.tools,
  exclude: flags.exclude ?? kept.exclude,
  without: (flags.without ?? kept.without) || undefined,
  readonly: flags.readonly ?? kept.readonly,
  mode: flags.mode ?? kept.mode,
  direct: flags.direct ?? kept.direct,
});

/** Says which of an entry's options stay, and which change. */
function compared(before: EntryOptions, after: EntryOptions): string[] {
  const spelled = (options: EntryOptions) => flagsOf(options).map((flag) => flag.join(" "));
  const [old, now] = [spelled(before), spelled(after)];
  return Object.entries({
    "Kept (--reset drops these)": old.filter((flag) => now.includes(flag)),
    Dropped: old.filter((flag) => !now.includes(flag)),
    Added: now.filter((flag) => !old.includes(flag)),
  }).flatMap(([label, list]) => (list.length ? [`${label}: ${list.join(" ")}`] : []));
}
