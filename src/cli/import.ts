import { Argument, Command } from "commander";
import { commandWords, isBridge } from "../config/command.js";
import { digest } from "../config/digest.js";
import { withMember } from "../config/edit.js";
import { type Fields, isRecord, readFields } from "../config/fields.js";
import { launchSettings } from "../config/shown.js";
import { reasonOf } from "../protocol/fault.js";
import { type Client, CLIENTS } from "./clients/clients.js";
import { openDocument } from "./clients/document.js";
import type { Common } from "./daemon.js";
import { examples } from "./examples.js";
import { backUp, globalFile, openConfig, rewrite } from "./files.js";
import { count, show, table } from "./output.js";

interface Row {
  client: string;
  name?: string;
  result: "imported" | "present" | "skipped" | "failed";
  reason?: string;
}

export const importServers = (): Command =>
  new Command("import")
    .description("copy the servers of other clients into the global file; exits with 1 if one could not be copied")
    .addArgument(new Argument("[clients...]", "by default all").choices(Object.keys(CLIENTS)))
    .option("--dry-run", "only say what would be copied")
    .option("--json", "print JSON")
    .addHelpText("after", examples("import --dry-run", "import cursor codex"))
    .action(run);

const identityOf = (fields: Fields | undefined) => fields && digest(launchSettings({ args: [], env: {}, ...fields }));

async function run(names: string[], flags: Common & { dryRun?: boolean }): Promise<void> {
  const file = await globalFile(flags);
  const config = openConfig(flags, file);
  const known = new Map(config.servers.map(({ name, fields }) => [name, identityOf(fields)]));
  let { text } = config;

  const copy = (client: Client, name: string, written: unknown): Omit<Row, "client"> => {
    const entry = isRecord(written) && client.convert ? client.convert(written) : written;
    const fields = readFields(JSON.parse(JSON.stringify(entry)), () => {});
    const words = [...commandWords(fields.command ?? "", ".", String), ...(fields.args ?? []).map(String)];
    if (name === "patchbay" || isBridge(words)) return { result: "skipped", reason: "it is this gateway" };
    if (known.get(name) === identityOf(fields)) return { result: "present" };
    if (known.has(name)) throw new Error("another server has this name; rename one of them");
    text = withMember(text, [...config.path, name], entry);
    known.set(name, identityOf(fields));
    return { result: "imported" };
  };
  const rows = (names.length ? names : Object.keys(CLIENTS)).flatMap((id) => {
    const client = CLIENTS[id]!;
    const attempt = (name: string | undefined, work: () => Row[]): Row[] => {
      try {
        return work();
      } catch (error) {
        return [{ client: id, name, result: "failed", reason: reasonOf(error) }];
      }
    };
    return attempt(undefined, () =>
      Object.entries(openDocument(flags, client.file()).at(client.key)).flatMap(([name, written]) =>
        attempt(name, () => [{ client: id, name, ...copy(client, name, written) }]),
      ),
    );
  });

  const copied = rows.filter(({ result }) => result === "imported").length;
  const writes = copied > 0 && !flags.dryRun;
  const backup = writes ? backUp(flags, file) : undefined;
  if (writes) rewrite(file, text);
  show(flags.json, { file, backup, servers: rows }, () => [
    ...table(rows.map(({ client, name = "-", result, reason = "" }) => [client, name, result, reason])),
    `${flags.dryRun ? "Would copy" : "Copied"} ${count(copied, "server")} to ${file}.`,
    ...(writes ? ["Remove them from a client that also uses the gateway, or it will have them twice."] : []),
  ]);
  if (rows.some(({ result }) => result === "failed")) process.exitCode = 1;
}
