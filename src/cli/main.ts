#!/usr/bin/env node
import { Command, CommanderError, Option } from "commander";
import { errnoOf, messageOf } from "../util/fault.js";
import { printable } from "../util/printable.js";
import { VERSION } from "../util/version.js";
import { commonFlags } from "./invocation.js";

/** The commands under their headings, in the order of the help. */
const GROUPS: Record<string, Record<string, () => Promise<{ default: Command }>>> = {
  "Connect clients:": {
    import: () => import("./commands/import.js"),
    setup: () => import("./commands/setup.js"),
    uninstall: () => import("./commands/uninstall.js"),
    connect: () => import("./commands/connect.js"),
    headers: () => import("./commands/headers.js"),
  },
  "Configure servers:": {
    add: () => import("./commands/add.js"),
    remove: () => import("./commands/remove.js"),
    trust: () => import("./commands/trust.js"),
    login: () => import("./commands/login.js"),
    logout: () => import("./commands/logout.js"),
    check: () => import("./commands/check.js"),
    schema: () => import("./commands/schema.js"),
  },
  "See what is served, and why not:": {
    status: () => import("./commands/status.js"),
    doctor: () => import("./commands/doctor.js"),
    logs: () => import("./commands/logs.js"),
    calls: () => import("./commands/calls.js"),
    sessions: () => import("./commands/sessions.js"),
  },
  "Use servers from the shell:": {
    tools: () => import("./commands/tools.js"),
    call: () => import("./commands/call.js"),
    resources: () => import("./commands/resources.js"),
    read: () => import("./commands/read.js"),
    skills: () => import("./commands/skills.js"),
    mount: () => import("./commands/mount.js"),
  },
  "Limit agents:": {
    disable: () => import("./commands/disable.js"),
    enable: () => import("./commands/enable.js"),
    approve: () => import("./commands/approve.js"),
    pending: () => import("./commands/pending.js"),
    allow: () => import("./commands/allow.js"),
    deny: () => import("./commands/deny.js"),
    token: () => import("./commands/token.js"),
  },
  "Run the daemon and its servers:": {
    start: () => import("./commands/start.js"),
    stop: () => import("./commands/stop.js"),
    restart: () => import("./commands/restart.js"),
    serve: () => import("./commands/serve.js"),
    refresh: () => import("./commands/refresh.js"),
    unload: () => import("./commands/unload.js"),
  },
};

const COMMANDS = Object.entries(GROUPS).flatMap(([heading, commands]) =>
  Object.entries(commands).map(([name, load]) => ({ heading, name, load })),
);

const EXIT_CODES: Record<string, number> = { no_daemon: 3, agent_running: 4 };
const BAD_USAGE = 2;

const program = new Command("patchbay").description("An MCP gateway for all the agents on a machine.");
program.version(VERSION).enablePositionalOptions().exitOverride();
program.commandsGroup("Help:").helpCommand(true);
program.addHelpText(
  "after",
  "\nBegin with `patchbay import --move`, or with `patchbay add memory` and\n`patchbay setup CLIENT --write`.",
);
program.hook("preAction", (_, command) => {
  const { home, json } = command.optsWithGlobals();
  Object.assign(commonFlags, { home, json });
});

const isCommon = ({ long }: Option) => long === "--json" || long === "--home";

const asked = process.argv[2] ?? "";
// A reader that closes the pipe early, as `head` does, ends any command but the daemon.
if (asked !== "serve") process.stdout.on("error", (error) => process.exit(errnoOf(error) === "EPIPE" ? 0 : 1));
// Only the command that runs is loaded, so that `connect` starts fast.
const only = COMMANDS.find(({ name }) => name === asked);
for (const { heading, name, load } of only ? [only] : COMMANDS) {
  const { default: command } = await load();
  if (name !== "serve" && name !== "connect") command.option("--json", "print JSON");
  const home = new Option("--home <dir>", "the folder that holds config/, state/ and cache/").env("PATCHBAY_HOME");
  program.addCommand(command.name(name).helpGroup(heading).addOption(home).exitOverride());
  // A subcommand takes these options through its parent.
  for (const each of command.commands)
    each.configureHelp({ showGlobalOptions: true, visibleGlobalOptions: () => command.options.filter(isCommon) });
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && BAD_USAGE;
  else {
    const code = errnoOf(error);
    const report = { error: messageOf(error), code: typeof code === "string" ? code : "failed" };
    console.error(`patchbay: ${printable(report.error)}`);
    if (commonFlags.json) console.log(printable(JSON.stringify(report)));
    process.exitCode = EXIT_CODES[report.code] ?? 1;
  }
}
