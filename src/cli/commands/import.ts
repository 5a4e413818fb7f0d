import { Argument, Command } from "commander";
import { commandWords, isBridge } from "../../config/resolve/command.js";
import { digest } from "../../util/hash.js";
import { withMember } from "../../config/file/edit.js";
import { type Fields, isRecord, readFields } from "../../config/file/fields.js";
import { launchSettings } from "../../config/trust/shown.js";
import { messageOf } from "../../util/fault.js";
import { type Client, CLIENTS } from "../clients/clients.js";
import { type Document, openDocument } from "../clients/document.js";
import type { Common } from "../daemon/client.js";
import { examples } from "../examples.js";
import { backUp, globalFile, openConfig, rewrite } from "../editing/files.js";
import { editing } from "../editing/locks.js";
import { count, show, table } from "../output.js";
import { isCommittable, writtenSecrets } from "../editing/secrets.js";

interface Flags extends Common {
  dryRun?: boolean;
}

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

async function run(names: string[], flags: Flags): Promise<void> {
  const file = await globalFile(flags);
  await editing(flags, () => copyInto(file, names, flags));
}

/** Claude Code keeps the servers of single projects in the same file. As global ones they would run in every project. */
const projectRows = (client: string, document: Document): Row[] =>
  Object.keys(document.at("projects")).flatMap((folder) =>
    Object.keys(document.at("projects", folder, "mcpServers")).map((name) => ({
      client,
      name,
      result: "skipped",
      reason: `it is for ${folder} alone; add it there with: patchbay add --workspace`,
    })),
  );

function copyInto(file: string, names: string[], flags: Flags): void {
  const config = openConfig(flags, file);
  const known = new Map(config.servers.map(({ name, fields }) => [name, identityOf(fields)]));
  let { text } = config;
  let secret = false;

  const copy = (client: Client, name: string, written: unknown): Omit<Row, "client"> => {
    const entry = isRecord(written) && client.convert ? client.convert(written) : written;
    const fields = readFields(JSON.parse(JSON.stringify(entry)), () => {});
    const words = [...commandWords(fields.command ?? "", ".", String), ...(fields.args ?? []).map(String)];
    if (name === "patchbay" || isBridge(words)) return { result: "skipped", reason: "it is this gateway" };
    if (known.get(name) === identityOf(fields)) return { result: "present" };
    if (known.has(name)) throw new Error("another server has this name; rename one of them");
    const secrets = writtenSecrets(fields);
    if (secrets.length && isCommittable(file))
      throw new Error(
        `${secrets.join(", ")} seems to hold a secret, and git could commit the global file; add it with a variable instead`,
      );
    secret ||= secrets.length > 0;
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
        return [{ client: id, name, result: "failed", reason: messageOf(error) }];
      }
    };
    return attempt(undefined, () => {
      const document = openDocument(flags, client.file());
      const own = Object.entries(document.at(client.key)).flatMap(([name, written]) =>
        attempt(name, () => [{ client: id, name, ...copy(client, name, written) }]),
      );
      return [...own, ...projectRows(id, document)];
    });
  });

  const copied = rows.filter(({ result }) => result === "imported").length;
  const writes = copied > 0 && !flags.dryRun;
  const backup = writes ? backUp(flags, file) : undefined;
  if (writes) rewrite(file, text, { secret });
  show(flags.json, { file, backup, servers: rows }, () => [
    ...table(rows.map(({ client, name = "-", result, reason = "" }) => [client, name, result, reason])),
    `${flags.dryRun ? "Would copy" : "Copied"} ${count(copied, "server")} to ${file}.`,
    ...(writes ? ["Remove them from a client that also uses the gateway, or it will have them twice."] : []),
  ]);
  if (rows.some(({ result }) => result === "failed")) process.exitCode = 1;
}
