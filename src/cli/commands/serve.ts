import { type Command, Option } from "commander";
import type { DaemonOptions } from "../../config/settings-file.js";
import { flagFor, type Setting, SETTINGS, variableFor } from "../../config/settings-table.js";
import { LIMITS } from "../../config/settings.js";
import type { Gateway } from "../../index.js";
import { command } from "../command.js";
import { commonFlags } from "../invocation.js";

function optionFor(name: string, { takes, help, separator }: Setting): Option {
  const usage = flagFor(name) + (takes ? ` <${takes}>` : "");
  const option = new Option(usage, `${help}${separator ? "; repeatable" : ""} (env: ${variableFor(name)})`);
  if (separator)
    option.argParser((value, earlier?: string[]) => [...(earlier ?? []), ...value.split(separator).filter(Boolean)]);
  return name in LIMITS ? option.helpGroup("Limits:") : option;
}

const serve = command("run the daemon in the foreground; a flag overrides a variable, and both override settings.json")
  .examples("serve", "serve --port 0 --workspace .")
  .addOption(new Option("--background", "stderr is daemon.log, and nobody waits for this process").hideHelp());
for (const [name, setting] of SETTINGS) serve.addOption(optionFor(name, setting));

export default serve.action(async ({ background = false, ...values }: Record<string, unknown>, self: Command) => {
  const given = Object.entries(values).filter(
    ([name, value]) => self.getOptionValueSource(name) === "cli" && value !== "",
  );
  const { ServeProcess } = await import("../daemon/process.js");
  await new ServeProcess(background === true).run({ ...Object.fromEntries(given), home: commonFlags.home }, welcome);
});

function welcome({ url, tokens }: Gateway, { auth = true, showToken }: DaemonOptions): void {
  const isShown = process.stdout.isTTY || showToken;
  const headers = auth ? { Authorization: `Bearer ${isShown ? tokens.agent : "${PATCHBAY_TOKEN}"}` } : undefined;
  const entry = JSON.stringify({ mcpServers: { patchbay: { type: "http", url: `${url}/mcp`, headers } } }, null, 2);
  const hint = auth && !isShown ? ", and set PATCHBAY_TOKEN to what `patchbay token` prints" : "";
  console.log(`Patchbay serves MCP at ${url}/mcp\nPaste this into your client's config${hint}:\n\n${entry}\n`);
}
