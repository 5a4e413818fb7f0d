import { Argument } from "commander";
import { withMember } from "../../config/file/edit.js";
import { type Fields, isRecord, readFields } from "../../config/file/fields.js";
import { isBridge } from "../../config/resolve/command.js";
import { launchSettings } from "../../config/trust/shown.js";
import { messageOf } from "../../util/fault.js";
import { digest } from "../../util/hash.js";
import { type ClientProgram, CLIENTS } from "../clients/clients.js";
import { type Document, openDocument } from "../clients/document.js";
import { command } from "../command.js";
import { editing, globalFile, openConfig, rewriteWithBackup } from "../editing/files.js";
import { isCommittable, writtenSecrets } from "../editing/secrets.js";
import { count, print, table } from "../output.js";

interface Row {
  client: string;
  name?: string;
  result: "imported" | "present" | "skipped" | "failed";
  reason?: string;
}

export default command("copy other clients' servers into the global file; exits with 1 if one could not be copied")
  .addArgument(new Argument("[clients...]", "by default all").choices(Object.keys(CLIENTS)))
  .option("--dry-run", "only say what would be copied")
  .examples("import --dry-run", "import cursor codex")
  .action(async (names: string[], flags: { dryRun?: boolean }) => {
    const file = await globalFile();
    await editing(() => copyInto(file, names, flags.dryRun));
  });

const identityOf = (fields: Fields | undefined) => fields && digest(launchSettings({ args: [], env: {}, ...fields }));

/** Claude Code keeps single projects' servers in this file too. As global ones they would run in every project. */
const projectRows = (client: string, document: Document): Row[] =>
  Object.keys(document.at("projects")).flatMap((folder) =>
    Object.keys(document.at("projects", folder, "mcpServers")).map((name) => ({
      client,
      name,
      result: "skipped",
      reason: `it is for ${folder} alone; add it there with: patchbay add --workspace`,
    })),
  );

function copyInto(file: string, names: string[], dryRun = false): void {
  const config = openConfig(file);
  const known = new Map(config.servers.map(({ name, fields }) => [name, identityOf(fields)]));
  let { text } = config;
  let secret = false;

  const copy = (client: ClientProgram, name: string, written: unknown): Omit<Row, "client"> => {
    const entry = isRecord(written) && client.convert ? client.convert(written) : written;
    // The daemon reports an entry's warnings once it reads the global file.
    const fields = readFields(JSON.parse(JSON.stringify(entry)), () => {});
    if (name === "patchbay" || isBridge(fields, ".")) return { result: "skipped", reason: "it is this gateway" };
    if (known.get(name) === identityOf(fields)) return { result: "present" };
    if (known.has(name)) return { result: "failed", reason: "another server has this name; rename one of them" };
    const secrets = writtenSecrets(fields);
    if (secrets.length && isCommittable(file)) {
      const reason = `${secrets.join(", ")} seems to hold a secret, and git could commit the global file`;
      return { result: "failed", reason: `${reason}; add it with a variable instead` };
    }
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
      const document = openDocument(client.file());
      const own = Object.entries(document.at(client.key)).flatMap(([name, written]) =>
        attempt(name, () => [{ client: id, name, ...copy(client, name, written) }]),
      );
      return [...own, ...projectRows(id, document)];
    });
  });

  const copied = rows.filter(({ result }) => result === "imported").length;
  const writes = copied > 0 && !dryRun;
  const backup = writes ? rewriteWithBackup(file, text, secret) : undefined;
  print({ file, backup, servers: rows }, [
    ...table(rows.map(({ client, name = "-", result, reason = "" }) => [client, name, result, reason])),
    `${dryRun ? "Would copy" : "Copied"} ${count(copied, "server")} to ${file}.`,
    ...(writes ? ["Remove them from a client that also uses the gateway, or it will have them twice."] : []),
  ]);
  if (rows.some(({ result }) => result === "failed")) process.exitCode = 1;
}
