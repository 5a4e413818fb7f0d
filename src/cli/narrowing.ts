import { type Command, Option } from "commander";

/** The parameters of `/mcp` that narrow what one client sees. */
export interface Narrowing {
  tools?: string;
  readonly?: boolean;
  mode?: string;
}

export const narrowable = (command: Command): Command =>
  command
    .option("--tools <globs>", "show only the tools that match one of these, separated by commas")
    .option("--readonly", "show only the tools that say they change nothing")
    .addOption(new Option("--mode <mode>", "find tools by search instead of listing them all").choices(["search"]));
