#!/usr/bin/env node
import { Command, Option } from "commander";
import { printable } from "../config/log.js";
import { VERSION } from "../protocol/era.js";
import { reasonOf } from "../protocol/fault.js";
import { serve } from "./serve.js";
import { status } from "./status.js";
import { token } from "./token.js";
import { trust } from "./trust.js";

const program = new Command("patchbay").description("An MCP gateway for all the agents on a machine.").version(VERSION);

for (const command of [serve(), status(), trust(), token()]) {
  const home = new Option("--home <dir>", "the folder that holds config/, state/ and cache/").env("PATCHBAY_HOME");
  program.addCommand(command.addOption(home));
}

try {
  await program.parseAsync();
} catch (error) {
  console.error(`patchbay: ${printable(reasonOf(error))}`);
  process.exitCode = 1;
}
