#!/usr/bin/env node
import { Command, CommanderError, Option } from "commander";
import { errnoOf, messageOf } from "../util/fault.js";
import { VERSION } from "../util/version.js";

/** In the order of the help. Only the command that runs is loaded, so that `connect` starts fast. */
const COMMANDS: Record<string, () => Promise<Command>> = {
  setup: async () => (await import("./commands/setup.js")).setup(),
  import: async () => (await import("./commands/import.js")).importServers(),
  add: async () => (await import("./commands/add.js")).add(),
  remove: async () => (await import("./commands/remove.js")).remove(),
  trust: async () => (await import("./commands/trust.js")).trust(),
  login: async () => (await import("./commands/login.js")).login(),
  logout: async () => (await import("./commands/login.js")).logout(),
  check: async () => (await import("./commands/check.js")).check(),
  schema: async () => (await import("./commands/schema.js")).schema(),
  status: async () => (await import("./commands/status.js")).status(),
  doctor: async () => (await import("./commands/doctor.js")).doctor(),
  tools: async () => (await import("./commands/tools.js")).tools(),
  call: async () => (await import("./commands/call.js")).call(),
  resources: async () => (await import("./commands/resources.js")).resources(),
  read: async () => (await import("./commands/read.js")).read(),
  sessions: async () => (await import("./commands/sessions.js")).sessions(),
  logs: async () => (await import("./commands/logs.js")).logs(),
  refresh: async () => (await import("./commands/refresh.js")).refresh(),
  unload: async () => (await import("./commands/unload.js")).unload(),
  restart: async () => (await import("./commands/restart.js")).restart(),
  connect: async () => (await import("./commands/connect.js")).connect(),
  enable: async () => (await import("./commands/enable.js")).toggle("enable"),
  disable: async () => (await import("./commands/enable.js")).toggle("disable"),
  approve: async () => (await import("./commands/approve.js")).approve(),
  serve: async () => (await import("./commands/serve.js")).serve(),
  start: async () => (await import("./commands/start.js")).start(),
  stop: async () => (await import("./commands/stop.js")).stop(),
  token: async () => (await import("./commands/token.js")).token(),
};

const EXIT_CODES: Record<string, number> = { no_daemon: 3, agent_running: 4 };
const BAD_USAGE = 2;

const program = new Command("patchbay").description("An MCP gateway for all the agents on a machine.");
program.version(VERSION).enablePositionalOptions().exitOverride();

const asked = process.argv[2] ?? "";
// A reader that has had enough, as `head` does, ends any command but the daemon.
if (asked !== "serve") process.stdout.on("error", (error) => process.exit(errnoOf(error) === "EPIPE" ? 0 : 1));
for (const load of Object.hasOwn(COMMANDS, asked) ? [COMMANDS[asked]!] : Object.values(COMMANDS)) {
  const home = new Option("--home <dir>", "the folder that holds config/, state/ and cache/").env("PATCHBAY_HOME");
  program.addCommand((await load()).addOption(home).exitOverride());
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && BAD_USAGE;
  else {
    const { printable } = await import("../util/log.js");
    const code = errnoOf(error);
    const message = messageOf(error);
    console.error(`patchbay: ${printable(message)}`);
    if (program.commands.some((command) => command.opts().json))
      console.log(printable(JSON.stringify({ error: message, code: typeof code === "string" ? code : "failed" })));
    process.exitCode = EXIT_CODES[String(code)] ?? 1;
  }
}
